/* target.h: what the compiler must know of a device. All of it is formula, so that a plan can be
 * made on a machine that has neither the device nor its libraries. */
#ifndef GN_COMPILE_TARGET_H
#define GN_COMPILE_TARGET_H

#include "compile/kernel.h"

/* In one sample of an operand: a GPU's kernels index those by 32 bits. */
enum { GN_MOST_GPU_VALUES = INT32_MAX - (1 << 20) };

typedef enum { GN_FP32, GN_TF32, GN_MIXED_F16, GN_MIXED_BF16 } gn_precision;

/* The backend's own form of a convolution's weights; 0 bytes if it reads them as they are.
 * Convolutions with the same weights, gain and `layout` share one copy. */
typedef struct {
    int64_t bytes;
    uint64_t layout;
} gn_weight_form;

/* Up to `most` independent kernels with the same key can share one launch. */
enum { GN_MAX_BUNDLE = 32 };
typedef struct {
    uint64_t key;
    int most;
} gn_bundling;

typedef struct gn_target gn_target;
struct gn_target {
    char name[64]; /* "CPU (AVX2)", "H100" */
    bool gpu;
    int variant; /* the backend's own: a vector width, a compute capability */
    int threads;
    gn_precision precision;
    bool tf32;     /* float32 products may round their operands to TF32 */
    bool imitates; /* its kernels know only float32, so the compiler adds the rounding */

    /* Convolutions copy their operands unless channel counts are multiples of this. */
    int channel_multiple;

    /* A map of up to this many elements works out what it broadcasts, to save that a launch. */
    int64_t inlining_elements;

    int64_t memory_bytes;  /* of a described device */
    int64_t reserve_bytes; /* what the driver and libraries keep for themselves */

    /* Round figures that rank plans against each other. Never shown as measurements. */
    double flops_per_second, bytes_per_second, launch_seconds;
    double tf32_flops_per_second, half_flops_per_second; /* of convolutions, where they differ */

    gn_weight_form (*weight_form)(const gn_target *target, const gn_conv_problem *conv,
                                  gn_conv_attrs attrs);
    int64_t (*scratch_bytes)(const gn_target *target, const gn_kernel *kernel);
    gn_bundling (*bundling)(const gn_target *target, const gn_kernel *kernel); /* or NULL */
};

/* Estimated seconds. */
double gn_kernel_cost(const gn_kernel *kernel, const gn_target *target);

#endif
