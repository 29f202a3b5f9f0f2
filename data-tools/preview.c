#include "data-tools/preview.h"

#include <string.h>

#include "base/memory.h"

enum { MOST_CELLS = 64, MOST_COLUMNS = 8, MOST_SIDE = 256 };

/* Of two channels the first is shown, and of more than four the first three. */
static int shown_channels(int channels)
{
    return channels == 2 ? 1 : channels > 4 ? 3 : channels;
}

static gn_image to_bytes(const gn_image *image, const gn_values *values)
{
    int channels =
        image->channels == 4 && !gn_image_has_alpha(image) ? 3 : shown_channels(image->channels);
    gn_image shown = gn_image_new(image->width, image->height, channels, image->depth);
    for (int y = 0; y < image->height; y++)
        for (int x = 0; x < image->width; x++)
            memcpy(gn_image_at(&shown, x, y), gn_image_at(image, x, y), gn_pixel_bytes(&shown));
    gn_values bytes = gn_plain_values(8);
    gn_image_rescale(&shown, values->range, &bytes);
    return shown;
}

static gn_fit plan_cell(const gn_dataset_info *info)
{
    gn_fit cell = {.transform = GN_FIT_PAD, .depth = 8};
    for (const gn_domain_info *d = info->domain; d < info->domain + info->domains; d++) {
        cell.width = GN_MAX(cell.width, d->width ? d->width : MOST_SIDE);
        cell.height = GN_MAX(cell.height, d->height ? d->height : MOST_SIDE);
        cell.channels = GN_MAX(cell.channels, shown_channels(d->channels));
    }
    int longer = GN_MAX(GN_MAX(cell.width, cell.height), MOST_SIDE);
    cell.width = GN_MAX(cell.width * MOST_SIDE / longer, 1);
    cell.height = GN_MAX(cell.height * MOST_SIDE / longer, 1);
    return cell;
}

static void draw_item(const gn_dataset *data, int domain, int64_t item, const gn_fit *cell,
                      gn_image *sheet, int place, gn_error *err)
{
    gn_image image = gn_dataset_shape(data, domain, item);
    image.pixels = gn_alloc(gn_image_bytes(&image), 1);
    if (gn_dataset_read(data, domain, item, image.pixels, err)) {
        int columns = sheet->width / cell->width;
        gn_image shown = to_bytes(&image, &gn_dataset_about(data)->domain[domain].values),
                 fitted = gn_image_fit(&shown, cell);
        gn_image_paste(sheet, place % columns * cell->width, place / columns * cell->height,
                       &fitted, gn_image_box(&fitted));
        gn_image_free(&fitted);
        gn_image_free(&shown);
    }
    gn_image_free(&image);
}

bool gn_preview_write(const gn_dataset *data, const char *path, gn_error *err)
{
    const gn_dataset_info *info = gn_dataset_about(data);
    int64_t fewest = GN_MIN(info->domain[0].count, info->domain[info->domains - 1].count);
    int each = (int)GN_MIN(fewest, MOST_CELLS / info->domains), cells = each * info->domains;
    int columns = GN_MIN(cells, MOST_COLUMNS), rows = (int)gn_ceil_div(cells, columns);
    gn_fit cell = plan_cell(info);
    gn_image sheet = gn_image_new(columns * cell.width, rows * cell.height, cell.channels, 8);
    for (int place = 0; place < cells && !gn_failed(err); place++) {
        int d = place % info->domains;
        draw_item(data, d, place / info->domains * info->domain[d].count / each, &cell, &sheet,
                  place, err);
    }
    bool written = !gn_failed(err) && gn_image_save_png(&sheet, path, err);
    gn_image_free(&sheet);
    return written;
}
