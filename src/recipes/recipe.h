/* recipe.h: how one family of models trains, as data. The loop never asks which recipe it has. */
#ifndef GN_RECIPES_RECIPE_H
#define GN_RECIPES_RECIPE_H

#include "base/options.h"
#include "compile/target.h"
#include "data/feed.h"
#include "image/values.h"
#include "nn/scope.h"

typedef struct gn_recipe gn_recipe;

/* A step runs the phases that are due, in order. Each ends in an update of what it trains. */
typedef struct {
    const char *name;
    void (*build)(gn_scope *scope, const gn_recipe *recipe);
    const char *trains[GN_MAX_TRAINED];

    /* Zeros give a phase that runs every step, in one pass over the whole batch. */
    bool (*due)(int64_t step);
    int passes;        /* their gradients are averaged; each has draws and data of its own */
    int64_t samples;   /* fewer than the batch; such a phase reads no data */
    double weight;     /* of its gradient */
    bool takes_data;   /* each pass starts by loading a batch, which later phases see too */
    bool uncounted;    /* that batch does not count among the images seen */
    const char *draws; /* repeats the random draws of the phase of this name */
} gn_phase;

typedef struct {
    double rate;
    double momentum, decay; /* SGD only */
    double beta2;           /* where Adam's is GN_SCHEDULED */
} gn_rates;

enum { GN_SCHEDULED = -1 };

/* Adam, with no first moment where beta1 = 0; v = momentum v + g + decay w, w -= rate v; or
 * AdaBelief (Zhuang et al. 2020), rectified. */
typedef struct {
    const char *network;
    enum { GN_ADAM, GN_SGD, GN_ADABELIEF } rule;
    double beta1, beta2;
    gn_rates rates; /* unless there is a schedule */
    gn_rates (*schedule)(const gn_recipe *recipe, gn_progress_point at);
} gn_optimizer;

/* After each step, average = network + keep * (average - network). */
typedef struct {
    const char *network, *name;
    double (*keep)(const gn_recipe *recipe, gn_progress_point at);
    bool with_buffers; /* else those are copied */
} gn_average;

/* What the data is like. Without data (plan, bench, a saved network) `items` is 0, and so is the
 * rest, down to `known`. */
typedef struct {
    int64_t items;     /* in an epoch: of the larger domain */
    int width, height; /* 0 where the sizes differ */
    int channels[2];   /* of domains A and B */
    int classes;       /* the labels' width */
    const char *path;
    bool pretrained; /* the networks come to it with trained weights */

    /* What a network keeps of its training data. If that is not known, as for another trainer's
     * weights, the values are those of ordinary pictures of --depth bits. */
    bool known;
    gn_values values[2]; /* of domains A and B; with one domain, both are its */
    bool side_by_side;   /* each file held A and B */
    json_t *class_names; /* an array of strings, or NULL. A recipe holds its own reference */

    /* Collective, or NULL. Of the samples that recipe->feed makes, within [0, 1]: the average of
     * each channel's mean, and of its deviation within a sample. */
    bool (*measure)(const gn_recipe *recipe, double *mean, double *deviation, gn_error *err);
    void *source; /* for `measure` */
} gn_data_facts;

/* Using a trained model. A family fills in the one that it has. Pictures are [slots,H,W,C] within
 * the recipe's `low` and `high`. */
typedef struct {
    /* From latents: z [slots,1,1,z_dim] and a label (GN_NONE without classes) give w, truncated
     * by `psi`, and `ws` of those give a picture. Without a mapping network, `map` only
     * truncates z, and ws is 1. */
    int z_dim, w_dim, ws;
    gn_val (*map)(gn_scope *scope, const gn_recipe *recipe, gn_val z, gn_val label, gn_val psi);
    gn_val (*synthesize)(gn_scope *scope, const gn_recipe *recipe, const gn_val *ws,
                         gn_noise_mode noise);
    const char *pose; /* the 3 by 3 buffer that turns and moves its pictures, or NULL */
    /* A seed also gives one map of uniform noise, the numbers that follow z in its stream. Under
     * GN_NOISE_SEEDED, `synthesize` finds that in the port GN_PORT_NOISE. */
    bool seeded_noise;

    /* `backwards` is from B to A. With `eval`, running statistics and no dropout. */
    gn_val (*translate)(gn_scope *scope, const gn_recipe *recipe, gn_val picture, bool backwards,
                        bool eval);
    bool both_ways; /* else it is never asked to go backwards */
    int (*nearest_side)(const gn_recipe *recipe, int side); /* of those that it can translate */

    gn_val (*classify)(gn_scope *scope, const gn_recipe *recipe, gn_val picture); /* logits */
} gn_uses;

enum { GN_MAX_PHASES = 8, GN_MAX_OPTIMIZERS = 4 };

struct gn_recipe {
    const char *name; /* its --cfg */
    void *model;      /* the family's own settings; freed with free() */
    gn_data_facts data;
    gn_feed feed;
    int classes;      /* the width of the labels that it uses */
    double low, high; /* black and white to its networks */

    int64_t batch;
    int group;       /* of samples that are coupled; 0 if none */
    int64_t length;  /* images in a run, unless --kimg says otherwise */
    int64_t steps;   /* where the length is a number of steps, that number; else 0 */
    int cycle;       /* steps after which the due phases repeat; 0 means 1 */
    int64_t settled; /* a step from which they do so, and at which a cycle starts */
    double psi;      /* the truncation of its pictures, unless the user gives one */
    gn_precision gpu_precision;
    bool used_in_tf32;    /* that precision is for training only; see gn_recipe_train_in_bf16 */
    int64_t learns_until; /* the images at which its rate reaches 0 for good; 0 if it never does */

    /* Whether a phase could save work by gn_take_over, and whether the plan has the memory. */
    bool can_hand_on, hands_on;
    bool factors; /* --factored */

    /* A fixed scale of the loss, with gradients that are not finite cleaned. If it is 0, such
     * gradients skip the update, and in fp16 the scale adapts. */
    double loss_scale;

    /* Each list ends at the first entry without a name. */
    gn_phase phases[GN_MAX_PHASES + 1];
    gn_phase probes[GN_MAX_PHASES + 1]; /* not trained: the other phases of reference cases */
    gn_optimizer optimizers[GN_MAX_OPTIMIZERS + 1];
    gn_average average;
    const char *gauges[3]; /* scalar buffers that each tick reports */
    const char *preset;    /* a scalar buffer that a flag sets, whatever a checkpoint holds */
    gn_uses uses;
};

/* A run for which Ganglion's own build compiles the maps into CUDA kernels. Those have no sizes, so
 * they serve other runs too, and NVRTC makes the rest at the start. Each costs the build a tenth of
 * a second, so only a family's defaults need add their small maps. */
typedef struct {
    const char *flags; /* besides --cfg */
    int ranks;
    bool small_maps;
} gn_typical_run;

typedef struct {
    const char *name;
    const gn_option *options[3]; /* besides gn_recipe_options, whose entries they may replace */

    /* Sets the feed's pairing, labels, resize and crop, which decide how a folder is packed. */
    void (*wants)(const gn_options *options, gn_feed *feed);

    /* Checks the flags against each other and the data, and fills in the recipe, whose name, data
     * and batch are set and whose feed has been through `wants`. Defaults that it works out go
     * back into `options` by gn_option_suggest, so that the options alone rebuild the networks. */
    bool (*configure)(gn_recipe *recipe, gn_options *options, gn_error *err);

    const gn_typical_run *typical; /* ends in {0}; or NULL */
} gn_family;

/* Flags that every family has: --cfg, --batch, --resolution, --channels, --classes, --seed ... */
extern const gn_option gn_recipe_options[];
#define GN_CFG_ALIASES "model|netType"

/* Declares those and the flags of the family `cfg`. Without a family, only the former. */
bool gn_recipe_declare(gn_options *options, const char *cfg, gn_error *err);

gn_feed gn_recipe_wants(const gn_options *options);

/* `data` may be NULL. NULL on failure. */
gn_recipe *gn_recipe_new(gn_options *options, const gn_data_facts *data, gn_error *err);
void gn_recipe_free(gn_recipe *recipe);

/* The values of the pictures on one side of a sample. A generator makes those of side 0, and a
 * translator turns those of side 0 into those of side 1. */
static inline const gn_values *gn_recipe_values(const gn_recipe *recipe, int side)
{
    return &recipe->data.values[side != recipe->feed.swap];
}

/* NULL if the network does not know it. */
const char *gn_recipe_class_name(const gn_recipe *recipe, int class_index);

/* What is stored beside a network's weights: the options, and under this key what it keeps of its
 * data. The caller owns the result. */
#define GN_TRAINED_ON "trained_on"
json_t *gn_recipe_to_json(const gn_recipe *recipe, const gn_options *options);

/* Reads that back. The facts borrow from `stored`. */
bool gn_data_facts_from_json(const json_t *stored, gn_data_facts *facts, gn_error *err);

/* Whether its lists and `uses` fit together. gn_recipe_new calls it. */
bool gn_recipe_check(const gn_recipe *recipe, gn_error *err);

/* The batches that a step takes from the data, and the images that it counts as seen. */
int64_t gn_batches_per_step(const gn_recipe *recipe);
int64_t gn_images_per_step(const gn_recipe *recipe);
/* Makes bf16 the default for training, unless the pictures have more than its 8 bits. */
void gn_recipe_train_in_bf16(gn_recipe *recipe);

bool gn_phase_due(const gn_phase *phase, int64_t step);

/* For families. */

/* Takes a flag's value from the data where that decides it (value > 0); a flag that was given
 * must agree. */
bool gn_option_from_data(const gn_recipe *recipe, gn_options *options, const char *name, int value,
                         gn_error *err);

/* The loaded batch: one side's pictures within [low, high], named `name`, and their labels. */
gn_val gn_real(gn_scope *scope, const gn_recipe *recipe, const char *name, int side);
gn_val gn_real_label(gn_scope *scope, const gn_recipe *recipe, const char *name);

/* Labels of items drawn at random, new in each phase. Both give GN_NONE without classes. */
gn_val gn_drawn_label(gn_scope *scope, const gn_recipe *recipe, const char *name);

/* Adds a term, [slots,1,1,1], to the phase's loss, and builds its backward pass. */
void gn_add_loss(gn_scope *scope, const gn_recipe *recipe, gn_val term);

/* For the loop. */

#define GN_PORT_LABEL "label"
#define GN_PORT_NOISE "noise"
gn_text gn_picture_port(int side);
gn_text gn_drawn_label_port(const char *phase);
gn_type gn_picture_type(const gn_recipe *recipe, int side); /* of one sample, as loaded */

/* What the gradients are multiplied by: a constant, or in fp16 the buffer GN_LOSS_SCALE. */
#define GN_LOSS_SCALE "loss_scale"
gn_val gn_loss_scale(gn_scope *scope, const gn_recipe *recipe);

#endif
