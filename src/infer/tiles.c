#include "infer/tiles.h"

#include "base/log.h"

enum {
    FEWEST_TILE_ROWS = 8,
    FEWEST_BAND_PIXELS = 1 << 18, /* below this, exchanges and start-up would eat the gain */
};

int gn_bands_for_pictures(int ranks, int count, gn_size size, bool alike)
{
    int64_t most = GN_MIN((int64_t)size.width * size.height / FEWEST_BAND_PIXELS, size.height / 64);
    int bands = (int)GN_MAX(GN_MIN(alike ? ranks / count : ranks, most), 1);
    while (ranks % bands != 0)
        bands--;
    return alike || bands >= 2 * count ? bands : 1;
}

/* Plans it in `parts`: bands of the device's ranks, or else tiles. False if that does not fit. */
static bool plan(gn_picture_translator *t, gn_saved_model *model, int parts, bool shared,
                 gn_error *err)
{
    const gn_comm *comm = model->device->comm;
    gn_engine_free(model->engine);
    model->engine =
        gn_engine_new(model->device, shared ? comm->rank : 0, shared ? comm->size : 1, NULL);
    (shared ? gn_engine_use_bands : gn_engine_use_tiles)(model->engine,
                                                         gn_bands_of(parts, t->height));
    gn_translator_add(t, model->engine);
    *err = (gn_error){0};
    gn_engine_plan(model->engine, 0, NULL, err);
    return !gn_engine_is_cramped(model->engine);
}

static int64_t bytes_of(const gn_saved_model *model)
{
    return gn_footprint_total(gn_engine_footprint(model->engine));
}

/* Takes the fewest tiles that fit, or leaves the refusal of the count that comes closest. More are
 * not always smaller, as more layers then have too few rows, and stay whole. */
static void plan_tiles(gn_picture_translator *t, gn_saved_model *model, gn_error *err)
{
    int64_t whole = bytes_of(model), least = whole;
    int closest = 1;
    for (int tiles = 2; tiles <= t->height / FEWEST_TILE_ROWS; tiles *= 2) {
        if (plan(t, model, tiles, false, err)) {
            gn_info("%dx%d needs at least %s whole, so it goes in %d tiles of %s.", t->width,
                    t->height, gn_bytes_text(whole).s, tiles, gn_bytes_text(bytes_of(model)).s);
            return;
        }
        if (bytes_of(model) < least) {
            least = bytes_of(model);
            closest = tiles;
        }
    }
    plan(t, model, closest, false, err);
}

bool gn_translator_start(gn_picture_translator *t, gn_saved_model *model, int bands, gn_error *err)
{
    bool shared = bands > 1 && bands <= t->height && plan(t, model, bands, true, err);
    if (!shared && !plan(t, model, 1, false, err))
        plan_tiles(t, model, err);
    return gn_saved_model_load(model, err);
}
