#include "eval/equivariance.h"

#include "base/log.h"
#include "base/random.h"
#include "cluster/stop.h"
#include "engine/variables.h"
#include "eval/rows.h"
#include "eval/transforms.h"
#include "infer/generator.h"

enum { GROUP = 2, LEAST_SIDE = 16 }; /* pictures that share a pose; what the filters need */

#define LONGEST_MOVE 0.125 /* in sides of the picture */

bool gn_equivariance_check(const gn_metric *metric, const gn_recipe *recipe, gn_error *err)
{
    if (!recipe || !recipe->uses.pose)
        return gn_fail_usage(err,
                             "%s moves what a generator draws, so it needs a StyleGAN3. Try swd.",
                             metric->name.s);
    return recipe->feed.width >= LEAST_SIDE ||
           gn_fail_usage(err, "%s needs pictures of %d pixels or more. Try swd.", metric->name.s,
                         LEAST_SIDE);
}

/* Neither rounded nor cut off at black and white. */
static void build(gn_scope *scope, const void *user)
{
    const gn_recipe *r = user;
    gn_val z = gn_input(scope, "z", (gn_type){gn_nhwc(1, 1, 1, r->uses.z_dim), GN_F32});
    gn_val label = gn_real_label(scope, r, "label");
    gn_val w = r->uses.map(scope, r, z, label, gn_constant(scope->graph, 1));
    gn_output(scope, "picture", gn_cast(gn_synthesize(scope, r, w, GN_NOISE_CONST), GN_F32));
}

gn_equivariance gn_equivariance_add(const gn_recipe *recipe, gn_engine *host)
{
    gn_engine *guest = gn_engine_guest(host);
    gn_routine draw = {
        .name = "equivariance", .build = build, .user = recipe, .split = {GROUP, GROUP}};
    return (gn_equivariance){recipe, guest, gn_engine_add(guest, draw)};
}

static void put_latents(const gn_equivariance *test, int64_t group)
{
    int z_dim = test->recipe->uses.z_dim, classes = test->recipe->classes;
    float *z = gn_alloc(GROUP, z_dim * sizeof *z), *labels = gn_alloc(GROUP, classes * sizeof *z);
    for (int i = 0; i < GROUP; i++) {
        gn_numpy_randn(z + i * z_dim, z_dim, (uint32_t)(group * GROUP + i));
        if (classes > 0)
            labels[i * classes + (group * GROUP + i) % classes] = 1;
    }
    gn_engine_put(test->guest, "z", z);
    gn_engine_put(test->guest, GN_PORT_LABEL, labels);
    free(labels);
    free(z);
}

static void draw(const gn_equivariance *test, double right, double down, double radians,
                 void *pixels)
{
    gn_generator posed = {.recipe = test->recipe, .engine = test->guest};
    gn_generator_pose(&posed, right, down, radians * 180 / M_PI);
    gn_engine_run(test->guest, test->routine);
    gn_engine_get(test->guest, "picture", pixels);
}

/* Adds the group's first `count` pictures to `sums`. */
static void measure_group(const gn_equivariance *test, gn_measure measure, int64_t group, int count,
                          double sums[2])
{
    const gn_feed *feed = &test->recipe->feed;
    uint64_t key = gn_random_key((uint64_t)group, "equivariance");
    double u = 2 * gn_random_uniform(key, 0) - 1, v = 2 * gn_random_uniform(key, 1) - 1;
    bool turns = measure == GN_ROTATION;
    double right = turns ? 0 : u * LONGEST_MOVE * feed->width,
           down = turns ? 0 : v * LONGEST_MOVE * feed->height;
    if (measure == GN_WHOLE_TRANSLATION)
        right = round(right), down = round(down);

    gn_image upright = {feed->width, feed->height, .channels = feed->channels[0], .depth = 32},
             posed = upright;
    size_t bytes = gn_image_bytes(&upright);
    char *pixels = gn_alloc(2L * GROUP, bytes);
    put_latents(test, group);
    draw(test, 0, 0, 0, pixels);
    draw(test, right / feed->width, down / feed->height, turns ? u * M_PI : 0,
         pixels + GROUP * bytes);
    for (int i = 0; i < count; i++) {
        upright.pixels = pixels + i * bytes;
        posed.pixels = pixels + (GROUP + i) * bytes;
        gn_mismatch found = turns ? gn_rotation_mismatch(&upright, &posed, u * M_PI)
                                  : gn_translation_mismatch(&upright, &posed, right, down);
        sums[0] += found.squares;
        sums[1] += found.count;
    }
    free(pixels);
}

double gn_equivariance_score(const gn_equivariance *test, gn_comm *comm, const gn_metric *metric,
                             gn_error *err)
{
    const gn_recipe *recipe = test->recipe;
    const gn_variable *pose = gn_state_variable(gn_engine_state(test->guest), recipe->uses.pose);
    float own_pose[9];
    gn_engine_enter(test->guest);
    gn_variable_get(test->guest, pose, own_pose);
    gn_span mine = gn_span_of(gn_ceil_div(metric->generated, GROUP), comm->rank, comm->size);
    double sums[2] = {0};
    for (int64_t done = 0; done < mine.count && gn_stop_check("computing metrics", err); done++) {
        int64_t group = mine.first + done;
        measure_group(test, metric->measure, group,
                      (int)GN_MIN(GROUP, metric->generated - group * GROUP), sums);
        gn_progress((double)(done + 1) / (double)mine.count, "%s", metric->name.s);
    }
    gn_progress_end();
    gn_variable_set(test->guest, pose, own_pose);
    gn_comm_reduce_reals(comm, sums, 2, GN_COMM_SUM);
    gn_comm_agree(comm, err);
    return 10 * log10(pow(recipe->high - recipe->low, 2) * sums[1] / sums[0]);
}
