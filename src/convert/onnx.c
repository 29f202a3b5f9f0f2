#include "convert/onnx.h"

#include <string.h>

#include "convert/onnx_writer.h"
#include "graph/node.h"

#define OP(type, ...) GN_ONNX_OP(&x->model, type, __VA_ARGS__)
#define INTS(...)                                                                                  \
    (int)GN_COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[])                                         \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }

/* ONNX convolves [N,C,H,W]. Values stay in the layout that they were made in, so transposes appear
 * only where the graph reshapes. */
typedef enum { OURS, CHANNELS_FIRST } layout;

typedef struct {
    bool needed;
    bool batched; /* axis 0 is the user's batch */
    const gn_onnx_port *port;
    layout native;
    int value[2]; /* in each layout; 0 until made */
} slot;

typedef struct {
    const gn_onnx_source *source;
    const gn_graph *graph;
    slot *slots;
    gn_onnx model;
    gn_error *err;
} exporter;

static gn_shape arranged(gn_shape s, layout l)
{
    return l == OURS ? s : gn_nhwc(s.d[GN_N], s.d[GN_C], s.d[GN_H], s.d[GN_W]);
}

static gn_dims dims_of(gn_shape s)
{
    return (gn_dims){GN_RANK, {s.d[0], s.d[1], s.d[2], s.d[3]}};
}

static gn_shape input_shape(const exporter *x, const gn_node *node, int which)
{
    return x->graph->nodes.at[node->in[which]].shape;
}

static int scalar(exporter *x, float value)
{
    return gn_onnx_scalar(&x->model, value);
}

static int scaled(exporter *x, int value, float factor)
{
    return factor == 1 ? value : OP("Mul", value, scalar(x, factor));
}

/* Axis 0 takes what is left, which is the batch where there is one. */
static int reshape(exporter *x, int value, gn_dims shape)
{
    shape.dim[0] = -1;
    return OP("Reshape", value, gn_onnx_ints(&x->model, shape.rank, shape.dim));
}

static int transpose(exporter *x, int value, int rank, const int64_t *order)
{
    gn_onnx_set_ints(&x->model, "perm", rank, order);
    return OP("Transpose", value);
}

static int value_in(exporter *x, int id, layout l)
{
    slot *s = &x->slots[id];
    if (s->value[l])
        return s->value[l];
    return s->value[l] = l == OURS ? transpose(x, s->value[s->native], INTS(0, 2, 3, 1))
                                   : transpose(x, s->value[s->native], INTS(0, 3, 1, 2));
}

static int input(exporter *x, const gn_node *node, int which, layout l)
{
    return value_in(x, node->in[which], l);
}

/* Adds margins of zeros before and after each axis. Negative ones cut. */
static int with_margins(exporter *x, int value, gn_shape before, gn_shape after)
{
    int64_t pads[2 * GN_RANK], starts[GN_RANK], ends[GN_RANK];
    bool grows = false, shrinks = false;
    for (int axis = 0; axis < GN_RANK; axis++) {
        pads[axis] = GN_MAX(before.d[axis], 0);
        pads[GN_RANK + axis] = GN_MAX(after.d[axis], 0);
        starts[axis] = GN_MAX(-before.d[axis], 0);
        ends[axis] = after.d[axis] < 0 ? after.d[axis] : INT64_MAX;
        grows |= before.d[axis] > 0 || after.d[axis] > 0;
        shrinks |= before.d[axis] < 0 || after.d[axis] < 0;
    }
    if (grows)
        value = OP("Pad", value, gn_onnx_ints(&x->model, 2 * GN_RANK, pads));
    if (!shrinks)
        return value;
    int first = gn_onnx_ints(&x->model, GN_RANK, starts);
    return OP("Slice", value, first, gn_onnx_ints(&x->model, GN_RANK, ends));
}

/* The part of size `to` at `offset` of a value of size `from`, all in the value's layout. */
static int window(exporter *x, int value, gn_shape from, gn_shape offset, gn_shape to)
{
    gn_shape before, after;
    for (int axis = 0; axis < GN_RANK; axis++) {
        before.d[axis] = -offset.d[axis];
        after.d[axis] = offset.d[axis] + to.d[axis] - from.d[axis];
    }
    return with_margins(x, value, before, after);
}

/* The same over the last two axes: `size` pixels from (top, left) on. */
static int pixel_window(exporter *x, int value, const int64_t from[2], int64_t top, int64_t left,
                        const int64_t size[2])
{
    return window(x, value, gn_nhwc(0, 0, from[0], from[1]), gn_nhwc(0, 0, top, left),
                  gn_nhwc(0, 0, size[0], size[1]));
}

static int clip(exporter *x, int value, float limit)
{
    if (!isfinite(limit))
        return value;
    int low = scalar(x, -limit);
    return OP("Clip", value, low, scalar(x, limit));
}

static int activate(exporter *x, int value, float slope, float gain, float limit)
{
    if (slope == 0)
        value = OP("Relu", value);
    else if (slope != 1)
        value = OP("PRelu", value, scalar(x, slope));
    return clip(x, scaled(x, value, gain), limit);
}

static int cast(exporter *x, int value, bool to_float)
{
    gn_onnx_set_int(&x->model, "to", to_float ? 1 : 9);
    return OP("Cast", value);
}

static int refuse(exporter *x, const char *what)
{
    return gn_fail(x->err, "this network uses %s, which has no form in ONNX here", what);
}

static int apply(exporter *x, gn_function f, const int *in)
{
#define ONNX_OP(NAME, name, operands, onnx, value) [GN_FN_##NAME] = (onnx),
    static const char *const direct[] = {GN_FUNCTIONS(ONNX_OP)};
    int value = 0;
    switch (f.fn) {
    case GN_FN_CONSTANT:
        return gn_onnx_floats(&x->model, dims_of(GN_SCALAR), &f.a);
    case GN_FN_COPY:
        return in[0];
    case GN_FN_AFFINE:
        value = scaled(x, in[0], f.a);
        return f.b == 0 ? value : OP("Add", value, scalar(x, f.b));
    case GN_FN_ACT:
        return activate(x, in[0], f.a, f.b, f.c);
    case GN_FN_RSQRT:
        value = OP("Sqrt", in[0]);
        return OP("Reciprocal", value);
    case GN_FN_LESS:
    case GN_FN_EQUAL:
        return cast(x, OP(f.fn == GN_FN_LESS ? "Less" : "Equal", in[0], in[1]), true);
    case GN_FN_SELECT:
        value = cast(x, in[0], false);
        return OP("Where", value, in[1], in[2]);
    default:
        return direct[f.fn] ? gn_onnx_op(&x->model, direct[f.fn], gn_fn_arity(f.fn), in)
                            : refuse(x, "a pointwise function");
    }
}

static int pointwise(exporter *x, const gn_node *node, layout l)
{
    int in[GN_NODE_INPUTS] = {0};
    gn_shape joint = GN_SCALAR;
    for (int i = 0; i < node->inputs; i++) {
        in[i] = input(x, node, i, l);
        for (int axis = 0; axis < GN_RANK; axis++)
            joint.d[axis] = GN_MAX(joint.d[axis], input_shape(x, node, i).d[axis]);
    }
    int value = apply(x, node->attrs.function, in);
    if (gn_same_shape(joint, node->shape))
        return value;
    return OP("Expand", value, gn_onnx_ints(&x->model, GN_RANK, arranged(node->shape, l).d));
}

static int reduce(exporter *x, const gn_node *node, layout l)
{
    int value = input(x, node, 0, l), count = node->attrs.reduce.over == GN_OVER_PIXELS ? 2 : 1;
    int64_t first = count == 2 ? (l == OURS ? 1 : 2) : (l == OURS ? 3 : 1),
            axes[] = {first, first + 1};
    if (!node->attrs.reduce.maximum)
        return OP("ReduceSum", value, gn_onnx_ints(&x->model, count, axes));
    gn_onnx_set_ints(&x->model, "axes", count, axes);
    return OP("ReduceMax", value);
}

/* Correlates with a kernel of kernel[0] x kernel[1], as GN_OP_CONV does, in `groups` groups. */
static int correlate(exporter *x, int value, const int64_t from[2], int weights,
                     const int64_t kernel[2], const int64_t stride[2], const int64_t pad[2],
                     const int64_t size[2], int64_t groups)
{
    int64_t pads[4];
    for (int i = 0; i < 2; i++) {
        pads[i] = GN_MAX(pad[i], 0);
        pads[2 + i] = (size[i] - 1) * stride[i] + kernel[i] - from[i] - pad[i];
    }
    value = with_margins(x, value, gn_nhwc(0, 0, GN_MIN(pad[0], 0), GN_MIN(pad[1], 0)),
                         gn_nhwc(0, 0, GN_MIN(pads[2], 0), GN_MIN(pads[3], 0)));
    gn_onnx_set_ints(&x->model, "pads",
                     INTS(pads[0], pads[1], GN_MAX(pads[2], 0), GN_MAX(pads[3], 0)));
    gn_onnx_set_ints(&x->model, "strides", 2, stride);
    gn_onnx_set_ints(&x->model, "kernel_shape", 2, kernel);
    gn_onnx_set_int(&x->model, "group", groups);
    return OP("Conv", value, weights);
}

static int convolve(exporter *x, const gn_node *node)
{
    gn_conv_attrs conv = node->attrs.conv;
    gn_shape from = input_shape(x, node, 0), w = input_shape(x, node, 1);
    int value = input(x, node, 0, CHANNELS_FIRST);
    int weights = scaled(x, input(x, node, 1, OURS), conv.gain);
    const int64_t stride[] = {conv.stride, conv.stride}, pad[] = {conv.pad_top, conv.pad_left};
    if (node->op == GN_OP_CONV)
        return correlate(x, value, &from.d[GN_H], weights, &w.d[2], stride, pad,
                         &node->shape.d[GN_H], from.d[GN_C] / w.d[1]);
    gn_onnx_set_int(&x->model, "group", node->shape.d[GN_C] / w.d[1]);
    gn_onnx_set_ints(&x->model, "strides", 2, stride);
    gn_onnx_set_ints(&x->model, "kernel_shape", 2, &w.d[2]);
    const int64_t full[] = {(from.d[GN_H] - 1) * conv.stride + w.d[2],
                            (from.d[GN_W] - 1) * conv.stride + w.d[3]};
    return pixel_window(x, OP("ConvTranspose", value, weights), full, pad[0], pad[1],
                        &node->shape.d[GN_H]);
}

/* Puts `up` - 1 zeros behind each pixel. */
static int spread(exporter *x, int value, gn_shape s, int up)
{
    value = reshape(x, value, (gn_dims){6, {1, s.d[GN_C], s.d[GN_H], 1, s.d[GN_W], 1}});
    value = OP("Pad", value,
               gn_onnx_ints(&x->model, INTS(0, 0, 0, 0, 0, 0, 0, 0, 0, up - 1, 0, up - 1)));
    return reshape(x, value, (gn_dims){4, {1, s.d[GN_C], s.d[GN_H] * up, s.d[GN_W] * up}});
}

/* A FIR filter is a convolution of each channel alone: one if it is 2-D, else one per axis. */
static int filter(exporter *x, int value, gn_shape from, int taps_id, gn_fir_attrs fir,
                  const int64_t size[2])
{
    gn_shape taps = x->graph->nodes.at[taps_id].shape;
    int64_t channels = from.d[GN_C], length = taps.d[GN_W];
    int64_t now[] = {from.d[GN_H] * fir.up, from.d[GN_W] * fir.up};
    if (fir.up > 1)
        value = spread(x, value, from, fir.up);
    int flat = reshape(x, value_in(x, taps_id, OURS), (gn_dims){1});
    if (fir.flip) {
        int last = gn_onnx_ints(&x->model, INTS(-1)),
            end = gn_onnx_ints(&x->model, INTS(INT64_MIN));
        flat = OP("Slice", flat, last, end, gn_onnx_ints(&x->model, INTS(0)), last);
    }
    for (int pass = 0, passes = taps.d[GN_H] == 1 ? 2 : 1; pass < passes; pass++) {
        int64_t kernel[2], stride[2], pad[2], next[2];
        for (int i = 0; i < 2; i++) {
            bool along = passes == 1 || pass == i;
            kernel[i] = along ? length : 1;
            stride[i] = along ? fir.down : 1;
            pad[i] = along ? fir.pad : 0;
            next[i] = along ? size[i] : now[i];
        }
        int one = reshape(x, scaled(x, flat, pass ? 1 : fir.gain),
                          (gn_dims){4, {1, 1, kernel[0], kernel[1]}});
        int weights = OP("Expand", one, gn_onnx_ints(&x->model, INTS(channels, 1, 1, 1)));
        value = correlate(x, value, now, weights, kernel, stride, pad, next, channels);
        memcpy(now, next, sizeof now);
    }
    return value;
}

static int filtered_act(exporter *x, const gn_node *node)
{
    gn_filtered_attrs a = node->attrs.filtered;
    gn_shape middle = gn_nhwc(1, a.height, a.width, node->shape.d[GN_C]);
    int value = input(x, node, 0, CHANNELS_FIRST), after = gn_filtered_after_input(node->op);
    bool scales = node->inputs > after;
    if (scales) {
        value = OP("Mul", value, input(x, node, after + 1, CHANNELS_FIRST));
        value = OP("Add", value, input(x, node, after + 2, CHANNELS_FIRST));
    }
    value = filter(x, value, input_shape(x, node, 0), node->in[1], a.first, &middle.d[GN_H]);
    value = activate(x, value, a.slope, a.gain, a.limit);
    value = filter(x, value, middle, node->in[2], a.second, &node->shape.d[GN_H]);
    return scales ? OP("Mul", value, input(x, node, after, CHANNELS_FIRST)) : value;
}

static int reflect(exporter *x, const gn_node *node)
{
    int64_t m = (node->shape.d[GN_H] - input_shape(x, node, 0).d[GN_H]) / 2;
    int value = input(x, node, 0, CHANNELS_FIRST);
    int pads = gn_onnx_ints(&x->model, INTS(0, 0, m, m, 0, 0, m, m));
    gn_onnx_set_text(&x->model, "mode", "reflect");
    return OP("Pad", value, pads);
}

static int max_pool(exporter *x, const gn_node *node)
{
    gn_pool_attrs pool = node->attrs.pool;
    int value = input(x, node, 0, CHANNELS_FIRST);
    gn_onnx_set_ints(&x->model, "kernel_shape", INTS(pool.size, pool.size));
    gn_onnx_set_ints(&x->model, "strides", INTS(pool.stride, pool.stride));
    int64_t pads[4] = {pool.pad, pool.pad};
    for (int i = 0; i < 2; i++) { /* as far as the last window reaches */
        int64_t end = (node->shape.d[GN_H + i] - 1) * pool.stride - pool.pad + pool.size;
        pads[2 + i] = GN_MAX(end - input_shape(x, node, 0).d[GN_H + i], 0);
    }
    gn_onnx_set_ints(&x->model, "pads", 4, pads);
    return OP("MaxPool", value);
}

static int matmul(exporter *x, const gn_node *node)
{
    int a = input(x, node, 0, OURS), b = input(x, node, 1, OURS);
    if (node->attrs.matmul.transpose_a)
        a = transpose(x, a, INTS(0, 1, 3, 2));
    if (node->attrs.matmul.transpose_b)
        b = transpose(x, b, INTS(0, 1, 3, 2));
    return OP("MatMul", a, b);
}

/* Neighbour j of every pixel of input 1, with each head as a column of its own. */
static int neighbour(exporter *x, const gn_node *node, int j, gn_shape by_head)
{
    gn_shape wide = input_shape(x, node, 1), step = gn_nhwc(0, j / 3 - 1, j % 3 - 1, 0);
    return reshape(x, window(x, input(x, node, 1, OURS), wide, step, wide), dims_of(by_head));
}

static int among_neighbours(exporter *x, const gn_node *node)
{
    if (node->attrs.neighbour.swapped)
        return refuse(x, "a derivative of attention");
    bool qk = node->op == GN_OP_NEIGHBOUR_QK;
    gn_shape wide = input_shape(x, node, 1), scores = qk ? node->shape : input_shape(x, node, 0);
    gn_shape by_head = gn_with_axis(scores, GN_C, wide.d[GN_W] * wide.d[GN_C] / scores.d[GN_W]);
    int first = reshape(x, input(x, node, 0, OURS), dims_of(qk ? by_head : scores));
    int terms[GN_NEIGHBOURS];
    for (int j = 0; j < GN_NEIGHBOURS; j++) {
        int factor =
            qk ? first
               : window(x, first, scores, gn_nhwc(0, 0, 0, j), gn_with_axis(scores, GN_C, 1));
        terms[j] = OP("Mul", factor, neighbour(x, node, j, by_head));
        if (qk)
            terms[j] = OP("ReduceSum", terms[j], gn_onnx_ints(&x->model, INTS(GN_C)));
    }
    if (qk)
        gn_onnx_set_int(&x->model, "axis", GN_C);
    int joined = gn_onnx_op(&x->model, qk ? "Concat" : "Sum", GN_NEIGHBOURS, terms);
    return reshape(x, joined, dims_of(node->shape));
}

/* Behind one more axis, which is the batch. */
static int permute(exporter *x, const gn_node *node)
{
    gn_dims view = {1 + GN_PERMUTE_RANK};
    int64_t order[1 + GN_PERMUTE_RANK] = {0};
    for (int i = 0; i < GN_PERMUTE_RANK; i++) {
        view.dim[1 + i] = node->attrs.permute.dims[i];
        order[1 + i] = 1 + node->attrs.permute.order[i];
    }
    int value = transpose(x, reshape(x, input(x, node, 0, OURS), view), view.rank, order);
    return reshape(x, value, dims_of(node->shape));
}

static int load(exporter *x, const gn_node *node)
{
    if (node->dtype != GN_F32)
        return refuse(x, "state that is not float32");
    float *values = GN_NEW(float, gn_elements(node->shape));
    x->source->read_state(x->source->context, node->attrs.state.location.offset, values,
                          gn_type_bytes(gn_node_type(node)));
    int value = gn_onnx_floats(&x->model, dims_of(node->shape), values);
    free(values);
    return value;
}

/* Draws whose clock stands still become constants. The others are left to the runtime. */
static int draw(exporter *x, const gn_node *node)
{
    gn_random_attrs random = node->attrs.random;
    if (x->graph->nodes.at[node->in[1]].op == GN_OP_TABLE) {
        int64_t quads = gn_ceil_div(gn_elements(node->shape), 4);
        float *values = gn_alloc(quads, 4 * sizeof *values);
        for (int64_t i = 0; i < quads; i++)
            gn_draw((uint32_t[4]){0}, random.stream, 0, (uint32_t)i, random.normal, values + 4 * i);
        int value = gn_onnx_floats(&x->model, dims_of(node->shape), values);
        free(values);
        return value;
    }
    gn_onnx_set_ints(&x->model, "shape", GN_RANK, node->shape.d);
    return gn_onnx_op(&x->model, random.normal ? "RandomNormal" : "RandomUniform", 0, NULL);
}

static gn_dims port_dims(gn_shape s, int64_t batch)
{
    return s.d[GN_H] * s.d[GN_W] == 1 ? (gn_dims){2, {batch, s.d[GN_C]}}
                                      : (gn_dims){4, {batch, s.d[GN_C], s.d[GN_H], s.d[GN_W]}};
}

static layout layout_for(const exporter *x, const gn_node *node)
{
    switch (node->op) {
    case GN_OP_POINTWISE:
    case GN_OP_WINDOW:
    case GN_OP_REDUCE:
        for (int i = 0; i < node->inputs; i++)
            if (x->slots[node->in[i]].native == CHANNELS_FIRST)
                return CHANNELS_FIRST;
        return OURS;
    case GN_OP_CONV:
    case GN_OP_CONV_DX:
    case GN_OP_FIR:
    case GN_OP_FILTERED_ACT:
    case GN_OP_REFLECT:
    case GN_OP_POOL:
        return CHANNELS_FIRST;
    default:
        return OURS;
    }
}

static int lower(exporter *x, const gn_node *node, layout l)
{
    const int64_t *offset = node->attrs.offset;
    switch (node->op) {
    case GN_OP_LOAD:
        return load(x, node);
    case GN_OP_TABLE:
        return gn_onnx_floats(&x->model, dims_of(node->shape),
                              x->graph->tables.at[node->attrs.table].values);
    case GN_OP_ALIAS:
        return reshape(x, input(x, node, 0, OURS), dims_of(node->shape));
    case GN_OP_POINTWISE:
        return pointwise(x, node, l);
    case GN_OP_WINDOW:
        return window(x, input(x, node, 0, l), arranged(input_shape(x, node, 0), l),
                      arranged(gn_nhwc(offset[0], offset[1], offset[2], offset[3]), l),
                      arranged(node->shape, l));
    case GN_OP_REDUCE:
        return reduce(x, node, l);
    case GN_OP_CONV:
    case GN_OP_CONV_DX:
        return convolve(x, node);
    case GN_OP_MATMUL:
        return matmul(x, node);
    case GN_OP_NEIGHBOUR_QK:
    case GN_OP_NEIGHBOUR_AV:
        return among_neighbours(x, node);
    case GN_OP_PERMUTE:
        return permute(x, node);
    case GN_OP_FIR:
        return filter(x, input(x, node, 0, l), input_shape(x, node, 0), node->in[1],
                      node->attrs.fir, &node->shape.d[GN_H]);
    case GN_OP_FILTERED_ACT:
        return filtered_act(x, node);
    case GN_OP_REFLECT:
        return reflect(x, node);
    case GN_OP_POOL:
        return node->in[0] == node->in[1] ? max_pool(x, node) : refuse(x, "a pool with a key");
    case GN_OP_RANDOM:
        return draw(x, node);
    case GN_OP_STORE:
    case GN_OP_SIGNS:
    case GN_OP_CONV_DW:
    case GN_OP_FILTERED_MASK:
    case GN_OP_FOLD:
    case GN_OP_UNPOOL:
    case GN_OP_WARP:
    case GN_OP_UNWARP:
    case GN_OP_SHIFT:
    case GN_OP_BAND:
        GN_PROGRAM_OPS(GN_OP_CASE)
        GN_COLLECTIVE_OPS(GN_OP_CASE)
        break;
    }
    return refuse(x, gn_op_name(node->op));
}

/* Marks what the output needs, and gives the file's batch: -1 for any, or 1 where the graph puts
 * something else than the sample on axis 0. */
static int64_t survey(exporter *x)
{
    int last = x->source->output.value.id;
    for (int i = 0; i < x->source->input_count; i++)
        x->slots[x->source->inputs[i].value.id].port = &x->source->inputs[i];
    x->slots[last].needed = true;
    for (int id = last; id >= 0; id--) {
        const gn_node *node = &x->graph->nodes.at[id];
        bool leaf = x->slots[id].port || node->op == GN_OP_RANDOM;
        for (int i = 0; x->slots[id].needed && !leaf && i < node->inputs; i++)
            x->slots[node->in[i]].needed = true;
    }
    int64_t batch = -1;
    for (int id = 0; id <= last; id++) {
        const gn_node *node = &x->graph->nodes.at[id];
        slot *s = &x->slots[id];
        s->batched = s->port != NULL;
        for (int i = 0; i < node->inputs; i++)
            s->batched |= x->slots[node->in[i]].batched;
        if (s->needed && s->batched && node->shape.d[GN_N] != 1)
            batch = 1;
    }
    return batch;
}

static int declare_input(exporter *x, const slot *s, gn_shape shape, int64_t batch)
{
    gn_dims dims = s->port->rows ? (gn_dims){3, {batch, shape.d[GN_W], shape.d[GN_C]}}
                                 : port_dims(shape, batch);
    return reshape(x, gn_onnx_input(&x->model, s->port->name, dims),
                   dims_of(arranged(shape, s->native)));
}

bool gn_onnx_export(const gn_onnx_source *source, const char *path, gn_error *err)
{
    gn_val output = source->output.value;
    exporter x = {source, output.graph, GN_NEW(slot, output.graph->nodes.count), .err = err};
    int64_t batch = survey(&x);
    for (int id = 0; id <= output.id && !gn_failed(err); id++) {
        const gn_node *node = &x.graph->nodes.at[id];
        slot *s = &x.slots[id];
        if (!s->needed)
            continue;
        s->native = !s->port ? layout_for(&x, node) : s->port->rows ? OURS : CHANNELS_FIRST;
        s->value[s->native] =
            s->port ? declare_input(&x, s, node->shape, batch) : lower(&x, node, s->native);
    }
    if (!gn_failed(err)) {
        gn_dims dims = port_dims(gn_shape_of(output), batch);
        int value = reshape(&x, value_in(&x, output.id, CHANNELS_FIRST), dims);
        gn_onnx_output(&x.model, source->output.name, dims, value);
        gn_onnx_save(&x.model, path, err);
    }
    gn_onnx_free(&x.model);
    free(x.slots);
    return !gn_failed(err);
}
