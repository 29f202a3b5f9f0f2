#include "rundir/page.h"

#include <nettle/base64.h>
#include <stdio.h>
#include <string.h>

#include "base/files.h"
#include "base/memory.h"
#include "image/webp_writer.h"

extern const char gn_page_css[], gn_page_js[];

/* These keep a page of many large sheets to a few megabytes. */
enum { LONGEST_SIDE = 1280, LARGEST_PNG = 200000, QUALITY = 85 };

gn_text gn_sheet_name(int64_t images)
{
    return gn_textf("fakes-%010lld.png", (long long)images);
}

static json_t *data_url(const char *type, const uint8_t *bytes, size_t size)
{
    char *digits = gn_alloc(BASE64_ENCODE_RAW_LENGTH(size) + 1, 1);
    base64_encode_raw(digits, size, bytes);
    json_t *url = json_sprintf("data:image/%s;base64,%s", type, digits);
    free(digits);
    return url;
}

/* Decodes a sheet at the size for a screen; {0} if it is damaged. */
static gn_image decode_preview(const void *png, size_t size)
{
    gn_image sheet = {0};
    if (!gn_image_decode(png, size, &sheet, &(gn_error){0}))
        return (gn_image){0};
    gn_image_convert(&sheet, sheet.channels == 2 ? 4 : sheet.channels, 8);
    int longer = GN_MAX(sheet.width, sheet.height);
    if (longer <= LONGEST_SIDE)
        return sheet;
    gn_image small = gn_image_resize(&sheet, GN_MAX(1, sheet.width * LONGEST_SIDE / longer),
                                     GN_MAX(1, sheet.height * LONGEST_SIDE / longer), GN_BILINEAR);
    gn_image_free(&sheet);
    return small;
}

static json_t *compact_url(const gn_image *preview)
{
    gn_animation *still = gn_animation_new(preview->width, preview->height, 1, QUALITY);
    gn_animation_add(still, preview);
    size_t size = 0;
    void *webp = gn_animation_finish(still, &size, &(gn_error){0});
    json_t *url = webp ? data_url("webp", webp, size) : NULL;
    free(webp);
    return url;
}

json_t *gn_page_sheet(const char *folder, const char *name, gn_image *preview)
{
    char *path = gn_format("%s/%s", folder, name);
    size_t size = 0;
    void *png = gn_read_file(path, &size, &(gn_error){0});
    *preview = png ? decode_preview(png, size) : (gn_image){0};
    json_t *url = !preview->pixels     ? NULL
                  : size > LARGEST_PNG ? compact_url(preview)
                                       : data_url("png", png, size);
    free(png);
    free(path);
    return url;
}

/* JSON has these characters only inside strings, so with them escaped no name can be markup. */
static int write_inert(const char *json, size_t size, void *page)
{
    for (size_t i = 0; i < size; i++)
        if (json[i] == '<' || json[i] == '>' || json[i] == '&')
            fprintf(page, "\\u%04x", json[i]);
        else
            putc_unlocked(json[i], page);
    return 0;
}

/* Copies the template up to `marker`, and gives what follows that. */
static const char *copy_until(FILE *page, const char *template, const char *marker)
{
    const char *found = strstr(template, marker);
    GN_ASSERT(found);
    fwrite(template, 1, (size_t)(found - template), page);
    return found + strlen(marker);
}

bool gn_page_write(const char *path, const char *template, const json_t *data, gn_error *err)
{
    char *text = NULL;
    size_t size = 0;
    FILE *page = open_memstream(&text, &size);
    GN_ASSERT(page);
    template = copy_until(page, template, "@STYLE@");
    fputs(gn_page_css, page);
    template = copy_until(page, template, "@DATA@");
    json_dump_callback(data, write_inert, page, JSON_COMPACT | JSON_REAL_PRECISION(6));
    template = copy_until(page, template, "@SCRIPT@");
    fputs(gn_page_js, page);
    fputs(template, page);
    fclose(page);
    bool written = gn_write_file(path, text, size, err);
    free(text);
    return written;
}
