/* Picks the method for a convolution, and does what the methods share. */
#include "cpu/vector/conv.h"

#include "cpu/vector/ops.h"

static void clear_x(const void *context, gn_range lines, int thread)
{
    (void)thread;
    const convolution *conv = context;
    int64_t line = conv->width * conv->inputs;
    fill_run(conv->x + lines.first * line, 0, gn_length(lines) * line);
}

void conv_scatter(const convolution *conv, conv_split *split, int64_t tasks, gn_task_fn *worker,
                  const void *plan)
{
    int64_t lines = conv->samples * conv->height;
    gn_parallel(conv->job, lines, lines * conv->width * conv->inputs, clear_x, conv);
    for (split->half = 0; split->half < split->halves; split->half++)
        gn_parallel(conv->job, tasks, conv_work(conv), worker, plan);
}

typedef struct {
    const convolution *conv;
    int64_t parts;
} gradient_parts;

static void add_parts(const void *context, gn_range weights, int thread)
{
    (void)thread;
    const gradient_parts *sum = context;
    for (int64_t part = 1; part < sum->parts; part++)
        add_run(sum->conv->w + weights.first, gradient_part(sum->conv, part) + weights.first,
                gn_length(weights));
}

void conv_add_parts(const convolution *conv, int64_t parts)
{
    int64_t weights = conv_weights(conv);
    gn_parallel(conv->job, weights, (parts - 1) * weights, add_parts,
                &(gradient_parts){conv, parts});
}

static convolution describe(const gn_kernel *kernel, int threads)
{
    const int64_t *x = kernel->conv.x.d, *w = kernel->conv.w.d, *y = kernel->conv.y.d;
    gn_conv_attrs attrs = kernel->attrs.conv;
    return (convolution){
        .op = kernel->op,
        .samples = x[GN_N],
        .height = x[GN_H],
        .width = x[GN_W],
        .inputs = x[GN_C],
        .rows = y[GN_H],
        .columns = y[GN_W],
        .outputs = y[GN_C],
        .groups = gn_conv_groups(&kernel->conv),
        .kernel_rows = w[2],
        .kernel_columns = w[3],
        .taps = w[2] * w[3],
        .stride = attrs.stride,
        .pad_top = attrs.pad_top,
        .pad_left = attrs.pad_left,
        .gain = attrs.gain,
        .accumulate = kernel->accumulate[0],
        .threads = threads,
    };
}

/* The direct method wants the thin side to be x, where the taps fill its vectors. Without taps, dw
 * wants it to be y. */
static bool better_turned(const convolution *conv)
{
    if (conv->stride > 1)
        return false;
    if (conv->taps > 1)
        return conv->outputs < LANES && conv->outputs < conv->inputs;
    return conv->op == GN_OP_CONV_DW && conv->inputs < LANES && conv->inputs < conv->outputs;
}

convolution conv_turned(const convolution *conv)
{
    convolution other = *conv;
    if (conv->op != GN_OP_CONV_DW)
        other.op = conv->op == GN_OP_CONV ? GN_OP_CONV_DX : GN_OP_CONV;
    other.height = conv->rows, other.rows = conv->height;
    other.width = conv->columns, other.columns = conv->width;
    other.inputs = conv->outputs, other.outputs = conv->inputs;
    other.x = conv->y, other.y = conv->x;
    other.pad_top = conv->kernel_rows - 1 - conv->pad_top;
    other.pad_left = conv->kernel_columns - 1 - conv->pad_left;
    other.accumulate = false;
    return other;
}

void conv_turn_weights(float *to, const convolution *from, bool add)
{
    const float *w = from->w;
    for (int64_t o = 0; o < from->outputs; o++)
        for (int64_t i = 0; i < from->inputs; i++) {
            float *kernel = to + (i * from->outputs + o) * from->taps;
            for (int64_t t = from->taps - 1; t >= 0; t--)
                kernel[t] = *w++ + (add ? kernel[t] : 0);
        }
}

static void run_turned(const convolution *conv)
{
    convolution other = conv_turned(conv);
    other.w = conv->scratch;
    other.scratch += padded_row(conv_weights(conv));
    if (conv->op != GN_OP_CONV_DW)
        conv_turn_weights(other.w, conv, false);
    direct_method.run(&other);
    if (conv->op == GN_OP_CONV_DW)
        conv_turn_weights(conv->w, &other, conv->accumulate);
}

static int64_t turned_scratch(const convolution *conv)
{
    convolution other = conv_turned(conv);
    return padded_row(conv_weights(conv)) + direct_method.scratch(&other);
}

static conv_method ungrouped_method(const convolution *conv)
{
    if (winograd_pays(conv))
        return winograd_method;
    if (conv_pixels(conv) <= 32)
        return dense_method;
    return better_turned(conv) ? (conv_method){run_turned, turned_scratch} : direct_method;
}

/* `floats` of each pixel, between tensors whose pixels are at these distances. */
typedef struct {
    float *to;
    const float *from;
    int64_t floats, to_step, from_step;
} channel_copy;

static void copy_channels(const void *context, gn_range pixels, int thread)
{
    (void)thread;
    const channel_copy *c = context;
    for (int64_t i = pixels.first; i < pixels.end; i++)
        copy_run(c->to + i * c->to_step, c->from + i * c->from_step, c->floats);
}

static void move_group(const convolution *conv, int64_t pixels, float *own, float *among,
                       int64_t floats, bool back)
{
    channel_copy copy = {.to = back ? among : own, .from = back ? own : among, .floats = floats};
    copy.to_step = back ? floats * conv->groups : floats;
    copy.from_step = back ? floats : floats * conv->groups;
    gn_parallel(conv->job, pixels, pixels * floats, copy_channels, &copy);
}

static int64_t x_pixels(const convolution *conv)
{
    return conv->samples * conv->height * conv->width;
}

/* Each group in turn is a dense convolution, of copies of its channels. */
static void run_by_group(const convolution *conv)
{
    convolution one = conv_one_group(conv);
    one.x = conv->scratch;
    one.y = one.x + padded_row(x_pixels(conv) * one.inputs);
    one.scratch = one.y + padded_row(conv_pixels(conv) * one.outputs);
    for (int64_t group = 0; group < conv->groups; group++, one.w += conv_weights(&one)) {
        float *x = conv->x + group * one.inputs, *y = conv->y + group * one.outputs;
        if (conv->op != GN_OP_CONV_DX)
            move_group(conv, x_pixels(conv), one.x, x, one.inputs, false);
        if (conv->op != GN_OP_CONV)
            move_group(conv, conv_pixels(conv), one.y, y, one.outputs, false);
        ungrouped_method(&one).run(&one);
        if (conv->op == GN_OP_CONV_DX)
            move_group(conv, x_pixels(conv), one.x, x, one.inputs, true);
        if (conv->op == GN_OP_CONV)
            move_group(conv, conv_pixels(conv), one.y, y, one.outputs, true);
    }
}

static int64_t by_group_scratch(const convolution *conv)
{
    convolution one = conv_one_group(conv);
    return padded_row(x_pixels(conv) * one.inputs) + padded_row(conv_pixels(conv) * one.outputs) +
           ungrouped_method(&one).scratch(&one);
}

static conv_method method_for(const convolution *conv)
{
    if (conv->groups == 1)
        return ungrouped_method(conv);
    if (conv->groups == conv->inputs && conv->groups == conv->outputs)
        return depthwise_method;
    return grouped_suits(conv) ? grouped_method : (conv_method){run_by_group, by_group_scratch};
}

static void run_conv(const gn_job *job)
{
    convolution conv = describe(job->kernel, job->threads);
    conv.job = job;
    conv.scratch = job->scratch;
    conv.x = conv.op == GN_OP_CONV_DX ? job->out[0] : job->in[0];
    conv.w = conv.op == GN_OP_CONV_DW ? job->out[0] : job->in[1];
    conv.y = conv.op == GN_OP_CONV ? job->out[0] : job->in[conv.op == GN_OP_CONV_DW];
    method_for(&conv).run(&conv);
}

static int64_t conv_scratch(const gn_kernel *kernel, int threads)
{
    convolution conv = describe(kernel, threads);
    return method_for(&conv).scratch(&conv);
}

const gn_cpu_op PER_ISA(gn_cpu_conv) = {run_conv, conv_scratch};
const gn_cpu_op PER_ISA(gn_cpu_conv_dx) = {run_conv, conv_scratch};
const gn_cpu_op PER_ISA(gn_cpu_conv_dw) = {run_conv, conv_scratch};
