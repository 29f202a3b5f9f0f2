/* conv.h: a convolution or one of its two derivatives, and the methods that compute it. */
#ifndef GN_CPU_VECTOR_CONV_H
#define GN_CPU_VECTOR_CONV_H

#include "cpu/vector/matrix.h"

/* x is [samples, height, width, inputs], y is [samples, rows, columns, outputs] and w is
 * [outputs, inputs / groups, kernel_rows, kernel_columns]. `op` says which of them is written. */
typedef struct {
    gn_op op;
    int64_t samples, height, width, inputs, rows, columns, outputs, groups;
    int64_t kernel_rows, kernel_columns, taps, stride, pad_top, pad_left;
    float gain;
    bool accumulate;
    int threads;

    const gn_job *job;
    float *x, *w, *y, *scratch;
} convolution;

INLINE int64_t conv_pixels(const convolution *conv)
{
    return conv->samples * conv->rows * conv->columns;
}

INLINE int64_t conv_weights(const convolution *conv)
{
    return conv->outputs * (conv->inputs / conv->groups) * conv->taps;
}

/* One group as a dense convolution, at the addresses of the first. */
INLINE convolution conv_one_group(const convolution *conv)
{
    convolution one = *conv;
    one.inputs /= conv->groups, one.outputs /= conv->groups, one.groups = 1;
    return one;
}

/* For gn_parallel. A multiply-add in registers costs a small part of a float in memory. */
INLINE int64_t conv_work(const convolution *conv)
{
    return (conv_pixels(conv) / 4 + 1) * conv_weights(conv);
}

/* Where w's kernel from `input` to `output` begins, with one group. */
INLINE int64_t kernel_at(const convolution *conv, int64_t output, int64_t input)
{
    return (output * conv->inputs + input) * conv->taps;
}

INLINE lookahead kernels_ahead(const convolution *conv, gn_range outputs, gn_range inputs,
                               int64_t steps)
{
    return lookahead_of(conv->w + kernel_at(conv, outputs.first, inputs.first), gn_length(outputs),
                        gn_length(inputs) * conv->taps, conv->inputs * conv->taps, steps);
}

/* `scratch` counts floats, and looks at no address. */
typedef struct {
    void (*run)(const convolution *conv);
    int64_t (*scratch)(const convolution *conv);
} conv_method;

#define direct_method PER_ISA(gn_conv_direct)
#define dense_method PER_ISA(gn_conv_dense)
#define gather_patches PER_ISA(gn_gather_patches)
#define scatter_patches PER_ISA(gn_scatter_patches)
#define winograd_method PER_ISA(gn_conv_winograd)
#define winograd_pays PER_ISA(gn_conv_winograd_pays)
#define conv_scatter PER_ISA(gn_conv_scatter)
#define conv_add_parts PER_ISA(gn_conv_add_parts)

extern const conv_method dense_method, direct_method, winograd_method;
bool winograd_pays(const convolution *conv);

#define depthwise_method PER_ISA(gn_conv_depthwise)
#define grouped_method PER_ISA(gn_conv_grouped)
#define grouped_suits PER_ISA(gn_conv_grouped_suits)
#define conv_turned PER_ISA(gn_conv_turned)
#define conv_turn_weights PER_ISA(gn_conv_turn_weights)

/* Only these take several groups. */
extern const conv_method depthwise_method, grouped_method;
bool grouped_suits(const convolution *conv);

/* At stride 1, x and y can change places if the kernels are turned round. */
convolution conv_turned(const convolution *conv);
void conv_turn_weights(float *to, const convolution *from, bool add);

/* The patch of a pixel of y is what it sees of x, in the order (tap, input). Gathering may overrun
 * a patch by a vector. Scattering adds to x. */
void gather_patches(const convolution *conv, gn_range pixels, gn_range inputs, float *patches,
                    int64_t patch_row);
void scatter_patches(const convolution *conv, gn_range pixels, gn_range inputs, float *patches,
                     int64_t patch_row);

/* Threads share the pixels of y, or its tiles, in `parts`. For dx, neighbouring parts add into the
 * same rows of x unless they are whole samples. Then each runs as two halves, and all first halves
 * are done before any second. */
typedef struct {
    int64_t parts, halves, half;
} conv_split;

/* The fewest parts of the pixels, from `least` up, that keep every thread about equally busy. */
INLINE int64_t conv_even_parts(int64_t blocks, int64_t least, int64_t most, int threads)
{
    int64_t parts = least;
    while (parts < most && gn_round_up(parts * blocks, threads) * 15 > parts * blocks * 16)
        parts++;
    return GN_MAX(1, GN_MIN(parts, most));
}

INLINE conv_split split_in(const convolution *conv, int64_t parts)
{
    bool overlap = conv->op == GN_OP_CONV_DX && conv->taps > 1 && conv->samples % parts != 0;
    return (conv_split){parts, overlap ? 2 : 1, 0};
}

INLINE gn_range part_of(conv_split split, int64_t count, int64_t part)
{
    return gn_share(count, split.parts * split.halves, part * split.halves + split.half);
}

/* Clears x, and runs the tasks for each half. `split` lies in `plan`. */
void conv_scatter(const convolution *conv, conv_split *split, int64_t tasks, gn_task_fn *worker,
                  const void *plan);

/* For dw, part 0 goes to w and the others to copies at the start of the scratch. */
INLINE float *gradient_part(const convolution *conv, int64_t part)
{
    return part ? conv->scratch + (part - 1) * padded_row(conv_weights(conv)) : conv->w;
}

INLINE int64_t gradient_copy_floats(const convolution *conv, int64_t parts)
{
    return conv->op == GN_OP_CONV_DW ? (parts - 1) * padded_row(conv_weights(conv)) : 0;
}

void conv_add_parts(const convolution *conv, int64_t parts);

/* Stores or adds `count` inputs' gradients, given as from[tap][input] with rows `from_row` apart.
 * `line` has room for them and a vector more. */
INLINE void store_gradient(const convolution *conv, float *to, bool add, const float *from,
                           int64_t from_row, int64_t count, float *line)
{
    const int64_t floats = count * conv->taps;
    const float gain = conv->gain;
    if (conv->taps > 1) {
        transpose(line, conv->taps, from, from_row, conv->taps, count, 1);
        from = line;
    }
    for (int64_t i = 0; i < floats; i += LANES)
        store_part(to + i, load(from + i) * gain + (add ? load(to + i) : splat(0)), floats - i);
}

#endif
