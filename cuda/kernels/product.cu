/* product.cu: float32 matrix products, for those too small or too odd for cuDNN: dense layers on
 * few samples, whose time is that of reading the weights, and batches of small matrices. */
#include "cuda/kernels/common.cuh"

namespace
{

enum {
    ROWS = GN_PRODUCT_ROWS,
    COLUMNS = GN_PRODUCT_COLUMNS,
    DEPTH = GN_PRODUCT_DEPTH,
    EACH = 4, /* a thread has EACH x EACH results */
    THREADS = ROWS * COLUMNS / (EACH * EACH),
};

struct Product : gn_product {
    const float *a, *b;
    gn_sink c; /* [parts, batch, m, n] */
    Divider column_tiles, row_tiles, matrices;
    int64_t span; /* of k in one part */
};

template <int LINES> using Tile = Floats<EACH>[DEPTH][LINES / EACH + 1];

/* tile[k][line] = from[line line_stride + k k_stride], with zeros beyond `lines` and `depth`.
 * Neighbouring threads read neighbouring addresses, whichever way the matrix lies. */
template <int LINES>
GN_DEVICE void fill(Tile<LINES> &tile, const float *from, int64_t line_stride, int64_t k_stride,
                    int lines, int depth)
{
    GN_UNROLL for (int round = 0; round < LINES * DEPTH / THREADS; round++)
    {
        int i = round * THREADS + (int)threadIdx.x;
        int line = k_stride == 1 ? i / DEPTH : i % LINES, k = k_stride == 1 ? i % DEPTH : i / LINES;
        tile[k][line / EACH][line % EACH] =
            line < lines && k < depth ? from[line * line_stride + k * k_stride] : 0;
    }
}

GN_KERNEL(THREADS) product_kernel(GN_ARGUMENTS Product p)
{
    __shared__ Tile<ROWS> a_tile;
    __shared__ Tile<COLUMNS> b_tile;
    int part = (int)blockIdx.x;
    int64_t left = (int64_t)p.column_tiles.peel(part) * COLUMNS;
    int64_t top = (int64_t)p.row_tiles.peel(part) * ROWS, matrix = p.matrices.peel(part);
    int row = (int)threadIdx.x / (COLUMNS / EACH), column = (int)threadIdx.x % (COLUMNS / EACH);
    int64_t m = top + row * EACH, n = left + column * EACH, end = least((part + 1) * p.span, p.k);
    const float *a = p.a + matrix * p.m * p.k + top * p.a_m;
    const float *b = p.b + matrix * p.k * p.n + left * p.b_n;
    int rows = (int)least<int64_t>(ROWS, p.m - top);
    int columns = (int)least<int64_t>(COLUMNS, p.n - left);
    bool inside = row * EACH < rows && column * EACH < columns;

    Floats<EACH> sums[EACH] = {};
    for (int64_t k = part * p.span; k < end; k += DEPTH) {
        int depth = (int)least<int64_t>(DEPTH, end - k);
        fill<ROWS>(a_tile, a + k * p.a_k, p.a_m, p.a_k, rows, depth);
        fill<COLUMNS>(b_tile, b + k * p.b_k, p.b_n, p.b_k, columns, depth);
        __syncthreads();
        for (int j = 0; inside && j < depth; j++) {
            Floats<EACH> x = a_tile[j][row], y = b_tile[j][column];
            GN_UNROLL for (int i = 0; i < EACH; i++) add_scaled(sums[i], x[i], y);
        }
        __syncthreads();
    }
    int64_t first = ((part * p.batch + matrix) * p.m + m) * p.n + n;
    GN_UNROLL for (int i = 0; i < EACH * EACH; i++)
    {
        if (m + i / EACH < p.m && n + i % EACH < p.n)
            deliver(p.c, first + i / EACH * p.n + i % EACH, sums[i / EACH][i % EACH]);
    }
}

} // namespace

void gn_launch_product(cudaStream_t stream, gn_product product, const float *a, const float *b,
                       gn_sink c, void *scratch)
{
    int64_t parts = gn_product_parts(product);
    int64_t columns = ceil_div(product.n, COLUMNS), rows = ceil_div(product.m, ROWS);
    int64_t span = DEPTH * ceil_div(product.k, parts * DEPTH);
    gn_sink first = parts > 1 ? plain_sink(scratch) : c;
    launch(stream, product_kernel, parts * product.batch * rows * columns, THREADS,
           Product{product, a, b, first, columns, rows, product.batch, span});
    if (parts > 1) {
        int64_t results = product.batch * product.m * product.n;
        gn_parts sum = {(const float *)scratch, 1, parts, results, false, c};
        gn_launch_finish(stream, &sum, 1);
    }
}
