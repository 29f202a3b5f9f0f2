/* stylegan2_pytorch.h: between that recipe's flags and its phases. */
#ifndef GN_RECIPES_STYLEGAN2_PYTORCH_H
#define GN_RECIPES_STYLEGAN2_PYTORCH_H

#include "models/stylegan2_pytorch.h"
#include "recipes/lucidrains.h"

typedef struct {
    gn_styled_nets nets;
    gn_diffaugment augment;
    int passes;
    double mixing; /* the share of passes that mix styles */
    bool path_lengths, relativistic, dual, contrastive, top_k;
    double top_k_decay, top_k_floor;
} gn_styled_settings;

extern const gn_option gn_styled_options[];

/* Also settles the recipe's feed. */
bool gn_styled_settings_from(gn_recipe *recipe, gn_options *options, gn_styled_settings *s,
                             gn_error *err);

#endif
