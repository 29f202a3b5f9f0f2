/* results.h: the format in which a command writes a network's pictures. */
#ifndef GN_CLI_RESULTS_H
#define GN_CLI_RESULTS_H

#include "image/writer.h"
#include "recipes/recipe.h"

/* A row for a command's table of flags. The choices are in the order of gn_image_format. */
#define GN_FORMAT_FLAG                                                                             \
    {                                                                                              \
        "format", GN_CHOICE, NULL,                                                                 \
            "of the pictures; default png where that holds them, else tiff",                       \
            .values = "png|tiff|npy"                                                               \
    }

/* For the pictures of that side. Says what a PNG that was asked for changes in them. */
gn_image_format gn_result_format(const gn_options *options, const gn_recipe *recipe, int side);

#endif
