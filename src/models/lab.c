#include "models/lab.h"

/* Linear RGB to XYZ, and back. */
static const double to_xyz[3][3] = {
    {0.412453, 0.357580, 0.180423}, {0.212671, 0.715160, 0.072169}, {0.019334, 0.119193, 0.950227}};
static const double to_rgb[3][3] = {{3.24048134, -1.53715152, -0.49853633},
                                    {-0.96925495, 1.87599000, 0.04155593},
                                    {0.05564664, -0.20404134, 1.05731107}};
static const float white[3] = {0.95047F, 1, 1.08883F};

/* From the compressed X, Y and Z to the scaled L, a and b, and back; L also has an offset. */
static const double to_lab[3][3] = {
    {0, 116.0 / 50, 0}, {500.0 / 110, -500.0 / 110, 0}, {0, 200.0 / 110, -200.0 / 110}};
static const double from_lab[3][3] = {
    {50.0 / 116, 110.0 / 500, 0}, {50.0 / 116, 0, 0}, {50.0 / 116, 0, -110.0 / 200}};
static const float lab_offset[3] = {-66.0F / 50, 0, 0};

static gn_val per_channel(gn_val like, const float *values)
{
    return gn_table(like.graph, gn_nhwc(1, 1, 1, 3), values);
}

static gn_val mixed(gn_val x, const double m[3][3])
{
    gn_val sum = gn_constant(x.graph, 0);
    for (int j = 0; j < 3; j++) {
        gn_val column = per_channel(x, (float[]){(float)m[0][j], (float)m[1][j], (float)m[2][j]});
        sum = gn_add(sum, gn_mul(gn_slice(x, GN_C, j, 1), column));
    }
    return sum;
}

static gn_val power(gn_val x, double exponent)
{
    return gn_exp(gn_mul_const(gn_log(gn_max(x, gn_constant(x.graph, 1e-6))), exponent));
}

/* Each of the four curves is a line up to `knee`. */
static gn_val curve(gn_val x, double knee, double slope, double shift, gn_val above)
{
    gn_val is_above = gn_less(gn_constant(x.graph, knee), x);
    return gn_select(is_above, above, gn_affine(x, slope, shift));
}

gn_val gn_lab_of_rgb(gn_val rgb)
{
    gn_val x = gn_affine(rgb, 0.5, 0.5);
    x = curve(x, 0.04045, 1 / 12.92, 0, power(gn_affine(x, 1 / 1.055, 0.055 / 1.055), 2.4));
    x = mixed(x, to_xyz);
    x = gn_div(x, per_channel(x, white));
    x = mixed(curve(x, 0.008856, 7.787, 16.0 / 116, power(x, 1.0 / 3)), to_lab);
    return gn_add(x, per_channel(x, lab_offset));
}

gn_val gn_rgb_of_lab(gn_val lab)
{
    gn_val x = gn_relu(mixed(gn_sub(lab, per_channel(lab, lab_offset)), from_lab));
    x = curve(x, 0.2068966, 1 / 7.787, -16.0 / 116 / 7.787, gn_mul(x, gn_square(x)));
    x = mixed(gn_mul(x, per_channel(x, white)), to_rgb);
    x = curve(x, 0.0031308, 12.92, 0, gn_affine(power(x, 1 / 2.4), 1.055, -0.055));
    return gn_affine(gn_clamp(x, 0, 1), 2, -1);
}
