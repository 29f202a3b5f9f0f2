#include "image/values.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"

enum { BULK_SAMPLES = 400, BULK_TAIL = 100 };

static const struct {
    const char *name;
    int depth;
    gn_integer integer;
    double least, most;
} types[] = {
    {"uint8", 8, GN_NOT_INTEGER, 0, UINT8_MAX},
    {"uint16", 16, GN_NOT_INTEGER, 0, UINT16_MAX},
    {"int8", 32, GN_INT8, INT8_MIN, INT8_MAX},
    {"int16", 32, GN_INT16, INT16_MIN, INT16_MAX},
    {"int32", 32, GN_INT32, INT32_MIN, 0x1p31 - 0x1p7}, /* the largest floats that fit */
    {"uint32", 32, GN_UINT32, 0, 0x1p32 - 0x1p8},
    {"float32", 32, GN_NOT_INTEGER, -INFINITY, INFINITY},
};

static size_t type_of(const gn_values *values)
{
    size_t t = 0;
    while (t + 1 < GN_COUNT(types) &&
           (types[t].depth != values->depth || types[t].integer != values->integer))
        t++;
    return t;
}

static bool are_whole(const gn_values *values)
{
    return values->depth < 32 || values->integer != GN_NOT_INTEGER;
}

const char *gn_values_type_name(const gn_values *values)
{
    return types[type_of(values)].name;
}

bool gn_values_set_type(gn_values *values, const char *name)
{
    for (size_t t = 0; t < GN_COUNT(types); t++) {
        if (strcmp(types[t].name, name) == 0) {
            values->depth = types[t].depth;
            values->integer = types[t].integer;
            return true;
        }
    }
    return false;
}

void gn_values_rescale(const void *in, int depth, gn_range from, size_t count, const gn_values *to,
                       void *out)
{
    if (depth == to->depth && depth < 32 && gn_range_equal(from, to->range)) {
        memcpy(out, in, count * (size_t)(depth / 8));
        return;
    }
    double gain = (to->range.white - to->range.black) / (from.white - from.black);
    double offset = to->range.black - gain * from.black;
    double least = types[type_of(to)].least, most = types[type_of(to)].most;
    bool whole = are_whole(to);
    for (size_t i = 0; i < count; i++) {
        double x = gain * gn_value_at(in, depth, i) + offset;
        if (whole)
            x = x > least ? floor(GN_MIN(x, most) + 0.5) : least;
        if (to->depth == 8)
            ((uint8_t *)out)[i] = (uint8_t)x;
        else if (to->depth == 16)
            ((uint16_t *)out)[i] = (uint16_t)x;
        else
            ((float *)out)[i] = (float)x;
    }
}

void gn_image_rescale(gn_image *image, gn_range from, const gn_values *to)
{
    gn_image old = *image;
    *image = gn_image_new(old.width, old.height, old.channels, to->depth);
    image->meaning = (gn_meaning){.integer = to->integer, .bands = old.meaning.bands || to->bands};
    gn_values_rescale(old.pixels, old.depth, from, gn_image_values(&old), to, image->pixels);
    gn_image_free(&old);
}

static int by_size(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

/* From a sample, at the places of Weyl's sequence, which keeps in step with no row or channel. */
static gn_range bulk_of(const gn_image *image)
{
    float sample[BULK_SAMPLES];
    size_t count = gn_image_values(image), taken = 0;
    for (uint32_t i = 0; i < GN_MIN(count, BULK_SAMPLES); i++) {
        size_t at = count <= BULK_SAMPLES ? i : (size_t)((i * 0x9E3779B9U) * 0x1p-32 * count);
        sample[taken] = gn_value_at(image->pixels, image->depth, at);
        taken += isfinite(sample[taken]) != 0;
    }
    if (taken == 0)
        return (gn_range){0};
    qsort(sample, taken, sizeof *sample, by_size);
    return (gn_range){sample[taken / BULK_TAIL], sample[taken - 1 - taken / BULK_TAIL]};
}

gn_spread gn_image_spread(const gn_image *image, int64_t *missing)
{
    float least = INFINITY, most = -INFINITY;
    for (size_t i = 0, count = gn_image_values(image); i < count; i++) {
        float x = gn_value_at(image->pixels, image->depth, i);
        if (isfinite(x)) {
            least = GN_MIN(x, least);
            most = GN_MAX(x, most);
        } else {
            ++*missing;
        }
    }
    return (gn_spread){.least = least, .most = most, .bulk = bulk_of(image)};
}

gn_spread gn_spread_of_set(const gn_spread *pictures, int64_t count)
{
    gn_spread set = {INFINITY, -INFINITY};
    float *blacks = GN_NEW(float, count), *whites = GN_NEW(float, count);
    size_t known = 0;
    for (const gn_spread *p = pictures; p < pictures + count; p++) {
        if (p->least > p->most)
            continue;
        set.least = fmin(set.least, p->least);
        set.most = fmax(set.most, p->most);
        blacks[known] = (float)p->bulk.black;
        whites[known++] = (float)p->bulk.white;
    }
    qsort(blacks, known, sizeof(float), by_size);
    qsort(whites, known, sizeof(float), by_size);
    if (known > 0)
        set.bulk = (gn_range){blacks[known / 2], whites[(known - 1) / 2]};
    free(whites);
    free(blacks);
    return known > 0 ? set : (gn_spread){0};
}

bool gn_is_customary_mark(double value)
{
    return value == -9999 || value == -99999 || value == INT16_MIN || value == INT16_MIN + 1;
}

gn_range gn_range_for(const gn_values *values, gn_spread spread)
{
    const double overshoot = 0.02; /* as resizing leaves in floats */
    double least = spread.least, most = spread.most;
    gn_range customary[] = {{0, 1}, {-1, 1}, {0, UINT8_MAX}};
    if (are_whole(values))
        customary[0] = customary[1] = customary[2] =
            (gn_range){0, exp2(ceil(log2(fmax(most, 1) + 1))) - 1};
    for (const gn_range *r = customary; r < customary + GN_COUNT(customary); r++)
        if (least >= r->black - overshoot && most <= r->white + overshoot &&
            (3 * (most - least) >= r->white - r->black || least == most))
            return *r;
    return (gn_range){least, most > least ? most : least + fmax(fabs(least), 1)};
}
