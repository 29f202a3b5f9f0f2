/* Pictures that ranks share by rows, as the host sees them. */
#include <string.h>

#include "engine/internal.h"

bool gn_check_bands(int bands, int ranks, int64_t height, gn_error *err)
{
    if (bands > 1 && ranks % bands != 0)
        return gn_fail_usage(err,
                             "--bands=%d needs a multiple of %d ranks, and there %s %d. Start that "
                             "many, or leave --bands out.",
                             bands, bands, ranks == 1 ? "is" : "are", ranks);
    return bands <= height ||
           gn_fail_usage(err, "--bands=%d is more than the pictures' %lld rows. Give fewer.", bands,
                         (long long)height);
}

void gn_engine_use_bands(gn_engine *engine, gn_bands bands)
{
    GN_ASSERT(engine->routines.count == 0);
    engine->bands = bands;
    if (bands.count > 1)
        gn_state_region(&engine->registry.state, GN_BAND_REGION, sizeof(float));
}

gn_bands gn_engine_bands(const gn_engine *engine)
{
    return engine->bands;
}

/* In bytes. */
static gn_strips strips_of(const gn_engine *engine, const gn_region *port, int band)
{
    gn_shape shape = port->banded.shape;
    shape.d[GN_C] *= gn_dtype_bytes(port->banded.dtype);
    return gn_band_strips(engine->bands, shape, (gn_row_axis){GN_H, (int32_t)shape.d[GN_H]}, band);
}

void gn_put_band(gn_engine *engine, const gn_region *port, const void *from)
{
    gn_strips s = strips_of(engine, port, engine->rank % engine->bands.count);
    for (int64_t i = 0; i < s.count && s.filled > 0; i++)
        gn_engine_write(engine, port->offset + i * s.length,
                        (const char *)from + s.first + i * s.stride, s.filled);
}

void gn_get_bands(gn_engine *engine, const gn_region *port, void *to)
{
    int count = engine->bands.count, first = engine->rank / count * count;
    char *own = gn_alloc((size_t)port->bytes, 1);
    char *all = gn_alloc((size_t)port->bytes, (size_t)engine->ranks);
    gn_engine_read(engine, port->offset, own, port->bytes);
    gn_comm_gather(engine->device->comm, own, (size_t)port->bytes, all);
    for (int band = 0; band < count; band++) {
        gn_strips s = strips_of(engine, port, band);
        for (int64_t i = 0; i < s.count; i++)
            memcpy((char *)to + s.first + i * s.stride,
                   all + (first + band) * port->bytes + i * s.length, (size_t)s.own);
    }
    free(all);
    free(own);
}
