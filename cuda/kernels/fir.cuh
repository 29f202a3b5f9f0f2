/* fir.cuh: the pointwise work that a FIR filter may have absorbed (gn_fused_fir_attrs). */
#ifndef GN_CUDA_KERNELS_FIR_CUH
#define GN_CUDA_KERNELS_FIR_CUH

#include "cuda/kernels/image.cuh"

struct Filter {
    Image x, y;
    Taps taps;
    gn_fir_attrs fir;
    gn_fir_form form;
    gn_function act;
    gn_fir_extras extras;
    int patch_rows, patch_columns;

    Filter(const gn_fir_operands *op)
        : x(op->x), y(op->y), taps(op->taps, op->attrs.fir), fir(op->attrs.fir),
          form(op->attrs.form), act(op->attrs.act), extras(op->extras),
          patch_rows((int)ceil_div(y.height, GN_PATCH_ROWS)),
          patch_columns((int)ceil_div(y.width, GN_PATCH_COLUMNS))
    {
    }

    static gn_shape patches(gn_shape y)
    {
        y.d[GN_H] = ceil_div(y.d[GN_H], GN_PATCH_ROWS);
        y.d[GN_W] = ceil_div(y.d[GN_W], GN_PATCH_COLUMNS);
        return y;
    }
};

/* One thread's V channels of one patch of y. `form` and `dtype` are constants in a fast kernel. */
template <int V> struct Patch {
    const Filter &f;
    gn_fir_form form;
    gn_dtype dtype;
    Position patch;
    Floats<V> bias = {}, scale = {}, strength = {}, style = {}, sum = {};

    GN_DEVICE Patch(const Filter &filter, gn_fir_form its_form, gn_dtype its_dtype, Position p)
        : f(filter), form(its_form), dtype(its_dtype), patch(p)
    {
        if (form != GN_FIR_ALONE && f.extras.bias)
            bias = load<V>(f.extras.bias, GN_F32, p.c);
        if (form == GN_FIR_STYLED) {
            scale = load<V>(f.extras.scale, GN_F32, p.n * f.y.channels + p.c);
            strength = load<V>(f.extras.strength, GN_F32, p.c);
            style = load<V>(f.extras.style, GN_F32, p.n * f.y.channels + p.c);
        }
    }

    /* The activation of x + bias over its gain, which is for the caller to fold in somewhere. */
    GN_DEVICE Floats<V> rectified(Floats<V> x) const
    {
        float limit = f.act.c / f.act.b;
        GN_UNROLL for (int i = 0; i < V; i++)
        {
            float y = fmaxf(x[i] + bias[i], (x[i] + bias[i]) * f.act.a);
            x[i] = fabsf(y) > limit ? copysignf(limit, y) : y;
        }
        return x;
    }
    GN_DEVICE float gain() const
    {
        return form == GN_FIR_OF_ACT ? f.fir.gain * f.act.b : f.fir.gain;
    }
    GN_DEVICE Floats<V> before(Floats<V> x) const
    {
        return form == GN_FIR_OF_ACT ? rectified(x) : x;
    }
    GN_DEVICE Floats<V> sloped(Floats<V> g, int64_t index)
    {
        Floats<V> key = load<V>(f.extras.key, dtype, index);
        float negative = f.act.a * f.act.b;
        float high = f.extras.bias ? f.act.c / f.act.b : f.act.c;
        float low = f.extras.bias ? -f.act.c / negative : -f.act.c;
        GN_UNROLL for (int i = 0; i < V; i++)
        {
            float x = key[i] + bias[i];
            g[i] *= x >= high || x <= low ? 0 : x > 0 ? f.act.b : negative;
            sum[i] += g[i];
        }
        return g;
    }
    GN_DEVICE Floats<V> styled(Floats<V> x, int h, int w) const
    {
        float noise = f.extras.noise[((int64_t)patch.n * f.y.height + h) * f.y.width + w];
        return affine(rectified(affine(x, scale, scaled(noise, strength))), scaled(f.act.b, style),
                      {});
    }
    GN_DEVICE void put(int h, int w, Floats<V> value)
    {
        int64_t index = f.y.index(patch.n, h, w, patch.c);
        if (form == GN_FIR_SLOPED && f.extras.other)
            add_scaled(value, 1, load<V>(f.extras.other, dtype, index));
        if ((form == GN_FIR_SLOPED || form == GN_FIR_STYLED) && f.extras.raw)
            store(f.extras.raw, dtype, index, value);
        value = form == GN_FIR_SLOPED   ? sloped(value, index)
                : form == GN_FIR_STYLED ? styled(value, h, w)
                                        : value;
        if (f.y.at)
            store(f.y.at, dtype, index, value);
    }
    GN_DEVICE void finish() const
    {
        int64_t number = ((int64_t)patch.n * f.patch_rows + patch.h) * f.patch_columns + patch.w;
        if (form == GN_FIR_SLOPED && f.extras.sums)
            store(f.extras.sums, GN_F32, number * f.y.channels + patch.c, sum);
    }
};

#endif
