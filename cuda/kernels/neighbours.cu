/* neighbours.cu: the products of attention to a pixel's neighbours. Each wide tensor comes from
 * memory once, and the caches serve the other eight readings. */
#include "cuda/kernels/image.cuh"

namespace
{

enum { TEAM = 8 }; /* threads that share one head of one pixel */

/* Positions run over the scores' pixels, and a position's channel is its thread in the team. */
struct Scores {
    Spread spread;
    Image queries, keys, scores;
    Divider heads;
    int depth;
};

template <int V> GN_KERNEL(Spread::THREADS, 4) scores_kernel(GN_ARGUMENTS Scores op)
{
    Position p;
    bool works = op.spread.place(p);
    int column = p.w, first = op.heads.peel(column) * op.depth;
    Floats<GN_NEIGHBOURS> sums = {};
    GN_ROLLED for (int c = first + p.c * V; works && c < first + op.depth; c += TEAM * V)
    {
        Floats<V> query = op.queries.get<V>(p.n, p.h, column, c);
        GN_UNROLL for (int j = 0; j < GN_NEIGHBOURS; j++)
        {
            int h = p.h + j / 3 - 1, w = column + j % 3 - 1;
            Floats<V> key = op.keys.holds(h, w) ? op.keys.get<V>(p.n, h, w, c) : Floats<V>{};
            GN_UNROLL for (int i = 0; i < V; i++) sums[j] += query[i] * key[i];
        }
    }
    GN_UNROLL for (int j = 0; j < GN_NEIGHBOURS; j++)
    {
        GN_UNROLL for (int distance = TEAM / 2; distance > 0; distance /= 2)
        {
            sums[j] += __shfl_xor_sync(0xFFFFFFFFU, sums[j], distance);
        }
        if (works && p.c == j % TEAM)
            op.scores.put<1>({p.n, p.h, p.w, j}, {{sums[j]}});
    }
}

/* Swapped, a pixel collects from those whose neighbour it is, by their scores. */
struct Sum {
    Image scores, values, y;
    Divider depth;
    int heads;
    bool swapped;

    template <int V> GN_DEVICE void at(Position p) const
    {
        int head = p.c, sign = swapped ? -1 : 1;
        depth.peel(head);
        Floats<V> sum = {};
        GN_UNROLL for (int j = 0; j < GN_NEIGHBOURS; j++)
        {
            int h = p.h + sign * (j / 3 - 1), w = p.w + sign * (j % 3 - 1);
            if (!values.holds(h, w))
                continue;
            int64_t at =
                scores.index(p.n, swapped ? h : p.h, (swapped ? w : p.w) * heads + head, j);
            add_scaled(sum, ((const float *)scores.at)[at], values.get<V>(p.n, h, w, p.c));
        }
        y.put(p, sum);
    }
};

} // namespace

void gn_launch_neighbour_qk(cudaStream_t stream, const gn_operands *op)
{
    gn_shape scores = op->out.shape, wide = op->in[1].shape;
    int swapped = op->attrs.neighbour.swapped;
    int heads = (int)(scores.d[GN_W] / wide.d[GN_W]), depth = (int)wide.d[GN_C] / heads;
    scores.d[GN_C] = TEAM;
    Scores args = {Spread(scores, 1), op->in[swapped], op->in[!swapped], op->out, heads, depth};
    launch(stream, depth % 8 == 0 ? scores_kernel<8> : scores_kernel<1>,
           scores.d[GN_N] * args.spread.blocks.by, Spread::THREADS, args);
}

void gn_launch_neighbour_av(cudaStream_t stream, const gn_operands *op)
{
    gn_shape wide = op->out.shape;
    int heads = (int)(op->in[0].shape.d[GN_W] / wide.d[GN_W]), depth = (int)wide.d[GN_C] / heads;
    Sum sum = {op->in[0], op->in[1], op->out, depth, heads, op->attrs.neighbour.swapped != 0};
    if (depth % 8 == 0)
        spread<8>(stream, wide, sum);
    else
        spread<1>(stream, wide, sum);
}
