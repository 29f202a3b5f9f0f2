/* npy.c: after the magic come two bytes of version, the header's length, and the header, which is a
 * Python dict: {'descr': '<f4', 'fortran_order': False, 'shape': (24, 40), }. */
#include "image/npy.h"

#include "image/codec.h"

enum { VERSION_AT = 6, LENGTH_AT = 8, FEW_CHANNELS = 4, NARROW = 16, MANY_BANDS = 256 };

/* What follows the key and its colon, or "". */
static const char *field(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static bool read_type(const char *text, gn_number_type *type, gn_error *err)
{
    char foreign = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '>' : '<';
    if (strlen(text) > 3 && strchr("<>|=", text[0]) && strchr("'\"", text[3]))
        *type = (gn_number_type){.kind = text[1],
                                 .bytes = text[2] - '0',
                                 .swapped = text[0] == foreign && text[2] != '1'};
    return gn_number_type_known(*type) ||
           gn_fail(err, "it holds objects, text, records or complex numbers; save an array of "
                        "integers or floats");
}

static bool read_shape(const char *text, gn_dims *result)
{
    gn_dims shape = {0};
    if (*text++ != '(')
        return false;
    while (*text != ')') {
        char *end = NULL;
        long long side = strtoll(text, &end, 10);
        if (end == text || shape.rank == GN_STORED_MAX_RANK)
            return false;
        shape.dim[shape.rank++] = side;
        text = end + strspn(end, "L, ");
    }
    *result = gn_dims_count(shape) >= 0 ? shape : *result;
    return result->rank >= 0;
}

bool gn_npy_parse(const void *bytes, size_t size, int64_t file_size, gn_npy *array, gn_error *err)
{
    const uint8_t *in = bytes;
    *array = (gn_npy){.shape.rank = -1};
    if (size < LENGTH_AT + 4 || memcmp(in, GN_NPY_MAGIC, VERSION_AT) != 0)
        return gn_fail(err, "it is no .npy file");
    int width = in[VERSION_AT] == 1 ? 2 : 4;
    size_t length = gn_unpack(in + LENGTH_AT, width, false), at = LENGTH_AT + (size_t)width;
    if (length > size - at)
        return gn_fail(err, "the file is cut short");
    char *header = memcpy(gn_alloc(length + 1, 1), in + at, length);
    bool by_columns = *field(header, "fortran_order") == 'T';
    bool read = (read_shape(field(header, "shape"), &array->shape) ||
                 gn_fail(err, "its header is damaged")) &&
                read_type(field(header, "descr"), &array->type, err);
    free(header);
    if (!read)
        return false;
    int64_t count = gn_dims_count(array->shape), step = 1;
    array->start = (int64_t)(at + length);
    GN_ASSERT(array->type.bytes > 0);
    if (count > (file_size - array->start) / array->type.bytes)
        return gn_fail(err, "the file is cut short");
    array->end = array->start + count * array->type.bytes;
    for (int i = 0; count > 0 && i < array->shape.rank; i++) {
        int axis = by_columns ? i : array->shape.rank - 1 - i;
        array->step[axis] = step;
        step *= array->shape.dim[axis];
    }
    return true;
}

double gn_npy_at(const gn_npy *array, const void *bytes, int64_t index)
{
    int64_t offset = 0;
    for (int axis = array->shape.rank - 1; axis >= 0; index /= array->shape.dim[axis--])
        offset += index % array->shape.dim[axis] * array->step[axis];
    return gn_number_at((const char *)bytes + array->start + offset * array->type.bytes,
                        array->type);
}

bool gn_shape_has_pictures(gn_dims shape)
{
    return gn_dims_count(shape) > 0 &&
           (shape.rank > 2 || (shape.rank == 2 && shape.dim[0] > 1 && shape.dim[1] > 1));
}

/* Channels are the axis that is very short, or else differs from two equal ones, or is shortest. */
static const char *channels_first_or_last(const int64_t side[3])
{
    int64_t a = side[0], b = side[1], c = side[2];
    return c <= FEW_CHANNELS   ? "NHWC"
           : a <= FEW_CHANNELS ? "NCHW"
           : a == b && b != c  ? "NHWC"
           : b == c && a != b  ? "NCHW"
           : c < GN_MIN(a, b)  ? "NHWC"
           : a < GN_MIN(b, c)  ? "NCHW"
                               : NULL;
}

const char *gn_axes_of(gn_dims shape, bool whole_set)
{
    const int64_t *side = shape.dim;
    if (shape.rank != 3)
        return shape.rank == 2 ? "HW" : shape.rank == 4 ? channels_first_or_last(side + 1) : NULL;
    if (side[2] <= FEW_CHANNELS || (side[2] <= NARROW && 2 * side[2] < GN_MIN(side[0], side[1])))
        return "HWC";
    if (whole_set || (side[0] > MANY_BANDS && side[0] > 4 * GN_MAX(side[1], side[2])))
        return "NHW";
    const char *axes = channels_first_or_last(side);
    /* More than a few planes may as well be slices. */
    return axes && (axes[1] == 'H' || side[0] <= FEW_CHANNELS) ? axes + 1 : NULL;
}

static bool fail_axes(gn_dims shape, gn_error *err)
{
    if (shape.rank != 3 && shape.rank != 4)
        return gn_fail(err, "it has the shape %s, and pictures have 2 to 4 axes",
                       gn_dims_text(shape).s);
    return gn_fail(err, "its shape %s is ambiguous: give %s", gn_dims_text(shape).s,
                   shape.rank == 3 ? "--axes=CHW or HWC for the bands of one picture, or NHW or "
                                     "HWN for slices"
                                   : "--axes=NHWC or NCHW");
}

bool gn_npy_find_pictures(const gn_npy *array, const char *axes, bool whole_set,
                          gn_npy_pictures *pictures, gn_error *err)
{
    static const char letters[] = "NHWC";
    if (gn_dims_count(array->shape) < 1)
        return gn_fail(err, "it is empty");
    if (!axes || strlen(axes) != (size_t)array->shape.rank)
        axes = gn_axes_of(array->shape, whole_set);
    if (!axes)
        return fail_axes(array->shape, err);
    int64_t side[4], step[4], span = 1;
    for (int i = 0; i < 4; i++) {
        const char *letter = strchr(axes, letters[i]);
        side[i] = letter ? array->shape.dim[letter - axes] : 1;
        step[i] = letter ? array->step[letter - axes] : 1;
        span += i > 0 ? (side[i] - 1) * step[i] : 0;
    }
    int depth = gn_number_depth(array->type);
    if (!gn_image_check_size(side[2], side[1], side[3], depth, err))
        return false;
    *pictures = (gn_npy_pictures){
        .type = array->type,
        .count = side[0],
        .header = {.width = (int)side[2],
                   .height = (int)side[1],
                   .channels = (int)side[3],
                   .depth = depth,
                   .meaning = {.integer = gn_number_integer(array->type),
                               .bands = side[3] > 1 && (side[3] != 3 || depth > 8)}},
        .picture_step = step[0],
        .row_step = step[1],
        .column_step = step[2],
        .channel_step = step[3],
        .span = span * array->type.bytes};
    return true;
}

void gn_npy_gather(const gn_npy_pictures *p, const void *first, void *pixels)
{
    gn_image image = p->header;
    image.pixels = pixels;
    size_t width = (size_t)image.width, channels = (size_t)image.channels;
    bool interleaved = p->channel_step == 1 && p->column_step == image.channels;
    for (int y = 0; y < image.height; y++) {
        const char *row = (const char *)first + y * p->row_step * p->type.bytes;
        char *out = gn_image_at(&image, 0, y);
        if (interleaved)
            gn_numbers_to_values(row, 1, p->type, width * channels, out, 1);
        for (int64_t c = 0; !interleaved && c < image.channels; c++)
            gn_numbers_to_values(row + c * p->channel_step * p->type.bytes, (size_t)p->column_step,
                                 p->type, width, out + c * (image.depth / 8), channels);
    }
}

bool gn_decode_npy(gn_decoding *job)
{
    gn_npy array;
    gn_npy_pictures pictures = {0};
    if (gn_npy_parse(job->bytes, job->size, (int64_t)job->size, &array, job->err) &&
        gn_npy_find_pictures(&array, NULL, false, &pictures, job->err) &&
        gn_decoding_begin_as(job, &pictures.header))
        gn_npy_gather(&pictures, job->bytes + array.start, job->image.pixels);
    return gn_decoding_ok(job);
}
