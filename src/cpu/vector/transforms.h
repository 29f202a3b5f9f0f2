/* transforms.h: tiles of a convolution's three operands, to and from Winograd's domain.
 *
 * Along an axis, `tile` pixels of y and `taps` weights are polynomials. Their product has `points`
 * = tile + taps - 1 coefficients, one for each pixel of x that they meet, and is known from as many
 * values (Toom and Cook; Lavin and Gray 2016). So with X, W and Y the transformed tiles,
 *
 *     <conv(x, w), y> = sum over the points of X W Y,
 *
 * and each derivative is a product of two operands at every point, followed by the adjoint of the
 * third's transform. At stride 2, the four phases of x's pixels count as channels. */
#ifndef GN_CPU_VECTOR_TRANSFORMS_H
#define GN_CPU_VECTOR_TRANSFORMS_H

#include "cpu/vector/conv.h"

typedef struct {
    const convolution *conv;
    int points, taps, tile, phases;
    int64_t tile_rows, tile_columns; /* in a sample */
} tiling;

/* A matrix for each point of the square. */
typedef struct {
    float *data;
    int64_t row, point; /* distances */
} matrices;

/* The phases are in the order (row, column) = (1,0), (0,0), (0,1), (1,1). So those of even rows
 * are neighbours, and so are those of even columns. The last point is infinity, where a 3 by 3
 * kernel's odd phases vanish: this gives the phases that count at a point. */
INLINE gn_range phases_at(const tiling *t, int point)
{
    bool sparse = t->phases == 4 && t->conv->kernel_rows == 3;
    bool even_rows = sparse && point / t->points == t->points - 1;
    bool even_columns = sparse && point % t->points == t->points - 1;
    return (gn_range){even_rows, even_columns ? 2 : even_rows ? 3 : t->phases};
}

#define x_to_points PER_ISA(gn_x_to_points)
#define x_from_points PER_ISA(gn_x_from_points)
#define y_to_points PER_ISA(gn_y_to_points)
#define y_from_points PER_ISA(gn_y_from_points)
#define w_to_points PER_ISA(gn_w_to_points)
#define w_from_points PER_ISA(gn_w_from_points)

/* Rows are tiles. Columns are (phase, input) or outputs, and may be overrun to a whole vector.
 * x_from_points adds to x, and y_from_points stores. */
void x_to_points(const tiling *t, gn_range tiles, gn_range inputs, matrices to);
void x_from_points(const tiling *t, gn_range tiles, gn_range inputs, matrices from);
void y_to_points(const tiling *t, gn_range tiles, gn_range outputs, matrices to);
void y_from_points(const tiling *t, gn_range tiles, gn_range outputs, matrices from);

/* Rows are outputs and columns (phase, input), but the other way round for the convolution itself.
 * `spare` has room for LANES kernels of each input. */
void w_to_points(const tiling *t, gn_range outputs, gn_range inputs, matrices to, float *spare);
void w_from_points(const tiling *t, gn_range outputs, gn_range inputs, matrices from, float *spare,
                   float *dw, bool add);

#endif
