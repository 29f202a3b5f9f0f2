#include "eval/sheets.h"

#include <string.h>

#include "base/log.h"
#include "base/random.h"
#include "eval/samples.h"
#include "infer/generator.h"
#include "infer/translator.h"
#include "infer/units.h"

enum { SHEET_WIDTH = 1920, SHEET_HEIGHT = 1080 };

typedef struct {
    const gn_recipe *recipe;
    const char *name; /* of its routine and its port */
    gn_shape tile;    /* noted by the builder */
    int routine, columns, rows;
} sheet;

struct gn_sheets {
    gn_engine *engine;
    gn_batch_split split;
    sheet kinds[2];
};

/* Grey, RGB or RGBA: of any other number of channels, the first or the first three. */
static gn_val viewable(gn_val picture, int64_t channels)
{
    picture = gn_cast(picture, GN_F32);
    int64_t has = gn_dim(picture, GN_C);
    if (has < channels)
        picture = gn_slice(picture, GN_C, 0, 1);
    return has >= channels
               ? gn_slice(picture, GN_C, 0, channels)
               : gn_broadcast(picture, gn_with_axis(gn_shape_of(picture), GN_C, channels));
}

static void output_tile(gn_scope *scope, sheet *s, const gn_val *pictures, int count)
{
    int64_t fewest = INT64_MAX, most = 0;
    for (int i = 0; i < count; i++) {
        fewest = GN_MIN(fewest, gn_dim(pictures[i], GN_C));
        most = GN_MAX(most, gn_dim(pictures[i], GN_C));
    }
    bool bands = s->recipe->data.values[0].bands || s->recipe->data.values[1].bands;
    int64_t channels = most < 3 ? 1 : fewest == 4 && most == 4 && !bands ? 4 : 3;
    gn_val tile = viewable(pictures[0], channels);
    for (int i = 1; i < count; i++)
        tile = gn_concat(tile, viewable(pictures[i], channels), GN_W);
    s->tile = gn_shape_of(tile);
    gn_output(scope, s->name,
              gn_stored_picture(s->recipe, tile, (gn_values[]){gn_plain_values(8)}));
}

static void build_reals(gn_scope *scope, const void *user)
{
    sheet *s = (sheet *)user;
    int sides = gn_feed_sides(&s->recipe->feed);
    gn_val pictures[2];
    for (int side = 0; side < sides; side++)
        pictures[side] = gn_real(scope, s->recipe, "real", side);
    output_tile(scope, s, pictures, sides);
}

static void build_translations(gn_scope *scope, const void *user)
{
    sheet *s = (sheet *)user;
    const gn_recipe *recipe = s->recipe;
    bool colorizes = recipe->feed.pairing == GN_FEED_SINGLE;
    gn_val a = gn_real(scope, recipe, "real", 0);
    gn_val b = colorizes ? a : gn_real(scope, recipe, "real", 1);
    gn_translate_mode there = {0}, back = {.backwards = true};
    gn_val fake_b = gn_translation_of(scope, recipe, a, there);
    if (colorizes)
        a = gn_mean(a, GN_CHANNELS);
    if (!recipe->uses.both_ways) {
        output_tile(scope, s, (gn_val[]){a, fake_b, b}, 3);
        return;
    }
    gn_val cycled_a = gn_translation_of(scope, recipe, fake_b, back);
    gn_val fake_a = gn_translation_of(scope, recipe, b, back);
    gn_val cycled_b = gn_translation_of(scope, recipe, fake_a, there);
    output_tile(scope, s, (gn_val[]){a, fake_b, cycled_a, b, fake_a, cycled_b}, 6);
}

static void build_samples(gn_scope *scope, const void *user)
{
    sheet *s = (sheet *)user;
    const gn_recipe *recipe = s->recipe;
    const gn_uses *uses = &recipe->uses;
    gn_val z = gn_input(scope, "z", (gn_type){gn_nhwc(1, 1, 1, uses->z_dim), GN_F32});
    gn_val label = gn_real_label(scope, recipe, "label");
    gn_val w = uses->map(scope, recipe, z, label, gn_constant(scope->graph, 1));
    gn_val picture = gn_synthesize(scope, recipe, w, GN_NOISE_CONST);
    output_tile(scope, s, &picture, 1);
}

static void add_sheet(gn_sheets *sheets, gn_sheet_kind kind, const gn_recipe *recipe,
                      void (*build)(gn_scope *, const void *))
{
    sheet *s = &sheets->kinds[kind];
    *s = (sheet){recipe, kind == GN_SHEET_REALS ? "reals" : "fakes", GN_SCALAR, -1};
    if (!build)
        return;
    s->routine = gn_engine_add(sheets->engine, (gn_routine){s->name, build, s, sheets->split});
    int fewest = recipe->uses.both_ways ? 1 : 2, most = recipe->uses.both_ways   ? 2
                                                        : recipe->uses.translate ? 4
                                                                                 : 16;
    s->columns = (int)GN_MIN(GN_MAX(SHEET_WIDTH / s->tile.d[GN_W], fewest), most);
    s->rows =
        (int)GN_MIN(GN_MAX(SHEET_HEIGHT / s->tile.d[GN_H], 2), recipe->uses.translate ? 6 : 10);
}

gn_sheets *gn_sheets_new(const gn_recipe *recipe, gn_engine *host, int64_t slots)
{
    gn_sheets *sheets = GN_NEW(gn_sheets, 1);
    sheets->engine = gn_engine_guest(host);
    gn_engine_use_bands(sheets->engine, gn_engine_bands(host));
    int groups = gn_engine_ranks(host) / GN_MAX(gn_engine_bands(host).count, 1);
    /* Few at a time: the ports must fit beside the work, in the smallest of arenas. */
    sheets->split = gn_engine_split(sheets->engine, GN_MIN(slots, 2) * groups, 0);
    add_sheet(sheets, GN_SHEET_REALS, recipe, build_reals);
    add_sheet(sheets, GN_SHEET_FAKES, recipe,
              recipe->uses.synthesize  ? build_samples
              : recipe->uses.translate ? build_translations
                                       : NULL);
    return sheets;
}

void gn_sheets_free(gn_sheets *sheets)
{
    free(sheets);
}

int64_t gn_sheets_bytes(const gn_sheets *sheets, gn_sheet_kind kind)
{
    const sheet *s = &sheets->kinds[kind];
    return s->tile.d[GN_W] * s->tile.d[GN_H] * s->tile.d[GN_C] * s->columns * s->rows;
}

static void put_latents(gn_sheets *sheets, const sheet *s, const gn_sampler *sampler, int64_t first)
{
    const gn_dataset_info *info = gn_dataset_about(gn_sampler_data(sampler));
    int64_t slots = sheets->split.slots;
    int z_dim = s->recipe->uses.z_dim, classes = s->recipe->classes;
    float *z = GN_NEW(float, slots *z_dim), *labels = GN_NEW(float, slots *classes);
    for (int64_t slot = 0; slot < slots; slot++) {
        int64_t row = (first + slot) / s->columns;
        gn_numpy_randn(z + slot * z_dim, z_dim, (uint32_t)(first + slot));
        if (classes > 0 && info->label_vectors)
            gn_dataset_label(gn_sampler_data(sampler), gn_sampler_item(sampler, 0, row),
                             labels + slot * classes);
        else if (classes > 0)
            labels[slot * classes + row % classes] = 1;
    }
    gn_engine_put(sheets->engine, "z", z);
    gn_engine_put(sheets->engine, GN_PORT_LABEL, labels);
    free(z);
    free(labels);
}

static void put_pictures(gn_sheets *sheets, const gn_sampler *sampler, int64_t first, gn_error *err)
{
    gn_samples samples = gn_samples_new(sampler, sheets->split.slots);
    gn_sampler_read(sampler, first, sheets->split.slots, &samples, err);
    gn_put_samples(sheets->engine, &samples);
    gn_samples_free(&samples);
}

/* Brings the tiles of one round, from tile `first` on, to rank 0's sheet. One by one, so that no
 * rank needs room for the tiles of hundreds. */
static void collect_tiles(const gn_sheets *sheets, const sheet *s, gn_comm *comm, int first,
                          gn_image *whole)
{
    int slots = (int)sheets->split.slots;
    gn_image tile =
        gn_image_new((int)s->tile.d[GN_W], (int)s->tile.d[GN_H], (int)s->tile.d[GN_C], 8);
    size_t bytes = gn_image_bytes(&tile);
    char *own = gn_alloc(bytes, (size_t)slots);
    gn_engine_get(sheets->engine, s->name, own);
    for (int i = 0; i < sheets->split.samples && first + i < s->columns * s->rows; i++) {
        memcpy(tile.pixels, own + (size_t)(i % slots) * bytes, bytes);
        gn_comm_broadcast(comm, tile.pixels, bytes,
                          i / slots * GN_MAX(sheets->split.bands.count, 1));
        if (comm->rank == 0)
            gn_image_paste(whole, (first + i) % s->columns * tile.width,
                           (first + i) / s->columns * tile.height, &tile, gn_image_box(&tile));
    }
    gn_image_free(&tile);
    free(own);
}

void gn_sheets_save(gn_sheets *sheets, gn_comm *comm, const gn_sampler *sampler, gn_sheet_kind kind,
                    const char *path)
{
    const sheet *s = &sheets->kinds[kind];
    if (s->routine < 0)
        return;
    gn_image whole = {0};
    if (comm->rank == 0)
        whole = gn_image_new((int)s->tile.d[GN_W] * s->columns, (int)s->tile.d[GN_H] * s->rows,
                             (int)s->tile.d[GN_C], 8);

    gn_error err = {0};
    gn_batch_split split = sheets->split;
    gn_engine_enter(sheets->engine);
    for (int first = 0; first < s->columns * s->rows; first += (int)split.samples) {
        gn_engine_set_progress(sheets->engine, 0, (gn_progress_point){.step = first}, 0);
        if (kind == GN_SHEET_FAKES && s->recipe->uses.synthesize)
            put_latents(sheets, s, sampler, first + split.first);
        else
            put_pictures(sheets, sampler, first + split.first, &err);
        gn_engine_run(sheets->engine, s->routine);
        collect_tiles(sheets, s, comm, first, &whole);
    }
    gn_machine_vacate(gn_engine_machine(sheets->engine));
    if (comm->rank == 0)
        gn_image_save_png(&whole, path, &err);
    if (!gn_comm_agree(comm, &err))
        gn_warn("%s", err.message);
    gn_image_free(&whole);
}
