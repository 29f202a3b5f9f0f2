/* Pointwise ops. graph/scalar.h has their values. */
#include "graph/node.h"

static bool is_constant(gn_val x)
{
    const gn_node *node = gn_node_at(x);
    return node->op == GN_OP_POINTWISE && node->attrs.function.fn == GN_FN_CONSTANT;
}

static float constant_of(gn_val x)
{
    return gn_node_at(x)->attrs.function.a;
}

bool gn_is_constant(gn_val x, double value)
{
    return is_constant(x) && constant_of(x) == (float)value;
}

static gn_val filled(gn_graph *graph, gn_type type, float value)
{
    gn_node node = gn_node_of(GN_OP_POINTWISE, type.shape, 0, NULL);
    node.dtype = type.dtype;
    node.attrs.function = (gn_function){GN_FN_CONSTANT, value};
    return gn_emit(graph, &node);
}

static bool widen(gn_shape *shape, gn_shape other)
{
    for (int axis = 0; axis < GN_RANK; axis++) {
        if (shape->d[axis] == 1)
            shape->d[axis] = other.d[axis];
        else if (other.d[axis] != 1 && other.d[axis] != shape->d[axis])
            return false;
    }
    return true;
}

static gn_val typed(gn_function function, gn_type type, int count, const gn_val *in)
{
    float values[3] = {0};
    int constants = 0;
    for (; constants < count && is_constant(in[constants]); constants++)
        values[constants] = constant_of(in[constants]);
    if (constants == count)
        return filled(in[0].graph, type, gn_apply(function, values[0], values[1], values[2]));
    gn_node node = gn_node_of(GN_OP_POINTWISE, type.shape, count, in);
    node.dtype = type.dtype;
    node.attrs.function = function;
    return gn_emit(in[0].graph, &node);
}

static gn_val apply(gn_function function, int count, const gn_val *in)
{
    gn_type type = {GN_SCALAR, GN_F32};
    for (int i = 0; i < count; i++)
        if (!widen(&type.shape, gn_shape_of(in[i])))
            return gn_graph_refuse(in[0].graph, "shapes %s and %s do not broadcast",
                                   gn_shape_text(type.shape).s,
                                   gn_shape_text(gn_shape_of(in[i])).s);
    for (int i = count - 1; i >= 0; i--)
        if (gn_same_shape(gn_shape_of(in[i]), type.shape))
            type.dtype = gn_dtype_of(in[i]) <= GN_BF16 ? gn_dtype_of(in[i]) : GN_F32;
    return typed(function, type, count, in);
}

static gn_val unary(gn_fn fn, gn_val x)
{
    return apply((gn_function){fn}, 1, &x);
}

static gn_val binary(gn_fn fn, gn_val x, gn_val y)
{
    return apply((gn_function){fn}, 2, (gn_val[]){x, y});
}

gn_val gn_constant(gn_graph *graph, double value)
{
    return filled(graph, (gn_type){GN_SCALAR, GN_F32}, (float)value);
}

gn_val gn_cast(gn_val x, gn_dtype dtype)
{
    if (gn_dtype_of(x) == dtype)
        return x;
    return typed((gn_function){GN_FN_COPY}, (gn_type){gn_shape_of(x), dtype}, 1, &x);
}

gn_val gn_broadcast(gn_val x, gn_shape shape)
{
    gn_shape wide = gn_shape_of(x);
    if (gn_same_shape(wide, shape))
        return x;
    if (!widen(&wide, shape) || !gn_same_shape(wide, shape))
        return gn_graph_refuse(x.graph, "shape %s does not broadcast to %s",
                               gn_shape_text(gn_shape_of(x)).s, gn_shape_text(shape).s);
    return typed((gn_function){GN_FN_COPY}, (gn_type){shape, gn_dtype_of(x)}, 1, &x);
}

gn_val gn_affine(gn_val x, double scale, double shift)
{
    if (scale == 1 && shift == 0 && gn_dtype_of(x) <= GN_BF16)
        return x;
    return apply((gn_function){GN_FN_AFFINE, (float)scale, (float)shift}, 1, &x);
}

gn_val gn_mul_const(gn_val x, double scale)
{
    return gn_affine(x, scale, 0);
}

gn_val gn_add_const(gn_val x, double shift)
{
    return gn_affine(x, 1, shift);
}

gn_val gn_neg(gn_val x)
{
    return gn_affine(x, -1, 0);
}

gn_val gn_square(gn_val x)
{
    return gn_mul(x, x);
}

gn_val gn_act(gn_val x, gn_activation act)
{
    return apply((gn_function){GN_FN_ACT, (float)act.slope, (float)act.gain, (float)act.limit}, 1,
                 &x);
}

gn_val gn_lrelu(gn_val x, double slope)
{
    return gn_act(x, (gn_activation){slope, 1, INFINITY});
}

gn_val gn_relu(gn_val x)
{
    return gn_lrelu(x, 0);
}

gn_val gn_clamp(gn_val x, double low, double high)
{
    return gn_min(gn_max(x, gn_constant(x.graph, low)), gn_constant(x.graph, high));
}

gn_val gn_clean(gn_val x, double infinity)
{
    return apply((gn_function){GN_FN_CLEAN, (float)infinity}, 1, &x);
}

// clang-format off
#define UNARY(NAME, name, ...)  gn_val gn_##name(gn_val x) { return unary(GN_FN_##NAME, x); }
#define BINARY(NAME, name, ...) \
    gn_val gn_##name(gn_val x, gn_val y) { return binary(GN_FN_##NAME, x, y); }
GN_UNARY_FUNCTIONS(UNARY)
GN_BINARY_FUNCTIONS(BINARY)
// clang-format on

/* Whether `c` is a constant that does not widen x, and so can be an attribute. */
static bool folds_into(gn_val c, gn_val x)
{
    gn_shape shape = gn_shape_of(x);
    return is_constant(c) && widen(&shape, gn_shape_of(c)) && gn_same_shape(shape, gn_shape_of(x));
}

gn_val gn_add(gn_val x, gn_val y)
{
    if (folds_into(y, x))
        return gn_add_const(x, constant_of(y));
    return folds_into(x, y) ? gn_add_const(y, constant_of(x)) : binary(GN_FN_ADD, x, y);
}

gn_val gn_mul(gn_val x, gn_val y)
{
    if (folds_into(y, x))
        return gn_mul_const(x, constant_of(y));
    return folds_into(x, y) ? gn_mul_const(y, constant_of(x)) : binary(GN_FN_MUL, x, y);
}

gn_val gn_select(gn_val condition, gn_val then, gn_val otherwise)
{
    return apply((gn_function){GN_FN_SELECT}, 3, (gn_val[]){condition, then, otherwise});
}

gn_val gn_lerp(gn_val from, gn_val to, gn_val share)
{
    return gn_add(from, gn_mul(gn_sub(to, from), share));
}

static gn_val route(gn_val first_wins, gn_val g, bool to_first)
{
    gn_val zero = gn_constant(g.graph, 0);
    return to_first ? gn_select(first_wins, g, zero) : gn_select(first_wins, zero, g);
}

gn_val gn_pointwise_rule(const gn_backprop *b, int which)
{
    gn_function f = b->node.attrs.function;
    gn_val g = b->g, x = b->in[0], y = b->y;
    switch (f.fn) {
    case GN_FN_COPY:
    case GN_FN_ADD:
        return g;
    case GN_FN_AFFINE:
        return gn_mul_const(g, f.a);
    case GN_FN_ACT:
        f.fn = GN_FN_ACT_GRAD;
        return apply(f, 2, (gn_val[]){g, y});
    case GN_FN_ACT_GRAD:
        return which == 0 ? apply(f, 2, (gn_val[]){g, b->in[1]}) : GN_NONE;
    case GN_FN_ABS:
        return gn_mul(g, gn_sign(x));
    case GN_FN_INVERSE:
        return gn_neg(gn_mul(g, gn_square(y)));
    case GN_FN_SQRT:
        return gn_mul_const(gn_div(g, y), 0.5);
    case GN_FN_RSQRT:
        return gn_mul(gn_mul(g, y), gn_mul_const(gn_square(y), -0.5));
    case GN_FN_EXP:
        return gn_mul(g, y);
    case GN_FN_LOG:
        return gn_div(g, x);
    case GN_FN_SIN:
        return gn_mul(g, gn_cos(x));
    case GN_FN_COS:
        return gn_neg(gn_mul(g, gn_sin(x)));
    case GN_FN_TANH:
        return gn_mul(g, gn_affine(gn_square(y), -1, 1));
    case GN_FN_SIGMOID:
        return gn_mul(g, gn_mul(y, gn_affine(y, -1, 1)));
    case GN_FN_SOFTPLUS:
        return gn_mul(g, gn_sigmoid(x));
    case GN_FN_ERF:
        return gn_mul(g, gn_mul_const(gn_exp(gn_neg(gn_square(x))), M_2_SQRTPI));
    case GN_FN_CLEAN:
        return route(gn_is_finite(x), g, true);
    case GN_FN_SUB:
        return which == 0 ? g : gn_neg(g);
    case GN_FN_MUL:
        if (x.id == b->in[1].id) /* a square: one product, not two and their sum */
            return which == 0 ? gn_mul(gn_mul_const(g, 2), x) : GN_NONE;
        return gn_mul(g, b->in[1 - which]);
    case GN_FN_DIV:
        return which == 0 ? gn_div(g, b->in[1]) : gn_neg(gn_mul(gn_div(g, b->in[1]), y));
    case GN_FN_MIN:
        return route(gn_less(x, b->in[1]), g, which == 0);
    case GN_FN_MAX:
        return route(gn_less(b->in[1], x), g, which == 0);
    case GN_FN_SELECT:
        return which == 0 ? GN_NONE : route(x, g, which == 1);
    case GN_FN_INPUT:
    case GN_FN_CONSTANT:
    case GN_FN_SIGN: /* these are piecewise constant */
    case GN_FN_FLOOR:
    case GN_FN_ROUND:
    case GN_FN_FINITE:
    case GN_FN_LESS:
    case GN_FN_EQUAL:
        break;
    }
    return GN_NONE;
}
