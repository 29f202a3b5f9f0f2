/* state.h: the map of a rank's state, the memory that outlives programs.
 *
 * Things enter it by name when a graph first uses them. So graphs are built twice: once to find
 * the variables, which gn_state_lay_out then places, and once for use. */
#ifndef GN_NN_STATE_H
#define GN_NN_STATE_H

#include "base/dims.h"
#include "compile/bands.h"

/* Initial values: a constant `a`, N(a, b^2), U[a, b), or whatever `fill` makes of them. */
typedef struct gn_init gn_init;
struct gn_init {
    enum { GN_INIT_CONSTANT, GN_INIT_NORMAL, GN_INIT_UNIFORM } kind;
    double a, b;
    void (*fill)(float *values, gn_dims dims, uint64_t key, const gn_init *init);
    const char *twin; /* or NULL: the tensor beside it whose random values it shares */
};

#define GN_FILLED(value) ((gn_init){GN_INIT_CONSTANT, value})
#define GN_NORMAL(mean, deviation) ((gn_init){GN_INIT_NORMAL, mean, deviation})
#define GN_UNIFORM(low, high) ((gn_init){GN_INIT_UNIFORM, low, high})

typedef enum {
    GN_WEIGHT,
    GN_BUFFER,     /* saved, but gets no gradient */
    GN_MOMENT,     /* an optimiser's, of a weight; a rank holds the part that it optimises */
    GN_PER_SAMPLE, /* a buffer with a row for each place of the batch; a rank holds its own */
} gn_role;

/* The gradient of a weight is GN_OP_CONV_DW of two tensors; see nn/factors.h. */
typedef struct {
    gn_shape shape[2]; /* of a rank's x and y */
    gn_conv_attrs attrs;
} gn_factors;

/* A float32 tensor of a checkpoint. Its network is its name up to the first dot, if it has one. */
typedef struct {
    gn_text name;
    gn_dims dims;
    gn_role role;
    gn_init init;
    int network;        /* or -1 */
    int64_t offset;     /* bytes */
    int64_t begin, end; /* the elements that this rank holds; `begin` is at `offset` */
    gn_strips strips;   /* unless zero, it holds only these parts of them: a band of each picture */
    bool factored;
    gn_factors factors;
} gn_variable;

/* Weights that are exchanged together. Rank r optimises the r-th equal part. In floats. */
typedef struct {
    int64_t first, count;
    int factored; /* the variable that fills it, in whole rows for each rank; or -1 */
} gn_bucket;

/* A network is one run of floats: its weights, bucket by bucket, then its buffers. Factored weights
 * come last, and only the `gradient_floats` before them have stored gradients. */
typedef struct {
    gn_text name;
    int original; /* the network whose moving average this is, or -1 */
    int64_t offset, weight_floats, gradient_floats, buffer_floats, parameters;
    GN_LIST(gn_bucket) buckets;
} gn_network_layout;

/* Any other named memory: inputs, outputs, sums, optimiser moments. */
typedef struct {
    gn_text name;
    int64_t offset, bytes;
    gn_type banded; /* of a port that holds a band: the whole, in all the rank's slots. Else zero */
} gn_region;

typedef struct gn_state gn_state;
struct gn_state {
    const gn_state *host; /* whose variables this state sees too, or NULL */
    bool laid_out;
    int64_t end; /* the first free byte */
    GN_LIST(gn_variable) variables;
    GN_LIST(gn_network_layout) networks;
    GN_LIST(gn_region) regions;
};

void gn_state_free(gn_state *state);

/* These give NULL where there is none. Results may move when the state grows. */
const gn_variable *gn_state_variable(const gn_state *state, const char *name);
const gn_network_layout *gn_state_network(const gn_state *state, const char *name);
const gn_region *gn_state_find_region(const gn_state *state, const char *name);

/* The variable of that name, which is added if it is new. `held` is the bytes that it takes. */
const gn_variable *gn_state_declare(gn_state *state, gn_variable variable, int64_t held);

/* The region's offset. A new one is added. */
int64_t gn_state_region(gn_state *state, const char *name, int64_t bytes);

int64_t gn_region_end(const gn_region *region); /* with its padding */

int64_t gn_rows_per_rank(const gn_variable *factored, int ranks);

/* Places the networks, and adds a copy of `averaged` called `average` unless those are NULL. */
void gn_state_lay_out(gn_state *state, int ranks, const char *averaged, const char *average);

/* Adds a variable "<kind>/<weight>" for each weight of the network, and gives the offset of the
 * rank's parts of its buckets, which follow each other. */
int64_t gn_state_add_moments(gn_state *state, const char *network, const char *kind, int rank,
                             int ranks);

/* Fills all of the variable's elements. An average starts equal to its original. */
void gn_state_initial_values(const gn_state *state, const gn_variable *variable, uint64_t seed,
                             float *values);

#endif
