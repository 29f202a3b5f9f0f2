/* net.h: what a network sees while it is built: its tensors, and its share of a batch.
 *
 * Model code is written for gn_slots() samples. How a batch is split over ranks, micro-batches
 * and slices stays behind these calls, and does not change the result. */
#ifndef GN_NN_NET_H
#define GN_NN_NET_H

#include "graph/graph.h"
#include "nn/state.h"

typedef struct gn_scope gn_scope;

/* A place in the tree of tensor names, such as "G.synthesis.b8". Pass it by value. */
typedef struct {
    gn_scope *scope;
    gn_text path;
} gn_net;

gn_net gn_net_of(gn_scope *scope, const char *name); /* "" is for tensors of no network */
gn_net gn_part(gn_net net, const char *format, ...) GN_PRINTF(2, 3);
gn_graph *gn_graph_of(const gn_scope *scope);

/* Variables. `dims` is the shape in files. In the graph [C] is [1,1,1,C], [O,I] is [O,I,1,1],
 * [C,H,W] is [1,C,H,W], and four axes stay as they are. */

#define GN_DIMS(...) ((gn_dims){(int)GN_COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})
#define GN_NO_DIMS ((gn_dims){0})

gn_val gn_weight(gn_net net, const char *name, gn_dims dims, gn_init init);
gn_val gn_buffer(gn_net net, const char *name, gn_dims dims, gn_init init);

/* A buffer with a row of `shape`'s last three axes for each place of the batch, initially 0, and
 * its replacement, which later phases see. Its last axis holds a picture of `height` rows. */
gn_val gn_sample_buffer(gn_scope *scope, const char *name, gn_shape shape, int64_t height);
void gn_set_sample_buffer(gn_scope *scope, const char *name, gn_val rows, int64_t height);

/* Storage. */

gn_dtype gn_half_type(const gn_scope *scope); /* GN_F32 unless the run is in 16 bits */

/* The width at which a layer of `channels` runs without copies. Pad with zero weights. */
int64_t gn_padded_width(const gn_scope *scope, int64_t channels);

/* The batch. */

int64_t gn_slots(const gn_scope *scope);      /* the length of axis 0 in this graph */
int64_t gn_batch_size(const gn_scope *scope); /* in the phase, over all ranks */

/* x, but 0 in the spare slots, which repeat a real sample. */
gn_val gn_masked(gn_scope *scope, gn_val x);

/* The rows of x for the whole batch, [samples,...]. A phase that calls this cannot be split into
 * micro-batches, so reduce each sample first. */
gn_val gn_whole_batch(gn_scope *scope, gn_val x);

/* Groups of `size` consecutive samples, as [groups, size, 1, features]; and a value for each such
 * group, [groups,1,1,1], handed back to its samples. A group may span ranks. */
gn_val gn_groups_of(gn_scope *scope, gn_val x, int size);
gn_val gn_to_members(gn_scope *scope, gn_val per_group, int size);

/* Draws, [slots,h,w,c]: a function of seed, step, pass, phase, name and the place in the batch. */
gn_val gn_normal(gn_scope *scope, const char *name, int64_t h, int64_t w, int64_t c);
gn_val gn_uniform(gn_scope *scope, const char *name, int64_t h, int64_t w, int64_t c);
gn_val gn_pass_uniform(gn_scope *scope, const char *name, int64_t c); /* [1,1,1,c], once a pass */

/* [1,h,w,c], the same in every sample, step and run. */
gn_val gn_fixed_normal(gn_scope *scope, const char *name, int64_t h, int64_t w, int64_t c);

typedef enum { GN_NOISE_CONST, GN_NOISE_RANDOM, GN_NOISE_NONE, GN_NOISE_SEEDED } gn_noise_mode;

/* Names an input, so that a reference case can replace it. Draws and data are named already. */
gn_val gn_named(gn_scope *scope, const char *name, gn_val per_sample);
gn_val gn_named_shared(gn_scope *scope, const char *name, gn_val x);

/* Running statistics change after the pass, in a second graph that this one feeds. */

gn_val gn_batch_mean_after(gn_scope *scope, gn_val per_sample); /* over all ranks; [1,h,w,c] */
gn_val gn_after(gn_scope *scope, gn_val x); /* a value that comes of gn_whole_batch */
gn_graph *gn_graph_after(const gn_scope *scope);

/* In that graph: a declared buffer's latest value, and its next. Elements that are not finite
 * keep their old value. */
gn_val gn_current(gn_net net, const char *name);
void gn_assign(gn_net net, const char *name, gn_val value);

/* buffer += rate * (value - buffer), with `value` from the second graph. */
void gn_track(gn_net net, const char *name, gn_val value, double rate);

#endif
