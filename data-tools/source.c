#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "cluster/stop.h"
#include "data-tools/source_kind.h"

enum {
    RUN = 8,     /* consecutive errands that go to one rank */
    ROUND = 256, /* errands for each thread between two agreements on errors */
};

bool gn_is_clutter(const char *name)
{
    static const char *const known[] = {"__MACOSX",     "Thumbs.db",  "ehthumbs.db",
                                        "desktop.ini",  "Icon\r",     "@eaDir",
                                        "$RECYCLE.BIN", "lost+found", "System Volume Information"};
    for (const char *part = name; *part;) {
        size_t length = strcspn(part, "/");
        if (*part == '.' && !(length == 2 && part[1] == '.'))
            return true;
        for (size_t i = 0; i < GN_COUNT(known); i++)
            if (strlen(known[i]) == length && strncasecmp(part, known[i], length) == 0)
                return true;
        part += length + (part[length] == '/');
    }
    return gn_ends_with(name, ":Zone.Identifier");
}

void gn_source_consider(gn_source *source, gn_entry entry, const void *head, size_t size)
{
    bool labels =
        strcmp(entry.name, GN_LABELS_FILE) == 0 || gn_ends_with(entry.name, "/" GN_LABELS_FILE);
    entry.is_picture = !labels && (gn_image_named(entry.name) || gn_image_sniff(head, size));
    if (labels || entry.is_picture) {
        entry.name = gn_strdup(entry.name);
        entry.label = -1;
        GN_PUSH(source->entries, entry);
    } else {
        source->ignored++;
        if (gn_is_run_options(entry.name))
            GN_PUSH(source->run_options, gn_strdup(entry.name));
    }
    gn_progress(0, "listing: %d images", source->entries.count);
}

static int by_name(const void *a, const void *b)
{
    const gn_entry *first = a, *second = b;
    int order = strcmp(first->name, second->name);
    return order ? order : first->place - second->place;
}

/* Of an archive's members with one name, the last counts, as it would on unpacking. */
static void sort_entries(gn_source *source)
{
    gn_entry *at = source->entries.at;
    int count = source->entries.count, kept = 0;
    if (count > 0)
        qsort(at, (size_t)count, sizeof *at, by_name);
    for (int i = 0; i < count; i++) {
        if (i + 1 < count && strcmp(at[i].name, at[i + 1].name) == 0) {
            gn_warn("%s holds %s more than once; taking the last.", source->path, at[i].name);
            free(at[i].name);
        } else {
            at[kept++] = at[i];
        }
    }
    source->entries.count = kept;
    for (int i = 0; !source->kind->close && i < kept; i++)
        at[i].place = i;
}

static void share_entries(gn_source *source, gn_comm *comm)
{
    int64_t head[] = {source->entries.count, source->ignored, 0};
    GN_EACH (entry, source->entries)
        head[2] += (int64_t)strlen(entry->name) + 1;
    gn_comm_broadcast(comm, head, sizeof head, 0);
    char *names = GN_NEW(char, head[2]), *next = names;
    GN_EACH (entry, source->entries)
        next = stpcpy(next, entry->name) + 1;
    if (comm->rank > 0) {
        source->entries.at = GN_NEW(gn_entry, head[0]);
        source->entries.count = source->entries.capacity = (int)head[0];
        source->ignored = head[1];
    }
    gn_comm_broadcast(comm, source->entries.at, (size_t)head[0] * sizeof(gn_entry), 0);
    gn_comm_broadcast(comm, names, (size_t)head[2], 0);
    next = names;
    for (int i = 0; comm->rank > 0 && i < source->entries.count; i++, next += strlen(next) + 1)
        source->entries.at[i].name = gn_strdup(next);
    free(names);
}

/* Whether the file is known to be something else, such as a network. */
static bool holds_no_pictures(const char *path)
{
    gn_file_kind kind = gn_file_kind_of(path);
    return kind == GN_FILE_DATASET || kind == GN_FILE_CHECKPOINT || kind == GN_FILE_IMPORTED ||
           kind == GN_FILE_EXPORTED || kind == GN_FILE_EXPORTED_ONNX || kind == GN_FILE_LATENT ||
           kind == GN_FILE_FEATURES || kind == GN_FILE_SAFETENSORS || kind == GN_FILE_TORCH ||
           kind == GN_FILE_EXPORTED_TORCH;
}

static const gn_source_kind *find_kind(const char *path, gn_error *err)
{
    struct stat info;
    if (stat(path, &info) != 0 || access(path, R_OK) != 0)
        gn_fail(err, "cannot open %s: %s.", path, strerror(errno));
    else if (S_ISDIR(info.st_mode))
        return &gn_folder_source;
    else if (!S_ISREG(info.st_mode))
        gn_fail(err, "%s is neither a file nor a folder. Save what it gives to a file.", path);
    else if (holds_no_pictures(path))
        gn_fail_wrong_kind(path, "a folder or archive of images", err);
    else
        return gn_is_idx_file(path) ? &gn_idx_source : &gn_archive_source;
    return NULL;
}

gn_source *gn_source_open(gn_comm *comm, const char *path, const char *exclude, gn_error *err)
{
    gn_source *source = GN_NEW(gn_source, 1);
    source->path = gn_strdup(path);
    for (size_t n = strlen(path); n > 1 && path[n - 1] == '/'; n--)
        source->path[n - 1] = '\0';
    source->kind = find_kind(path, err);
    bool listed = source->kind && comm->rank == 0 && source->kind->list(source, exclude, err);
    gn_source_drop_runs(source);
    if (listed)
        sort_entries(source);
    gn_progress_end();
    if (!gn_comm_agree(comm, err)) {
        gn_source_close(source);
        return NULL;
    }
    if (comm->size > 1)
        share_entries(source, comm);
    return source;
}

void gn_source_close(gn_source *source)
{
    if (!source)
        return;
    if (source->reader)
        source->kind->close(source);
    GN_EACH (entry, source->entries)
        free(entry->name);
    free(source->entries.at);
    free(source->path);
    free(source);
}

char *gn_source_locate(const gn_source *source, const gn_entry *entry)
{
    return source->kind == &gn_folder_source ? gn_format("%s/%s", source->path, entry->name)
                                             : gn_format("%s in %s", entry->name, source->path);
}

void gn_source_protect(const gn_source *source, gn_overwrite *rule)
{
    gn_overwrite_protect(rule, source->path);
    for (int i = 0; source->kind == &gn_folder_source && i < source->entries.count; i++) {
        char *path = gn_source_locate(source, &source->entries.at[i]);
        gn_overwrite_protect(rule, path);
        free(path);
    }
}

static void *read_start(gn_source *source, const gn_entry *entry, size_t size, gn_error *err)
{
    if (entry->place < 0) {
        gn_fail(err, "it is a link to a file that is not there");
        return NULL;
    }
    if (entry->size > GN_MOST_FILE_BYTES) {
        gn_fail(err, "it takes %s, and the limit is %s a file", gn_bytes_text(entry->size).s,
                gn_bytes_text(GN_MOST_FILE_BYTES).s);
        return NULL;
    }
    void *bytes = gn_alloc(size + 1, 1);
    if (source->kind->read(source, entry, bytes, size, err))
        return bytes;
    free(bytes);
    return NULL;
}

void *gn_source_read(gn_source *source, const gn_entry *entry, gn_error *err)
{
    return read_start(source, entry, (size_t)entry->size, err);
}

/* One rank's part in a visit. */
typedef struct {
    gn_source *source;
    const gn_comm *comm;
    const gn_visit *visit;
    const gn_errand *errands;
    int count;

    pthread_mutex_t lock; /* guards the rest, and a source that is one stream */
    int next, end;        /* of this round */
    int failed_at;        /* the first errand that failed, so that the message is always the same */
    gn_error *err;
} tour;

/* Claims this rank's next errands that read the same bytes. */
static bool claim(tour *t, int *first, int *end)
{
    while (t->next < t->end && t->next / RUN % t->comm->size != t->comm->rank)
        t->next++;
    *first = t->next;
    if (t->next >= t->end || gn_failed(t->err) || !gn_stop_check("packing", t->err))
        return false;
    do
        t->next++;
    while (t->next % RUN != 0 && t->next < t->end &&
           t->errands[t->next].entry->place == t->errands[*first].entry->place);
    *end = t->next;
    gn_progress((double)*first / t->count, "%s %d of %d", t->visit->doing, *first, t->count);
    return true;
}

static void run_errands(tour *t)
{
    bool one_stream = t->source->kind->close != NULL;
    pthread_mutex_lock(&t->lock);
    for (int first = 0, end = 0; claim(t, &first, &end);) {
        const gn_entry *entry = t->errands[first].entry;
        size_t size = (size_t)entry->size;
        size = t->visit->heads_only && !one_stream ? GN_MIN(size, GN_HEAD_BYTES) : size;
        gn_error reading = {0}, err = {0};
        void *bytes = one_stream ? read_start(t->source, entry, size, &reading) : NULL;
        pthread_mutex_unlock(&t->lock);

        bytes = one_stream ? bytes : read_start(t->source, entry, size, &reading);
        for (int i = first; i < end && !gn_failed(&err); i++) {
            if (!bytes)
                err = reading;
            t->visit->each(t->visit->context, &t->errands[i], bytes, size, &err);
        }
        free(bytes);

        pthread_mutex_lock(&t->lock);
        if (gn_failed(&err) && first < t->failed_at) {
            t->failed_at = first;
            *t->err = err;
        }
    }
    pthread_mutex_unlock(&t->lock);
}

static int by_place(const void *a, const void *b)
{
    const gn_errand *first = a, *second = b;
    if (first->entry->place != second->entry->place)
        return first->entry->place - second->entry->place;
    return first->domain != second->domain ? first->domain - second->domain
                                           : first->item - second->item;
}

bool gn_source_visit(gn_source *source, gn_comm *comm, gn_errand *errands, int count,
                     const gn_visit *visit, gn_error *err)
{
    if (count > 0)
        qsort(errands, (size_t)count, sizeof *errands, by_place);
    tour t = {source,    comm, visit, errands, count, PTHREAD_MUTEX_INITIALIZER, .failed_at = count,
              .err = err};
    while (gn_comm_agree(comm, err) && t.end < count) {
        t.end = (int)GN_MIN(t.end + (int64_t)ROUND * visit->threads * comm->size, count);
#pragma omp parallel num_threads(visit->threads)
        run_errands(&t);
    }
    gn_progress_end();
    return !gn_failed(err);
}
