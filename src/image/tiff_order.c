/* tiff_order.c: a description by ImageJ, OME or tifffile says which pages are one picture's
 * channels. Without one, each page is a picture. */
#include <jansson.h>

#include "base/text.h"
#include "image/tiff_parts.h"

enum { MOST_BANDS_AS_COLUMNS = 16 };

/* Adds `count` planes as pictures whose `channels` lie `step` planes apart. */
static void add_pictures(gn_tiff_order *order, const int *page_of, int first, int count,
                         int channels, int step)
{
    for (int plane = 0; plane < count; plane++) {
        if (plane / step % channels != 0)
            continue;
        GN_PUSH(order->starts, order->pages.count);
        for (int c = 0, at = plane; c < channels; c++, at += step)
            GN_PUSH(order->pages, page_of ? page_of[at] : first + at);
    }
}

/* The count after `key` in the text up to `end`, and at most one past the limit on pages. */
static int count_after(const char *text, const char *end, const char *key, int fallback)
{
    const char *at = memmem(text, (size_t)(end - text), key, strlen(key));
    if (!at)
        return fallback;
    at += strlen(key);
    long count = strtol(at + strspn(at, "\"'"), NULL, 10);
    return (int)GN_MAX(GN_MIN(count, GN_TIFF_MAX_PAGES + 1), 0);
}

/* "ImageJ=1.54f\nimages=6\nchannels=2\nslices=3\n". Channels always come first. Pages in colour
 * are whole pictures, whatever their axis is called. */
static bool read_imagej(const char *text, int pages, int samples, gn_tiff_order *order,
                        gn_error *err)
{
    const char *end = strchr(text, '\0');
    int images = count_after(text, end, "\nimages=", 1);
    int channels = samples > 1 ? 1 : count_after(text, end, "\nchannels=", 1);
    order->from_imagej = true;
    order->offset_int16 = strstr(text, "\ncf=0\nc0=-32768") && strstr(text, "\nc1=1.0");
    if (images > GN_TIFF_MAX_PAGES)
        return gn_fail(err, "it has over %d pages, which is the limit", GN_TIFF_MAX_PAGES);
    if (images > pages && pages > 1)
        return gn_fail(err, "it is cut short: of its %d pages, %d are there", images, pages);
    order->contiguous = images > pages; /* as ImageJ saves stacks of over 4 GiB */
    pages = GN_MAX(images, pages);
    add_pictures(order, NULL, 0, pages, channels > 0 && pages % channels == 0 ? channels : 1, 1);
    return true;
}

/* The next XML start tag with that name before `end`, with any prefix. */
static const char *find_tag(const char *text, const char *end, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = text + 1; at < end && (at = memmem(at, (size_t)(end - at), name, length));
         at++)
        if (strchr("<:", at[-1]) && at[length] && strchr(" \t\r\n", at[length]))
            return at;
    return NULL;
}

/* The planes of one OME image. */
typedef struct {
    int size[3], step[3]; /* of C, Z and T */
    int count;
} ome_planes;

static bool read_pixels_tag(const char *tag, int samples, int most, ome_planes *planes)
{
    static const char axes[] = "CZT", key[] = "DimensionOrder=";
    const char *end = strchrnul(tag, '>'), *order = memmem(tag, (size_t)(end - tag), key, 15);
    if (!order || (size_t)(end - order) < strlen(key) + strlen("'XYCZT"))
        return false;
    order += strlen(key) + strlen("'XY");
    *planes = (ome_planes){.count = 1};
    for (int i = 0; i < 3; i++) {
        const char *axis = strchr(axes, order[i]);
        if (!axis || planes->size[axis - axes])
            return false;
        int size = count_after(tag, end, gn_textf("Size%c=", *axis).s, 1);
        size /= *axis == 'C' && size % samples == 0 ? samples : 1;
        if (size < 1 || size > most / planes->count)
            return false;
        planes->size[axis - axes] = size;
        planes->step[axis - axes] = planes->count;
        planes->count *= size;
    }
    return true;
}

/* <TiffData IFD="4" FirstC="1" PlaneCount="1"/> places planes on pages. */
static void place_planes(const char *text, const char *stop, const ome_planes *planes, int pages,
                         int *page_of)
{
    int placed = 0;
    for (const char *tag = text; (tag = find_tag(tag, stop, "TiffData"));) {
        const char *end = strchrnul(tag, '>');
        int page = count_after(tag, end, "IFD=", -1);
        int count = count_after(tag, end, "PlaneCount=", 1);
        int64_t plane = 0;
        for (int i = 0; i < 3; i++)
            plane += (int64_t)planes->step[i] *
                     count_after(tag, end, gn_textf("First%c=", "CZT"[i]).s, 0);
        for (int i = 0; page >= 0 && i < count && page + i < pages && plane + i < planes->count &&
                        placed++ < planes->count;
             i++)
            page_of[plane + i] = page + i;
        tag = end;
    }
}

/* Returns the pages that it took. An image that has planes in other files is not taken. */
static int read_ome(const char *text, int pages, int samples, gn_tiff_order *order)
{
    const char *end = strchr(text, '\0');
    int taken = 0;
    ome_planes planes;
    for (const char *tag = find_tag(text, end, "Pixels"), *next;
         tag && read_pixels_tag(tag, samples, pages - taken, &planes); tag = next) {
        next = find_tag(tag, end, "Pixels");
        int *page_of = GN_NEW(int, planes.count);
        for (int i = 0; i < planes.count; i++)
            page_of[i] = taken + i;
        place_planes(tag, next ? next : end, &planes, pages, page_of);
        add_pictures(order, page_of, 0, planes.count, planes.size[0], planes.step[0]);
        taken += planes.count;
        free(page_of);
    }
    return taken;
}

/* {"shape": [5, 24, 40], "axes": "CYX"}. Returns the pages that it took. */
static int read_tifffile(const char *text, int pages, int samples, gn_tiff_order *order)
{
    json_t *said = json_loads(text, 0, NULL), *shape = json_object_get(said, "shape");
    const char *axes = json_string_value(json_object_get(said, "axes"));
    size_t rank = json_array_size(shape), paged = rank - GN_MIN(rank, samples > 1 ? 3U : 2U);
    int count = 1, channels = 1, step = 1;
    for (size_t i = paged; i-- > 0 && count > 0;) {
        json_int_t side = json_integer_value(json_array_get(shape, i));
        side = side > 0 && side <= GN_TIFF_MAX_PAGES / count ? side : 0;
        if (axes && strlen(axes) == rank && axes[i] == 'C') {
            channels = (int)side;
            step = count;
        }
        count *= (int)side;
    }
    /* Unless told otherwise, tifffile writes [height, width, 5] as a page for each row. */
    json_int_t middle = json_integer_value(json_array_get(shape, 1));
    json_int_t last = json_integer_value(json_array_get(shape, 2));
    order->pages_are_rows = rank == 3 && samples == 1 && count == pages &&
                            (axes ? strcmp(axes, "YXC") == 0
                                  : last <= MOST_BANDS_AS_COLUMNS && last < GN_MIN(count, middle));
    order->contiguous = pages == 1 && count > 1 && json_is_true(json_object_get(said, "truncated"));
    json_decref(said);
    if (count > pages && !order->contiguous)
        return 0;
    add_pictures(order, NULL, 0, count, order->pages_are_rows ? count : channels, step);
    return count;
}

bool gn_tiff_find_order(const char *description, int pages, int samples, gn_tiff_order *order,
                        gn_error *err)
{
    int taken = 0;
    if (gn_starts_with(description, "ImageJ=")) {
        if (!read_imagej(description, pages, samples, order, err))
            return false;
        taken = pages;
    } else if (description[0] == '{') {
        taken = read_tifffile(description, pages, samples, order);
    } else if (gn_starts_with(description, "Aperio")) { /* the rest are levels and labels */
        pages = 1;
    } else if (strstr(description, "OME")) {
        taken = read_ome(description, pages, samples, order);
    }
    add_pictures(order, NULL, taken, pages - taken, 1, 1);
    GN_PUSH(order->starts, order->pages.count);
    return true;
}
