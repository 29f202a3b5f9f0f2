#include "models/resampling.h"

#include "base/memory.h"

static gn_val box(gn_graph *graph, int taps)
{
    return gn_broadcast(gn_constant(graph, 1.0 / taps), gn_nhwc(1, 1, taps, 1));
}

gn_val gn_averaged(gn_val x, gn_pool_attrs window)
{
    return gn_fir(x, box(x.graph, window.size),
                  (gn_fir_spec){.down = window.stride, .pad0 = window.pad, .pad1 = window.pad});
}

gn_val gn_nearest(gn_val x, int side)
{
    int up = side / (int)gn_dim(x, GN_H), down = (int)gn_dim(x, GN_H) / side;
    if (up > 1)
        return gn_fir(x, box(x.graph, up), (gn_fir_spec){.up = up, .pad0 = up - 1});
    return down > 1 ? gn_fir(x, box(x.graph, 1), (gn_fir_spec){.down = down}) : x;
}

gn_val gn_smoothed(gn_val x, float outer)
{
    gn_val taps = gn_table(x.graph, gn_nhwc(1, 1, 3, 1), (float[]){outer, 1 - 2 * outer, outer});
    return gn_fir(gn_reflect(x, 1), taps, (gn_fir_spec){0});
}

gn_val gn_blurred(gn_val x)
{
    return gn_smoothed(x, 0.25F);
}

/* With zeros outside, an outermost result is 3/4 of the edge, where it should be all of it. */
static gn_val edge_gain(gn_val x, int axis)
{
    int64_t length = gn_dim(x, axis);
    float *gains = GN_NEW(float, length);
    for (int64_t i = 0; i < length; i++)
        gains[i] = i == 0 || i == length - 1 ? 4.0F / 3 : 1;
    gn_val table = gn_table(x.graph, gn_with_axis(GN_SCALAR, axis, length), gains);
    free(gains);
    return table;
}

gn_val gn_doubled(gn_val x)
{
    gn_val taps = gn_table(x.graph, gn_nhwc(1, 1, 4, 1), (float[]){0.125F, 0.375F, 0.375F, 0.125F});
    x = gn_fir(x, taps, (gn_fir_spec){.up = 2, .pad0 = 2, .pad1 = 1});
    return gn_mul(gn_mul(x, edge_gain(x, GN_H)), edge_gain(x, GN_W));
}
