/* Each rank draws the same sheet on a device of its own, and the first saves it. */
#include "base/log.h"
#include "base/software.h"
#include "cli/command.h"
#include "cluster/launch.h"
#include "engine/engine.h"
#include "image/writer.h"
#include "recipes/lucidrains.h"
#include "runtime/device_flags.h"
#include "store/overwrite.h"

static const gn_option flags[] = {
    {"data", GN_TEXT, NULL, "a picture", .values = "FILE", .required = true},
    {"out", GN_TEXT, "augmented.png", "the sheet", .values = "FILE.png"},
    {"aug-types", GN_TEXT, "cutout,translation", "as in train", .values = "A,B"},
    {"resolution", GN_INT, "256", "side of the picture's central square", 8,
     GN_LUCIDRAINS_MOST_SIDE, .aliases = "image-size"},
    {"batch", GN_INT, "10", "how many views", 1, 64, .aliases = "batch-size"},
    {"columns", GN_INT, "5", "of the sheet", 1, 16},
    {"seed", GN_INT, "0", "of the draws", 0, 4294967295.0},
    GN_FORCE_FLAG,
    {0},
};

typedef struct {
    gn_diffaugment plan;
    gn_image picture, sheet;
    int views, columns;
} job;

static void build(gn_scope *scope, const void *user)
{
    const job *j = user;
    gn_type type = {gn_nhwc(1, j->picture.height, j->picture.width, 3), GN_U8};
    gn_val x = gn_affine(gn_input(scope, "picture", type), 1.0 / 255, 0);
    x = gn_clamp(gn_diffaugmented(scope, &j->plan, "", x), 0, 1);
    gn_output(scope, "view", gn_cast(gn_round(gn_mul_const(x, 255)), GN_U8));
}

static void draw_views(job *j, gn_device *device, uint64_t seed, gn_error *err)
{
    gn_engine *engine = gn_engine_new(device, 0, 1, NULL);
    int routine = gn_engine_add(engine, (gn_routine){.name = "augment",
                                                     .build = build,
                                                     .user = j,
                                                     .split = gn_engine_split(engine, 1, 0)});
    int side = j->picture.width;
    gn_image view = gn_image_new(side, side, 3, 8);
    bool started = gn_engine_plan(engine, 0, NULL, err) && gn_engine_start(engine, err);
    for (int i = 0; started && i < j->views; i++) {
        gn_engine_set_progress(engine, seed, (gn_progress_point){.step = i}, 0);
        gn_engine_put(engine, "picture", j->picture.pixels);
        gn_engine_run(engine, routine);
        gn_engine_get(engine, "view", view.pixels);
        gn_image_paste(&j->sheet, i % j->columns * side, i / j->columns * side, &view,
                       gn_image_box(&view));
    }
    gn_image_free(&view);
    gn_engine_free(engine);
}

static bool prepare(job *j, const gn_options *options, gn_error *err)
{
    const char *path = gn_option_text(options, "data");
    int side = (int)gn_option_int(options, "resolution");
    gn_image whole = {0};
    if (!gn_lucidrains_aug_types(options, &j->plan, err) ||
        !gn_may_write(gn_option_text(options, "out"), GN_FILE_GENERATED, path,
                      gn_option_on(options, "force"), err) ||
        !gn_image_load(path, &whole, err))
        return false;
    j->picture =
        gn_image_fit(&whole, &(gn_fit){.width = side, .height = side, .channels = 3, .depth = 8});
    gn_image_free(&whole);
    j->views = (int)gn_option_int(options, "batch");
    j->columns = GN_MIN((int)gn_option_int(options, "columns"), j->views);
    j->sheet = gn_image_new(side * j->columns, side * (int)gn_ceil_div(j->views, j->columns), 3, 8);
    return true;
}

static bool run(gn_comm *comm, gn_options *options, gn_error *err)
{
    job j = {.plan = {.probability = 1}};
    const char *out = gn_option_text(options, "out");
    gn_comm apart = gn_comm_apart(comm);
    prepare(&j, options, err);
    gn_device *device = gn_comm_agree(comm, err)
                            ? gn_device_open(&apart, gn_device_spec_from(options, GN_FP32), err)
                            : NULL;
    if (device) {
        draw_views(&j, device, (uint64_t)gn_option_int(options, "seed"), err);
        gn_device_close(device);
    }
    if (comm->rank == 0 && !gn_failed(err) &&
        gn_image_save(&j.sheet, GN_AS_PNG, GN_BY_GENERATE, out, err))
        gn_info("Wrote %s.", out);
    gn_image_free(&j.sheet);
    gn_image_free(&j.picture);
    return !gn_failed(err);
}

const gn_command gn_augment_command = {
    .name = "augment",
    .summary = "show what --aug-types does to a picture",
    .example = "ganglion augment --data=photo.jpg --aug-types=color,translation",
    .options = flags,
    .shared_options = {gn_device_options},
    .run = run,
};
