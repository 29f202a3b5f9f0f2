/* common.cuh: launching, indexing, and moving vectors between storage and float32.
 *
 * Kernels keep to a subset that also runs on the host: inline PTX only through ptx.cuh, no
 * atomic sums, static shared memory, one-dimensional blocks, and a single struct of arguments. */
#ifndef GN_CUDA_KERNELS_COMMON_CUH
#define GN_CUDA_KERNELS_COMMON_CUH

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <string.h>

#include "cuda/kernels/launch.h"

#define GN_DEVICE __device__ __forceinline__
#define GN_KERNEL(...) __global__ void __launch_bounds__(__VA_ARGS__)
#define GN_ARGUMENTS const __grid_constant__
#define GN_UNROLL _Pragma("unroll")
#define GN_ROLLED _Pragma("unroll 1")

#ifndef __CUDACC_RTC__
template <class Args>
void launch(cudaStream_t stream, void (*kernel)(Args), int64_t blocks, int threads, Args args)
{
    void *pointers[] = {&args};
    /* CUDA 12 takes a `const T *`, which it cannot deduce from a function. */
    if (blocks > 0)
        cudaLaunchKernel<void(Args)>(kernel, dim3((unsigned)blocks), dim3(threads), pointers, 0,
                                     stream);
}
#endif

__host__ GN_DEVICE int64_t ceil_div(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

template <class T> __host__ GN_DEVICE T least(T a, T b)
{
    return a < b ? a : b;
}

template <class T> __host__ GN_DEVICE T most(T a, T b)
{
    return a > b ? a : b;
}

/* Divides numbers in [0, 2^31) by a multiplication (Granlund and Montgomery 1994). */
struct Divider {
    uint32_t by, factor, shift;

    Divider(int64_t divisor = 1) : by((uint32_t)divisor), shift(0)
    {
        while ((1ULL << shift) < by)
            shift++;
        factor = (uint32_t)((((1ULL << shift) - by) << 32) / by + 1);
    }

    /* Leaves the quotient in `index` and gives the remainder. */
    GN_DEVICE int peel(int &index) const
    {
        uint32_t whole = index, quotient = (__umulhi(whole, factor) + whole) >> shift;
        index = (int)quotient;
        return (int)(whole - quotient * by);
    }
};

/* V neighbouring elements, moved by accesses of up to 16 bytes. */
template <class T, int V>
struct alignas(sizeof(T) * (V & -V) < 16 ? sizeof(T) * (V & -V) : 16) Vector {
    T v[V];

    GN_DEVICE T &operator[](int i)
    {
        return v[i];
    }
    GN_DEVICE const T &operator[](int i) const
    {
        return v[i];
    }
};
template <int V> using Floats = Vector<float, V>;

/* fp16 or bf16. Kernels wait for memory, so telling the two apart at run time costs little, and it
 * halves the code. */
struct Half {
    uint16_t bits;
};

template <class To, class From> GN_DEVICE To same_bits(From from)
{
    To to;
    memcpy((void *)&to, &from, sizeof to);
    return to;
}

GN_DEVICE float2 unpack_pair(uint32_t pair, gn_dtype dtype)
{
    if (dtype == GN_BF16)
        return {same_bits<float>(pair << 16), same_bits<float>(pair & 0xFFFF0000U)};
    return __half22float2(same_bits<__half2>(pair));
}

GN_DEVICE uint32_t pack_pair(float low, float high, gn_dtype dtype)
{
    return dtype == GN_BF16 ? same_bits<uint32_t>(__floats2bfloat162_rn(low, high))
                            : same_bits<uint32_t>(__floats2half2_rn(low, high));
}

/* V elements of type T as they lie in memory. Reading and converting are apart, so that a kernel
 * can start all its reads before it waits for one. */
template <class T, int V> struct Stored {
    Vector<T, V> raw;

    GN_DEVICE Floats<V> get(gn_dtype) const
    {
        Floats<V> x;
        GN_UNROLL for (int i = 0; i < V; i++) x[i] = (float)raw[i];
        return x;
    }
    GN_DEVICE void set(Floats<V> x, gn_dtype)
    {
        GN_UNROLL for (int i = 0; i < V; i++) raw[i] = (T)x[i];
    }
};

template <int V> struct Stored<Half, V> {
    Vector<uint32_t, V / 2> raw;

    GN_DEVICE Floats<V> get(gn_dtype dtype) const
    {
        Floats<V> x;
        GN_UNROLL for (int i = 0; i < V / 2; i++)
        {
            float2 pair = unpack_pair(raw[i], dtype);
            x[2 * i] = pair.x;
            x[2 * i + 1] = pair.y;
        }
        return x;
    }
    GN_DEVICE void set(Floats<V> x, gn_dtype dtype)
    {
        GN_UNROLL for (int i = 0; i < V / 2; i++) raw[i] = pack_pair(x[2 * i], x[2 * i + 1], dtype);
    }
};

template <> struct Stored<Half, 1> {
    uint16_t raw;

    GN_DEVICE Floats<1> get(gn_dtype dtype) const
    {
        return {{unpack_pair(raw, dtype).x}};
    }
    GN_DEVICE void set(Floats<1> x, gn_dtype dtype)
    {
        raw = (uint16_t)pack_pair(x[0], 0, dtype);
    }
};

template <class T, int V> GN_DEVICE Stored<T, V> read(const void *base, int64_t index)
{
    return *(const Stored<T, V> *)((const T *)base + index);
}

template <class T, int V>
GN_DEVICE void write(void *base, gn_dtype dtype, int64_t index, Floats<V> x)
{
    Stored<T, V> stored;
    stored.set(x, dtype);
    *(Stored<T, V> *)((T *)base + index) = stored;
}

/* The same for any floating-point type. */
template <int V> GN_DEVICE Floats<V> load(const void *base, gn_dtype dtype, int64_t index)
{
    return dtype == GN_F32 ? read<float, V>(base, index).get(dtype)
                           : read<Half, V>(base, index).get(dtype);
}

template <int V> GN_DEVICE void store(void *base, gn_dtype dtype, int64_t index, Floats<V> x)
{
    if (dtype == GN_F32)
        write<float>(base, dtype, index, x);
    else
        write<Half>(base, dtype, index, x);
}

/* And for integers too. */
template <int V> GN_DEVICE Floats<V> load_any(const void *base, gn_dtype dtype, int64_t index)
{
    return dtype == GN_U8    ? read<uint8_t, V>(base, index).get(dtype)
           : dtype == GN_U16 ? read<uint16_t, V>(base, index).get(dtype)
           : dtype == GN_U32 ? read<uint32_t, V>(base, index).get(dtype)
                             : load<V>(base, dtype, index);
}

template <int V> GN_DEVICE void store_any(void *base, gn_dtype dtype, int64_t index, Floats<V> x)
{
    if (dtype == GN_U8)
        write<uint8_t>(base, dtype, index, x);
    else if (dtype == GN_U16)
        write<uint16_t>(base, dtype, index, x);
    else if (dtype == GN_U32)
        write<uint32_t>(base, dtype, index, x);
    else
        store(base, dtype, index, x);
}

template <int V> GN_DEVICE void add_scaled(Floats<V> &sum, float weight, Floats<V> x)
{
    GN_UNROLL for (int i = 0; i < V; i++) sum[i] += weight * x[i];
}

template <int V> GN_DEVICE Floats<V> scaled(float gain, Floats<V> x)
{
    GN_UNROLL for (int i = 0; i < V; i++) x[i] *= gain;
    return x;
}

template <int V> GN_DEVICE Floats<V> affine(Floats<V> x, Floats<V> scale, Floats<V> shift)
{
    GN_UNROLL for (int i = 0; i < V; i++) x[i] = x[i] * scale[i] + shift[i];
    return x;
}

GN_DEVICE void deliver(const gn_sink &sink, int64_t index, float value)
{
    value *= sink.gain;
    if (sink.accumulate)
        value += ((const float *)sink.at)[index];
    store<1>(sink.at, sink.dtype, index, {{value}});
}

inline gn_sink plain_sink(void *floats)
{
    return {floats, GN_F32, 1, 0};
}

template <bool MAXIMUM> GN_DEVICE float combine(float a, float b)
{
    return MAXIMUM ? fmaxf(a, b) : a + b;
}

#endif
