/* map.cu: runs a map by its generated kernel, or else by an interpreter.
 *
 * The interpreter keeps its values in shared memory, a column for each thread, as registers cannot
 * be chosen at run time. */
#include "cuda/kernels/map.cuh"

namespace
{

struct Map : MapHead {
    gn_map_operands op;
};

template <int V> using Slot = Floats<V>[GN_WALK_THREADS];

template <int V> GN_DEVICE Floats<V> input(const gn_map_source &in, const MapWalker &at)
{
    if (!at.inside(in))
        return {};
    if (V > 1 && in.channel_stride == 0)
        return repeated<V>(load_any<1>(in.at, in.dtype, at.index_in(in))[0]);
    return load_any<V>(in.at, in.dtype, at.index_in(in));
}

template <gn_fn FN, int V>
GN_DEVICE Floats<V> apply_lanes(const gn_map_step &step, Floats<V> x, Floats<V> y)
{
    GN_UNROLL for (int i = 0; i < V; i++) x[i] = apply<FN>(step.function, x[i], y[i]);
    return x;
}

template <int V>
GN_DEVICE void run_step(const Map &map, const gn_map_step &step, const MapWalker &at,
                        Slot<V> *slots)
{
    Floats<V> &result = slots[step.arg[3]][threadIdx.x];
    if (step.function.fn == GN_FN_INPUT) {
        result = input<V>(map.op.in[step.arg[0]], at);
        return;
    }
    const Floats<V> &x = slots[step.arg[0]][threadIdx.x], &y = slots[step.arg[1]][threadIdx.x];
    const Floats<V> &z = slots[step.arg[2]][threadIdx.x];
    // clang-format off
    switch (step.function.fn) { /* the most frequent go by whole vectors */
    case GN_FN_AFFINE:   result = apply_lanes<GN_FN_AFFINE>(step, x, x); break;
    case GN_FN_ACT:      result = apply_lanes<GN_FN_ACT>(step, x, x); break;
    case GN_FN_ADD:      result = apply_lanes<GN_FN_ADD>(step, x, y); break;
    case GN_FN_SUB:      result = apply_lanes<GN_FN_SUB>(step, x, y); break;
    case GN_FN_MUL:      result = apply_lanes<GN_FN_MUL>(step, x, y); break;
    case GN_FN_ACT_GRAD: result = apply_lanes<GN_FN_ACT_GRAD>(step, x, y); break;
    default:
        GN_ROLLED for (int i = 0; i < V; i++) result[i] = gn_apply(step.function, x[i], y[i], z[i]);
    }
    // clang-format on
}

template <int V> GN_DEVICE Floats<V> neutral(gn_reduce_attrs reduce)
{
    return repeated<V>(reduce.maximum ? -INFINITY : 0);
}

template <int V>
GN_DEVICE void take(const Map &map, int o, const Walker &at, Floats<V> x, Floats<V> &sum)
{
    const gn_map_sink &out = map.op.out[o];
    gn_reduce_attrs reduce = map.op.takes[o].reduce;
    if (reduce.over != GN_KEEP_ALL) {
        GN_UNROLL for (int i = 0; i < V; i++)
        {
            sum[i] = reduce.maximum ? combine<true>(sum[i], x[i]) : sum[i] + x[i];
        }
    } else if (out.accumulate) {
        put<float>(out, at, x);
    } else if (out.at) {
        store_any(out.at, out.dtype, at.index(), x);
    }
}

template <bool MAXIMUM, int V>
GN_DEVICE void flush(const gn_map_sink &out, gn_reduction over, const Walker &at, Floats<V> sum)
{
    if (over == GN_OVER_PIXELS) {
        put_over_pixels<MAXIMUM>(out, at, sum);
    } else {
        GN_UNROLL for (int i = 1; i < V; i++) sum[0] = combine<MAXIMUM>(sum[0], sum[i]);
        put_over_channels<MAXIMUM>(out, at, sum[0]);
    }
}

/* Slot o is the sum of output o, where that is reduced. */
template <int V>
GN_DEVICE void flush_sums(const Map &map, gn_reduction over, const Walker &at, Slot<V> *slots)
{
    GN_ROLLED for (int o = 0; o < map.op.outputs; o++)
    {
        gn_reduce_attrs reduce = map.op.takes[o].reduce;
        if (reduce.over != over)
            continue;
        Floats<V> &sum = slots[o][threadIdx.x];
        if (reduce.maximum)
            flush<true>(map.op.out[o], over, at, sum);
        else
            flush<false>(map.op.out[o], over, at, sum);
        sum = neutral<V>(reduce);
    }
}

template <int V, int SLOTS> GN_KERNEL(GN_WALK_THREADS) interpret(GN_ARGUMENTS Map map)
{
    __shared__ Slot<V> slots[SLOTS];
    const gn_map_operands &op = map.op;
    MapWalker at(map, Share());
    GN_ROLLED for (int o = 0; o < op.outputs; o++)
    {
        slots[o][threadIdx.x] = neutral<V>(op.takes[o].reduce);
    }
    GN_ROLLED for (int step = 0; step < map.walk.steps; step++)
    {
        bool works = at.step(step);
        GN_ROLLED for (int turn = 0; works && at.turn(turn); turn++)
        {
            GN_ROLLED for (int i = 0; i < op.steps; i++) run_step<V>(map, op.step[i], at, slots);
            GN_ROLLED for (int o = 0; o < op.outputs; o++)
            {
                take(map, o, at, slots[op.takes[o].value][threadIdx.x], slots[o][threadIdx.x]);
            }
        }
        flush_sums<V>(map, GN_OVER_CHANNELS, at, slots);
    }
    flush_sums<V>(map, GN_OVER_PIXELS, at, slots);
    add_parts<V>(map, Share(), op.out, op.outputs);
}

enum { FEW_SLOTS = 8 }; /* less shared memory lets more blocks run at once */

MapHead head_of(const gn_map_operands &op)
{
    return {op.walk, op.columns, op.adds_parts};
}

void add_job(Bundle &bundle, const gn_map_operands &op)
{
    MapHead head = head_of(op);
    const struct {
        const void *from;
        size_t bytes;
    } pieces[] = {{&head, sizeof head},
                  {op.in, op.inputs * sizeof *op.in},
                  {op.out, op.outputs * sizeof *op.out},
                  {op.constant, op.constants * sizeof *op.constant}};
    char *to = bundle.add(head.walk.blocks()), *begin = to;
    for (auto piece : pieces)
        to = (char *)memcpy(to, piece.from, piece.bytes) + piece.bytes;
    bundle.job_bytes = (int)(to - begin);
}

} // namespace

const gn_compiled_map *gn_find_compiled_map(const char *signature)
{
    auto compare = [](const void *key, const void *entry) {
        return strcmp((const char *)key, ((const gn_compiled_map *)entry)->signature);
    };
    return (const gn_compiled_map *)bsearch(signature, gn_compiled_maps, gn_compiled_map_count,
                                            sizeof(gn_compiled_map), compare);
}

void gn_launch_interpreter(cudaStream_t stream, const gn_map_operands *op)
{
    auto kernel = op->walk.width == 1      ? interpret<1, GN_MAX_OUTPUTS + GN_MAX_STEPS>
                  : op->slots <= FEW_SLOTS ? interpret<4, FEW_SLOTS>
                                           : interpret<4, GN_VECTOR_SLOTS>;
    launch_walk(stream, kernel, Map{head_of(*op), *op});
}

int gn_launch_maps(cudaStream_t stream, const gn_compiled_map *compiled, const gn_map_operands *ops,
                   int count)
{
    Bundle bundle = {};
    int threads = 0;
    for (int i = 0; i < count; i++) {
        add_job(bundle, ops[i]);
        threads = most(threads, Walk(ops[i].walk).threads());
    }
    if (!compiled->kernel)
        return compiled->launch(compiled->function, stream, bundle.blocks(), threads, &bundle);
    launch(stream, compiled->kernel, bundle.blocks(), threads, bundle);
    return 0;
}
