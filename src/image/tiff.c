/* tiff.c: opening a TIFF with libtiff, finding its pages, and joining them into pictures. */
#include <pthread.h>
#include <stdio.h>

#include "base/files.h"
#include "image/tiff_parts.h"

struct gn_tiff {
    gn_tiff_input input;
    uint64_t at;
    int64_t shift; /* added to every offset that is read */
    TIFF *tiff;
    GN_LIST(uint64_t) pages; /* where their tags lie */
    gn_tiff_order order;
    bool as_0_1_0;
};

/* The library's handlers are global, so each thread keeps its own last complaint. */
static _Thread_local char complaint[256];

static GN_PRINTF(2, 0) void on_error(const char *module, const char *format, va_list values)
{
    (void)module;
    (void)vsnprintf(complaint, sizeof complaint, format, values);
}

static void install_handlers(void)
{
    TIFFSetErrorHandler(on_error);
    TIFFSetWarningHandler(NULL);
}

bool gn_tiff_fail(gn_error *err)
{
    return gn_fail(err, "%s", *complaint ? complaint : "the file is damaged");
}

static tmsize_t read_bytes(thandle_t handle, void *out, tmsize_t wanted)
{
    gn_tiff *file = handle;
    uint64_t size = (uint64_t)file->input.size, at = file->at + (uint64_t)file->shift;
    if (at >= size)
        return 0;
    size_t count = GN_MIN((size_t)wanted, size - at);
    if (file->input.bytes)
        memcpy(out, (const char *)file->input.bytes + at, count);
    else if (!gn_read_at(file->input.fd, out, count, (int64_t)at))
        return 0;
    file->at += count;
    return (tmsize_t)count;
}

static toff_t size_of(thandle_t handle)
{
    return (toff_t)((gn_tiff *)handle)->input.size;
}

static toff_t seek(thandle_t handle, toff_t offset, int whence)
{
    gn_tiff *file = handle;
    file->at = offset + (whence == SEEK_CUR ? file->at : whence == SEEK_END ? size_of(file) : 0);
    return file->at;
}

static int close_nothing(thandle_t handle)
{
    (void)handle;
    return 0;
}

typedef struct {
    uint32_t width, height;
} page_size;

/* Some pyramids do not mark their levels: those have the first page's shape, at a smaller scale. */
static bool is_reduced(page_size page, page_size full)
{
    double across = (double)page.width / full.width, down = (double)page.height / full.height;
    double slack = 1.0 / full.width + 1.0 / full.height;
    return across <= 0.5 + slack && page.width < full.width && across <= down + slack &&
           down <= across + slack;
}

static bool find_pages(gn_tiff *file, gn_error *err)
{
    TIFF *tiff = file->tiff;
    page_size full = {0};
    for (int seen = 1; seen <= GN_TIFF_MAX_PAGES; seen++) {
        uint32_t subfile = 0;
        page_size size = {0};
        TIFFGetField(tiff, TIFFTAG_SUBFILETYPE, &subfile);
        TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &size.width);
        TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &size.height);
        if (!(subfile & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) &&
            (!full.width || !full.height || !is_reduced(size, full))) {
            full = file->pages.count ? full : size;
            GN_PUSH(file->pages, TIFFCurrentDirOffset(tiff));
        }
        if (TIFFLastDirectory(tiff) || file->as_0_1_0)
            return file->pages.count > 0 ||
                   gn_fail(err, "its pages are only previews, as in a camera's raw file");
        if (!TIFFReadDirectory(tiff))
            return gn_fail(err, "it is cut short or damaged after page %d", seen);
    }
    return gn_fail(err, "it has over %d pages, which is the limit", GN_TIFF_MAX_PAGES);
}

static bool go_to(gn_tiff *file, int page, gn_error *err)
{
    uint64_t offset = file->pages.at[page];
    /* Reading the tags again also forgets the strip that the library holds. */
    return (TIFFCurrentDirOffset(file->tiff) == offset && file->pages.count == 1 &&
            !file->order.contiguous) ||
           TIFFSetSubDirectory(file->tiff, offset) || gn_tiff_fail(err);
}

static bool find_order(gn_tiff *file, gn_error *err)
{
    const char *description = NULL;
    uint16_t samples = 1, compression = 0;
    TIFFGetField(file->tiff, TIFFTAG_IMAGEDESCRIPTION, &description);
    TIFFGetFieldDefaulted(file->tiff, TIFFTAG_SAMPLESPERPIXEL, &samples);
    TIFFGetFieldDefaulted(file->tiff, TIFFTAG_COMPRESSION, &compression);
    if (!gn_tiff_find_order(description && !file->as_0_1_0 ? description : "", file->pages.count,
                            GN_MAX(samples, 1), &file->order, err))
        return false;
    /* Programs that save one page of a stack often keep its description. */
    uint32_t height = 0;
    TIFFGetField(file->tiff, TIFFTAG_IMAGELENGTH, &height);
    double page_bytes = (double)TIFFScanlineSize64(file->tiff) * height;
    if (file->order.contiguous &&
        (compression != COMPRESSION_NONE || 2 * page_bytes > (double)file->input.size)) {
        file->order.contiguous = false;
        file->order.starts.at[1] = 1;
        file->order.starts.count = 2;
    }
    return !file->order.contiguous ||
           page_bytes * file->order.pages.count <= (double)file->input.size ||
           gn_fail(err, "the file is cut short");
}

static gn_tiff *open_file(gn_tiff_input input, bool as_0_1_0, gn_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
    *complaint = '\0';
    gn_tiff *file = GN_NEW(gn_tiff, 1);
    *file = (gn_tiff){.input = input, .as_0_1_0 = as_0_1_0};
    /* Opened for reading, the file never calls its writing function. */
    file->tiff = TIFFClientOpen("TIFF", "rm", file, read_bytes, read_bytes, seek, close_nothing,
                                size_of, NULL, NULL);
    if ((file->tiff || gn_tiff_fail(err)) && find_pages(file, err) && go_to(file, 0, err) &&
        find_order(file, err))
        return file;
    gn_tiff_close(file);
    return NULL;
}

gn_tiff *gn_tiff_open(gn_tiff_input input, gn_error *err)
{
    return open_file(input, false, err);
}

void gn_tiff_close(gn_tiff *file)
{
    if (!file)
        return;
    if (file->tiff)
        TIFFClose(file->tiff);
    free(file->pages.at);
    free(file->order.pages.at);
    free(file->order.starts.at);
    free(file);
}

int gn_tiff_count(const gn_tiff *file)
{
    return file->order.starts.count - 1;
}

static bool decode_page(gn_tiff *file, int page, gn_decoding *job)
{
    gn_tiff_page at = {.tiff = file->tiff, .order = &file->order, .shift = &file->shift};
    if (!go_to(file, file->order.contiguous ? 0 : page, job->err))
        return false;
    for (uint32_t i = 0; file->order.contiguous && i < TIFFNumberOfStrips(file->tiff); i++)
        at.pixel_shift += page * (int64_t)GN_MIN(TIFFGetStrileByteCount(file->tiff, i), INT32_MAX);
    bool read = gn_tiff_decode_page(&at, job);
    file->shift = 0;
    return read;
}

static void begin_joined(const gn_tiff *file, const gn_decoding *first, int count, gn_decoding *job)
{
    gn_image whole = first->image;
    if (file->order.pages_are_rows) {
        whole.channels *= whole.width;
        whole.width = whole.height;
        whole.height = count;
    } else {
        whole.channels = (int)GN_MIN((int64_t)whole.channels * count, INT32_MAX);
    }
    whole.meaning.bands = true;
    job->orientation = first->orientation;
    gn_decoding_begin_as(job, &whole);
}

static void place_page(const gn_tiff *file, const gn_image *page, int index, gn_image *whole)
{
    size_t size = gn_pixel_bytes(page), pixels = (size_t)page->width * (size_t)page->height;
    if (file->order.pages_are_rows)
        memcpy(gn_image_at(whole, 0, index), page->pixels, gn_image_bytes(page));
    for (size_t i = 0; !file->order.pages_are_rows && i < pixels; i++)
        memcpy((char *)whole->pixels + i * gn_pixel_bytes(whole) + (size_t)index * size,
               (const char *)page->pixels + i * size, size);
}

static bool decode_picture(gn_tiff *file, int picture, gn_decoding *job)
{
    const int *start = file->order.starts.at + picture, *pages = file->order.pages.at + *start;
    int count = start[1] - start[0];
    *complaint = '\0';
    if (count == 1)
        return decode_page(file, pages[0], job);
    gn_image first = {0};
    for (int i = 0; i < (job->header_only ? 1 : count) && gn_decoding_ok(job); i++) {
        gn_decoding page = {.header_only = job->header_only, .err = job->err};
        const gn_image *got = &page.image;
        if (decode_page(file, pages[i], &page) && i == 0) {
            first = *got;
            begin_joined(file, &page, count, job);
        }
        if (got->width != first.width || got->height != first.height ||
            got->channels != first.channels || got->depth != first.depth)
            gn_fail(job->err, "the pages that are its channels differ in size or type");
        if (gn_decoding_ok(job) && got->pixels)
            place_page(file, got, i, &job->image);
        gn_image_free(&page.image);
    }
    return gn_decoding_ok(job);
}

bool gn_tiff_read(gn_tiff *file, int picture, bool header_only, gn_image *image, gn_error *err)
{
    gn_decoding job = {.header_only = header_only, .err = err};
    return gn_decoding_end(&job, decode_picture(file, picture, &job), image);
}

bool gn_decode_tiff(gn_decoding *job)
{
    gn_tiff_input input = {.size = (int64_t)job->size, .bytes = job->bytes};
    gn_tiff *file = open_file(input, job->as_0_1_0, job->err);
    bool read = file && decode_picture(file, 0, job);
    gn_tiff_close(file);
    return read;
}
