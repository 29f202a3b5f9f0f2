/* shape.h: every tensor is dense, row-major and has four axes.
 *
 * Activations are [N,H,W,C], so a batch of vectors is [N,1,1,C]. Convolution weights keep the
 * layout of their files, [O,I,KH,KW]. An axis of length 1 broadcasts. */
#ifndef GN_GRAPH_SHAPE_H
#define GN_GRAPH_SHAPE_H

#include <stdbool.h>
#include <stdint.h>

enum { GN_N, GN_H, GN_W, GN_C, GN_RANK };

typedef struct {
    int64_t d[GN_RANK];
} gn_shape;

/* How a tensor is stored. Arithmetic is float32 throughout. */
typedef enum { GN_F32, GN_F16, GN_BF16, GN_U8, GN_U16, GN_U32 } gn_dtype;

typedef struct {
    gn_shape shape;
    gn_dtype dtype;
} gn_type;

static inline gn_shape gn_nhwc(int64_t n, int64_t h, int64_t w, int64_t c)
{
    gn_shape shape = {{n, h, w, c}};
    return shape;
}

#define GN_SCALAR gn_nhwc(1, 1, 1, 1)

static inline int64_t gn_elements(gn_shape s)
{
    return s.d[0] * s.d[1] * s.d[2] * s.d[3];
}

static inline bool gn_same_shape(gn_shape a, gn_shape b)
{
    return a.d[0] == b.d[0] && a.d[1] == b.d[1] && a.d[2] == b.d[2] && a.d[3] == b.d[3];
}

static inline gn_shape gn_with_axis(gn_shape shape, int axis, int64_t length)
{
    shape.d[axis] = length;
    return shape;
}

static inline int64_t gn_dtype_bytes(gn_dtype dtype)
{
    return dtype == GN_U8 ? 1 : dtype == GN_F32 || dtype == GN_U32 ? 4 : 2;
}

static inline int64_t gn_type_bytes(gn_type type)
{
    return gn_elements(type.shape) * gn_dtype_bytes(type.dtype);
}

#endif
