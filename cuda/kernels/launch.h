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

typedef struct {
    gn_product product;
    const float *a, *b;
    gn_sink c;
    void *scratch;
} gn_product_job;

/* Several only if none needs a second launch. */
void gn_launch_products(cudaStream_t stream, const gn_product_job *jobs, int count);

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
typedef struct {
    gn_view w, packed;
    float gain;
} gn_pack_job;

void gn_launch_packs(cudaStream_t stream, const gn_pack_job *jobs, int count);

typedef struct {
    gn_view packed;
    gn_shape w;
    gn_sink sink;
} gn_unpack_job;

void gn_launch_unpacks(cudaStream_t stream, const gn_unpack_job *jobs, int count);

/* y[n,h,w,c] = x[n, h + row, w + column, c], and 0 outside x. */
void gn_launch_window(cudaStream_t stream, gn_view x, int64_t row, int64_t column, gn_view y);

/* gn_launch_permute, gn_launch_pool and the other plain ops, with the inputs that op.h lists. */
typedef struct {
    gn_view in[3], out;
    void *second_out; /* or NULL */
    gn_attrs attrs;
} gn_operands;

#define GN_DECLARE_LAUNCH(NAME, name, ...)                                                         \
    void gn_launch_##name(cudaStream_t stream, const gn_operands *op);
GN_PLAIN_OPS(GN_DECLARE_LAUNCH)

void gn_launch_permutes(cudaStream_t stream, const gn_operands *ops, int count); /* of one type */
void gn_launch_randoms(cudaStream_t stream, const gn_operands *ops, int count);

/* For GN_TILED_RESAMPLING_TAPS taps. */
void gn_launch_warp_tiled(cudaStream_t stream, const gn_operands *op);
void gn_launch_unwarp_tiled(cudaStream_t stream, const gn_operands *op);

/* The further inputs and outputs of gn_fused_fir_attrs, or NULL. */
typedef struct {
    const float *bias, *scale, *noise, *strength, *style;
    const void *key, *other;
    void *raw;
    float *sums;
} gn_fir_extras;

typedef struct {
    gn_view x, taps, y;
    gn_fused_fir_attrs attrs;
    gn_fir_extras extras;
} gn_fir_operands;

/* The two plain kernels; then those for where gn_fir_slides, and where gn_fir_tiles. */
void gn_launch_fir(cudaStream_t stream, gn_view x, gn_view taps, gn_fir_attrs attrs, gn_view y,
                   void *scratch);
void gn_launch_fir_fused(cudaStream_t stream, const gn_fir_operands *op);
void gn_launch_fir_sliding(cudaStream_t stream, const gn_fir_operands *op);
void gn_launch_fir_tiled(cudaStream_t stream, const gn_fir_operands *op, void *scratch);

/* Each may be NULL. */
typedef struct {
    const float *after, *before, *bias;
} gn_filtered_scaling;

/* With `masks` it reads `signs`; else it writes them, unless they are NULL. Where only signs
 * are made again, y is NULL. */
typedef struct {
    gn_view x, first, second, y;
    uint8_t *signs;
    bool masks;
    gn_filtered_attrs attrs;
    gn_filtered_scaling scaling;
} gn_filtered;

void gn_launch_filtered(cudaStream_t stream, const gn_filtered *op, gn_filtered_route route,
                        void *scratch);
void gn_launch_filtered_streaming(cudaStream_t stream, const gn_filtered *op); /* if it streams */
void gn_launch_filtered_mma(cudaStream_t stream, const gn_filtered *op);       /* if `fits_mma` */

/* An input of a map is read at origin + sum position[i] stride[i], and is 0 unless
 * low[i] <= position[i] < high[i]. */
typedef struct {
    const void *at;
    int64_t origin, sample_stride;
    int32_t row_stride, column_stride, channel_stride;
    gn_dtype dtype;
    int32_t low[GN_RANK], high[GN_RANK];
} gn_map_source;

/* `at` is NULL for an output that is not wanted. A sum of several parts leaves them in `parts`. */
typedef struct {
    void *at;
    float *parts;
    gn_dtype dtype;
    int32_t accumulate, maximum;
} gn_map_sink;

typedef struct {
    gn_walk walk;
    int32_t columns, inputs, outputs;
    int32_t adds_parts; /* in this launch */
    gn_map_source in[GN_MAX_INPUTS];
    gn_map_sink out[GN_MAX_OUTPUTS];

    /* For a generated kernel: the steps that have constants. */
    int32_t constants;
    gn_function constant[GN_MAX_STEPS];

    /* For the interpreter. Values are named by slot, and arg[3] is the slot of a step's result. */
    int32_t steps, slots;
    gn_map_output takes[GN_MAX_OUTPUTS];
    gn_map_step step[GN_MAX_STEPS];
} gn_map_operands;

/* The interpreter has width 4 for up to this many slots, and width 1 for any number. */
enum { GN_VECTOR_SLOTS = 22 };
void gn_launch_interpreter(cudaStream_t stream, const gn_map_operands *operands);

/* The kernel for a signature (cuda/plan/form.h): the build's, or else a function of the driver. */
struct Bundle;
typedef int gn_driver_launcher(void *function, cudaStream_t stream, int blocks, int threads,
                               void *arguments);
typedef struct {
    const char *signature;
    void (*kernel)(struct Bundle);
    void *function;
    gn_driver_launcher *launch;
} gn_compiled_map;

const gn_compiled_map *gn_find_compiled_map(const char *signature); /* of the build, or NULL */

/* Several only at width 1, as many as fit a bundle. Gives the driver's error, if it launches. */
int gn_launch_maps(cudaStream_t stream, const gn_compiled_map *compiled,
                   const gn_map_operands *operands, int count);

#ifdef __cplusplus
}
#endif

#endif
