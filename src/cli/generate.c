#include <math.h>
#include <string.h>

#include "base/files.h"
#include "base/log.h"
#include "base/software.h"
#include "cli/command.h"
#include "cli/generation.h"
#include "cli/results.h"
#include "image/webp_writer.h"
#include "runtime/device_flags.h"
#include "store/overwrite.h"

#define LATENTS "latents.npy"

static const gn_option flags[] = {
    {"network", GN_TEXT, NULL, "a checkpoint, a run's folder, or any file that `import` reads",
     .values = "FILE", .required = true},
    {"outdir", GN_TEXT, NULL, "where the pictures go; required, unless --output is given",
     .values = "DIR"},
    {"seeds", GN_TEXT, NULL, "a picture for each, as in 0,1,4-6", .values = "LIST",
     .aliases = "rows"},
    {"latent", GN_TEXT, NULL, "w as .npy, .npz or .safetensors, in place of seeds or before them",
     .values = "FILE,...", .aliases = "projected-w"},
    {"class", GN_TEXT, NULL,
     "for a conditional network: a class's number or name, a list of them, or all",
     .values = "LIST"},
    GN_LABEL_FLAG,
    {"trunc", GN_REAL, NULL,
     "towards 0, more typical and less varied; default 1, or the run's --trunc-psi", -100, 100,
     .aliases = "truncation-psi"},
    {"trunc-cutoff", GN_INT, NULL, "truncate only the first N layers; default all",
     .aliases = "truncation-cutoff"},
    {"save-w", GN_SWITCH, NULL, "also write " LATENTS ", the w of each seed"},
    {"noise-mode", GN_CHOICE, NULL,
     "the layers' noise; random follows the seed. Default const, but random for stylegan2-pytorch",
     .values = "const|random|none"},
    {"translate", GN_TEXT, "0,0", "StyleGAN3: a shift right and down, in sides of the picture",
     .values = "X,Y"},
    {"rotate", GN_REAL, "0", "StyleGAN3: a turn, in degrees", -1e6, 1e6},
    {"grid", GN_TEXT, NULL, "one sheet, grid.png; bare, it picks its shape",
     .values = "COLUMNSxROWS", .bare = "true"},
    {"mix", GN_TEXT, NULL, "mixing.png: the seeds, each with the styles of each of these seeds",
     .values = "LIST", .aliases = "cols"},
    {"mix-layers", GN_TEXT, NULL, "the layers that take those styles; default the coarse half",
     .values = "LIST", .aliases = "styles"},
    {"interpolate", GN_INT, NULL,
     "a loop through the seeds, as .webp and .mp4, of N frames a seed; bare, 60", 0, 100000,
     .aliases = "w-frames", .bare = "60"},
    {"output", GN_TEXT, NULL, "write that loop to this one file", .values = "FILE.mp4|.webp"},
    {"fps", GN_REAL, "30", "the animation's frames per second", 0.01, 100},
    {"frames", GN_SWITCH, NULL, "write frame00000.png ... in place of the animation"},
    GN_FORMAT_FLAG,
    GN_FORCE_FLAG,
    {0},
};

static gn_image cell_image(const gn_generation *j, char *pixels, int64_t index)
{
    gn_image cell = j->blank;
    cell.pixels = pixels + index * gn_image_bytes(&cell);
    return cell;
}

/* The file that a page goes to. The caller frees it. */
static char *page_path(const gn_generation *j, int64_t index)
{
    return gn_format("%s/%s%s", gn_option_text(j->options, "outdir"),
                     gn_storyboard_file(&j->board, index).s, gn_format_extension(j->format));
}

static char *latents_path(const gn_generation *j)
{
    return gn_format("%s/" LATENTS, gn_option_text(j->options, "outdir"));
}

/* The ranks share the files. */
static void check_pages(const gn_generation *j, gn_error *err)
{
    gn_overwrite rule = {.force = gn_option_on(j->options, "force")};
    gn_overwrite_protect(&rule, gn_checkpoint_path(j->model->checkpoint));
    char *latents = gn_strdup(
        gn_option_given(j->options, "latent") ? gn_option_text(j->options, "latent") : "");
    for (char *rest = latents; rest;)
        gn_overwrite_protect(&rule, strsep(&rest, ","));
    free(latents);
    for (int i = 0; j->film && gn_film_path(j->film, i); i++)
        gn_overwrite_check(&rule, gn_film_path(j->film, i), GN_FILE_GENERATED, err);
    if (gn_option_on(j->options, "save-w")) {
        char *path = latents_path(j);
        gn_overwrite_check(&rule, path, GN_FILE_GENERATED, err);
        free(path);
    }
    int64_t files = j->animated ? 0 : j->board.pages;
    for (int64_t i = j->comm->rank; i < files && !gn_failed(err); i += j->comm->size) {
        char *path = page_path(j, i);
        gn_overwrite_check(&rule, path, GN_FILE_GENERATED, err);
        free(path);
    }
    gn_overwrite_free(&rule);
}

static void save_page(const gn_generation *j, const gn_image *page, int64_t index, gn_error *err)
{
    char *path = page_path(j, index);
    gn_image_save(page, j->format, GN_BY_GENERATE, path, err);
    free(path);
}

/* Where a page is one cell, the rank that drew it saves it. */
static void save_cells(const gn_generation *j, char *pixels, int64_t first, int64_t count,
                       gn_error *err)
{
#pragma omp parallel for schedule(dynamic)
    for (int64_t i = 0; i < count; i++) {
        gn_error mine = {0};
        gn_image cell = cell_image(j, pixels, i);
        save_page(j, &cell, first + i, &mine);
        if (gn_failed(&mine)) {
#pragma omp critical
            gn_fail(err, "%s", mine.message);
        }
    }
}

static void paste_cells(gn_generation *j, char *pixels, int64_t first, int64_t count, gn_error *err)
{
    int64_t per_page = (int64_t)j->board.columns * j->board.rows;
    for (int64_t i = 0; i < count && !gn_failed(err); i++) {
        gn_image cell = cell_image(j, pixels, i);
        int place = (int)((first + i) % per_page);
        gn_image_paste(&j->page, place % j->board.columns * cell.width,
                       place / j->board.columns * cell.height, &cell, gn_image_box(&cell));
        if (place == per_page - 1 && j->animated)
            gn_film_add(j->film, &j->page, err);
        else if (place == per_page - 1)
            save_page(j, &j->page, (first + i) / per_page, err);
    }
}

static int64_t cell_count(const gn_storyboard *board)
{
    return board->pages * board->columns * board->rows;
}

static bool assembles(const gn_generation *j)
{
    return j->animated || cell_count(&j->board) > j->board.pages;
}

static void draw_all(gn_generation *j, gn_error *err)
{
    gn_comm *comm = j->comm;
    int64_t total = cell_count(&j->board), slots = j->slots, round = slots * comm->size;
    size_t bytes = slots * gn_image_bytes(&j->blank);
    char *mine = gn_alloc(bytes, 1), *all = gn_alloc(assembles(j) ? comm->size : 0, bytes);
    for (int64_t first = 0; first < total && gn_comm_agree(comm, err); first += round) {
        int64_t my_first = first + slots * comm->rank;
        if (my_first < total)
            gn_generation_draw(j, my_first, mine, err);
        if (!gn_comm_agree(comm, err))
            break;
        if (assembles(j))
            gn_comm_gather(comm, mine, bytes, all);
        else
            save_cells(j, mine, my_first, GN_MIN(slots, total - my_first), err);
        if (j->page.pixels)
            paste_cells(j, all, first, GN_MIN(round, total - first), err);
        gn_progress((double)(first + round) / (double)total, "%s pictures", gn_count_text(total).s);
    }
    gn_progress_end();
    free(all);
    free(mine);
}

/* As [latents, layers, w_dim], which is how a picture's three axes lie in a .npy. */
static void save_latents(const gn_generation *j, gn_error *err)
{
    int64_t count = gn_storyboard_latents(&j->board);
    float *ws = gn_generation_latents(j, err);
    gn_image all = {.width = j->info->layers,
                    .height = (int)count,
                    .channels = j->info->w_dim,
                    .depth = 32,
                    .pixels = ws};
    char *path = latents_path(j);
    if (!gn_failed(err) && gn_image_save(&all, GN_AS_NPY, GN_BY_GENERATE, path, err))
        gn_info("Wrote %s.", path);
    free(path);
    free(ws);
}

static bool produce(gn_generation *j, gn_error *err)
{
    const char *outdir = gn_option_text(j->options, "outdir");
    const gn_image *cell = &j->blank;
    if (outdir)
        gn_make_folder(outdir, err);
    if (j->comm->rank == 0 && gn_option_on(j->options, "save-w") && !gn_failed(err))
        save_latents(j, err);
    if (!gn_comm_agree(j->comm, err))
        return false;
    if (j->comm->rank == 0 && assembles(j))
        j->page = gn_image_new(cell->width * j->board.columns, cell->height * j->board.rows,
                               cell->channels, cell->depth);
    j->page.meaning = cell->meaning;
    draw_all(j, err);
    if (gn_comm_agree(j->comm, err) && j->film)
        gn_film_finish(j->film, err);
    gn_image_free(&j->page);
    if (!gn_comm_agree(j->comm, err) || j->animated)
        return !gn_failed(err);
    char *first = page_path(j, 0);
    if (j->board.pages == 1)
        gn_info("Wrote %s.", first);
    else
        gn_info("Wrote %s pictures to %s.", gn_count_text(j->board.pages).s, outdir);
    free(first);
    return true;
}

static bool read_shift(const gn_options *options, double shift[2], gn_error *err)
{
    const char *text = gn_option_text(options, "translate"), *at = text;
    for (int i = 0; i < 2; i++) {
        char *end = NULL;
        shift[i] = strtod(at, &end);
        if (end == at || *end != (i ? '\0' : ',') || !isfinite(shift[i]))
            return gn_fail_usage(err, "--translate=%s: give two numbers, as in 0.25,0.", text);
        at = end + 1;
    }
    return true;
}

static bool prepare(gn_generation *j, gn_options *options, gn_error *err)
{
    const gn_recipe *recipe = j->model->recipe;
    if (!gn_saved_model_check_use(j->model, "generate", err) ||
        !gn_storyboard_read(&j->board, options, recipe, err))
        return false;
    j->animated = j->board.kind == GN_FILM && !gn_option_on(options, "frames");
    if (j->animated && gn_option_given(options, "format"))
        return gn_fail_usage(
            err, "an animation is a WebP or an MP4. Leave --format out, or give --frames.");
    if (gn_option_given(options, "output") && !j->animated)
        return gn_fail_usage(err,
                             "--output names an animation. Leave it out, or leave out --frames.");
    if (j->animated && j->comm->rank == 0 && !(j->film = gn_film_new(options, err)))
        return false;
    j->format = j->animated ? GN_AS_PNG : gn_result_format(options, recipe, 0);
    j->slots = gn_slots_for_pictures(recipe, &j->model->device->target,
                                     gn_ceil_div(cell_count(&j->board), j->comm->size));
    ganglion_settings settings = {.batch = j->slots};
    if (gn_option_given(options, "noise-mode"))
        settings.noise_mode = GANGLION_NOISE_CONST + gn_option_choice(options, "noise-mode");
    j->network = gn_network_of(j->model, &settings);
    j->info = ganglion_describe(j->network);
    j->blank = gn_generation_cell(j, NULL);
    int64_t width = (int64_t)j->blank.width * j->board.columns;
    int64_t height = (int64_t)j->blank.height * j->board.rows;
    int most = j->animated ? GN_WEBP_MAX_SIDE : GN_IMAGE_MAX_SIDE;
    return !assembles(j) || GN_MAX(width, height) <= most ||
           gn_fail_usage(err,
                         "the sheet would have %lldx%lld pixels, and a side may have %d. Take "
                         "fewer seeds, or a smaller --grid.",
                         (long long)width, (long long)height, most);
}

static bool run(gn_comm *comm, gn_options *options, gn_error *err)
{
    double shift[2] = {0}, turn = gn_option_real(options, "rotate");
    if (!read_shift(options, shift, err))
        return false;
    if (!gn_option_given(options, "outdir") &&
        (!gn_option_given(options, "output") || gn_option_on(options, "save-w")))
        return gn_fail_usage(err, "--outdir is required: where the pictures go.");
    if (gn_option_given(options, "output"))
        gn_option_suggest(options, "interpolate", "60");
    gn_generation j = {comm, options};
    j.model = gn_saved_model_open(comm, gn_option_text(options, "network"), options, false, err);
    if (!j.model)
        return false;
    bool prepared = prepare(&j, options, err);
    if (prepared)
        check_pages(&j, err);
    if (gn_comm_agree(comm, err) && prepared &&
        gn_network_ok(ganglion_prepare(j.network, 0, 0), err)) {
        if (ganglion_pose(j.network, shift[0], shift[1], turn) == GANGLION_OK)
            produce(&j, err);
        else
            gn_fail_usage(err, "--translate and --rotate need a StyleGAN3, and this is a %s.",
                          j.model->recipe->name);
    }
    gn_film_free(j.film);
    gn_image_free(&j.blank);
    gn_storyboard_free(&j.board);
    ganglion_close(j.network);
    gn_saved_model_close(j.model);
    return !gn_failed(err);
}

const gn_command gn_generate_command = {
    .name = "generate",
    .summary = "draw pictures, sheets and animations with a trained generator",
    .example = "ganglion generate --network=runs/faces --seeds=0-3 --trunc=0.7 --outdir=out",
    .options = flags,
    .shared_options = {gn_device_options},
    .run = run,
};
