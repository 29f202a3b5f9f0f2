/* source_stacks.c: each picture of a TIFF, a .npy or a batch of CIFAR is an entry of its own, and
 * is read as a slice (image/slice.h). One such file is open at a time, and as a rule only the
 * picture itself is in memory. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "data-tools/source_kind.h"
#include "image/slice.h"
#include "image/tiff.h"

enum { MOST_SLICES = 1 << 24, LEAST_DIGITS = 4 };

typedef struct gn_stack {
    gn_stack_kind kind;
    int file, member; /* of its entries */
    int fd;
    uint8_t *bytes; /* the whole file, where it has to be held */

    gn_tiff *tiff; /* or else */
    gn_npy array;
    gn_npy_pictures pictures;
    int *labels;
} stack;

static void close_stack(stack *s)
{
    if (!s)
        return;
    gn_tiff_close(s->tiff);
    if (s->fd >= 0)
        close(s->fd);
    free(s->bytes);
    free(s->labels);
    free(s);
}

void gn_source_close_stack(gn_source *source)
{
    close_stack(source->stack);
    source->stack = NULL;
}

static bool open_tiff(gn_source *source, const gn_entry *entry, stack *s, gn_error *err)
{
    if (source->kind->close || entry->where.in_shard) {
        s->bytes = gn_source_read_whole(source, entry, err);
    } else {
        char *path = gn_source_locate(source, entry);
        if ((s->fd = open(path, O_RDONLY | O_CLOEXEC)) < 0)
            gn_fail(err, "%s", strerror(errno));
        free(path);
    }
    gn_tiff_input input = {.size = entry->where.bytes, .bytes = s->bytes, .fd = s->fd};
    s->tiff = gn_failed(err) ? NULL : gn_tiff_open(input, err);
    return s->tiff != NULL;
}

/* It reads no further than the header, as a compressed stream cannot go back. */
static bool open_npy(gn_source *source, const gn_entry *entry, stack *s, gn_error *err)
{
    enum { PREFACE = 12 };
    uint8_t head[GN_HEAD_BYTES];
    size_t size = (size_t)GN_MIN(entry->where.bytes, PREFACE);
    s->array.shape.rank = -1;
    if (!gn_source_read_part(source, entry, 0, head, size, err))
        return false;
    int64_t more = size < PREFACE ? 0 : head[8] + 256 * head[9] - (head[6] == 1 ? 2 : 0);
    more = GN_MAX(GN_MIN(more, GN_MIN(entry->where.bytes, GN_HEAD_BYTES) - PREFACE), 0);
    return gn_source_read_part(source, entry, (int64_t)size, head + size, (size_t)more, err) &&
           gn_npy_parse(head, size + (size_t)more, entry->where.bytes, &s->array, err) &&
           gn_npy_find_pictures(&s->array, source->axes, source->whole_set, &s->pictures, err) &&
           (s->pictures.count <= MOST_SLICES ||
            gn_fail(err, "it holds %s pictures, and the limit is %s a file",
                    gn_count_text(s->pictures.count).s, gn_count_text(MOST_SLICES).s));
}

static bool open_cifar(gn_source *source, const gn_entry *entry, stack *s, gn_error *err)
{
    gn_cifar_batch batch = {0};
    s->bytes = gn_source_read_whole(source, entry, err);
    bool read = s->bytes && gn_cifar_parse(gn_source_file(source, entry), s->bytes,
                                           (size_t)entry->where.bytes, &batch, err);
    s->pictures = batch.pictures;
    s->labels = batch.labels;
    s->array.start = read ? batch.first - s->bytes : 0;
    return read;
}

/* The caller closes the result, also after a failure. */
static stack *open_stack(gn_source *source, const gn_entry *entry, gn_error *err)
{
    stack *s = GN_NEW(stack, 1);
    *s = (stack){.kind = entry->where.stack,
                 .file = entry->where.file,
                 .member = entry->where.member,
                 .fd = -1};
    (s->kind == GN_TIFF_STACK  ? open_tiff
     : s->kind == GN_NPY_STACK ? open_npy
                               : open_cifar)(source, entry, s, err);
    return s;
}

static int count_of(const stack *s)
{
    return s->tiff ? gn_tiff_count(s->tiff) : (int)s->pictures.count;
}

/* Without a width if the page is damaged, which shows when it is read. */
static gn_image header_of(const stack *s, int index)
{
    gn_image header = s->pictures.header;
    if (s->tiff)
        gn_tiff_read(s->tiff, index, true, &header, &(gn_error){0});
    return header;
}

/* Picture 7 of a/b.tif is a/b#0007.tif, so pairs match by their stems. `s` is NULL for a file that
 * cannot be opened, whose one entry fails when it is read. */
static void list_slices(gn_source *source, gn_entry entry, const stack *s, const char *subfolder)
{
    const char *name = entry.name, *base = gn_base_name(name), *dot = strrchr(base, '.');
    int count = s ? count_of(s) : 1, digits = (int)strlen(gn_textf("%d", count - 1).s);
    dot = dot ? dot : strchr(base, '\0');
    entry.where.file = gn_source_add_file(source, name);
    for (int i = 0; i < count; i++) {
        gn_text number =
            count > 1 ? gn_textf("#%0*d", GN_MAX(digits, LEAST_DIGITS), i) : (gn_text){""};
        entry.name = gn_format("%.*s%s%.*s%s%s", gn_folder_length(name), name, subfolder,
                               (int)(dot - base), base, number.s, dot);
        entry.where.slice = i;
        entry.header = s ? header_of(s, i) : (gn_image){0};
        entry.size = gn_slice_bytes(&entry.header);
        entry.label = s && s->labels ? s->labels[i] : -1;
        GN_PUSH(source->entries, entry);
    }
}

/* A file of one picture is read as it is, and so by any number of threads. */
static bool is_plain(const gn_source *source, const gn_entry *entry, const stack *s, bool sound)
{
    if (s->kind == GN_CIFAR_STACK || entry->where.bytes > GN_MOST_FILE_BYTES)
        return false;
    if (s->kind == GN_TIFF_STACK)
        return !sound || count_of(s) == 1;
    return sound && count_of(s) == 1 && !source->axes && !source->whole_set;
}

bool gn_source_list_stack(gn_source *source, gn_entry entry, const void *head, size_t size)
{
    const char *split = gn_cifar_split(entry.name, head, size);
    entry.where.is_array =
        gn_name_matches("*.npy", entry.name) || (size > 6 && memcmp(head, GN_NPY_MAGIC, 6) == 0);
    bool tiff = size ? gn_is_tiff(head, size) : gn_name_matches("*.tif?(f)", entry.name);
    entry.where.stack = split                  ? GN_CIFAR_STACK
                        : entry.where.is_array ? GN_NPY_STACK
                        : tiff                 ? GN_TIFF_STACK
                                               : GN_NO_STACK;
    if (entry.where.stack == GN_NO_STACK || entry.where.member < 0)
        return false;
    gn_error later = {0};
    stack *s = open_stack(source, &entry, &later);
    bool sound = !gn_failed(&later);
    entry.is_picture = true;
    entry.where.axes = s->array.shape.rank;
    if (entry.where.is_array && s->array.end > 0)
        gn_source_note_labels(source, &entry, &s->array);
    if (entry.where.is_array && s->array.shape.rank >= 0 &&
        !gn_shape_has_pictures(s->array.shape)) {
        source->ignored++;
    } else if (is_plain(source, &entry, s, sound)) {
        entry.name = gn_strdup(entry.name);
        entry.header = sound ? header_of(s, 0) : (gn_image){0};
        entry.where.stack = GN_NO_STACK;
        GN_PUSH(source->entries, entry);
    } else {
        list_slices(source, entry, sound ? s : NULL, split ? split : "");
    }
    close_stack(s);
    return true;
}

static bool read_array(gn_source *source, const gn_entry *entry, stack *s, void *pixels,
                       gn_error *err)
{
    const gn_npy_pictures *p = &s->pictures;
    int64_t stride = p->picture_step * p->type.bytes;
    int64_t offset = s->array.start + entry->where.slice * stride;
    bool interleaved = p->count > 1 && p->span > stride;
    if (interleaved && entry->where.bytes > GN_MOST_FILE_BYTES)
        return gn_fail(err,
                       "its pictures are interleaved, as in Fortran's order, and the limit for "
                       "that is 2 GiB; save it in C's order, with the count as the first axis");
    if (interleaved && !s->bytes && !(s->bytes = gn_source_read_whole(source, entry, err)))
        return false;
    void *part = s->bytes ? NULL : gn_alloc((size_t)p->span, 1);
    bool read = !part || gn_source_read_part(source, entry, offset, part, (size_t)p->span, err);
    if (read)
        gn_npy_gather(p, part ? part : s->bytes + offset, pixels);
    free(part);
    return read;
}

bool gn_source_read_slice(gn_source *source, const gn_entry *entry, void *bytes, gn_error *err)
{
    stack *s = source->stack;
    if (!s || s->file != entry->where.file || s->member != entry->where.member) {
        gn_source_close_stack(source);
        s = source->stack = open_stack(source, entry, err);
        if (gn_failed(err)) {
            gn_source_close_stack(source);
            return false;
        }
    }
    int slice = entry->where.slice;
    gn_image image = s->pictures.header;
    if (s->tiff && slice < count_of(s) && !gn_tiff_read(s->tiff, slice, false, &image, err))
        return gn_error_prefix(err, "picture %d of %d", slice + 1, count_of(s));
    if (slice >= count_of(s) || gn_slice_bytes(&image) != entry->size)
        gn_fail(err, "it changed while it was being read");
    else if (s->tiff)
        memcpy(gn_slice_begin(&image, bytes), image.pixels, gn_image_bytes(&image));
    else
        read_array(source, entry, s, gn_slice_begin(&image, bytes), err);
    gn_image_free(&image);
    return !gn_failed(err);
}
