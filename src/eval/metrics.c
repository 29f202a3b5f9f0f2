#include "eval/metrics.h"

#include <math.h>
#include <string.h>

#include "base/cache.h"
#include "base/files.h"
#include "base/log.h"
#include "base/software.h"
#include "eval/equivariance.h"
#include "eval/feature_set.h"
#include "eval/metric.h"
#include "eval/pairwise.h"
#include "eval/pixel_scores.h"
#include "weights/safetensors.h"

enum { REAL, FAKE, NEIGHBOUR = 3 };

const gn_option gn_metric_options[] = {
    {"metric-weights", GN_TEXT, NULL,
     "Inception's or DINOv2's weights, for the metrics that need them; or both, with a comma",
     .values = "FILE", .changeable = true},
    {"metric-cache", GN_TEXT, NULL,
     "where the real pictures' statistics are kept, or none. Default: ~/.cache/ganglion",
     .values = "DIR", .changeable = true},
    {0},
};

typedef struct {
    gn_metric metric;
    gn_extractor *extractor;
    int set[2];              /* among the real and the fake feature sets */
    gn_patches real_patches; /* swd */
} entry;

struct gn_metrics {
    gn_comm *comm;
    GN_LIST(entry) entries;
    GN_LIST(gn_extractor *) extractors;
    gn_pictures pictures[2];
    GN_LIST(gn_feature_set) sets[2]; /* shared by the metrics that look at the same features */
    gn_equivariance equivariance;
    char *cache;
    const char *features_path;
    const entry *features_entry;
};

static bool add_entry(gn_metrics *metrics, const char *name, gn_error *err)
{
    entry e = {0};
    if (!gn_metric_parse(name, &e.metric, err))
        return false;
    GN_PUSH(metrics->entries, e);
    return true;
}

static bool add_extractor(gn_metrics *metrics, const char *path, gn_error *err)
{
    gn_extractor *extractor = gn_extractor_open(metrics->comm, path, err);
    if (!extractor)
        return false;
    const gn_extractor_info *about = gn_extractor_about(extractor);
    bool used = false;
    GN_EACH (e, metrics->entries)
        if (e->metric.net == about->net && !e->extractor) {
            e->extractor = extractor;
            used = true;
        }
    if (!used) {
        gn_extractor_close(extractor);
        return true;
    }
    GN_PUSH(metrics->extractors, extractor);
    if (!about->standard)
        gn_warn("%s is not the standard %s file, %s. Scores from it are nonstandard: they do not "
                "compare with published ones.",
                path, about->net->name, about->net->standard_file);
    return true;
}

static bool add_each(gn_metrics *metrics, const char *list,
                     bool (*add)(gn_metrics *, const char *, gn_error *), gn_error *err)
{
    char *copy = gn_strdup(list), *rest = NULL;
    char *word = strtok_r(copy, ",", &rest);
    while (word && add(metrics, word, err))
        word = strtok_r(NULL, ",", &rest);
    free(copy);
    return !gn_failed(err);
}

static char *cache_folder(const gn_options *options)
{
    const char *given = gn_option_text(options, "metric-cache");
    if (given)
        return strcmp(given, "none") == 0 ? NULL : gn_strdup(given);
    return gn_cache_folder();
}

gn_metrics *gn_metrics_new(gn_comm *comm, const char *names, const gn_options *options,
                           gn_error *err)
{
    gn_metrics *metrics = GN_NEW(gn_metrics, 1);
    metrics->comm = comm;
    metrics->cache = cache_folder(options);
    const char *weights = gn_option_text(options, "metric-weights");
    if (add_each(metrics, names, add_entry, err) && weights)
        add_each(metrics, weights, add_extractor, err);
    if (metrics->entries.count == 0)
        gn_fail_usage(err, "--metrics=%s names no metric. For example: --metrics=swd", names);
    GN_EACH (e, metrics->entries)
        if (e->metric.net && !e->extractor)
            gn_fail_usage(err,
                          "%s needs %s's weights, and nothing is ever downloaded. Give "
                          "--metric-weights=FILE, with %s (see docs/evaluating.md), or take "
                          "--metrics=swd, which needs none.",
                          e->metric.name.s, e->metric.net->name, e->metric.net->standard_file);
    if (!gn_failed(err))
        return metrics;
    gn_metrics_free(metrics);
    return NULL;
}

void gn_metrics_free(gn_metrics *metrics)
{
    if (!metrics)
        return;
    for (int kind = REAL; kind <= FAKE; kind++) {
        GN_EACH (set, metrics->sets[kind])
            gn_feature_set_clear(set);
        free(metrics->sets[kind].at);
    }
    GN_EACH (e, metrics->entries)
        gn_patches_free(&e->real_patches);
    GN_EACH (extractor, metrics->extractors)
        gn_extractor_close(*extractor);
    free(metrics->extractors.at);
    free(metrics->entries.at);
    free(metrics->cache);
    free(metrics);
}

static bool is_equivariance(const entry *e)
{
    gn_measure measure = e->metric.measure;
    return measure == GN_WHOLE_TRANSLATION || measure == GN_ANY_TRANSLATION ||
           measure == GN_ROTATION;
}

bool gn_metrics_add(gn_metrics *metrics, const gn_recipe *recipe, gn_engine *host,
                    const gn_target *target, bool roomy, gn_error *err)
{
    if (!gn_engine_lay_out(host, NULL, NULL, err))
        return false;
    GN_EACH (extractor, metrics->extractors)
        gn_extractor_add(*extractor, host, target, roomy);
    GN_EACH (e, metrics->entries) {
        if (!is_equivariance(e))
            continue;
        if (!gn_equivariance_check(&e->metric, recipe, err))
            return false;
        if (!metrics->equivariance.guest)
            metrics->equivariance = gn_equivariance_add(recipe, host);
    }
    return true;
}

gn_ranking gn_metrics_ranking(const gn_metrics *metrics)
{
    const entry *e = &metrics->entries.at[0];
    return (gn_ranking){
        e->metric.higher_is_better,
        gn_textf("%s", e->extractor ? gn_extractor_about(e->extractor)->sha256 : "")};
}

bool gn_metrics_save_features(gn_metrics *metrics, const char *path, gn_error *err)
{
    char *folder = gn_parent_folder(path);
    if (metrics->comm->rank == 0)
        gn_make_folder(folder, err);
    free(folder);
    if (!gn_comm_agree(metrics->comm, err))
        return false;
    metrics->features_path = path;
    GN_EACH (e, metrics->entries)
        if (e->extractor) {
            metrics->features_entry = e;
            return true;
        }
    return gn_fail_usage(err, "--features needs a metric that has some, such as fid50k_full");
}

static int64_t count_of(const gn_metrics *metrics, const entry *e, int kind)
{
    int64_t wanted = kind == REAL ? e->metric.real : e->metric.generated;
    int64_t there = metrics->pictures[kind].count;
    return there ? GN_MIN(wanted, there) : wanted;
}

static int64_t smaller_count(const gn_metrics *metrics, const entry *e)
{
    return GN_MIN(count_of(metrics, e, REAL), count_of(metrics, e, FAKE));
}

static bool check_entry(const gn_metrics *metrics, const entry *e, bool paired, gn_error *err)
{
    const gn_image *a = &metrics->pictures[REAL].shape, *b = &metrics->pictures[FAKE].shape;
    const char *name = e->metric.name.s;
    gn_measure measure = e->metric.measure;
    if (is_equivariance(e))
        return true;
    if ((measure == GN_L1 || measure == GN_PSNR) && !paired)
        return gn_fail_usage(err,
                             "%s compares each picture with its right answer, so it needs a "
                             "translator with paired data, or two sets of equal size. Try swd.",
                             name);
    if (!e->extractor &&
        (a->width != b->width || a->height != b->height || a->channels != b->channels))
        return gn_fail(err,
                       "%s needs pictures of one kind, but the real ones are %dx%d with %d "
                       "channels and the others %dx%d with %d. Pack them alike.",
                       name, a->width, a->height, a->channels, b->width, b->height, b->channels);
    if (e->extractor && GN_MAX(a->channels, b->channels) > 4)
        return gn_fail(err, "%s needs grey or colour pictures, not %d channels. Try swd.", name,
                       GN_MAX(a->channels, b->channels));
    int least = measure == GN_PRECISION_RECALL ? NEIGHBOUR + 1 : e->extractor ? 2 : 1;
    return smaller_count(metrics, e) >= least ||
           gn_fail(err, "%s needs at least %d pictures in each set", name, least);
}

static int want_set(gn_metrics *metrics, const entry *e, int kind)
{
    gn_feature_set wanted = {e->extractor, count_of(metrics, e, kind)};
    int i = 0;
    while (i < metrics->sets[kind].count && (metrics->sets[kind].at[i].extractor != e->extractor ||
                                             metrics->sets[kind].at[i].count != wanted.count))
        i++;
    if (i == metrics->sets[kind].count)
        GN_PUSH(metrics->sets[kind], wanted);
    gn_feature_set *set = &metrics->sets[kind].at[i];
    set->wants_moments |= e->metric.measure == GN_FRECHET;
    set->wants_rows |= e->metric.measure != GN_FRECHET || e == metrics->features_entry;
    return i;
}

bool gn_metrics_aim(gn_metrics *metrics, const gn_pictures *real, const gn_pictures *fake,
                    bool paired, gn_error *err)
{
    metrics->pictures[REAL] = *real;
    metrics->pictures[FAKE] = *fake;
    GN_EACH (e, metrics->entries) {
        if (e->metric.real == GN_BY_SIZE)
            e->metric.real = e->metric.generated = gn_swd_usual_count(&real->shape);
        if (!check_entry(metrics, e, paired, err))
            return false;
        for (int kind = REAL; e->extractor && kind <= FAKE; kind++)
            e->set[kind] = want_set(metrics, e, kind);
    }
    return true;
}

static bool fill_set(gn_metrics *metrics, gn_feature_set *set, const gn_pictures *pictures,
                     gn_error *err)
{
    const char *cache = pictures->identity ? metrics->cache : NULL;
    if (set->filled || (cache && gn_feature_set_recall(metrics->comm, set, pictures, cache)))
        return true;
    bool filled = gn_feature_set_fill(metrics->comm, set, pictures, err);
    if (filled && cache)
        gn_feature_set_remember(metrics->comm, set, pictures, cache);
    return filled;
}

static const gn_feature_set *set_of(const gn_metrics *metrics, const entry *e, int kind)
{
    return &metrics->sets[kind].at[e->set[kind]];
}

static void put(json_t *scores, const entry *e, const char *part, double value)
{
    gn_text key = gn_textf("%s%s", e->metric.name.s, part);
    json_object_set_new(scores, key.s, gn_json_number(value));
    if (!e->extractor || gn_extractor_about(e->extractor)->standard)
        return;
    if (!json_object_get(scores, "nonstandard"))
        json_object_set_new(scores, "nonstandard", json_array());
    json_array_append_new(json_object_get(scores, "nonstandard"), json_string(key.s));
}

static void score_features(const gn_metrics *metrics, const entry *e, json_t *scores)
{
    gn_comm *comm = metrics->comm;
    const gn_feature_set *real = set_of(metrics, e, REAL), *fake = set_of(metrics, e, FAKE);
    if (e->metric.measure == GN_FRECHET) {
        bool unbiased = e->metric.net == &gn_dinov2; /* each as its published figures have it */
        put(scores, e, "", gn_frechet_distance(comm, &real->moments, &fake->moments, unbiased));
    } else if (e->metric.measure == GN_KERNEL) {
        put(scores, e, "", gn_kernel_distance(comm, &real->rows, &fake->rows));
    } else {
        put(scores, e, "_precision", gn_share_inside(comm, &real->rows, &fake->rows, NEIGHBOUR));
        put(scores, e, "_recall", gn_share_inside(comm, &fake->rows, &real->rows, NEIGHBOUR));
    }
}

static void score_patches(const gn_metrics *metrics, entry *e, json_t *scores, gn_error *err)
{
    gn_comm *comm = metrics->comm;
    int64_t count = smaller_count(metrics, e);
    gn_patches *real = &e->real_patches, fake = {0};
    if ((real->levels || gn_collect_patches(comm, &metrics->pictures[REAL], count, real, err)) &&
        gn_collect_patches(comm, &metrics->pictures[FAKE], count, &fake, err))
        put(scores, e, "", gn_sliced_wasserstein(comm, real, &fake));
    gn_patches_free(&fake);
}

static void save_features(const gn_metrics *metrics, gn_error *err)
{
    gn_tensors file = {0};
    for (int kind = REAL; kind <= FAKE; kind++) {
        const gn_rows *rows = &set_of(metrics, metrics->features_entry, kind)->rows;
        float *all = gn_tensors_add(&file, kind == REAL ? "real" : "generated", GN_STORED_F32,
                                    (gn_dims){2, {rows->total, rows->width}}, NULL);
        gn_rows_fetch(metrics->comm, rows, (gn_span){0, rows->total}, all);
    }
    gn_tensors_set_metadata(&file, "software", GN_BY_EVAL);
    if (metrics->comm->rank == 0)
        gn_safetensors_write(metrics->features_path, &file, err);
    gn_tensors_free(&file);
    gn_comm_agree(metrics->comm, err);
}

bool gn_metrics_score(gn_metrics *metrics, json_t *scores, gn_error *err)
{
    const gn_pictures *pictures = metrics->pictures;
    for (int kind = REAL; kind <= FAKE; kind++)
        GN_EACH (set, metrics->sets[kind])
            if (!gn_failed(err))
                fill_set(metrics, set, &pictures[kind], err);

    gn_pair_scores pairs = {.l1 = -1};
    GN_EACH (e, metrics->entries) {
        if (gn_failed(err))
            break;
        if (e->extractor)
            score_features(metrics, e, scores);
        else if (is_equivariance(e))
            put(scores, e, "",
                gn_equivariance_score(&metrics->equivariance, metrics->comm, &e->metric, err));
        else if (e->metric.measure == GN_SLICED_WASSERSTEIN)
            score_patches(metrics, e, scores, err);
        else if (pairs.l1 >= 0 ||
                 gn_compare_pairs(metrics->comm, &pictures[REAL], &pictures[FAKE], &pairs, err))
            put(scores, e, "", e->metric.measure == GN_L1 ? pairs.l1 : pairs.psnr);
    }
    if (metrics->features_entry && !gn_failed(err))
        save_features(metrics, err);
    GN_EACH (set, metrics->sets[FAKE])
        gn_feature_set_clear(set);
    return !gn_failed(err);
}
