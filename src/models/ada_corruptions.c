#include "models/ada_corruptions.h"

#include <string.h>

enum { BANDS = 4, REACH = 21, TAPS = 2 * REACH + 1 };

/* Band-pass filters from the sym2 wavelet, lowest first. Together they pass everything. */
static void make_bank(float bank[BANDS][TAPS])
{
    static const float low[7] = {-1, 0, 9, 16, 9, 0, -1}; /* sym2's autocorrelation, times 16 */
    memset(bank, 0, BANDS * sizeof *bank);
    bank[0][REACH] = 1;
    for (int band = 1; band < BANDS; band++) {
        for (int lower = 0; lower < band; lower++) { /* an octave down */
            float wider[TAPS] = {0};
            for (int at = -(REACH - 3) / 2; at <= (REACH - 3) / 2; at++)
                for (int k = -3; k <= 3; k++)
                    wider[REACH + 2 * at + k] += bank[lower][REACH + at] * low[k + 3] / 32;
            memcpy(bank[lower], wider, sizeof wider);
        }
        for (int k = -3; k <= 3; k++)
            bank[band][REACH + k] = (k % 2 ? -low[k + 3] : low[k + 3]) / 32;
    }
}

/* Each sample's filter, [N,1,1,TAPS]. A band's gain is log-normal, and all are then scaled to keep
 * the power of a picture with a 1/f spectrum. */
static gn_val drawn_taps(gn_scope *scope, const char *side, gn_val p)
{
    static const double power[BANDS] = {10.0 / 13, 1.0 / 13, 1.0 / 13, 1.0 / 13};
    gn_val gate = gn_uniform(scope, gn_textf("%sada_filter_gate", side).s, 1, 1, BANDS);
    gn_val normal = gn_normal(scope, gn_textf("%sada_filter_normal", side).s, 1, 1, BANDS);
    gn_val gains = gn_exp(gn_mul_const(gn_mul(normal, gn_less(gate, p)), M_LN2));
    float bank[BANDS][TAPS];
    make_bank(bank);
    gn_val taps = gn_constant(p.graph, 0), energy = gn_constant(p.graph, 1);
    for (int band = 0; band < BANDS; band++) {
        gn_val gain = gn_slice(gains, GN_C, band, 1);
        taps = gn_add(taps, gn_mul(gain, gn_table(p.graph, gn_nhwc(1, 1, 1, TAPS), bank[band])));
        energy = gn_mul(energy, gn_affine(gn_square(gain), power[band], 1 - power[band]));
    }
    return gn_div(taps, gn_sqrt(energy));
}

gn_val gn_ada_filtered(gn_scope *scope, const char *side, gn_val image, gn_val p)
{
    if (gn_dim(image, GN_H) <= REACH || gn_dim(image, GN_W) <= REACH)
        return gn_graph_refuse(image.graph,
                               "the filter of --augpipe needs pictures of over %d pixels a side. "
                               "Take a pipe without it, such as bgc.",
                               REACH);
    gn_val taps = drawn_taps(scope, side, p);
    image = gn_reflect(image, REACH);
    for (int axis = GN_H; axis <= GN_W; axis++) {
        int64_t length = gn_dim(image, axis) - (TAPS - 1);
        gn_val sum = gn_constant(image.graph, 0);
        for (int k = 0; k < TAPS; k++) {
            gn_val tap = gn_slice(taps, GN_C, k, 1);
            sum = gn_add(sum, gn_mul(gn_slice(image, axis, k, length), tap));
        }
        image = sum;
    }
    return image;
}

gn_val gn_ada_noisy(gn_scope *scope, const char *side, gn_val image, gn_val p)
{
    gn_val gate = gn_uniform(scope, gn_textf("%sada_noise_gate", side).s, 1, 1, 1);
    gn_val level = gn_abs(gn_normal(scope, gn_textf("%sada_noise_level", side).s, 1, 1, 1));
    gn_val noise = gn_normal(scope, gn_textf("%sada_noise", side).s, gn_dim(image, GN_H),
                             gn_dim(image, GN_W), gn_dim(image, GN_C));
    return gn_add(image, gn_mul(noise, gn_mul(gn_mul_const(level, 0.1), gn_less(gate, p))));
}
