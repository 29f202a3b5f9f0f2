/* walk.cuh: a thread's way through a gn_walk, and the first stage of its sums. */
#ifndef GN_CUDA_KERNELS_WALK_CUH
#define GN_CUDA_KERNELS_WALK_CUH

#include "cuda/kernels/common.cuh"

struct Walk : gn_walk {
    Divider by_across, by_tiles, by_chunks;

    Walk(gn_walk walk) : gn_walk(walk), by_across(across), by_tiles(tiles), by_chunks(chunks)
    {
    }

    int64_t blocks() const
    {
        return (int64_t)samples * chunks * tiles;
    }

    /* Blocks are whole warps, so some threads may have no work. They still join the sums. */
    int threads() const
    {
        return GN_WARP * (int)ceil_div(across * down, GN_WARP);
    }
};

template <class Args> void launch_walk(cudaStream_t stream, void (*kernel)(Args), const Args &args)
{
    launch(stream, kernel, args.walk.blocks(), args.walk.threads(), args);
}

struct Walker {
    const Walk &walk;
    int n, chunk, tile, row, lane;
    int pixel = 0, c = 0;

    GN_DEVICE Walker(const Walk &w, int block = (int)blockIdx.x)
        : walk(w), n(block), row((int)threadIdx.x)
    {
        tile = walk.by_tiles.peel(n);
        chunk = walk.by_chunks.peel(n);
        lane = walk.by_across.peel(row);
    }

    /* Both move on, and say whether there is work at the new place. */
    GN_DEVICE bool step(int number)
    {
        pixel = (chunk * walk.steps + number) * walk.down + row;
        return has_pixel();
    }
    GN_DEVICE bool turn(int number)
    {
        c = ((tile * walk.turns + number) * walk.across + lane) * walk.width;
        return number < walk.turns && c < walk.channels;
    }

    GN_DEVICE bool has_pixel() const
    {
        return row < walk.down && pixel < walk.pixels;
    }
    GN_DEVICE int64_t flat_pixel() const
    {
        return (int64_t)n * walk.pixels + pixel;
    }
    GN_DEVICE int64_t index() const
    {
        return flat_pixel() * walk.channels + c;
    }
};

/* Combines a value over the lanes of each pixel. All threads call it. */
template <bool MAXIMUM> GN_DEVICE float over_lanes(const Walker &at, float x)
{
    GN_ROLLED for (int distance = at.walk.across / 2; distance > 0; distance /= 2)
    {
        x = combine<MAXIMUM>(x, __shfl_xor_sync(0xFFFFFFFFU, x, distance));
    }
    return x;
}

/* Combines vectors over the rows of the block, and calls emit(channel, result) once for each of
 * the block's channels. All threads call it. */
template <int V> GN_DEVICE Floats<V> *row_buffer()
{
    __shared__ Floats<V> buffer[GN_WALK_THREADS];
    return buffer;
}

template <int V, class Join, class Emit>
GN_DEVICE void join_rows(const Walker &at, Floats<V> x, Join join, Emit emit)
{
    Floats<V> *buffer = row_buffer<V>();
    const float *values = buffer->v;
    int span = at.walk.across * V, first = at.tile * span;
    __syncthreads();
    buffer[threadIdx.x] = x;
    __syncthreads();
    GN_ROLLED for (int i = (int)threadIdx.x; i < span && first + i < at.walk.channels;
                   i += (int)blockDim.x)
    {
        float result = values[i];
        GN_ROLLED for (int row = 1; row < at.walk.down; row++)
        {
            result = join(result, values[row * span + i]);
        }
        emit(first + i, result);
    }
}

template <bool MAXIMUM, int V, class Emit>
GN_DEVICE void over_rows(const Walker &at, Floats<V> x, Emit emit)
{
    join_rows(
        at, x, [](float a, float b) { return combine<MAXIMUM>(a, b); }, emit);
}

#endif
