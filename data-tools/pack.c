#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/launch.h"
#include "data-tools/packing.h"

/* A run's folder is left out of the data once it has sheets, so it must hold none of the data. */
static bool check_apart(const gn_source *source, const char *folder, gn_error *err)
{
    char *root = realpath(source->path, NULL), *run = realpath(folder, NULL);
    bool below = root && run && gn_starts_with(run, root) && run[strlen(root)] == '/';
    char *prefix = below ? gn_format("%s/", run + strlen(root) + 1) : NULL;
    int inside = 0;
    GN_EACH (entry, source->entries)
        inside += prefix && gn_starts_with(entry->name, prefix);
    if (inside > 0 && inside < source->entries.count)
        gn_fail(err, "%s holds pictures of %s, and so cannot hold a run. Choose another --outdir.",
                folder, source->path);
    free(prefix);
    free(run);
    free(root);
    return !gn_failed(err);
}

static bool check_out(const gn_pack_spec *spec, const gn_source *source, const char *folder,
                      gn_error *err)
{
    gn_overwrite rule = {.force = spec->force};
    gn_overwrite_protect(&rule, spec->source);
    if (source && gn_path_exists(spec->out))
        gn_source_protect(source, &rule);
    bool may = gn_overwrite_check(&rule, spec->out, GN_FILE_DATASET, err);
    gn_overwrite_free(&rule);
    return may && (!spec->run || !source || check_apart(source, spec->run, err)) &&
           gn_make_folder(folder, err);
}

/* A source's files are told by their names, sizes and times. `source` is NULL for HDF5. */
static gn_origin origin_of(const gn_pack_spec *spec, const gn_source *source)
{
    struct stat file = {0};
    if (!source)
        stat(spec->source, &file);
    int64_t whole[] = {file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec};
    int64_t settings[] = {spec->width,       spec->height,          spec->layout,
                          spec->want_labels, spec->encode_if_large, spec->range_scope,
                          spec->has_no_data, spec->no_data_settled, spec->held_out,
                          spec->widen_mixed};
    gn_origin origin = {XXH3_64bits(whole, sizeof whole), XXH3_64bits(settings, sizeof settings)};
    for (const gn_domain_spec *d = spec->domain; d < spec->domain + 2; d++) {
        double more[] = {d->channels,    d->depth,     d->range.black,
                         d->range.white, d->label_map, spec->no_data};
        origin.settings = XXH3_64bits_withSeed(more, sizeof more, origin.settings);
        origin.settings = XXH3_64bits_withSeed(d->folder.s, strlen(d->folder.s), origin.settings);
    }
    if (*spec->axes.s)
        origin.settings = XXH3_64bits_withSeed(spec->axes.s, strlen(spec->axes.s), origin.settings);
    for (int i = 0; source && i < source->entries.count; i++) {
        const gn_entry *entry = &source->entries.at[i];
        int64_t facts[] = {entry->size, entry->modified, entry->label};
        origin.files = XXH3_64bits_withSeed(entry->name, strlen(entry->name), origin.files);
        origin.files = XXH3_64bits_withSeed(facts, sizeof facts, origin.files);
    }
    return origin;
}

static bool is_current(const gn_origin *earlier, gn_origin origin)
{
    return earlier->files == origin.files &&
           (!earlier->settings || earlier->settings == origin.settings);
}

void gn_describe_contents(const gn_dataset *data)
{
    json_t *names = gn_dataset_class_names(data);
    char *text = gn_class_names_text(names);
    if (names)
        gn_info("Classes: %s.", text);
    free(text);
    json_decref(names);
    gn_dataset_check_ranges(data);
}

/* It describes the file as a reader finds it. */
static bool summarise(gn_comm *comm, const gn_pack_spec *spec, int skipped, int64_t ignored,
                      double seconds, gn_error *err)
{
    const char *path = spec->out;
    gn_dataset *data = gn_dataset_open(comm, path, err);
    if (!data)
        return false;
    char *summary = gn_dataset_summary(data);
    gn_info("Packed %s (%s) in %s: %s.", path,
            gn_bytes_text(gn_dataset_about(data)->stored_bytes).s, gn_duration_text(seconds).s,
            summary);
    gn_error doubt = {0};
    if (!spec->earlier) { /* a run does that itself */
        gn_describe_contents(data);
        if (!gn_dataset_check_measured_ranges(data, &doubt))
            gn_warn("%s", doubt.message);
    }
    if (skipped > 0)
        gn_info("Skipped %d %s.", skipped, skipped == 1 ? "file" : "files");
    if (ignored > 0)
        gn_info("Ignored %lld %s.", (long long)ignored,
                ignored == 1 ? "file that is not an image" : "files that are not images");
    free(summary);
    gn_dataset_close(data);
    return true;
}

static bool fill(gn_comm *comm, gn_source *source, const gn_pack_spec *spec, double start,
                 gn_error *err)
{
    /* Only a file that may be reused records times, so that others depend on content alone. */
    gn_origin origin = spec->earlier ? origin_of(spec, source) : (gn_origin){0};
    gn_comm_broadcast(comm, &origin, sizeof origin, 0);
    if (spec->earlier && is_current(spec->earlier, origin))
        return true;
    int skipped = 0;
    bool packed = source ? gn_pack_pictures(comm, source, spec, origin, &skipped, err)
                         : gn_pack_arrays(comm, spec, origin, err);
    return packed &&
           summarise(comm, spec, skipped, source ? source->ignored : 0, gn_now() - start, err);
}

bool gn_pack(gn_comm *comm, const gn_pack_spec *given, gn_error *err)
{
    double start = gn_now();
    gn_pack_spec spec = *given;
    spec.threads = spec.threads ? spec.threads : gn_launch_cores(comm);
    char *folder = gn_parent_folder(spec.out);
    bool is_hdf5 = gn_dataset_is_hdf5(spec.source);
    gn_comm_broadcast(comm, &is_hdf5, sizeof is_hdf5, 0);
    gn_source *source =
        is_hdf5 ? NULL : gn_source_open(comm, spec.source, *spec.axes.s ? spec.axes.s : NULL, err);
    if (!gn_failed(err) && comm->rank == 0)
        check_out(&spec, source, folder, err);
    bool packed = gn_comm_agree(comm, err) && fill(comm, source, &spec, start, err);
    gn_source_close(source);
    free(folder);
    return packed;
}
