/* graphs.h: a small graph with state of its own, to run on the reference and on a device.
 * Its inputs are a function of the seed and the rank, so every rank knows every rank's. */
#ifndef GN_TESTS_GRAPHS_H
#define GN_TESTS_GRAPHS_H

#include "compile/program.h"
#include "reference.h"
#include "runtime/device.h"

enum { TEST_GRAPH_MAX_RANKS = 8 };

typedef struct {
    gn_type type; /* over all passes */
    int64_t offset;
    bool output;
    bool summed; /* an output that is added to */
} test_graph_slot;

typedef struct {
    const char *name;
    gn_graph *graph;
    gn_dtype storage; /* of samples */
    int passes;
    uint64_t seed;
    int bands;           /* unless 0, the ranks of a device that stand for each of the graph's */
    int64_t band_offset; /* where each finds its number */

    GN_LIST(test_graph_slot) slots;
    GN_LIST(gn_val) variables; /* the inputs to differentiate by */
    int64_t bytes;
    double *states[TEST_GRAPH_MAX_RANKS]; /* as reference_run takes them */
} test_graph;

test_graph test_graph_new(const char *name, int ranks, gn_dtype storage, int passes);
void test_graph_free(test_graph *s);

/* Gives the options that compile it for `bands`. */
gn_compile_options test_graph_in_bands(test_graph *s, gn_bands bands);

/* Variables, uniform in [-1, 1) and exact in the storage type. Weights are float32, and
 * gn_backward adds their gradient to an output. */
gn_val test_graph_samples(test_graph *s, gn_shape shape);
gn_val test_graph_weights(test_graph *s, gn_shape shape);

/* Inputs that are no variables: drawn from [low, high), or `values` repeated to fill the shape. */
gn_val test_graph_drawn(test_graph *s, gn_type type, double low, double high);
gn_val test_graph_given(test_graph *s, gn_type type, const double *values, int count);

/* Outputs: stored for each pass's samples, or added up over the passes. They give their slot. */
test_graph_slot test_graph_store(test_graph *s, gn_val x);
test_graph_slot test_graph_accumulate(test_graph *s, gn_val x);

/* Element i of a slot in one rank's state. */
double *test_graph_cell(double *state, test_graph_slot slot, int64_t i);

/* Fails the test on a shape error. Then fills `states` with each rank's state after all passes;
 * the caller frees them. */
void test_graph_evaluate(const test_graph *s, double **states);

/* Runs the test_graph's program, and fails the test unless each output is the reference's, within
 * `tolerance` of its largest element, and no other byte of state has changed. Collective. */
void test_graph_expect_on_device(const test_graph *s, gn_device *device, const gn_program *program,
                                 double tolerance);

/* The same, against this rank's state from test_graph_evaluate: one evaluation serves many devices.
 */
void test_graph_expect_state(const test_graph *s, gn_device *device, const gn_program *program,
                             double *expected, double tolerance);

/* Joins the job and opens the device that a test program's command line asks for: the CPU unless
 * --device says otherwise. --only=PATTERN picks tests by name. Exits on failure. */
gn_device *test_graph_open_device(int argc, char **argv);
void test_graph_close_device(gn_device *device);

#endif
