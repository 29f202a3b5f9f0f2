/* work.c: the caller's arrays, of any length and in their own types, through a network's routines,
 * which take a fixed number of slots. */
#include <string.h>

#include "image/writer.h"
#include "infer/units.h"
#include "library/network.h"

/* Fills the slots from `count` rows of `size` bytes. Spare slots repeat the first row. */
static void *fill_slots(int slots, const void *rows, int count, size_t size)
{
    char *filled = gn_alloc((size_t)slots, size);
    for (int i = 0; rows && i < slots; i++)
        memcpy(filled + i * size, (const char *)rows + (i < count ? i : 0) * size, size);
    return filled;
}

static size_t ws_floats(const ganglion_network *n)
{
    return (size_t)n->info.layers * (size_t)n->info.w_dim;
}

bool gn_network_map(ganglion_network *n, int count, const float *z, const float *labels,
                    float trunc, float *ws, gn_error *err)
{
    if (!gn_network_prepare(n, (gn_size){0}, err))
        return false;
    int slots = n->generator.slots;
    size_t z_dim = (size_t)n->info.z_dim, classes = (size_t)n->info.classes, each = ws_floats(n);
    float *made = GN_NEW(float, slots *each);
    for (int done = 0, now = 0; done < count; done += now) {
        now = GN_MIN(slots, count - done);
        float *some_z = fill_slots(slots, z + done * z_dim, now, z_dim * sizeof *z);
        float *some_labels =
            fill_slots(slots, labels ? labels + done * classes : NULL, now, classes * sizeof *z);
        gn_generator_map(&n->generator, some_z, some_labels, trunc, made);
        memcpy(ws + done * each, made, now * each * sizeof *ws);
        free(some_labels);
        free(some_z);
    }
    free(made);
    return true;
}

bool gn_network_draw(ganglion_network *n, int count, const float *ws, const uint32_t *seeds,
                     void *pixels, gn_error *err)
{
    if (!gn_network_prepare(n, (gn_size){0}, err))
        return false;
    const gn_generator *g = &n->generator;
    size_t values = gn_image_values(&g->shape), bytes = values * gn_native_bytes(&g->values);
    void *made = gn_alloc((size_t)g->slots, gn_image_bytes(&g->shape));
    for (int done = 0, now = 0; done < count && !gn_failed(err); done += now) {
        now = GN_MIN(g->slots, count - done);
        float *some_ws =
            fill_slots(g->slots, ws + done * ws_floats(n), now, ws_floats(n) * sizeof *ws);
        uint32_t *some_seeds =
            fill_slots(g->slots, seeds ? seeds + done : NULL, now, sizeof *seeds);
        if (gn_generator_draw(g, some_ws, some_seeds, made))
            gn_values_to_native(&g->values, made, now * values, (char *)pixels + done * bytes);
        else
            gn_saved_model_fail_non_finite(n->model, err);
        free(some_seeds);
        free(some_ws);
    }
    free(made);
    return !gn_failed(err);
}

bool gn_network_pose(ganglion_network *n, double right, double down, double degrees, gn_error *err)
{
    return gn_network_prepare(n, (gn_size){0}, err) &&
           (gn_generator_pose(&n->generator, right, down, degrees) ||
            (right == 0 && down == 0 && degrees == 0) ||
            gn_fail_usage(err, "only a StyleGAN3 moves and turns its pictures, and this is a %s.",
                          n->info.model));
}

/* A copy with the channels and values of that side's training data. */
static bool take_picture(const gn_recipe *recipe, int side, const ganglion_picture *picture,
                         gn_image *image, gn_error *err)
{
    const gn_values *type = &gn_picture_types[picture->values.type];
    *image = (gn_image){.width = picture->width,
                        .height = picture->height,
                        .channels = picture->values.channels,
                        .depth = type->depth};
    if (!gn_check_channels(recipe, side, image, err))
        return gn_error_prefix(err, "cannot take the picture");
    gn_range range = {picture->values.black, picture->values.white};
    if (range.black == 0 && range.white == 0)
        range = gn_assumed_range(recipe, side, image);
    if (!(range.black < range.white) || !isfinite(range.white - range.black))
        return gn_fail_usage(err,
                             "the network learned from %s, so say which of this picture's %s "
                             "values are black and white, the lower first.",
                             gn_values_type_name(gn_recipe_values(recipe, side)),
                             gn_values_type_name(type));
    image->pixels = gn_alloc(gn_image_bytes(image), 1);
    gn_values_from_native(type, picture->pixels, gn_image_values(image), image->pixels);
    gn_conform_picture(recipe, side, image, range);
    return true;
}

bool gn_network_translate(ganglion_network *n, const ganglion_picture *picture, uint32_t seed,
                          void *pixels, gn_error *err)
{
    const gn_picture_translator *t = &n->translator;
    gn_image source = {0}, result = {0};
    if (!gn_network_prepare(n, (gn_size){picture->width, picture->height}, err) ||
        !take_picture(t->recipe, t->mode.backwards, picture, &source, err))
        return false;
    if (gn_translator_apply(t, seed, &source, &result))
        gn_values_to_native(&t->values, result.pixels, gn_image_values(&result), pixels);
    else
        gn_saved_model_fail_non_finite(n->model, err);
    gn_image_free(&result);
    gn_image_free(&source);
    return !gn_failed(err);
}

bool gn_network_classify(ganglion_network *n, int count, const ganglion_picture *pictures,
                         float *probabilities, gn_error *err)
{
    if (!gn_network_prepare(n, (gn_size){0}, err))
        return false;
    const gn_class_scorer *s = &n->scorer;
    size_t classes = (size_t)n->info.classes, bytes = gn_image_bytes(&s->shape);
    char *crops = gn_alloc((size_t)s->slots, bytes);
    float *made = GN_NEW(float, s->slots *classes);
    for (int done = 0, now = 0; done < count && !gn_failed(err); done += now) {
        now = GN_MIN(s->slots, count - done);
        gn_image image = {0};
        for (int i = 0; i < now && take_picture(s->recipe, 0, &pictures[done + i], &image, err);
             i++) {
            gn_class_scorer_crop(s, &image, crops + i * bytes);
            gn_image_free(&image);
        }
        if (!gn_failed(err) && !gn_class_scorer_run(s, crops, now, made))
            gn_saved_model_fail_non_finite(n->model, err);
        memcpy(probabilities + done * classes, made, now * classes * sizeof *made);
    }
    free(made);
    free(crops);
    return !gn_failed(err);
}
