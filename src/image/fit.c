/* fit.c: the transforms of `pack`. */
#include <math.h>

#include "base/memory.h"
#include "image/codec.h"

gn_box gn_fit_part_box(gn_fit_part part, int width, int height)
{
    /* Unless they are resized, an odd width loses its last column: the halves are of one size. */
    int half = GN_MAX(width / 2, 1);
    return (gn_box){part == GN_RIGHT_HALF ? width / 2 : 0, 0, part == GN_WHOLE ? width : half,
                    height};
}

static int scaled(int side, double factor)
{
    return (int)GN_MAX(lround(side * factor), 1);
}

static gn_resampling plan(const gn_image *image, const gn_fit *fit)
{
    gn_box part = gn_fit_part_box(fit->part, image->width, image->height);
    if (fit->part == GN_RIGHT_HALF && fit->width)
        part.width = image->width - part.left;
    gn_resampling how = {part, fit->width ? fit->width : part.width,
                         fit->height ? fit->height : part.height,
                         .filter = fit->label_map ? GN_NEAREST : GN_LANCZOS};
    double shrink = fmax((double)part.width / how.width, (double)part.height / how.height);
    double cover = fmin((double)part.width / how.width, (double)part.height / how.height);
    if (fit->transform == GN_FIT_CENTER_CROP) {
        how.source.width = scaled(how.width, cover);
        how.source.height = scaled(how.height, cover);
        how.source.left += (part.width - how.source.width) / 2;
        how.source.top += (part.height - how.source.height) / 2;
    } else if (fit->transform == GN_FIT_PAD) {
        how.width = scaled(part.width, 1 / fmax(shrink, 1));
        how.height = scaled(part.height, 1 / fmax(shrink, 1));
    }
    how.window = (gn_box){0, 0, how.width, how.height};
    return how;
}

gn_image gn_image_fit(gn_image *image, const gn_fit *fit)
{
    gn_image_conform(image, fit);
    gn_resampling how = plan(image, fit);
    gn_image result = gn_image_new(how.width, how.height, fit->channels, fit->depth);
    result.meaning = image->meaning;
    if (gn_image_has_alpha(image) && !fit->label_map &&
        (how.width != how.source.width || how.height != how.source.height)) {
        /* Else the colour under clear pixels would bleed into their neighbours. */
        gn_image weighted = gn_image_crop(image, gn_image_box(image));
        gn_image_premultiply(&weighted);
        gn_image_resample(&weighted, &how, result.pixels);
        gn_image_unpremultiply(&result);
        gn_image_free(&weighted);
    } else {
        gn_image_resample(image, &how, result.pixels);
    }
    if (result.width >= fit->width && result.height >= fit->height)
        return result;

    gn_image padded = gn_image_new(fit->width, fit->height, fit->channels, fit->depth);
    padded.meaning = image->meaning;
    if (fit->fill != 0 && fit->from.black == fit->from.white)
        gn_image_clear(&padded, fit->fill);
    gn_image_paste(&padded, (fit->width - result.width) / 2, (fit->height - result.height) / 2,
                   &result, gn_image_box(&result));
    gn_image_free(&result);
    return padded;
}
