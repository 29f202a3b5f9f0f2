#include "models/codebook.h"

static const double KEEP = 0.8, EPSILON = 1e-5;

static gn_codebook stored_book(gn_net net, int64_t channels, int64_t codes)
{
    gn_dims dims = GN_DIMS(channels, codes);
    gn_shape shape = gn_nhwc(1, 1, channels, codes);
    gn_init equal = {.kind = GN_INIT_NORMAL, .b = 1, .twin = "embed"};
    gn_codebook book = {net};
    book.codes = gn_reshape(gn_buffer(net, "embed", dims, GN_NORMAL(0, 1)), shape);
    book.counts = gn_buffer(net, "cluster_size", GN_DIMS(codes), GN_FILLED(0));
    book.sums = gn_reshape(gn_buffer(net, "embed_avg", dims, equal), shape);
    return book;
}

/* The codes as the weights of a 1x1 convolution from a choice to its code. */
static gn_val as_kernel(gn_val codes)
{
    return gn_reshape(codes, gn_nhwc(gn_dim(codes, GN_W), gn_dim(codes, GN_C), 1, 1));
}

/* 1 at the first code e with the largest x e - |e|^2 / 2, and 0 at the others. */
static gn_val nearest(gn_val codes, gn_val x)
{
    gn_val score = gn_sub(gn_conv_transposed(x, as_kernel(codes), (gn_conv_spec){0}),
                          gn_mul_const(gn_sum(gn_square(codes), GN_COLUMNS), 0.5));
    gn_val earliness = gn_neg(gn_iota(x.graph, GN_C, gn_dim(codes, GN_C)));
    gn_val best = gn_select(gn_less(score, gn_largest(score, GN_CHANNELS)),
                            gn_constant(x.graph, -(double)gn_dim(codes, GN_C)), earliness);
    return gn_equal(earliness, gn_largest(best, GN_CHANNELS));
}

static gn_val pixels_as_rows(gn_val x)
{
    int64_t pixels = gn_dim(x, GN_H) * gn_dim(x, GN_W);
    return gn_reshape(x, gn_nhwc(gn_dim(x, GN_N), 1, pixels, gn_dim(x, GN_C)));
}

static gn_val decayed(gn_val old, gn_val next)
{
    return gn_add(gn_mul_const(old, KEEP), gn_mul_const(next, 1 - KEEP));
}

static void move(gn_codebook *book, gn_val x, gn_val choice)
{
    int64_t channels = gn_dim(x, GN_C);
    gn_val sums = gn_matmul(pixels_as_rows(x), pixels_as_rows(choice),
                            (gn_matmul_attrs){.transpose_a = true});
    gn_val own = gn_concat(sums, gn_sum(choice, GN_PIXELS), GN_W);
    gn_val all = gn_sum(gn_whole_batch(book->net.scope, own), GN_SAMPLES);
    book->sums = decayed(book->sums, gn_slice(all, GN_W, 0, channels));
    book->counts = decayed(book->counts, gn_slice(all, GN_W, channels, 1));

    gn_val total = gn_sum(book->counts, GN_CHANNELS);
    gn_val share = gn_div(total, gn_add_const(total, EPSILON * (double)gn_dim(choice, GN_C)));
    book->codes = gn_div(book->sums, gn_mul(gn_add_const(book->counts, EPSILON), share));
}

gn_val gn_quantized(gn_net net, gn_codebook *book, int64_t codes, gn_val x, gn_val *error)
{
    if (!book->codes.graph)
        *book = stored_book(net, gn_dim(x, GN_C), codes);
    gn_val wide = gn_cast(x, GN_F32), fixed = gn_detach(wide), choice = nearest(book->codes, fixed);
    gn_val code = gn_conv(choice, as_kernel(book->codes), (gn_conv_spec){0});
    *error = gn_add(*error, gn_mean(gn_square(gn_sub(wide, code)), GN_FEATURES));
    move(book, fixed, choice);
    return gn_cast(gn_add(code, gn_sub(wide, fixed)), gn_dtype_of(x));
}

void gn_codebook_keep(const gn_codebook *book)
{
    if (!book->codes.graph)
        return;
    gn_scope *scope = book->net.scope;
    gn_assign(book->net, "embed", gn_after(scope, as_kernel(book->codes)));
    gn_assign(book->net, "cluster_size", gn_after(scope, book->counts));
    gn_assign(book->net, "embed_avg", gn_after(scope, as_kernel(book->sums)));
}
