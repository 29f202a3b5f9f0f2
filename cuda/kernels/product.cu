/* product.cu: float32 matrix products, for those too small or too odd for cuDNN: dense layers on
 * few samples, whose time is that of reading the weights, and batches of small matrices. */
#include "cuda/kernels/bundle.cuh"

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
    gn_sink c;
    float *partial; /* [parts, batch, m, n], or NULL if there is one part */
    Divider column_tiles, row_tiles, matrices;
    int64_t span;  /* of k in one part */
    int own_parts; /* that the kernel adds itself, or 0 */
};

static_assert(sizeof(Product) <= GN_PRODUCT_JOB_BYTES, "the plan counts how many fit a bundle");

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

/* Of the tile whose first result is at `corner`. */
GN_DEVICE void add_parts(const Product &p, int64_t corner, int rows, int columns)
{
    int64_t results = p.batch * p.m * p.n;
    int column = (int)threadIdx.x % COLUMNS;
    GN_ROLLED for (int row = (int)threadIdx.x / COLUMNS; row < rows && column < columns;
                   row += THREADS / COLUMNS)
    {
        int64_t index = corner + row * p.n + column;
        float sum = 0;
        for (int part = 0; part < p.own_parts; part++)
            sum += p.partial[part * results + index];
        deliver(p.c, index, sum);
    }
}

GN_KERNEL(THREADS, 1) product_kernel(GN_ARGUMENTS Bundle bundle)
{
    Share share(bundle);
    const Product &p = share.of<Product>(bundle);
    __shared__ Tile<ROWS> a_tile;
    __shared__ Tile<COLUMNS> b_tile;
    int part = share.block;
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
    gn_sink sink = p.partial ? gn_sink{p.partial, GN_F32, 1, 0} : p.c;
    GN_UNROLL for (int i = 0; i < EACH * EACH; i++)
    {
        if (m + i / EACH < p.m && n + i % EACH < p.n)
            deliver(sink, first + i / EACH * p.n + i % EACH, sums[i / EACH][i % EACH]);
    }
    int tile = share.block - part * (int)(p.column_tiles.by * p.row_tiles.by * p.matrices.by);
    if (p.own_parts > 0 && arrives_last(share, tile, p.own_parts))
        add_parts(p, (matrix * p.m + top) * p.n + left, rows, columns);
}

} // namespace

void gn_launch_products(cudaStream_t stream, const gn_product_job *jobs, int count)
{
    Bundle bundle = {};
    for (const gn_product_job *job = jobs; job < jobs + count; job++) {
        gn_product p = job->product;
        int64_t parts = gn_product_parts(p), span = DEPTH * ceil_div(p.k, parts * DEPTH);
        int64_t columns = ceil_div(p.n, COLUMNS), rows = ceil_div(p.m, ROWS);
        float *partial = parts > 1 ? (float *)job->scratch : nullptr;
        int own_parts = partial && !gn_product_needs_finish(p) ? (int)parts : 0;
        bundle.add(
            parts * p.batch * rows * columns,
            Product{p, job->a, job->b, job->c, partial, columns, rows, p.batch, span, own_parts});
    }
    launch(stream, product_kernel, bundle.blocks(), THREADS, bundle);

    gn_product p = jobs->product;
    gn_parts sum = {(const float *)jobs->scratch, 1,     gn_product_parts(p),
                    p.batch * p.m * p.n,          false, jobs->c};
    gn_launch_finish(stream, &sum, gn_product_needs_finish(p));
}
