#include "image/slice.h"

#include "image/codec.h"

typedef struct {
    char magic[8];
    int32_t width, height, channels, depth, integer, bits, bands, has_no_data;
    float no_data;
    int32_t unused;
} slice_header;

_Static_assert(sizeof(slice_header) == GN_SLICE_HEADER_BYTES, "the layout is a file format");

void *gn_slice_begin(const gn_image *header, void *slice)
{
    const gn_meaning *meaning = &header->meaning;
    slice_header h = {.width = header->width,
                      .height = header->height,
                      .channels = header->channels,
                      .depth = header->depth,
                      .integer = (int32_t)meaning->integer,
                      .bits = meaning->bits,
                      .bands = meaning->bands,
                      .has_no_data = meaning->has_no_data,
                      .no_data = meaning->no_data};
    memcpy(h.magic, GN_SLICE_MAGIC, sizeof h.magic);
    return mempcpy(slice, &h, sizeof h);
}

bool gn_decode_slice(gn_decoding *job)
{
    slice_header h;
    if (job->size < sizeof h)
        return gn_decoding_cut_short(job);
    memcpy(&h, job->bytes, sizeof h);
    if ((h.depth != 8 && h.depth != 16 && h.depth != 32) || (uint32_t)h.integer > GN_UINT32 ||
        (h.bits != 0 && (h.depth != 16 || h.bits < 9 || h.bits > 15)))
        return gn_fail(job->err, "its header is damaged");
    gn_image header = {.width = h.width,
                       .height = h.height,
                       .channels = h.channels,
                       .depth = h.depth,
                       .meaning = {.integer = (gn_integer)h.integer,
                                   .bits = h.bits,
                                   .bands = h.bands,
                                   .has_no_data = h.has_no_data,
                                   .no_data = h.no_data}};
    if (!gn_decoding_begin_as(job, &header))
        return gn_decoding_ok(job);
    if (job->size - sizeof h < gn_image_bytes(&header))
        return gn_decoding_cut_short(job);
    memcpy(job->image.pixels, job->bytes + sizeof h, gn_image_bytes(&header));
    return true;
}
