/* op_rows.h: small graphs that between them use every op at every geometry of the models.
 * test_gradients checks each against finite differences, and test_ops on a device. */
#ifndef GN_TESTS_OP_ROWS_H
#define GN_TESTS_OP_ROWS_H

#include "graphs.h"

/* Taps are random, so that a wrong flip shows. */
typedef struct {
    int taps;
    gn_fir_spec spec;
    bool radial;
} op_pack_weights;

typedef struct op_row op_row;
struct op_row {
    const char *name;
    gn_val (*build)(test_graph *s, const op_row *row);
    gn_shape x, other; /* of the first operand, and of the second or the result */
    union {
        gn_val (*unary)(gn_val);
        gn_val (*binary)(gn_val, gn_val);
        gn_conv_spec conv;
        gn_matmul_attrs matmul;
        op_pack_weights filter[2];
        gn_pool_attrs pool;
        gn_shape offset;
        int number;
    };
    bool large;      /* there for a backend's blocking; too slow for finite differences */
    bool collective; /* worth running on several ranks */
    bool float32;    /* has steps or kinks that rounding to 16 bits would cross */
};

extern const op_row op_rows[];
extern const int op_row_count;

/* A weighted sum of the squares of y + 1/2, so that even a linear op has a second derivative. */
gn_val op_loss(test_graph *s, gn_val y);

#endif
