/* translation.h: what the recipes of pix2pix and CycleGAN share: flags, data, the adversarial
 * losses and the schedule. Side 0 of the data is the source, A, and side 1 the target, B. */
#ifndef GN_RECIPES_TRANSLATION_H
#define GN_RECIPES_TRANSLATION_H

#include "models/translator.h"
#include "recipes/recipe.h"

typedef struct {
    gn_translator nets;
    enum { GN_GAN_VANILLA, GN_GAN_LSGAN, GN_GAN_WGANGP } gan;
    double lambda_gp;

    enum { GN_LR_LINEAR, GN_LR_STEP, GN_LR_COSINE, GN_LR_PLATEAU } policy;
    double rate;
    int64_t epoch_images, first_epoch, steady_epochs, decay_epochs, step_epochs;

    double lambda_l1;                  /* pix2pix */
    double lambda[2], lambda_identity; /* CycleGAN, by side */
    int64_t pool;                      /* fakes kept for each place of the batch */
} gn_translation;

/* A family's own table adds --netG, --norm, --gan-mode, --dataset-mode and --no-dropout. */
extern const gn_option gn_translation_options[];

#define GN_NET_G_FLAG(fallback)                                                                    \
    {                                                                                              \
        "netG", GN_CHOICE, fallback, "the generator",                                              \
            .values = "unet_256|unet_128|resnet_9blocks|resnet_6blocks", .shapes = true            \
    }
#define GN_NORM_FLAG(fallback)                                                                     \
    {                                                                                              \
        "norm", GN_CHOICE, fallback, "batch statistics always span the ranks",                     \
            .values = "none|instance|batch|syncbatch", .shapes = true                              \
    }
#define GN_GAN_MODE_FLAG(fallback)                                                                 \
    {                                                                                              \
        "gan-mode", GN_CHOICE, fallback, "the adversarial loss", .values = "vanilla|lsgan|wgangp"  \
    }
#define GN_DATASET_MODE_FLAG(fallback)                                                             \
    {                                                                                              \
        "dataset-mode", GN_CHOICE, fallback, "pairs, or two sets drawn apart",                     \
            .values = "aligned|unaligned"                                                          \
    }

/* The values of --preprocess, and how that flag makes a feed resize and crop. */
#define GN_PREPROCESSING "resize_and_crop|crop|scale_width|scale_width_and_crop|none"
void gn_take_preprocessing(const gn_options *options, gn_feed *feed);

int gn_whole_side(int side); /* what --preprocess=none makes of it: the nearest multiple of 4 */

int gn_translation_nearest_side(const gn_recipe *recipe, int side);
void gn_translation_wants(const gn_options *options, gn_feed *feed);

/* Makes recipe->model, and fills in the feed, the length and an optimiser for each of `networks`,
 * which ends with NULL. NULL on failure. */
gn_translation *gn_translation_configure(gn_recipe *recipe, gn_options *options,
                                         const char *const *networks, gn_error *err);

/* One pass of a network. A generator makes pictures of side `to`. */
gn_val gn_translation_generate(gn_scope *scope, const gn_recipe *recipe, const char *network,
                               gn_val picture, int to, gn_statistics statistics);
gn_val gn_translation_discriminate(gn_scope *scope, const gn_recipe *recipe, const char *network,
                                   gn_val picture);

/* Terms of a loss, [slots,1,1,1]. Each is reported under `name`, unless that is NULL. */
gn_val gn_adversarial_loss(gn_scope *scope, const gn_recipe *recipe, const char *name,
                           gn_val logits, bool real);
gn_val gn_distance_loss(gn_scope *scope, const char *name, gn_val x, gn_val y, double weight);

/* With --gan-mode=wgangp, adds the gradient penalty of `network` to the phase's loss. */
void gn_add_gradient_penalty(gn_scope *scope, const gn_recipe *recipe, const char *network,
                             gn_val real, gn_val fake);

#endif
