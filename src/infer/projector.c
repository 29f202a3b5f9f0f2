#include "infer/projector.h"

#include <math.h>
#include <string.h>

#include "base/log.h"
#include "base/random.h"

enum { CENSUS = 1000, SMALLEST_LEVEL = 8 };

/* Where the target is black or white, anything beyond that is as good. */
static gn_val unclipped_error(const gn_recipe *recipe, gn_val picture, gn_val levels)
{
    gn_val error =
        gn_sub(picture, gn_affine(levels, (recipe->high - recipe->low) / 255, recipe->low));
    gn_val zero = gn_constant(picture.graph, 0);
    error = gn_select(levels, error, gn_max(error, zero));
    return gn_select(gn_add_const(levels, -255), error, gn_min(error, zero));
}

static void build_descent(gn_scope *scope, const void *user)
{
    const gn_generator *g = user;
    const gn_recipe *recipe = g->recipe;
    gn_shape latent = gn_nhwc(1, 1, recipe->uses.ws, recipe->uses.w_dim);
    gn_val ws = gn_input(scope, "project/ws", (gn_type){latent, GN_F32});
    gn_val picture = gn_cast(gn_synthesize(scope, recipe, ws, GN_NOISE_CONST), GN_F32);
    gn_val target = gn_input(scope, "project/target", (gn_type){gn_shape_of(picture), GN_F32});
    gn_val error = unclipped_error(recipe, picture, target);

    gn_val taps = gn_table(gn_graph_of(scope), gn_nhwc(1, 1, 4, 1),
                           (float[]){0.125F, 0.375F, 0.375F, 0.125F});
    gn_val loss = gn_mean(gn_square(error), GN_FEATURES);
    while (GN_MIN(gn_dim(error, GN_H), gn_dim(error, GN_W)) >= 2 * SMALLEST_LEVEL) {
        error = gn_fir(error, taps, (gn_fir_spec){.down = 2, .pad0 = 1, .pad1 = 1});
        loss = gn_add(loss, gn_mean(gn_square(error), GN_FEATURES));
    }
    /* Adam ignores the scale, which keeps each pixel's gradient within half precision. */
    gn_output(scope, "project/gradient",
              gn_cast(gn_grad(gn_mul_const(loss, g->shape.width), ws), GN_F32));
}

void gn_projector_add(gn_projector *p, const gn_recipe *recipe, gn_engine *engine)
{
    p->generator = (gn_generator){.recipe = recipe,
                                  .slots = 1,
                                  .values = *gn_recipe_values(recipe, 0),
                                  .checked = true,
                                  .untruncated = true};
    gn_generator_add(&p->generator, engine);
    p->descend = gn_engine_add(engine, (gn_routine){"descend", build_descent, &p->generator});
}

/* Sets every layer of `ws` to the mean w, and gives the deviation of an element from it. */
static double start_at_mean(const gn_projector *p, float *ws)
{
    const gn_recipe *recipe = p->generator.recipe;
    int width = recipe->uses.w_dim;
    float *z = GN_NEW(float, recipe->uses.z_dim);
    double *mean = GN_NEW(double, width), variance = 0;
    for (int n = 0; n < CENSUS; n++) {
        gn_fill_normal(z, recipe->uses.z_dim, gn_random_key(n, "project.z"), 0, 1);
        gn_generator_map(&p->generator, z, p->label, 1, ws);
        for (int i = 0; i < width; i++) {
            mean[i] += (double)ws[i] / CENSUS;
            variance += (double)ws[i] * ws[i] / CENSUS;
        }
    }
    for (int i = 0; i < width; i++)
        variance -= mean[i] * mean[i];
    for (int i = 0; i < recipe->uses.ws * width; i++)
        ws[i] = (float)mean[i % width];
    free(mean);
    free(z);
    return sqrt(fmax(variance, 0) / width);
}

/* Gives every layer the mean of the layers' rows, so that they move as one. */
static void tie_layers(float *rows, int layers, int width)
{
    for (int i = 0; i < width; i++) {
        float sum = 0;
        for (int layer = 0; layer < layers; layer++)
            sum += rows[layer * width + i];
        for (int layer = 0; layer < layers; layer++)
            rows[layer * width + i] = sum / (float)layers;
    }
}

/* Up over the first twentieth, and down along a cosine over the last quarter. */
static double rate_at(double done)
{
    return 0.1 * fmin(1, done / 0.05) * (0.5 - 0.5 * cos(M_PI * fmin(1, (1 - done) / 0.25)));
}

/* As floats from 0 for black to 255 for white. */
static void put_target(const gn_projector *p, const gn_image *target)
{
    size_t count = gn_image_values(target);
    float *levels = GN_NEW(float, count);
    gn_values_rescale(target->pixels, target->depth, p->generator.values.range, count,
                      &(gn_values){.depth = 32, .range = {0, 255}}, levels);
    for (size_t i = 0; i < count; i++)
        levels[i] = fminf(fmaxf(levels[i], 0), 255);
    gn_engine_put(p->generator.engine, "project/target", levels);
    free(levels);
}

void gn_project(const gn_projector *p, const gn_image *target, float *ws)
{
    gn_engine *engine = p->generator.engine;
    const gn_uses *uses = &p->generator.recipe->uses;
    int width = uses->w_dim, count = uses->ws * width;
    float *trial = GN_NEW(float, count), *gradient = GN_NEW(float, count),
          *noise = GN_NEW(float, width);
    double *first = GN_NEW(double, count), *second = GN_NEW(double, count);
    double spread = start_at_mean(p, ws);
    put_target(p, target);
    gn_seed_draws(engine, 1, (uint32_t[]){0});

    for (int step = 1; step <= p->steps; step++) {
        double done = (step - 0.5) / p->steps,
               shaking = 0.5 * spread * pow(fmax(0, 1 - done / 0.75), 2);
        gn_fill_normal(noise, width, gn_random_bits(gn_random_key(p->seed, "project"), step), 0,
                       (float)shaking);
        for (int i = 0; i < count; i++)
            trial[i] = ws[i] + noise[i % width];
        gn_engine_put(engine, "project/ws", trial);
        gn_engine_run(engine, p->descend);
        gn_engine_get(engine, "project/gradient", gradient);
        if (!p->layered || done < 0.5)
            tie_layers(gradient, uses->ws, width);

        double rate = spread * rate_at(done) * sqrt(1 - pow(0.999, step)) / (1 - pow(0.9, step));
        for (int i = 0; i < count; i++) {
            double slope = isfinite(gradient[i]) ? gradient[i] : 0;
            first[i] += 0.1 * (slope - first[i]);
            second[i] += 0.001 * (slope * slope - second[i]);
            ws[i] -= (float)(rate * first[i] / (sqrt(second[i]) + 1e-12));
        }
        gn_progress(done, "step %d of %d", step, p->steps);
    }
    gn_progress_end();
    free(second);
    free(first);
    free(noise);
    free(gradient);
    free(trial);
}
