#include <string.h>

#include "reference.h"

typedef struct {
    int64_t n, h, w, c;
} position;

static position position_of(gn_shape s, int64_t i)
{
    int64_t pixel = i / s.d[GN_C], row = pixel / s.d[GN_W];
    return (position){row / s.d[GN_H], row % s.d[GN_H], pixel % s.d[GN_W], i % s.d[GN_C]};
}

/* NULL outside the tensor. */
static double *element(tensor t, int64_t n, int64_t h, int64_t w, int64_t c)
{
    const int64_t *d = t.shape.d;
    if (n < 0 || n >= d[0] || h < 0 || h >= d[1] || w < 0 || w >= d[2] || c < 0 || c >= d[3])
        return NULL;
    return &t.at[((n * d[1] + h) * d[2] + w) * d[3] + c];
}

static double *broadcast(tensor t, position p)
{
    const int64_t *d = t.shape.d;
    return element(t, d[0] > 1 ? p.n : 0, d[1] > 1 ? p.h : 0, d[2] > 1 ? p.w : 0,
                   d[3] > 1 ? p.c : 0);
}

static double or_zero(const double *x)
{
    return x ? *x : 0;
}

/* Pointwise */

static double act(double x, double slope, double gain, double limit)
{
    double y = gain * (x > 0 ? x : slope * x);
    return fabs(y) > limit ? copysign(limit, y) : y;
}

static double act_slope(double y, double slope, double gain, double limit)
{
    return fabs(y) >= limit ? 0 : gain * (y > 0 ? 1 : slope);
}

static double apply(gn_function f, double x, double y, double z)
{
    // clang-format off
    switch (f.fn) {
    case GN_FN_CONSTANT: return f.a;
    case GN_FN_COPY:     return x;
    case GN_FN_AFFINE:   return f.a * x + f.b;
    case GN_FN_ACT:      return act(x, f.a, f.b, f.c);
    case GN_FN_ABS:      return fabs(x);
    case GN_FN_SIGN:     return (x > 0) - (x < 0);
    case GN_FN_FLOOR:    return floor(x);
    case GN_FN_ROUND:    return nearbyint(x);
    case GN_FN_SQRT:     return sqrt(x);
    case GN_FN_INVERSE:  return 1 / x;
    case GN_FN_RSQRT:    return 1 / sqrt(x);
    case GN_FN_EXP:      return exp(x);
    case GN_FN_LOG:      return log(x);
    case GN_FN_SIN:      return sin(x);
    case GN_FN_COS:      return cos(x);
    case GN_FN_TANH:     return tanh(x);
    case GN_FN_SIGMOID:  return 1 / (1 + exp(-x));
    case GN_FN_SOFTPLUS: return x > 40 ? x : log1p(exp(x));
    case GN_FN_ERF:      return erf(x);
    case GN_FN_FINITE:   return isfinite(x) != 0;
    case GN_FN_CLEAN:    return isnan(x) ? 0 : isinf(x) ? copysign(f.a, x) : x;
    case GN_FN_ADD:      return x + y;
    case GN_FN_SUB:      return x - y;
    case GN_FN_MUL:      return x * y;
    case GN_FN_DIV:      return x / y;
    case GN_FN_MIN:      return x < y ? x : y;
    case GN_FN_MAX:      return x > y ? x : y;
    case GN_FN_LESS:     return x < y;
    case GN_FN_EQUAL:    return x == y;
    case GN_FN_ACT_GRAD: return x * act_slope(y, f.a, f.b, f.c);
    case GN_FN_SELECT:   return x != 0 ? y : z;
    default:             GN_UNREACHABLE();
    }
    // clang-format on
}

static void pointwise(const gn_node *node, const tensor *in, tensor out)
{
    for (int64_t i = 0; i < gn_elements(out.shape); i++) {
        position p = position_of(out.shape, i);
        double x[3] = {0};
        for (int k = 0; k < node->inputs; k++)
            x[k] = *broadcast(in[k], p);
        double y = apply(node->attrs.function, x[0], x[1], x[2]);
        out.at[i] = node->dtype >= GN_U8 ? trunc(y) : y;
    }
}

static void reduce(gn_reduce_attrs attrs, tensor x, tensor out)
{
    for (int64_t i = 0; attrs.maximum && i < gn_elements(out.shape); i++)
        out.at[i] = -INFINITY;
    for (int64_t i = 0; i < gn_elements(x.shape); i++) {
        double *to = broadcast(out, position_of(x.shape, i));
        *to = attrs.maximum ? fmax(*to, x.at[i]) : *to + x.at[i];
    }
}

/* Layout */

static void window(const int64_t *offset, tensor x, tensor out)
{
    for (int64_t i = 0; i < gn_elements(out.shape); i++) {
        position p = position_of(out.shape, i);
        out.at[i] =
            or_zero(element(x, p.n + offset[0], p.h + offset[1], p.w + offset[2], p.c + offset[3]));
    }
}

static void permute(const gn_permute_attrs *attrs, tensor x, tensor out)
{
    for (int64_t i = 0; i < gn_elements(out.shape); i++) {
        int64_t index[GN_PERMUTE_RANK] = {0}, rest = i, from = 0;
        for (int axis = GN_PERMUTE_RANK - 1; axis >= 0; axis--) {
            index[attrs->order[axis]] = rest % attrs->dims[attrs->order[axis]];
            rest /= attrs->dims[attrs->order[axis]];
        }
        for (int axis = 0; axis < GN_PERMUTE_RANK; axis++)
            from = from * attrs->dims[axis] + index[axis];
        out.at[i] = x.at[from];
    }
}

static void shift(bool wrap, tensor x, tensor moves, tensor out)
{
    int64_t height = x.shape.d[GN_H], width = x.shape.d[GN_W];
    for (int64_t i = 0; i < gn_elements(out.shape); i++) {
        position p = position_of(out.shape, i);
        const double *move = &moves.at[3 * p.n];
        int64_t row = p.h + llround(move[0]), column = llround(move[2]) * p.w + llround(move[1]);
        if (wrap) {
            row = (row % height + height) % height;
            column = (column % width + width) % width;
        }
        out.at[i] = or_zero(element(x, p.n, row, column, p.c));
    }
}

/* Products */

/* Adds to `result`, which is a, q or k, the derivative by it. */
static void among_neighbours(tensor a, tensor q, tensor k, tensor result)
{
    int64_t heads = a.shape.d[GN_W] / q.shape.d[GN_W], depth = q.shape.d[GN_C] / heads;
    for (int64_t i = 0; i < gn_elements(q.shape) * GN_NEIGHBOURS; i++) {
        position p = position_of(q.shape, i / GN_NEIGHBOURS);
        int64_t j = i % GN_NEIGHBOURS;
        double *score = element(a, p.n, p.h, p.w * heads + p.c / depth, j);
        double *query = element(q, p.n, p.h, p.w, p.c);
        double *key = element(k, p.n, p.h + j / 3 - 1, p.w + j % 3 - 1, p.c);
        if (key && result.at == a.at)
            *score += *query * *key;
        else if (key && result.at == q.at)
            *query += *score * *key;
        else if (key)
            *key += *score * *query;
    }
}

/* Adds to whichever of x, w and y the op gives the derivative of <conv(x, w), y> by it. */
static void convolve(gn_op op, gn_conv_attrs attrs, tensor x, tensor w, tensor y)
{
    int64_t inputs = w.shape.d[1], taps = w.shape.d[2] * w.shape.d[3];
    for (int64_t at = 0; at < gn_elements(y.shape); at++) {
        position p = position_of(y.shape, at);
        int64_t first = p.c * (x.shape.d[GN_C] / inputs) / w.shape.d[0] * inputs; /* its group's */
        for (int64_t k = 0; k < taps; k++) {
            double *pixel = element(x, p.n, p.h * attrs.stride + k / w.shape.d[3] - attrs.pad_top,
                                    p.w * attrs.stride + k % w.shape.d[3] - attrs.pad_left, first);
            for (int64_t i = 0; pixel && i < inputs; i++) {
                double *weight = &w.at[(p.c * inputs + i) * taps + k];
                if (op == GN_OP_CONV)
                    y.at[at] += attrs.gain * pixel[i] * *weight;
                else if (op == GN_OP_CONV_DX)
                    pixel[i] += attrs.gain * y.at[at] * *weight;
                else
                    *weight += attrs.gain * y.at[at] * pixel[i];
            }
        }
    }
}

static void matmul(gn_matmul_attrs attrs, tensor a, tensor b, tensor out)
{
    int64_t depth = a.shape.d[attrs.transpose_a ? 2 : 3];
    for (int64_t i = 0; i < gn_elements(out.shape); i++) {
        position p = position_of(out.shape, i);
        for (int64_t k = 0; k < depth; k++) {
            position left = {p.n, p.h, attrs.transpose_a ? k : p.w, attrs.transpose_a ? p.w : k};
            position right = {p.n, p.h, attrs.transpose_b ? p.c : k, attrs.transpose_b ? k : p.c};
            out.at[i] += *broadcast(a, left) * *broadcast(b, right);
        }
    }
}

/* Resampling */

static double tap(tensor taps, bool flip, int64_t ky, int64_t kx)
{
    int64_t count = taps.shape.d[2];
    if (flip) {
        ky = count - 1 - ky;
        kx = count - 1 - kx;
    }
    return taps.shape.d[1] == 1 ? taps.at[ky] * taps.at[kx] : taps.at[ky * count + kx];
}

static void fir(gn_fir_attrs attrs, tensor x, tensor taps, tensor out)
{
    int64_t channels = out.shape.d[GN_C], count = taps.shape.d[2];
    for (int64_t i = 0; i < gn_elements(out.shape); i += channels) {
        position p = position_of(out.shape, i);
        for (int64_t ky = 0; ky < count; ky++) {
            int64_t row = p.h * attrs.down + ky - attrs.pad;
            for (int64_t kx = 0; row % attrs.up == 0 && kx < count; kx++) {
                int64_t column = p.w * attrs.down + kx - attrs.pad;
                const double *pixel = element(x, p.n, row / attrs.up, column / attrs.up, 0);
                double weight = attrs.gain * tap(taps, attrs.flip, ky, kx);
                for (int64_t c = 0; pixel && column % attrs.up == 0 && c < channels; c++)
                    out.at[i + c] += weight * pixel[c];
            }
        }
    }
}

/* What an optional input, [N or 1,1,1,C], has for element i of `shape`. */
static double scaling(const gn_node *node, const tensor *in, int number, gn_shape shape, int64_t i)
{
    int k = gn_filtered_after_input(node->op) + number;
    position p = position_of(shape, i);
    return k < node->inputs ? *element(in[k], p.n % in[k].shape.d[GN_N], 0, 0, p.c) : number < 2;
}

static tensor enlarged(const gn_node *node, const tensor *in)
{
    const gn_filtered_attrs *attrs = &node->attrs.filtered;
    tensor x = tensor_new(in[0].shape);
    for (int64_t i = 0; i < gn_elements(x.shape); i++)
        x.at[i] = in[0].at[i] * scaling(node, in, 1, x.shape, i) + scaling(node, in, 2, x.shape, i);
    tensor middle =
        tensor_new(gn_nhwc(x.shape.d[GN_N], attrs->height, attrs->width, x.shape.d[GN_C]));
    fir(attrs->first, x, in[1], middle);
    free(x.at);
    return middle;
}

tensor reference_slopes(const gn_node *node, const tensor *in)
{
    const gn_filtered_attrs *a = &node->attrs.filtered;
    tensor t = enlarged(node, in);
    for (int64_t i = 0; i < gn_elements(t.shape); i++)
        t.at[i] = act_slope(act(t.at[i], a->slope, a->gain, a->limit), a->slope, a->gain, a->limit);
    return t;
}

static void filtered(const gn_node *node, const tensor *in, tensor out)
{
    const gn_filtered_attrs *a = &node->attrs.filtered;
    tensor t = enlarged(node, in);
    for (int64_t i = 0; i < gn_elements(t.shape); i++)
        t.at[i] = node->op == GN_OP_FILTERED_MASK ? t.at[i] * in[3].at[i]
                                                  : act(t.at[i], a->slope, a->gain, a->limit);
    fir(a->second, t, in[2], out);
    for (int64_t i = 0; i < gn_elements(out.shape); i++)
        out.at[i] *= scaling(node, in, 0, out.shape, i);
    free(t.at);
}

/* One term of a linear op y = A x, or of its adjoint x = A'y. */
static void couple(double *y, double *x, double weight, bool adjoint)
{
    if (adjoint)
        *x += weight * *y;
    else
        *y += weight * *x;
}

static int64_t mirrored(int64_t i, int64_t length)
{
    return i < 0 ? -i : i < length ? i : 2 * (length - 1) - i;
}

static void reflect(tensor x, tensor y, bool adjoint)
{
    int64_t height = x.shape.d[GN_H], width = x.shape.d[GN_W];
    int64_t margin = (y.shape.d[GN_H] - height) / 2;
    for (int64_t i = 0; i < gn_elements(y.shape); i++) {
        position p = position_of(y.shape, i);
        int64_t row = mirrored(p.h - margin, height), column = mirrored(p.w - margin, width);
        couple(&y.at[i], element(x, p.n, row, column, p.c), 1, adjoint);
    }
}

static void pool(gn_pool_attrs attrs, tensor x, tensor key, tensor y, bool adjoint)
{
    for (int64_t i = 0; i < gn_elements(y.shape); i++) {
        position p = position_of(y.shape, i);
        const double *best = NULL;
        for (int k = 0; k < attrs.size * attrs.size; k++) {
            const double *next = element(key, p.n, p.h * attrs.stride - attrs.pad + k / attrs.size,
                                         p.w * attrs.stride - attrs.pad + k % attrs.size, p.c);
            if (next && (!best || *next > *best))
                best = next;
        }
        GN_ASSERT(best);
        couple(&y.at[i], &x.at[best - key.at], 1, adjoint);
    }
}

/* What each of an axis's `length` pixels adds to the enlarged image, interpolated at `where`. */
static void warp_weights(double where, tensor taps, int64_t length, double *weights)
{
    memset(weights, 0, (size_t)length * sizeof *weights);
    int64_t count = taps.shape.d[2], below = (int64_t)floor(where);
    for (int64_t q = GN_MAX(below, -2 * (length - 1)); q <= GN_MIN(below + 1, 4 * length - 3); q++)
        for (int64_t k = 0; k < count; k++) {
            int64_t j = q + count / 2 - 1 - k;
            if (j % 2 == 0 && j / 2 > -length && j / 2 < 2 * length - 1)
                weights[mirrored(j / 2, length)] += 2 * taps.at[k] * (1 - fabs(where - (double)q));
        }
}

static void warp(tensor x, tensor matrix, tensor taps, tensor y, bool adjoint)
{
    int64_t height = x.shape.d[GN_H], width = x.shape.d[GN_W];
    double *rows = GN_NEW(double, height + width), *columns = rows + height;
    for (int64_t i = 0; i < gn_elements(y.shape); i++) {
        position p = position_of(y.shape, i);
        const double *m = &matrix.at[6 * p.n];
        warp_weights(m[0] * (double)p.w + m[1] * (double)p.h + m[2], taps, width, columns);
        warp_weights(m[3] * (double)p.w + m[4] * (double)p.h + m[5], taps, height, rows);
        for (int64_t row = 0; row < height; row++)
            for (int64_t column = 0; rows[row] != 0 && column < width; column++)
                couple(&y.at[i], element(x, p.n, row, column, p.c), rows[row] * columns[column],
                       adjoint);
    }
    free(rows);
}

static void draw(gn_random_attrs attrs, tensor places, tensor clock, tensor out)
{
    const uint32_t words[4] = {(uint32_t)clock.at[0], (uint32_t)clock.at[1], (uint32_t)clock.at[2]};
    int64_t each = gn_elements(out.shape) / out.shape.d[GN_N];
    for (int64_t i = 0; i < gn_elements(out.shape); i++) {
        float four[4];
        gn_draw(words, attrs.stream, (uint32_t)places.at[i / each], (uint32_t)(i % each / 4),
                attrs.normal, four);
        out.at[i] = four[i % each % 4];
    }
}

void reference_op(const gn_node *node, const tensor *in, tensor out)
{
    const gn_attrs *a = &node->attrs;
    size_t bytes = (size_t)gn_elements(out.shape) * sizeof *out.at;
    bool swapped = a->neighbour.swapped;
    // clang-format off
    switch (node->op) {
    case GN_OP_ALIAS:     memcpy(out.at, in[0].at, bytes); break;
    case GN_OP_POINTWISE: pointwise(node, in, out); break;
    case GN_OP_WINDOW:    window(a->offset, in[0], out); break;
    case GN_OP_REDUCE:    reduce(a->reduce, in[0], out); break;
    case GN_OP_CONV:      convolve(node->op, a->conv, in[0], in[1], out); break;
    case GN_OP_CONV_DX:   convolve(node->op, a->conv, out, in[1], in[0]); break;
    case GN_OP_CONV_DW:   convolve(node->op, a->conv, in[0], out, in[1]); break;
    case GN_OP_MATMUL:    matmul(a->matmul, in[0], in[1], out); break;
    case GN_OP_NEIGHBOUR_QK: among_neighbours(out, in[swapped], in[!swapped], out); break;
    case GN_OP_NEIGHBOUR_AV: among_neighbours(in[0], swapped ? in[1] : out, swapped ? out : in[1], out); break;
    case GN_OP_PERMUTE:   permute(&a->permute, in[0], out); break;
    case GN_OP_FIR:       fir(a->fir, in[0], in[1], out); break;
    case GN_OP_FILTERED_ACT:
    case GN_OP_FILTERED_MASK: filtered(node, in, out); break;
    case GN_OP_REFLECT:   reflect(in[0], out, false); break;
    case GN_OP_FOLD:      reflect(out, in[0], true); break;
    case GN_OP_POOL:      pool(a->pool, in[0], in[1], out, false); break;
    case GN_OP_UNPOOL:    pool(a->pool, out, in[1], in[0], true); break;
    case GN_OP_WARP:      warp(in[0], in[1], in[2], out, false); break;
    case GN_OP_UNWARP:    warp(out, in[1], in[2], in[0], true); break;
    case GN_OP_SHIFT:     shift(a->shift.wrap, in[0], in[1], out); break;
    case GN_OP_RANDOM:    draw(a->random, in[0], in[1], out); break;
    default:              GN_UNREACHABLE();
    }
    // clang-format on
}
