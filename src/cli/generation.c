#include "cli/generation.h"

#include <math.h>
#include <string.h>

/* Layers from --trunc-cutoff on take a w that is not truncated. */
static void map(const gn_generation *j, const float *z, const float *labels, float *ws,
                gn_error *err)
{
    float trunc = gn_truncation_of(j->options, j->model->recipe);
    gn_network_ok(ganglion_map(j->network, j->slots, z, labels, trunc, ws), err);
    if (!gn_option_given(j->options, "trunc-cutoff"))
        return;
    int64_t each = j->board.ws_floats,
            first = gn_option_int(j->options, "trunc-cutoff") * j->info->w_dim;
    float *whole = gn_alloc(j->slots * each, sizeof *whole);
    gn_network_ok(ganglion_map(j->network, j->slots, z, labels, 1, whole), err);
    for (int64_t i = 0; i < j->slots * each; i++)
        ws[i] = i % each < first ? ws[i] : whole[i];
    free(whole);
}

/* Fills ws [slots, layers, w_dim] with those of each cell's `from`, or of its `to`. */
static void look_up(const gn_generation *j, const gn_cell *cells, bool to, float *ws, gn_error *err)
{
    int slots = j->slots, z_dim = j->info->z_dim, classes = j->info->classes;
    float *z = gn_alloc((size_t)slots * z_dim, sizeof(float));
    float *labels = gn_alloc((size_t)slots * classes, sizeof(float));
    for (int i = 0; i < slots; i++) {
        const gn_latent *latent = to ? &cells[i].to : &cells[i].from;
        gn_network_ok(ganglion_latent(j->network, latent->seed, z + i * z_dim), err);
        if (j->board.label)
            memcpy(labels + i * classes, j->board.label, classes * sizeof *labels);
        else if (classes)
            labels[i * classes + latent->class_index] = 1;
    }
    map(j, z, labels, ws, err);
    for (int i = 0; i < slots; i++) {
        const float *saved = to ? cells[i].to.ws : cells[i].from.ws;
        if (saved)
            memcpy(ws + i * j->board.ws_floats, saved, j->board.ws_floats * sizeof *ws);
    }
    free(labels);
    free(z);
}

/* Moves `a` towards `b`. Where w is z it keeps to the sphere, on which the network was trained. */
static void interpolate(float *a, const float *b, int64_t count, double share, bool spherical)
{
    double ab = 0, aa = 0, bb = 0, keep = 1 - share, take = share;
    for (int64_t i = 0; spherical && i < count; i++) {
        ab += a[i] * b[i];
        aa += a[i] * a[i];
        bb += b[i] * b[i];
    }
    double angle = spherical ? acos(ab / sqrt(aa * bb)) : 0;
    if (sin(angle) > 1e-4) {
        keep = sin(keep * angle) / sin(angle);
        take = sin(take * angle) / sin(angle);
    }
    for (int64_t i = 0; i < count; i++)
        a[i] = (float)(keep * a[i] + take * b[i]);
}

gn_image gn_generation_cell(const gn_generation *j, const void *drawn)
{
    gn_values values = *gn_recipe_values(j->model->recipe, 0);
    gn_image cell =
        gn_image_of_values(j->info->width, j->info->height, j->info->output.channels, &values);
    if (drawn)
        gn_values_from_native(&values, drawn, gn_image_values(&cell), cell.pixels);
    if (j->animated) {
        gn_values bytes = gn_plain_values(8);
        bytes.bands = gn_image_has_bands(&cell);
        gn_image_rescale(&cell, values.range, &bytes);
        values = bytes;
    }
    if (j->format == GN_AS_PNG)
        gn_image_squeeze_into_png(&cell, &values);
    return cell;
}

static void draw(const gn_generation *j, const gn_cell *cells, const float *ws, char *pixels,
                 gn_error *err)
{
    const ganglion_info *info = j->info;
    size_t each = (size_t)info->width * info->height * info->output.channels *
                  ganglion_type_size(info->output.type);
    char *drawn = gn_alloc(j->slots, each);
    uint32_t *seeds = GN_NEW(uint32_t, j->slots);
    for (int i = 0; i < j->slots; i++)
        seeds[i] = j->board.kind == GN_FILM ? 0 : cells[i].from.seed; /* no flicker */
    gn_network_ok(ganglion_draw(j->network, j->slots, ws, seeds, drawn), err);
#pragma omp parallel for
    for (int i = 0; i < j->slots; i++) {
        gn_image cell = gn_generation_cell(j, cells[i].blank ? NULL : drawn + i * each);
        memcpy(pixels + i * gn_image_bytes(&cell), cell.pixels, gn_image_bytes(&cell));
        gn_image_free(&cell);
    }
    free(seeds);
    free(drawn);
}

void gn_generation_draw(const gn_generation *j, int64_t first, void *pixels, gn_error *err)
{
    int slots = j->slots, w_dim = j->info->w_dim;
    int64_t floats = j->board.ws_floats;
    gn_cell *cells = GN_NEW(gn_cell, slots);
    float *ws = gn_alloc(2 * floats * slots, sizeof(float)), *others = ws + floats * slots;
    for (int i = 0; i < slots; i++)
        cells[i] = gn_storyboard_cell(&j->board, first + i);
    look_up(j, cells, false, ws, err);
    if (j->board.kind == GN_FILM || j->board.kind == GN_MIXING)
        look_up(j, cells, true, others, err);
    for (int i = 0; i < slots; i++) {
        float *mine = ws + i * floats, *other = others + i * floats;
        if (cells[i].share > 0)
            interpolate(mine, other, floats, cells[i].share, j->info->layers == 1);
        for (int k = 0; cells[i].mixed && k < j->board.layers.count; k++) {
            int64_t at = (int64_t)j->board.layers.at[k] * w_dim;
            memcpy(mine + at, other + at, w_dim * sizeof *mine);
        }
    }
    draw(j, cells, ws, pixels, err);
    free(ws);
    free(cells);
}

float *gn_generation_latents(const gn_generation *j, gn_error *err)
{
    int64_t count = gn_storyboard_latents(&j->board), each = j->board.ws_floats;
    float *ws = gn_alloc(gn_round_up(count, j->slots), each * sizeof *ws);
    gn_cell *cells = GN_NEW(gn_cell, j->slots);
    for (int64_t first = 0; first < count && !gn_failed(err); first += j->slots) {
        for (int i = 0; i < j->slots; i++)
            cells[i].from = gn_storyboard_latent(&j->board, GN_MIN(first + i, count - 1));
        look_up(j, cells, false, ws + first * each, err);
    }
    free(cells);
    return ws;
}
