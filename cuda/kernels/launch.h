/* launch.h: our kernels, as C functions that queue them on a stream. graph/op.h says what each
 * computes. A failed launch shows in cudaGetLastError. One sample has under 2^31 elements. */
#ifndef GN_CUDA_KERNELS_LAUNCH_H
#define GN_CUDA_KERNELS_LAUNCH_H

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "cuda/plan/route.h"

/* A tensor on the device. */
typedef struct {
    void *at;
    gn_shape shape;
    gn_dtype dtype;
} gn_view;

/* Where results go: gain times each is stored, or added to float32. */
typedef struct {
    void *at;
    gn_dtype dtype;
    float gain;
    int32_t accumulate;
} gn_sink;

/* Whether the module has code for the current device. */
cudaError_t gn_kernels_status(void);

/* The second stage of a sum: float32 [outer, count, inner] to [outer, inner]. */
typedef struct {
    const float *parts;
    int64_t outer, count, inner;
    int32_t maximum;
    gn_sink sink;
} gn_parts;

void gn_launch_finish(cudaStream_t stream, const gn_parts *sums, int count);

void gn_launch_product(cudaStream_t stream, gn_product product, const float *a, const float *b,
                       gn_sink c, void *scratch);

/* 1x1 convolutions between few channels and many. The weight of thin channel j and wide channel c
 * is at j thin_stride + c wide_stride. */
typedef struct {
    gn_walk walk;
    int32_t channels, thin_stride, wide_stride;
    gn_dtype dtype;
} gn_thin;

void gn_launch_widen(cudaStream_t stream, gn_thin thin, const void *x, const float *w, gn_sink y);
void gn_launch_narrow(cudaStream_t stream, gn_thin thin, const void *x, const float *w, gn_sink y,
                      void *scratch);
void gn_launch_thin_weights(cudaStream_t stream, gn_thin thin, const void *few, const void *many,
                            gn_sink dw, void *scratch);

/* Between float32 [O,I,KH,KW] and cuDNN's padded [O,KH,KW,I]. */
void gn_launch_pack(cudaStream_t stream, gn_view w, float gain, gn_view packed);
void gn_launch_unpack(cudaStream_t stream, gn_view packed, gn_shape w, gn_sink sink);

/* y[n,h,w,c] = x[n, h + row, w + column, c], and 0 outside x. */
void gn_launch_window(cudaStream_t stream, gn_view x, int64_t row, int64_t column, gn_view y);

/* gn_launch_permute, gn_launch_pool and the other plain ops, with the inputs that op.h lists. */
typedef struct {
    gn_view in[3], out;
    gn_attrs attrs;
} gn_operands;

#define GN_DECLARE_LAUNCH(NAME, name, ...)                                                         \
    void gn_launch_##name(cudaStream_t stream, const gn_operands *op);
GN_PLAIN_OPS(GN_DECLARE_LAUNCH)

void gn_launch_fir(cudaStream_t stream, gn_view x, gn_view taps, gn_fir_attrs attrs, gn_view y,
                   void *scratch);
void gn_launch_fir_sliding(cudaStream_t stream, gn_view x, gn_view taps, gn_fir_attrs attrs,
                           gn_view y); /* where gn_fir_slides */

/* With `masks` it reads `signs`; else it writes them, unless they are NULL. */
typedef struct {
    gn_view x, first, second, y;
    uint8_t *signs;
    bool masks;
    gn_filtered_attrs attrs;
} gn_filtered;

void gn_launch_filtered(cudaStream_t stream, const gn_filtered *op, gn_filtered_route route,
                        void *scratch);
void gn_launch_filtered_streaming(cudaStream_t stream, const gn_filtered *op); /* if it streams */

/* An input of a map is read at origin + sum position[i] stride[i], and is 0 unless
 * low[i] <= position[i] < high[i]. */
typedef struct {
    const void *at;
    int64_t origin, sample_stride;
    int32_t row_stride, column_stride, channel_stride;
    gn_dtype dtype;
    int32_t low[GN_RANK], high[GN_RANK];
} gn_map_source;

/* For the interpreter, values are named by slot, and arg[3] is the slot of a step's result. */
typedef struct {
    gn_walk walk;
    int32_t columns, steps, outputs, slots;
    gn_map_source in[GN_MAX_INPUTS];
    gn_sink out[GN_MAX_OUTPUTS];
    gn_map_output takes[GN_MAX_OUTPUTS];
    gn_map_step step[GN_MAX_STEPS];
} gn_map_operands;

/* The interpreter has width 4 for up to this many slots, and width 1 for any number. */
enum { GN_VECTOR_SLOTS = 22 };

/* The kernel that the build made for this signature (cuda/plan/form.h), or NULL. */
typedef struct gn_compiled_map gn_compiled_map;
const gn_compiled_map *gn_find_compiled_map(const char *signature);

/* Interprets the map if `compiled` is NULL. */
void gn_launch_map(cudaStream_t stream, const gn_compiled_map *compiled,
                   const gn_map_operands *operands);

#ifdef __cplusplus
}
#endif

#endif
