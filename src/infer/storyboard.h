/* storyboard.h: what `generate` is to draw, worked out from its flags: pages, each a sheet of
 * cells. A cell is a function of its number, so any rank can draw any. */
#ifndef GN_INFER_STORYBOARD_H
#define GN_INFER_STORYBOARD_H

#include "infer/latents.h"

typedef GN_LIST(uint32_t) gn_numbers;

/* Where a w comes from. */
typedef struct {
    uint32_t seed;
    int class_index;
    const float *ws; /* from a file, [uses.ws, w_dim]; then the two above do not count */
} gn_latent;

typedef struct {
    bool blank;
    gn_latent from, to;
    float share; /* of the way from one to the other */
    bool mixed;  /* instead, the chosen layers take `to`, and the others `from` */
} gn_cell;

typedef struct {
    enum { GN_SINGLES, GN_GRID, GN_MIXING, GN_FILM } kind;
    int64_t pages;
    int columns, rows;

    gn_numbers seeds, classes, styles, layers;
    float *label;     /* from --label, for all seeds; or NULL */
    gn_latents saved; /* they come before the seeds */
    int64_t ws_floats;
    int64_t steps; /* frames from one latent to the next */
} gn_storyboard;

/* Not collective. Free the result after a failure too. */
bool gn_storyboard_read(gn_storyboard *board, gn_options *options, const gn_recipe *recipe,
                        gn_error *err);
void gn_storyboard_free(gn_storyboard *board);

/* What the cells are made of: the saved latents, then each class's seeds. */
int64_t gn_storyboard_latents(const gn_storyboard *board);
gn_latent gn_storyboard_latent(const gn_storyboard *board, int64_t index);

/* Cells are numbered through the pages, row by row. */
gn_cell gn_storyboard_cell(const gn_storyboard *board, int64_t index);
gn_text gn_storyboard_file(const gn_storyboard *board, int64_t page); /* without an extension */

/* Reads --class or --label for a network of the recipe. Without classes, or with a label, `classes`
 * is one 0. The caller frees `label`, which stays NULL unless --label is given. */
bool gn_read_condition(const gn_options *options, const gn_recipe *recipe, gn_numbers *classes,
                       float **label, gn_error *err);

#define GN_LABEL_FLAG                                                                              \
    {                                                                                              \
        "label", GN_TEXT, NULL, "in place of --class: the whole label, as in 0.3,0,0.7",           \
            .values = "X,X,..."                                                                    \
    }

#endif
