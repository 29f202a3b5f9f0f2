/* generation.h: the pictures of a storyboard's cells. `generate` puts them into files. */
#ifndef GN_CLI_GENERATION_H
#define GN_CLI_GENERATION_H

#include "cli/film.h"
#include "image/writer.h"
#include "infer/storyboard.h"
#include "library/network.h"

typedef struct {
    gn_comm *comm;
    const gn_options *options;
    gn_saved_model *model;
    ganglion_network *network;
    const ganglion_info *info;
    gn_storyboard board;
    int slots;
    gn_image_format format;
    gn_image blank; /* a black cell, as it is saved */
    gn_image page;  /* on rank 0, the one being put together */
    gn_film *film;  /* on rank 0, where pages are its frames */
    bool animated;
} gn_generation;

/* A picture from the library, or a black one for NULL, as its file will hold it. */
gn_image gn_generation_cell(const gn_generation *j, const void *drawn);

/* Draws the slots' worth of cells, from `first` on. */
void gn_generation_draw(const gn_generation *j, int64_t first, void *pixels, gn_error *err);

/* The ws of all the storyboard's latents, [latents, layers, w_dim]. The caller frees them. */
float *gn_generation_latents(const gn_generation *j, gn_error *err);

#endif
