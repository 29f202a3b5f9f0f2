/* The mean latent, for files that lack it. Truncation draws w towards it. This runs on the host,
 * as a file is read before any device is opened. */
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "convert/stylegan_files.h"

enum { SAMPLES = 2048, LANES = 16, MOST_LAYERS = 64 };

typedef float lanes[LANES]; /* one feature of several samples */

typedef struct {
    const float *weight, *bias;
    int64_t in, out;
} dense;

static bool find_layer(gn_weight_file *file, int index, dense *layer)
{
    gn_text name = gn_textf("G_ema.mapping.fc%d", index);
    gn_host_tensor *weight = gn_tensors_find(file->tensors, gn_textf("%s.weight", name.s).s);
    gn_host_tensor *bias = gn_tensors_find(file->tensors, gn_textf("%s.bias", name.s).s);
    if (!weight || !bias || weight->shape.rank != 2 || gn_dims_count(weight->shape) == 0 ||
        gn_dims_count(bias->shape) != weight->shape.dim[0])
        return false;
    *layer = (dense){.weight = gn_host_tensor_floats(weight),
                     .bias = gn_host_tensor_floats(bias),
                     .in = weight->shape.dim[1],
                     .out = weight->shape.dim[0]};
    return true;
}

/* In pairs z and -z, so that the odd part of the mapping adds no error. */
static void draw(lanes *x, int64_t length, int first)
{
    float *z = GN_NEW(float, length);
    for (int lane = 0; lane < LANES; lane += 2) {
        gn_fill_normal(z, length, gn_random_bits(0, (uint64_t)first + (uint64_t)lane), 0, 1);
        float energy = 0;
        for (int64_t i = 0; i < length; i++)
            energy += z[i] * z[i];
        for (int64_t i = 0; i < length; i++) {
            x[i][lane] = z[i] / sqrtf(energy / (float)length + 1e-8F);
            x[i][lane + 1] = -x[i][lane];
        }
    }
    free(z);
}

static void apply(const dense *layer, lanes *restrict x, lanes *restrict y)
{
    float fan = 1 / sqrtf((float)layer->in), gain = (float)(GN_MAPPING_RATE * M_SQRT2);
    for (int64_t o = 0; o < layer->out; o++) {
        lanes sum = {0};
        for (int64_t i = 0; i < layer->in; i++)
#pragma GCC unroll 16 /* keeps the sums in registers */
            for (int lane = 0; lane < LANES; lane++)
                sum[lane] += layer->weight[o * layer->in + i] * x[i][lane];
        for (int lane = 0; lane < LANES; lane++) {
            float value = gain * (sum[lane] * fan + layer->bias[o]);
            y[o][lane] = value > 0 ? value : 0.2F * value;
        }
    }
}

void gn_estimate_w_avg(gn_weight_file *file)
{
    dense layers[MOST_LAYERS];
    int depth = 0;
    int64_t widest = 0;
    for (; depth < MOST_LAYERS && find_layer(file, depth, &layers[depth]); depth++) {
        if (depth > 0 && layers[depth].in != layers[depth - 1].out)
            return;
        widest = GN_MAX(widest, GN_MAX(layers[depth].in, layers[depth].out));
    }
    if (depth == 0)
        return;

    gn_dims shape = {1, {layers[depth - 1].out}};
    lanes *x[2] = {GN_NEW(lanes, widest), GN_NEW(lanes, widest)};
    float *mean = gn_tensors_add(file->tensors, "G_ema.mapping.w_avg", GN_STORED_F32, shape, NULL);
    for (int first = 0; first < SAMPLES; first += LANES) {
        draw(x[0], layers[0].in, first);
        for (int i = 0; i < depth; i++)
            apply(&layers[i], x[i % 2], x[(i + 1) % 2]);
        for (int64_t i = 0; i < shape.dim[0]; i++)
            for (int lane = 0; lane < LANES; lane++)
                mean[i] += x[depth % 2][i][lane] / SAMPLES;
    }
    gn_tensors_add(file->tensors, "G.mapping.w_avg", GN_STORED_F32, shape, mean);
    free(x[0]);
    free(x[1]);
}
