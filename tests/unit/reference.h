/* reference.h: a graph evaluated node by node in double precision, straight from graph/op.h.
 * It shares no arithmetic with the compiler or the backends, and so can judge them. */
#ifndef GN_TESTS_REFERENCE_H
#define GN_TESTS_REFERENCE_H

#include "graph/node.h"

typedef struct {
    gn_shape shape;
    double *at;
} tensor;

/* Runs one pass of the graph on all its ranks. `states[rank]` stands for that rank's state, with
 * a double for every byte: the element that begins at byte b is states[rank][b]. Nothing is
 * rounded to its storage type, except that integer types truncate. */
void reference_run(const gn_graph *graph, double *const *states, int pass);

/* The ops that need nothing but their inputs. `out` starts as zeros. */
void reference_op(const gn_node *node, const tensor *in, tensor out);

/* The slope of a GN_OP_FILTERED_ACT node's activation, which stands in for its signs. */
tensor reference_slopes(const gn_node *node, const tensor *in);

static inline tensor tensor_new(gn_shape shape)
{
    return (tensor){shape, GN_NEW(double, gn_elements(shape))};
}

#endif
