#include "cuda/separable.h"

#include <math.h>

#include "base/memory.h"
#include "base/philox.h"

enum { RESULT = GN_SEPARABLE_RESULT, MOST_DRAWS = 200 };

typedef struct {
    float *at;
    int64_t count;
} vector;

static vector axis_of(const gn_separable *data, int tensor, int axis)
{
    vector v = {data->factors[tensor], data->shapes[tensor].d[axis]};
    for (int earlier = 0; earlier < axis; earlier++)
        v.at += data->shapes[tensor].d[earlier];
    return v;
}

static vector part(vector v, int64_t index, int64_t parts)
{
    return (vector){v.at + index * (v.count / parts), v.count / parts};
}

static double dot(vector a, vector b)
{
    double sum = 0;
    for (int64_t i = 0; i < a.count; i++)
        sum += (double)a.at[i] * b.at[i];
    return sum;
}

static void copy(vector to, vector from, double gain)
{
    for (int64_t i = 0; i < to.count; i++)
        to.at[i] = (float)(gain * from.at[i]);
}

enum { X, W, Y };

/* Along one axis, sets the vector `result` to the derivative by it of
 * sum x[p stride + k - pad] w[k] y[p]. */
static void convolve(const vector v[3], int result, int64_t stride, int64_t pad)
{
    double *sums = GN_NEW(double, v[result].count);
    for (int64_t p = 0; p < v[Y].count; p++) {
        for (int64_t k = 0; k < v[W].count; k++) {
            int64_t at[] = {[X] = p * stride + k - pad, [W] = k, [Y] = p};
            int a = (result + 1) % 3, b = (result + 2) % 3;
            if (at[X] >= 0 && at[X] < v[X].count)
                sums[at[result]] += (double)v[a].at[at[a]] * v[b].at[at[b]];
        }
    }
    for (int64_t i = 0; i < v[result].count; i++)
        v[result].at[i] = (float)sums[i];
    free(sums);
}

/* Which of the two inputs and the result are x, w and y. */
static const int roles[][3] = {[GN_OP_CONV] = {0, 1, RESULT},
                               [GN_OP_CONV_DX] = {RESULT, 1, 0},
                               [GN_OP_CONV_DW] = {0, RESULT, 1}};

static void solve_convolution(const gn_kernel *kernel, gn_separable *data)
{
    const int *role = roles[kernel->op];
    int result = role[X] == RESULT ? X : role[W] == RESULT ? W : Y;
    gn_conv_attrs attrs = kernel->attrs.conv;
    for (int i = 0; i < 2; i++) {
        vector v[] = {axis_of(data, role[X], GN_H + i), axis_of(data, role[W], 2 + i),
                      axis_of(data, role[Y], GN_H + i)};
        convolve(v, result, attrs.stride, i ? attrs.pad_left : attrs.pad_top);
    }

    vector x = axis_of(data, role[X], GN_C), y = axis_of(data, role[Y], GN_C);
    vector outputs = axis_of(data, role[W], 0), inputs = axis_of(data, role[W], 1);
    vector x_samples = axis_of(data, role[X], GN_N), y_samples = axis_of(data, role[Y], GN_N);
    if (result == W)
        copy(inputs, x, dot(x_samples, y_samples));
    else
        copy(result == X ? x_samples : y_samples, result == X ? y_samples : x_samples, 1);

    for (int64_t j = 0, groups = gn_conv_groups(&kernel->conv); j < groups; j++) {
        vector xj = part(x, j, groups), yj = part(y, j, groups), wj = part(outputs, j, groups);
        if (result == Y) {
            copy(yj, wj, dot(xj, inputs));
        } else if (result == X) {
            copy(xj, inputs, dot(yj, wj));
        } else { /* dw has factors only if the groups of x are multiples of each other */
            double ratio = xj.at[0] / x.at[0];
            copy(xj, x, ratio);
            copy(wj, yj, ratio);
        }
    }
}

static void solve_product(const gn_kernel *kernel, gn_separable *data)
{
    int a = kernel->attrs.matmul.transpose_a != 0, b = kernel->attrs.matmul.transpose_b != 0;
    for (int axis = 0; axis < 2; axis++) {
        vector batch = axis_of(data, RESULT, axis);
        for (int64_t i = 0; i < batch.count; i++)
            batch.at[i] = axis_of(data, 0, axis).at[i] * axis_of(data, 1, axis).at[i];
    }
    copy(axis_of(data, RESULT, 2), axis_of(data, 0, 2 + a),
         dot(axis_of(data, 0, 3 - a), axis_of(data, 1, 2 + b)));
    copy(axis_of(data, RESULT, 3), axis_of(data, 1, 3 - b), 1);
}

/* Solves for the inputs' factors, and gives the mean of the result's elements to the `power`. */
static double solve(const gn_kernel *kernel, gn_separable *data, int power)
{
    (kernel->op == GN_OP_MATMUL ? solve_product : solve_convolution)(kernel, data);
    double mean = 1;
    for (int axis = 0; axis < GN_RANK; axis++) {
        vector v = axis_of(data, RESULT, axis);
        double sum = 0;
        for (int64_t i = 0; i < v.count; i++)
            sum += power == 2 ? (double)v.at[i] * v.at[i] : v.at[i];
        mean *= sum / (double)v.count;
    }
    return mean;
}

/* Factors of either sign, between 3/4 and 5/4 in size; or their squares. */
static void draw(gn_separable *data, uint32_t attempt, bool squared)
{
    for (int input = 0; input < 2; input++) {
        float *f = data->factors[input];
        int64_t count = gn_factor_count(data->shapes[input]);
        for (int64_t i = 0; i < count; i++) {
            gn_bits bits = gn_philox(attempt, (uint32_t)input, (gn_bits){{(uint32_t)i}});
            f[i] = gn_unit_float(bits.word[0]) - 0.5F;
            f[i] += copysignf(0.75F, f[i]);
            f[i] *= squared ? f[i] : 1;
        }
    }
}

bool gn_separable_make(const gn_kernel *kernel, gn_separable *data)
{
    gn_op op = kernel->op;
    if (op != GN_OP_MATMUL && op != GN_OP_CONV && op != GN_OP_CONV_DX && op != GN_OP_CONV_DW)
        return false;
    *data = (gn_separable){
        .shapes = {kernel->in[0].shape, kernel->in[1].shape, kernel->out[0].shape}, .gain = 1};
    if (op != GN_OP_MATMUL) {
        data->shapes[roles[op][X]] = kernel->conv.x;
        data->shapes[roles[op][W]] = kernel->conv.w;
        data->shapes[roles[op][Y]] = kernel->conv.y;
        data->gain = kernel->attrs.conv.gain;
    }
    for (int i = 0; i < 3; i++)
        data->factors[i] = GN_NEW(float, gn_factor_count(data->shapes[i]));

    /* Rounding errors grow with the root of the summed squares of a result's terms. So a draw will
     * not do in which the terms happen to cancel. */
    draw(data, 0, true);
    double terms = solve(kernel, data, 1), energy = 0;
    for (uint32_t attempt = 0; attempt < MOST_DRAWS && energy < terms / 2; attempt++) {
        draw(data, attempt, false);
        energy = solve(kernel, data, 2);
    }
    double shrink = energy > 0 ? pow(energy, -0.25) : 1; /* keeps fp16 far from its limits */
    for (int i = 0; i < 3; i++)
        copy(axis_of(data, i, 0), axis_of(data, i, 0),
             i == RESULT ? shrink * shrink * data->gain : shrink);
    return true;
}

void gn_separable_free(gn_separable *data)
{
    for (int i = 0; i < 3; i++)
        free(data->factors[i]);
}
