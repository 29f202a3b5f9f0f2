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

/* At stride 1, x and y can change places if the kernel is turned round. The direct method wants
 * the thin side to be x, where the taps fill its vectors. Without taps, dw wants it to be y. */
static bool better_turned(const convolution *conv)
{
    if (conv->stride > 1)
        return false;
    if (conv->taps > 1)
        return conv->outputs < LANES && conv->outputs < conv->inputs;
    return conv->op == GN_OP_CONV_DW && conv->inputs < LANES && conv->inputs < conv->outputs;
}

static convolution turned(const convolution *conv)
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

static void turn_weights(float *to, const convolution *from, bool add)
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
    convolution other = turned(conv);
    other.w = conv->scratch;
    other.scratch += padded_row(conv_weights(conv));
    if (conv->op != GN_OP_CONV_DW)
        turn_weights(other.w, conv, false);
    direct_method.run(&other);
    if (conv->op == GN_OP_CONV_DW)
        turn_weights(conv->w, &other, conv->accumulate);
}

static int64_t turned_scratch(const convolution *conv)
{
    convolution other = turned(conv);
    return padded_row(conv_weights(conv)) + direct_method.scratch(&other);
}

static conv_method method_for(const convolution *conv)
{
    if (winograd_pays(conv))
        return winograd_method;
    if (conv_pixels(conv) <= 32)
        return dense_method;
    return better_turned(conv) ? (conv_method){run_turned, turned_scratch} : direct_method;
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
