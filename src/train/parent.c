#include "train/parent.h"

#include <string.h>
#include <xxhash.h>

#include "base/files.h"
#include "rundir/stats_file.h"
#include "store/checkpoint_series.h"
#include "train/recall.h"

/* A sum, so that neither the file's format nor the order of its tensors counts. */
static json_t *fingerprint(const gn_import *file)
{
    unsigned long long sum = 0;
    GN_EACH (tensor, file->tensors.list)
        sum +=
            XXH3_64bits_withSeed(tensor->data, (size_t)gn_dims_count(tensor->shape) * sizeof(float),
                                 XXH3_64bits(tensor->name, strlen(tensor->name)));
    return json_sprintf("%016llx", sum);
}

static json_t *fingerprint_of(const gn_options *options, const char *flag, gn_error *err)
{
    gn_import file = {0};
    if (!gn_import_read(gn_option_text(options, flag), gn_option_text(options, "cfg"), &file, err))
        return NULL;
    json_t *print = fingerprint(&file);
    gn_import_free(&file);
    return print;
}

/* These stand for other weights whenever their own run saves. */
static bool moves_on(const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    return gn_is_folder(path) || strcmp(name, "latest.h5") == 0 || strcmp(name, "best.h5") == 0;
}

/* The command that began a run must go on working after its file has gone, or moved on. A run of
 * 0.1.0 has no fingerprint, so there the path must tell. */
static bool is_parent(const gn_options *options, const char *flag, const char *was,
                      const json_t *about, gn_error *err)
{
    const char *path = gn_option_text(options, flag);
    const json_t *print = json_object_get(json_object_get(about, "parents"), flag);
    const json_t *typed = json_object_get(json_object_get(about, "options"), flag);
    bool same_path = gn_paths_agree(path, was) || gn_paths_agree(path, json_string_value(typed));
    if (!print || (same_path && (!gn_path_exists(path) || moves_on(path))))
        return same_path;
    json_t *now = fingerprint_of(options, flag, err);
    bool same = json_equal(now, print);
    json_decref(now);
    return same;
}

static void check_parent(const gn_options *options, const char *flag, const gn_checkpoint *earlier,
                         gn_error *err)
{
    if (!gn_option_given(options, flag) || gn_failed(err))
        return;
    json_t *stored = gn_stored_flags(gn_checkpoint_run(earlier));
    const char *was = json_string_value(json_object_get(stored, flag));
    const char *path = gn_option_text(options, flag);
    if (!is_parent(options, flag, was, gn_checkpoint_run(earlier), err) && !gn_failed(err))
        gn_fail_usage(err,
                      "--%s=%s is not what the run of %s began with (%s%s). Leave --%s out to "
                      "continue that run. For a new one, choose another --outdir: --from goes back "
                      "to a checkpoint with its whole state, and --resume takes only weights.",
                      flag, path, gn_checkpoint_path(earlier), was ? "then at " : "it had none",
                      was ? was : "", flag);
    json_decref(stored);
}

static bool open_branch(gn_comm *comm, const char *path, gn_checkpoint **earlier, gn_error *err)
{
    *earlier = gn_checkpoint_open_sound(comm, path, err);
    if (!*earlier)
        return gn_error_prefix(err, "--from");
    return json_object_get(gn_checkpoint_run(*earlier), "step") ||
           gn_fail_usage(err,
                         "%s holds networks, but not a run's whole state. Give --from a "
                         "checkpoint-*.h5, latest.h5 or best.h5, or start from these weights with "
                         "--resume.",
                         path);
}

static bool read_weights(gn_options *options, gn_import *file, gn_error *err)
{
    const char *path = gn_option_text(options, "resume");
    if (!gn_import_read(path, gn_option_text(options, "cfg"), file, err))
        return false;
    const char *cfg = json_string_value(json_object_get(file->options, "cfg"));
    return !cfg || !gn_option_is(options, "cfg", cfg) ||
           gn_options_adopt_shape(options, file->options, err) ||
           gn_error_prefix(err, "the networks of %s", path);
}

bool gn_parent_open(gn_parent *parent, gn_comm *comm, gn_options *options, gn_checkpoint **earlier,
                    gn_error *err)
{
    json_t *prints = parent->fingerprints = json_object();
    parent->branches = !*earlier && gn_option_present(options, "from");
    if (parent->branches && !open_branch(comm, gn_option_text(options, "from"), earlier, err))
        return false;
    if (*earlier)
        json_object_update(prints, json_object_get(gn_checkpoint_run(*earlier), "parents"));
    else if (gn_option_present(options, "resume") && read_weights(options, &parent->weights, err))
        json_object_set_new(prints, "resume", fingerprint(&parent->weights));

    if (*earlier && comm->rank == 0) {
        if (parent->branches)
            json_object_set_new(prints, "from", fingerprint_of(options, "from", err));
        else
            check_parent(options, "from", *earlier, err);
        check_parent(options, "resume", *earlier, err);
    }
    return gn_comm_agree(comm, err);
}

void gn_parent_close(gn_parent *parent)
{
    json_decref(parent->fingerprints);
    gn_import_free(&parent->weights);
    *parent = (gn_parent){0};
}

/* NULL if the checkpoint's folder has no such file. */
static char *beside(const gn_checkpoint *checkpoint, const char *name)
{
    char *folder = gn_parent_folder(gn_checkpoint_path(checkpoint));
    char *path = gn_format("%s/%s", folder, name);
    free(folder);
    if (gn_path_exists(path))
        return path;
    free(path);
    return NULL;
}

void gn_parent_share_data(gn_options *options, const gn_checkpoint *checkpoint)
{
    const char *data = gn_option_text(options, "data");
    char *packed = data && !gn_dataset_is_hdf5(data) ? beside(checkpoint, "data.h5") : NULL;
    if (packed)
        gn_option_set(options, "data", packed, &(gn_error){0});
    free(packed);
}

bool gn_parent_copy_stats(const gn_checkpoint *checkpoint, const char *path, gn_error *err)
{
    char *theirs = beside(checkpoint, "stats.jsonl");
    size_t size = 0;
    char *text = theirs ? gn_read_file(theirs, &size, &(gn_error){0}) : NULL;
    if (text && gn_write_file(path, text, size, err))
        gn_stats_trim(path, gn_checkpoint_images(checkpoint), err);
    free(text);
    free(theirs);
    return !gn_failed(err);
}

/* Fails only if the folder has checkpoints and none opens. */
static gn_checkpoint *newest_in(const char *folder, gn_error *err)
{
    gn_series series = gn_series_list(&GN_COMM_ALONE, folder, GN_CHECKPOINTS);
    gn_checkpoint *checkpoint = NULL;
    gn_error why = {0};
    for (int i = 0; i <= series.count && !checkpoint; i++) {
        gn_text name = i < series.count ? gn_series_name(GN_CHECKPOINTS, series.at[i])
                                        : (gn_text){"latest.h5"};
        char *path = gn_format("%s/%s", folder, name.s);
        if (gn_path_exists(path))
            checkpoint =
                gn_checkpoint_open(&GN_COMM_ALONE, path, gn_failed(&why) ? &(gn_error){0} : &why);
        free(path);
    }
    free(series.at);
    if (!checkpoint && gn_failed(&why))
        *err = why;
    return checkpoint;
}

gn_checkpoint *gn_glance_at_run(const char *outdir, const char *from, gn_error *err)
{
    gn_checkpoint *checkpoint = outdir ? newest_in(outdir, err) : NULL;
    if (checkpoint || !from || gn_failed(err))
        return checkpoint;
    return gn_checkpoint_open_sound(&GN_COMM_ALONE, from, err);
}

bool gn_parent_preview(gn_options *options, gn_error *err)
{
    gn_checkpoint *checkpoint =
        gn_glance_at_run(gn_option_text(options, "outdir"), gn_option_text(options, "from"), err);
    gn_import file = {0};
    json_t *changes = json_array();
    if (checkpoint && gn_recall_flags(options, gn_checkpoint_run(checkpoint), changes, err))
        gn_parent_share_data(options, checkpoint);
    else if (!gn_failed(err) && gn_option_present(options, "resume"))
        read_weights(options, &file, err);
    json_decref(changes);
    gn_import_free(&file);
    gn_checkpoint_close(checkpoint);
    return !gn_failed(err);
}
