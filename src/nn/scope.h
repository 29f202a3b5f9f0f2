/* scope.h: one graph under construction, as recipes and commands see it: its inputs, its outputs
 * and its loss. nn/net.h has the part for networks. */
#ifndef GN_NN_SCOPE_H
#define GN_NN_SCOPE_H

#include "nn/net.h"

/* Samples are split over the ranks consecutively. Every rank has as many slots; spare ones repeat
 * the last sample. With bands, that many consecutive ranks have the same slots. */
typedef struct {
    int64_t samples; /* over all ranks */
    int64_t slots;   /* of a rank */
    int64_t first;   /* this rank's first place */
    gn_bands bands;
    int band; /* this rank's */
} gn_batch_split;

typedef struct {
    int64_t step, images; /* before this step */
    int pass;             /* of its phase; known to schedules only */
} gn_progress_point;

/* A number that the host works out for each step. */
typedef double gn_schedule_fn(const void *user, gn_progress_point at);

typedef struct {
    gn_text name;
    gn_schedule_fn *fn;
    const void *user;
} gn_schedule_entry;

enum { GN_MAX_SCHEDULES = 28, GN_MAX_METERS = 64, GN_MAX_TRAINED = 2 };

/* The region "step_inputs", which the host writes before each pass. */
typedef struct {
    uint32_t clock[4]; /* seed, step, pass, 0 */
    float schedules[GN_MAX_SCHEDULES];
} gn_step_inputs;

/* The region "meters" holds one for each reported name: this rank's sums since it was cleared. */
typedef struct {
    float sum, finite, not_finite, unused;
} gn_meter;

/* What all the scopes over one state share. */
typedef struct {
    gn_state state;
    GN_LIST(gn_schedule_entry) schedules;
    GN_LIST(gn_text) meters;
} gn_registry;

/* How a reference case reaches into a graph. */
typedef struct {
    void *user;
    gn_val (*replace)(void *user, gn_scope *scope, const char *name, gn_val x, bool per_sample);
    void (*observe)(void *user, gn_scope *scope, const char *name, gn_val x, int axes);
} gn_hooks;

typedef struct {
    const char *name;
    const char *draws; /* the name under which it draws */
    gn_registry *registry;
    const gn_hooks *hooks; /* or NULL */
    int ranks;             /* those that share a picture count as one */
    gn_batch_split split;
    int64_t micro_batch; /* divides split.slots */
    gn_dtype half;
    int channel_multiple;
    const char *trains[GN_MAX_TRAINED]; /* their gradients follow each other in "gradient" */
    bool may_factor;                    /* no other pass adds to those gradients */
    bool dear_launches;                 /* a few large kernels beat many that fit a cache */
} gn_scope_spec;

typedef struct {
    gn_text name;
    gn_val value;
} gn_assignment;

struct gn_scope {
    gn_scope_spec spec;
    gn_graph *graph, *after;

    /* What building showed. */
    int64_t granule;  /* a micro-batch must be a multiple of this */
    bool whole_batch; /* and slices would save nothing */
    int sums;         /* regions, by gn_sum_name, to be summed over the ranks before `after` */

    int carried, terms;
    gn_val loss;
    GN_LIST(gn_assignment) assignments;
};

/* After building, gn_scope_finish adds the last stores and reports the first shape error. */
gn_scope *gn_scope_new(gn_scope_spec spec);
bool gn_scope_finish(gn_scope *scope, gn_error *err);
void gn_scope_free(gn_scope *scope);

/* Ports are regions with a row for each of the rank's slots. The host fills and reads them, and a
 * phase may leave values in one for later phases. `type.shape` has any axis 0. Of a picture in
 * bands, a port holds the rank's. */
gn_val gn_input(gn_scope *scope, const char *port, gn_type type);
void gn_output(gn_scope *scope, const char *port, gn_val rows);

/* Two phases that run the same network on the same input can share its convolutions. Each marks
 * where that network starts, and after building it, one hands the results on and the other takes
 * them over in place of computing them. */
int gn_scope_mark(const gn_scope *scope);
void gn_hand_on(gn_scope *scope, int mark);
void gn_take_over(gn_scope *scope, int mark);

/* Whether batches that meet in one network had better go through it as one: a GPU is far from full
 * with up to `few` samples. */
bool gn_joins_passes(const gn_scope *scope, int64_t few);

/* A region that the host fills, the same for all samples. */
gn_val gn_setting(gn_scope *scope, const char *name, gn_shape shape);

gn_val gn_scheduled(gn_scope *scope, const char *name, gn_schedule_fn *fn, const void *user);

/* Adds one term, [slots,1,1,1], to the loss, whose mean the phase minimises. Its backward pass
 * follows at once, so call this before building the next term. The gradients are sums over the
 * samples, times `scale`, which keeps them within half precision's range. */
void gn_minimize(gn_scope *scope, gn_val term, gn_val scale);

/* Only the backward pass, for a term that has a loss's gradient but not its value. */
void gn_add_gradient(gn_scope *scope, gn_val term, gn_val scale);

/* The mean of [slots,1,1,1] goes into stats.jsonl. A phase's loss does so as "loss_<phase>". */
void gn_report_mean(gn_scope *scope, const char *name, gn_val per_sample);

/* Offers a result to reference cases, as [N], [N,C] or [N,C,H,W] for 1, 2 or 4 `axes`. */
void gn_show(gn_scope *scope, const char *name, gn_val per_sample, int axes);

/* Where the gradient of `network` starts in a phase that trains `trains`, or -1. */
int64_t gn_gradient_offset(const gn_state *state, const char *const trains[GN_MAX_TRAINED],
                           const char *network);

/* The names of the regions that hold each slot's place in the batch, and 1 or 0 for real or
 * spare. The host fills them. */
gn_text gn_places_name(gn_batch_split split);
gn_text gn_mask_name(gn_batch_split split);

gn_text gn_sum_name(const char *scope_name, int index);

#endif
