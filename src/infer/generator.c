#include "infer/generator.h"

#include <math.h>

#include "base/random.h"
#include "engine/variables.h"
#include "infer/units.h"

gn_noise_mode gn_usual_noise(const gn_recipe *recipe)
{
    return recipe->uses.seeded_noise ? GN_NOISE_RANDOM : GN_NOISE_CONST;
}

float gn_truncation_of(const gn_options *options, const gn_recipe *recipe)
{
    return (float)(gn_option_given(options, "trunc") ? gn_option_real(options, "trunc")
                                                     : recipe->psi);
}

gn_noise_mode gn_noise_mode_of(const gn_options *options)
{
    return gn_option_is(options, "noise-mode", "const")    ? GN_NOISE_CONST
           : gn_option_is(options, "noise-mode", "random") ? GN_NOISE_RANDOM
                                                           : GN_NOISE_NONE;
}

int gn_slots_for_pictures(const gn_recipe *recipe, const gn_target *target, int64_t wanted)
{
    int64_t pixels = target->gpu ? 1 << 23 : 1 << 17;
    int64_t slots = pixels / ((int64_t)recipe->feed.width * recipe->feed.height);
    return (int)GN_MAX(1, GN_MIN(GN_MIN(slots, target->gpu ? 64 : 32), wanted));
}

static gn_val vectors(gn_scope *scope, const char *port, int count, int width)
{
    return gn_input(scope, port, (gn_type){gn_nhwc(1, 1, count, width), GN_F32});
}

static void build_map(gn_scope *scope, const void *user)
{
    const gn_generator *g = user;
    const gn_recipe *recipe = g->recipe;
    gn_val z = vectors(scope, "generator/z", 1, recipe->uses.z_dim);
    gn_val label =
        recipe->classes ? vectors(scope, "generator/label", 1, recipe->classes) : GN_NONE;
    gn_val psi =
        g->untruncated ? gn_constant(z.graph, 1) : gn_setting(scope, "generator/psi", GN_SCALAR);
    gn_val w = gn_cast(recipe->uses.map(scope, recipe, z, label, psi), GN_F32);
    gn_output(scope, "generator/ws",
              gn_broadcast(w, gn_with_axis(gn_shape_of(w), GN_W, recipe->uses.ws)));
}

gn_val gn_synthesize(gn_scope *scope, const gn_recipe *recipe, gn_val ws, gn_noise_mode noise)
{
    gn_val *each = GN_NEW(gn_val, recipe->uses.ws);
    for (int i = 0; i < recipe->uses.ws; i++)
        each[i] = gn_slice(ws, GN_W, i % gn_dim(ws, GN_W), 1);
    gn_val picture = recipe->uses.synthesize(scope, recipe, each, noise);
    free(each);
    return picture;
}

void gn_output_non_finite(gn_scope *scope, const char *port, gn_val picture)
{
    gn_val faulty = gn_affine(gn_is_finite(gn_cast(picture, GN_F32)), -1, 1);
    gn_output(scope, port, gn_sum(faulty, GN_FEATURES));
}

bool gn_all_were_finite(gn_engine *engine, const char *port, int slots)
{
    float *counts = GN_NEW(float, slots), total = 0;
    gn_engine_get(engine, port, counts);
    for (int i = 0; i < slots; i++)
        total += counts[i];
    free(counts);
    return total == 0;
}

static bool takes_noise_map(const gn_generator *g)
{
    return g->noise == GN_NOISE_RANDOM && g->recipe->uses.seeded_noise;
}

static void build_draw(gn_scope *scope, const void *user)
{
    const gn_generator *g = user;
    gn_val ws = vectors(scope, "generator/ws", g->recipe->uses.ws, g->recipe->uses.w_dim);
    gn_val picture =
        gn_synthesize(scope, g->recipe, ws, takes_noise_map(g) ? GN_NOISE_SEEDED : g->noise);
    if (g->checked)
        gn_output_non_finite(scope, "generator/faults", picture);
    gn_output(scope, "generator/picture", gn_stored_picture(g->recipe, picture, &g->values));
}

void gn_generator_add(gn_generator *g, gn_engine *engine)
{
    const gn_feed *feed = &g->recipe->feed;
    g->engine = engine;
    g->shape = (gn_image){.width = feed->width,
                          .height = feed->height,
                          .channels = feed->channels[0],
                          .depth = g->values.depth};
    gn_batch_split own = {g->slots, g->slots};
    g->map = gn_engine_add(engine, (gn_routine){"map", build_map, g, own});
    g->draw = gn_engine_add(engine, (gn_routine){"draw", build_draw, g, own});
}

void gn_generator_map(const gn_generator *g, const float *z, const float *labels, float psi,
                      float *ws)
{
    gn_engine_put(g->engine, "generator/z", z);
    gn_engine_put(g->engine, "generator/label", labels);
    gn_engine_put(g->engine, "generator/psi", &psi);
    gn_engine_run(g->engine, g->map);
    gn_engine_get(g->engine, "generator/ws", ws);
}

void gn_seed_draws(gn_engine *engine, int slots, const uint32_t *seeds)
{
    float *places = GN_NEW(float, slots);
    for (int i = 0; i < slots; i++)
        places[i] = (float)(seeds[i] % (1 << 24)); /* what a float holds exactly */
    gn_engine_put(engine, gn_places_name((gn_batch_split){slots, slots}).s, places);
    gn_engine_set_progress(engine, 0, (gn_progress_point){0}, 0);
    free(places);
}

static void put_noise_maps(const gn_generator *g, const uint32_t *seeds)
{
    int64_t pixels = (int64_t)g->recipe->feed.width * g->recipe->feed.height;
    float *maps = GN_NEW(float, pixels * g->slots);
    for (int i = 0; i < g->slots; i++)
        gn_numpy_rand_after(maps + i * pixels, pixels, seeds[i], g->recipe->uses.z_dim);
    gn_engine_put(g->engine, GN_PORT_NOISE, maps);
    free(maps);
}

bool gn_generator_draw(const gn_generator *g, const float *ws, const uint32_t *seeds, void *pixels)
{
    gn_seed_draws(g->engine, g->slots, seeds);
    if (takes_noise_map(g))
        put_noise_maps(g, seeds);
    gn_engine_put(g->engine, "generator/ws", ws);
    gn_engine_run(g->engine, g->draw);
    gn_engine_get(g->engine, "generator/picture", pixels);
    return !g->checked || gn_all_were_finite(g->engine, "generator/faults", g->slots);
}

bool gn_generator_pose(const gn_generator *generator, double right, double down, double degrees)
{
    gn_engine *engine = generator->engine;
    const char *pose = generator->recipe->uses.pose;
    const gn_variable *transform = pose ? gn_state_variable(gn_engine_state(engine), pose) : NULL;
    if (!transform)
        return false;
    /* The inverse of [c s right; -s c down; 0 0 1]. */
    float c = (float)cos(degrees * M_PI / 180), s = (float)sin(degrees * M_PI / 180);
    const float inverse[3][3] = {
        {c, -s, (float)(s * down - c * right)}, {s, c, (float)(-s * right - c * down)}, {0, 0, 1}};
    gn_variable_set(engine, transform, &inverse[0][0]);
    return true;
}
