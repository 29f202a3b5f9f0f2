#include "eval/feature_set.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/files.h"
#include "base/log.h"

enum { BLOCK_ROWS = 1024 };

static int width_of(const gn_feature_set *set)
{
    return gn_extractor_about(set->extractor)->width;
}

static void make_room(const gn_comm *comm, gn_feature_set *set)
{
    if (set->wants_moments)
        set->moments = gn_moments_new(width_of(set));
    if (set->wants_rows)
        set->rows = gn_rows_new(comm, set->count, width_of(set));
}

void gn_feature_set_clear(gn_feature_set *set)
{
    free(set->moments.sums);
    free(set->rows.at);
    *set = (gn_feature_set){set->extractor, set->count, set->wants_moments, set->wants_rows};
}

bool gn_feature_set_fill(gn_comm *comm, gn_feature_set *set, const gn_pictures *pictures,
                         gn_error *err)
{
    make_room(comm, set);
    gn_span mine = gn_span_of(set->count, comm->rank, comm->size);
    int step = gn_extractor_appetite(set->extractor), width = width_of(set);
    float *passing = gn_alloc((size_t)step * width, sizeof(float));
    /* Agreeing at every step keeps the ranks abreast, so that none waits long at the end. */
    for (int64_t done = 0; done < gn_ceil_div(set->count, comm->size); done += step) {
        int count = (int)GN_MIN(step, mine.count - done);
        float *rows = set->wants_rows ? set->rows.at + done * width : passing;
        if (count > 0 &&
            gn_extractor_run(set->extractor, pictures, set->count, mine.first + done, count, rows,
                             err) &&
            set->wants_moments)
            gn_moments_add(&set->moments, rows, count);
        if (!gn_comm_agree(comm, err))
            break;
        gn_progress((double)(done + count) / (double)mine.count, "%s features of %s pictures",
                    gn_extractor_about(set->extractor)->net->name, gn_count_text(set->count).s);
    }
    gn_progress_end();
    free(passing);
    set->filled = !gn_failed(err);
    if (!set->filled)
        gn_feature_set_clear(set);
    else if (set->wants_moments)
        gn_moments_merge(comm, &set->moments);
    return set->filled;
}

/* A cache file is the moments and then the rows in blocks, each piece followed by its hash. */
static char *cache_path(const gn_feature_set *set, const gn_pictures *pictures, const char *folder)
{
    const gn_image *shape = &pictures->shape;
    return gn_format("%s/%016llx-%dx%dx%d-%s-%lld%s%s.v1", folder,
                     (unsigned long long)pictures->identity, shape->width, shape->height,
                     shape->channels, gn_extractor_about(set->extractor)->sha256,
                     (long long)set->count, set->wants_moments ? "-moments" : "",
                     set->wants_rows ? "-rows" : "");
}

static size_t moments_bytes(const gn_feature_set *set)
{
    return gn_moments_length(width_of(set)) * sizeof(double);
}

/* Rank 0 reads, and all receive. */
static bool read_piece(gn_comm *comm, FILE *file, void *bytes, size_t size)
{
    uint64_t hash = 0;
    bool sound = file && fread(bytes, size, 1, file) && fread(&hash, sizeof hash, 1, file) &&
                 hash == XXH3_64bits(bytes, size);
    gn_comm_broadcast(comm, &sound, sizeof sound, 0);
    if (sound)
        gn_comm_broadcast(comm, bytes, size, 0);
    return sound;
}

bool gn_feature_set_recall(gn_comm *comm, gn_feature_set *set, const gn_pictures *pictures,
                           const char *folder)
{
    char *path = cache_path(set, pictures, folder);
    FILE *file = comm->rank == 0 ? fopen(path, "rb") : NULL;
    make_room(comm, set);
    bool sound =
        !set->wants_moments || read_piece(comm, file, set->moments.sums, moments_bytes(set));

    int width = width_of(set);
    size_t row_bytes = width * sizeof(float);
    float *block = gn_alloc(BLOCK_ROWS, row_bytes);
    gn_span mine = set->rows.mine;
    for (int64_t first = 0; sound && first < set->rows.total; first += BLOCK_ROWS) {
        gn_span span = {first, GN_MIN(BLOCK_ROWS, set->count - first)};
        sound = read_piece(comm, file, block, span.count * row_bytes);
        gn_span kept = gn_span_overlap(span, mine);
        if (kept.count)
            memcpy(set->rows.at + (kept.first - mine.first) * width,
                   block + (kept.first - first) * width, kept.count * row_bytes);
    }
    free(block);
    if (file)
        fclose(file);
    free(path);
    if (!sound)
        gn_feature_set_clear(set);
    return set->filled = sound;
}

static void write_piece(FILE *file, const void *bytes, size_t size)
{
    if (file) {
        uint64_t hash = XXH3_64bits(bytes, size);
        fwrite(bytes, size, 1, file);
        fwrite(&hash, sizeof hash, 1, file);
    }
}

void gn_feature_set_remember(gn_comm *comm, const gn_feature_set *set, const gn_pictures *pictures,
                             const char *folder)
{
    gn_error err = {0};
    char *path = cache_path(set, pictures, folder), *draft = gn_format("%s.%d", path, getpid());
    FILE *file = comm->rank == 0 && gn_make_folder(folder, &err) ? fopen(draft, "wb") : NULL;
    if (set->wants_moments)
        write_piece(file, set->moments.sums, moments_bytes(set));
    size_t row_bytes = width_of(set) * sizeof(float);
    float *block = gn_alloc(BLOCK_ROWS, row_bytes);
    for (int64_t first = 0; first < set->rows.total; first += BLOCK_ROWS) {
        gn_span span = {first, GN_MIN(BLOCK_ROWS, set->count - first)};
        gn_rows_fetch(comm, &set->rows, span, block);
        write_piece(file, block, span.count * row_bytes);
    }
    free(block);

    bool written = file && !ferror(file);
    if (file && fclose(file) != 0)
        written = false;
    if (comm->rank == 0 && !(written && gn_commit_file(draft, path, &err))) {
        gn_fail(&err, "cannot write %s: %s", path, strerror(errno));
        gn_warn("the real pictures' statistics are not cached, as %s. --metric-cache names another "
                "folder.",
                err.message);
        unlink(draft);
    }
    free(draft);
    free(path);
}
