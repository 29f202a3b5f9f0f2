#include "infer/storyboard.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/log.h"
#include "store/dataset.h"

enum { LONGEST_LIST = 10000000, MOST_CELLS = 1 << 16 };

static const char *read_number(const char *at, uint64_t *number)
{
    char *end = NULL;
    if (!isdigit((unsigned char)*at))
        return NULL;
    *number = strtoull(at, &end, 10);
    return end;
}

/* "0,1,4-6", each below `bound`. A flag that is absent gives an empty list. */
static bool read_list(const gn_options *options, const char *flag, uint64_t bound, gn_numbers *list,
                      gn_error *err)
{
    const char *text = gn_option_text(options, flag);
    for (const char *at = text; at; at = *at ? at + 1 : NULL) {
        uint64_t first = 0, last = 0;
        at = read_number(at + strspn(at, " "), &first);
        last = first;
        if (at && *at == '-')
            at = read_number(at + 1, &last);
        if (!at || (*at && *at != ',') || last < first)
            return gn_fail_usage(err, "--%s=%s: give numbers and rising ranges, as in 0,1,4-6.",
                                 flag, text);
        if (last >= bound)
            return gn_fail_usage(err, "--%s=%s: the numbers must be from 0 to %llu.", flag, text,
                                 (unsigned long long)bound - 1);
        if (list->count + last - first >= LONGEST_LIST)
            return gn_fail_usage(err, "--%s=%s: that is over ten million. Split the list.", flag,
                                 text);
        for (uint64_t number = first; number <= last; number++)
            GN_PUSH(*list, (uint32_t)number);
    }
    return true;
}

/* The class that the first `length` bytes of `text` name, or -1. */
static int class_named(const gn_recipe *recipe, const char *text, size_t length)
{
    for (int k = 0; k < recipe->classes && gn_recipe_class_name(recipe, k); k++) {
        const char *name = gn_recipe_class_name(recipe, k);
        if (strlen(name) == length && strncmp(name, text, length) == 0)
            return k;
    }
    return -1;
}

/* "daisy,rose". A name may hold commas itself, so the longest that fits is taken. */
static void read_class_names(const char *text, const gn_recipe *recipe, gn_numbers *classes,
                             gn_error *err)
{
    for (size_t length = 0; *text; text += length + (text[length] == ',')) {
        int found = -1;
        for (length = strlen(text); length > 0; length--)
            if ((!text[length] || text[length] == ',') &&
                (found = class_named(recipe, text, length)) >= 0)
                break;
        if (found < 0) {
            char *known = gn_class_names_text(recipe->data.class_names);
            gn_fail_usage(err, "--class: the network has no class '%.*s'. It has %s, from 0 to %d.",
                          (int)strcspn(text, ","), text, known, recipe->classes - 1);
            free(known);
            return;
        }
        GN_PUSH(*classes, (uint32_t)found);
    }
}

static bool has_names(const char *text, const gn_recipe *recipe)
{
    return recipe->data.class_names && text[strspn(text, "0123456789,- ")] != '\0';
}

static void read_label(const char *text, int width, float *label, gn_error *err)
{
    const char *at = text;
    for (int i = 0; i < width && !gn_failed(err); i++) {
        char *end = NULL;
        label[i] = strtof(at, &end);
        if (end == at || *end != (i + 1 < width ? ',' : '\0') || !isfinite(label[i]))
            gn_fail_usage(err, "--label=%s: give this network's %d numbers, with commas between.",
                          text, width);
        at = end + 1;
    }
}

bool gn_read_condition(const gn_options *options, const gn_recipe *recipe, gn_numbers *classes,
                       float **label, gn_error *err)
{
    if (gn_option_given(options, "label")) {
        if (recipe->classes == 0 || gn_option_given(options, "class"))
            return gn_fail_usage(
                err, "--label is for a conditional network, in place of --class. Leave it out.");
        *label = GN_NEW(float, recipe->classes);
        read_label(gn_option_text(options, "label"), recipe->classes, *label, err);
        GN_PUSH(*classes, 0);
    } else if (recipe->classes == 0) {
        if (gn_option_given(options, "class"))
            gn_warn("--class is ignored, as this network has no classes.");
        GN_PUSH(*classes, 0);
    } else if (!gn_option_given(options, "class")) {
        gn_fail_usage(
            err,
            "this network has %d classes. Choose with --class, from 0 to %d, or give a --label.",
            recipe->classes, recipe->classes - 1);
    } else if (gn_option_is(options, "class", "all")) {
        for (int i = 0; i < recipe->classes; i++)
            GN_PUSH(*classes, (uint32_t)i);
    } else if (has_names(gn_option_text(options, "class"), recipe)) {
        read_class_names(gn_option_text(options, "class"), recipe, classes, err);
    } else {
        read_list(options, "class", recipe->classes, classes, err);
    }
    return !gn_failed(err);
}

static bool read_sources(gn_storyboard *board, const gn_options *options, const gn_recipe *recipe,
                         gn_error *err)
{
    const uint64_t seeds = (uint64_t)1 << 32;
    if (!gn_option_given(options, "seeds") && !gn_option_given(options, "latent"))
        return gn_fail_usage(err, "--seeds is required, as in --seeds=0-3; or give --latent.");
    char *paths =
        gn_strdup(gn_option_given(options, "latent") ? gn_option_text(options, "latent") : "");
    char *rest = NULL, *path = strtok_r(paths, ",", &rest);
    while (path && gn_latents_read(&board->saved, path, &recipe->uses, err))
        path = strtok_r(NULL, ",", &rest);
    free(paths);
    if (gn_failed(err) || !read_list(options, "seeds", seeds, &board->seeds, err) ||
        !read_list(options, "mix", seeds, &board->styles, err))
        return false;
    if (board->seeds.count + board->styles.count == 0)
        return board->saved.count > 0 || gn_fail_usage(err, "--latent names no file.");
    return gn_read_condition(options, recipe, &board->classes, &board->label, err);
}

int64_t gn_storyboard_latents(const gn_storyboard *board)
{
    return board->saved.count + (int64_t)board->seeds.count * board->classes.count;
}

gn_latent gn_storyboard_latent(const gn_storyboard *board, int64_t index)
{
    if (index < board->saved.count)
        return (gn_latent){.ws = board->saved.ws + index * board->ws_floats};
    index -= board->saved.count;
    return (gn_latent){board->seeds.at[index % board->seeds.count],
                       (int)board->classes.at[index / board->seeds.count]};
}

/* --grid is bare, COLUMNS or COLUMNSxROWS. */
static bool read_grid(gn_storyboard *board, const char *text, gn_error *err)
{
    int64_t count = gn_storyboard_latents(board);
    uint64_t columns = 0, rows = 0;
    const char *at = read_number(text, &columns);
    if (strcmp(text, "true") == 0)
        columns = board->classes.count > 1 && !board->saved.count
                      ? (uint64_t)board->seeds.count
                      : (uint64_t)ceil(sqrt((double)count));
    else if (!at || (*at == 'x' && (!(at = read_number(at + 1, &rows)) || !rows)) || *at ||
             !columns)
        return gn_fail_usage(err, "--grid=%s: give the columns, or columns and rows as in 8x4.",
                             text);
    columns = GN_MIN(columns, MOST_CELLS + 1);
    rows = rows ? GN_MIN(rows, MOST_CELLS + 1) : (uint64_t)gn_ceil_div(count, (int64_t)columns);
    if (columns * rows > MOST_CELLS)
        return gn_fail_usage(err, "a grid holds %d pictures at most.", MOST_CELLS);
    board->columns = (int)columns;
    board->rows = (int)rows;
    return true;
}

static bool plan_mixing(gn_storyboard *board, gn_options *options, const gn_uses *uses,
                        gn_error *err)
{
    if (uses->ws < 2)
        return gn_fail_usage(err, "--mix needs a StyleGAN: this network has no styles.");
    if (board->kind != GN_SINGLES || board->classes.count > 1)
        return gn_fail_usage(err, "--mix makes its own table, of one class: it goes with neither "
                                  "--grid nor --interpolate.");
    gn_option_suggest(options, "mix-layers", "0-%d", uses->ws / 2 - 1);
    board->kind = GN_MIXING;
    board->pages = 1;
    board->columns = 1 + board->styles.count;
    board->rows = 1 + (int)gn_storyboard_latents(board);
    return read_list(options, "mix-layers", uses->ws, &board->layers, err);
}

static bool plan_film(gn_storyboard *board, const gn_options *options, gn_error *err)
{
    int64_t cells = (int64_t)board->columns * board->rows, count = gn_storyboard_latents(board);
    if (count < 2 * cells || count % cells != 0)
        return gn_fail_usage(err,
                             "--interpolate needs two seeds or more for each of its %lld "
                             "cell(s), and as many for each; there are %lld. --grid=2x2 "
                             "--seeds=0-11 gives each of four cells three.",
                             (long long)cells, (long long)count);
    board->kind = GN_FILM;
    board->steps = gn_option_int(options, "interpolate");
    board->pages = count / cells * board->steps;
    return true;
}

bool gn_storyboard_read(gn_storyboard *board, gn_options *options, const gn_recipe *recipe,
                        gn_error *err)
{
    *board = (gn_storyboard){
        .columns = 1, .rows = 1, .ws_floats = (int64_t)recipe->uses.ws * recipe->uses.w_dim};
    if (!read_sources(board, options, recipe, err))
        return false;
    board->pages = gn_storyboard_latents(board);
    const char *grid = gn_option_text(options, "grid");
    if (grid && strcmp(grid, "0") != 0 && strcmp(grid, "false") != 0) {
        if (!read_grid(board, grid, err))
            return false;
        board->kind = GN_GRID;
        board->pages = gn_ceil_div(board->pages, (int64_t)board->columns * board->rows);
    }
    if (gn_option_int(options, "interpolate") > 0 && !plan_film(board, options, err))
        return false;
    return board->styles.count == 0 || plan_mixing(board, options, &recipe->uses, err);
}

void gn_storyboard_free(gn_storyboard *board)
{
    free(board->seeds.at);
    free(board->classes.at);
    free(board->styles.at);
    free(board->layers.at);
    free(board->saved.ws);
    free(board->label);
}

/* The table has the styles alone along the top, and the latents alone down the left. */
static gn_cell mixing_cell(const gn_storyboard *board, int row, int column)
{
    if (row == 0 && column == 0)
        return (gn_cell){.blank = true};
    gn_latent style = {column ? board->styles.at[column - 1] : 0, (int)board->classes.at[0]};
    gn_latent from = row ? gn_storyboard_latent(board, row - 1) : style;
    return (gn_cell){.from = from, .to = style, .mixed = row && column};
}

/* Each cell has consecutive latents of its own, and comes back to its first. */
static gn_cell film_cell(const gn_storyboard *board, int64_t frame, int64_t cell)
{
    int64_t stops = board->pages / board->steps, stop = frame / board->steps;
    return (gn_cell){.from = gn_storyboard_latent(board, cell * stops + stop),
                     .to = gn_storyboard_latent(board, cell * stops + (stop + 1) % stops),
                     .share = (float)(frame % board->steps) / (float)board->steps};
}

gn_cell gn_storyboard_cell(const gn_storyboard *board, int64_t index)
{
    int64_t cells = (int64_t)board->columns * board->rows;
    if (board->kind == GN_MIXING && index < cells)
        return mixing_cell(board, (int)(index / board->columns), (int)(index % board->columns));
    if (board->kind == GN_FILM && index < board->pages * cells)
        return film_cell(board, index / cells, index % cells);
    if (board->kind > GN_GRID || index >= gn_storyboard_latents(board))
        return (gn_cell){.blank = true};
    return (gn_cell){.from = gn_storyboard_latent(board, index)};
}

gn_text gn_storyboard_file(const gn_storyboard *board, int64_t page)
{
    if (board->kind == GN_FILM)
        return gn_textf("frame%05lld", (long long)page);
    if (board->kind == GN_MIXING)
        return gn_textf("mixing");
    if (board->kind == GN_GRID)
        return board->pages == 1 ? gn_textf("grid") : gn_textf("grid%04lld", (long long)page);
    gn_latent latent = gn_storyboard_latent(board, page);
    if (latent.ws)
        return gn_textf("latent%04lld", (long long)page);
    return board->classes.count > 1 ? gn_textf("seed%04u-class%d", latent.seed, latent.class_index)
                                    : gn_textf("seed%04u", latent.seed);
}
