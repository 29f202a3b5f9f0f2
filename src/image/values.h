/* values.h: what the numbers in pictures stand for: their type, and which are black and white.
 *
 * Pictures keep their own units (counts, Hounsfield units, metres) until a network sees them. One
 * range maps all pictures of a domain to the network's, and its results back. */
#ifndef GN_IMAGE_VALUES_H
#define GN_IMAGE_VALUES_H

#include "image/image.h"

/* The values of a data set's domain, and so of the networks that learn from it. */
typedef struct {
    int depth; /* as in gn_image */
    gn_range range;
    gn_integer integer; /* of depth 32: the type that results are rounded to */
    bool bands;         /* no channel is alpha */
    bool label_map;     /* values are classes, and are never blended */
} gn_values;

/* Those of ordinary pictures of 8 or 16 bits, which span their type. */
static inline gn_values gn_plain_values(int depth)
{
    return (gn_values){.depth = depth, .range = {0, depth == 8 ? UINT8_MAX : UINT16_MAX}};
}

static inline bool gn_range_equal(gn_range a, gn_range b)
{
    return a.black == b.black && a.white == b.white;
}

/* Whether these are whole numbers of 8 or 16 bits, whose range is all of that type. */
static inline bool gn_values_span_type(const gn_values *values)
{
    return values->depth < 32 &&
           gn_range_equal(values->range, gn_plain_values(values->depth).range);
}

/* NumPy's name for the type, such as "uint8", "int16" or "float32". */
const char *gn_values_type_name(const gn_values *values);

/* Sets `depth` and `integer` from such a name. False if it is none. */
bool gn_values_set_type(gn_values *values, const char *name);

/* Whether pictures of `depth` are taken to be in the units of `trained`, and so have its range.
 * They are, unless just one of the two has 8 bits. */
static inline bool gn_values_share_units(const gn_values *trained, int depth)
{
    return (trained->depth == 8) == (depth == 8);
}

/* Replaces the pixels by ones of the type of `to`, such that `from` becomes its range. Whole
 * numbers are rounded, and kept within their type. */
void gn_image_rescale(gn_image *image, gn_range from, const gn_values *to);

/* The same for `count` values of `depth`, into `out`. */
void gn_values_rescale(const void *in, int depth, gn_range from, size_t count, const gn_values *to,
                       void *out);

/* Measuring. */

/* Where the values of a picture, or of a set, lie. All zeros where that is not known. */
typedef struct {
    double least, most;
    gn_range bulk; /* of 98% of a picture's values; of a set, the median picture's */
} gn_spread;

/* Leaves NaN and infinity out, and adds their count to `missing`. With nothing else in the picture,
 * least > most. */
gn_spread gn_image_spread(const gn_image *image, int64_t *missing);

gn_spread gn_spread_of_set(const gn_spread *pictures, int64_t count);

/* Whether files often mark missing values with this one, such as -9999, without saying so. */
bool gn_is_customary_mark(double value);

/* The range for such values: a customary one (0 to 1, 0 to 4095) if they fill a third of it, and
 * else from the least to the most. */
gn_range gn_range_for(const gn_values *values, gn_spread spread);

#endif
