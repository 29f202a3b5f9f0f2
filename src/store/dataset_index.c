/* dataset_index.c: reads and checks the structure of a data set. The file may be anyone's. */
#include <math.h>
#include <string.h>

#include "store/dataset_file.h"

enum { MOST_CHANNELS = 4096, MOST_CLASSES = 1 << 20 };

static const int64_t most_item_bytes = (int64_t)1 << 31;

static bool fail_damaged(gn_error *err, const char *what)
{
    return gn_fail(err, "its %s cannot be read or make no sense. Pack or copy it again.", what);
}

static bool within(int64_t value, int64_t low, int64_t high)
{
    return value >= low && value <= high;
}

/* Where the array's bytes lie, if they can be used as they are; else -1. */
static int64_t direct_offset(hid_t array, hid_t wanted)
{
    hid_t type = H5Dget_type(array);
    haddr_t offset = H5Tequal(type, wanted) > 0 ? H5Dget_offset(array) : HADDR_UNDEF;
    bool stored = H5Dget_storage_size(array) > 0;
    H5Tclose(type);
    return stored && offset != HADDR_UNDEF ? (int64_t)offset : -1;
}

/* Numbers of any other type are converted to float. 0 if they are no numbers. */
static int element_depth(hid_t array)
{
    hid_t type = H5Dget_type(array);
    H5T_class_t kind = H5Tget_class(type);
    int depth = kind == H5T_FLOAT || kind == H5T_INTEGER ? 32 : 0;
    if (kind == H5T_INTEGER && H5Tget_sign(type) == H5T_SGN_NONE && H5Tget_size(type) <= 2)
        depth = 8 * (int)H5Tget_size(type);
    H5Tclose(type);
    return depth;
}

static bool read_raw_shape(hid_t array, gn_domain_info *domain, int *depth, gn_error *err)
{
    gn_dims shape = gn_h5_shape(array);
    *depth = element_depth(array);
    if (array < 0)
        return gn_fail(err,
                       "its /images cannot be opened. If a newer HDF5 than %d.%d wrote it, write "
                       "it again without libver=\"latest\".",
                       H5_VERS_MAJOR, H5_VERS_MINOR);
    if (shape.rank < 0 || *depth == 0)
        return gn_fail(err, "its /images is no array of numbers.");
    int64_t height = shape.dim[1], width = shape.dim[2];
    int64_t channels = shape.rank == 3 ? 1 : shape.dim[3];
    if (shape.rank != 3 && shape.rank != 4)
        return gn_fail(err,
                       "its /images has the shape %s, and must be [N, height, width, channels].",
                       gn_dims_text(shape).s);
    if (height <= 4 && channels > 4 && width > 4)
        return gn_fail(err,
                       "its /images has the shape %s, which looks like [N, channels, height, "
                       "width]. Store it with the channels last: transpose(0, 2, 3, 1).",
                       gn_dims_text(shape).s);
    if (gn_dims_count(shape) == 0)
        return gn_fail(err, "its /images is empty: the shape is %s.", gn_dims_text(shape).s);
    if (height > GN_IMAGE_MAX_SIDE || width > GN_IMAGE_MAX_SIDE || channels > MOST_CHANNELS ||
        height * width * channels * (*depth / 8) > most_item_bytes || shape.dim[0] > INT32_MAX)
        return gn_fail(err,
                       "its /images has the shape %s. The limits are %d pixels a side, %d "
                       "channels and 2 GiB an image.",
                       gn_dims_text(shape).s, GN_IMAGE_MAX_SIDE, MOST_CHANNELS);
    *domain = (gn_domain_info){shape.dim[0], (int)width, (int)height, (int)channels};
    return true;
}

static bool read_raw(gn_dataset *data, int d, hid_t group, int *depth, gn_error *err)
{
    gn_dataset_info *info = &data->info;
    hid_t array = H5Dopen2(group, "images", H5P_DEFAULT);
    if (read_raw_shape(array, &info->domain[d], depth, err)) {
        H5L_info_t link;
        bool here = H5Lget_info(group, "images", &link, H5P_DEFAULT) >= 0 &&
                    link.type == H5L_TYPE_HARD; /* a link may lead into another file */
        data->stored[d].start = here ? direct_offset(array, gn_element_type(*depth)) : -1;
    }
    double range[2];
    if (gn_h5_get_numbers(array, "range", H5T_NATIVE_DOUBLE, 2, range) ||
        gn_h5_get_numbers(group, "range", H5T_NATIVE_DOUBLE, 2, range)) {
        if (!isfinite(range[1] - range[0]) || range[0] >= range[1])
            gn_fail(err, "its `range` is [%g, %g], and must be [black, white], rising.", range[0],
                    range[1]);
        else if (d > 0 && info->low < info->high &&
                 (range[0] != info->low || range[1] != info->high))
            gn_fail(err, "its /A and /B differ in their `range`.");
        info->low = range[0];
        info->high = range[1];
    } else if (H5Aexists(array, "range") > 0) {
        gn_fail(err, "its `range` must be two numbers, [black, white].");
    }
    H5Dclose(array);
    return !gn_failed(err);
}

static bool read_fit(hid_t group, gn_fit *fit)
{
    int part = 0, transform = 0, size[2] = {0};
    bool read = gn_h5_get_numbers(group, "part", H5T_NATIVE_INT, 1, &part) &&
                gn_h5_get_numbers(group, "transform", H5T_NATIVE_INT, 1, &transform) &&
                gn_h5_get_numbers(group, "size", H5T_NATIVE_INT, 2, size) &&
                gn_h5_get_numbers(group, "channels", H5T_NATIVE_INT, 1, &fit->channels) &&
                gn_h5_get_numbers(group, "depth", H5T_NATIVE_INT, 1, &fit->depth);
    *fit = (gn_fit){(gn_fit_part)part,           size[1],       size[0],
                    (gn_fit_transform)transform, fit->channels, fit->depth};
    return read && within(part, 0, GN_RIGHT_HALF) && within(transform, 0, GN_FIT_STRETCH) &&
           within(size[0], 0, GN_IMAGE_MAX_SIDE) && within(size[1], 0, GN_IMAGE_MAX_SIDE) &&
           (size[0] == 0) == (size[1] == 0) && within(fit->channels, 1, 4) && fit->channels != 2 &&
           (fit->depth == 8 || fit->depth == 16);
}

static bool read_encoded(gn_dataset *data, int d, hid_t group, int *depth, gn_error *err)
{
    gn_stored_domain *stored = &data->stored[d];
    hid_t array = H5Dopen2(group, "encoded", H5P_DEFAULT);
    hid_t sizes = H5Dopen2(group, "sizes", H5P_DEFAULT);
    int64_t count = gn_h5_shape(sizes).dim[0], bytes = gn_h5_shape(array).dim[0];
    stored->start = direct_offset(array, H5T_NATIVE_UINT8);
    stored->offsets = gn_h5_get_array(group, "offsets", H5T_NATIVE_INT64, count + 1);
    stored->sizes = gn_h5_get_array(group, "sizes", H5T_NATIVE_INT32, 2 * count);
    bool sound = read_fit(group, &stored->fit) && stored->start >= 0 && count > 0 &&
                 stored->offsets && stored->sizes && stored->offsets[0] == 0;
    H5Dclose(sizes);
    H5Dclose(array);

    bool uniform = true;
    for (int64_t i = 0; sound && i < count; i++) {
        const int32_t *size = stored->sizes + 2 * i;
        sound = within(stored->offsets[i + 1], stored->offsets[i] + 1, bytes) &&
                stored->offsets[i + 1] - stored->offsets[i] <= most_item_bytes &&
                within(size[0], 1, GN_IMAGE_MAX_SIDE) && within(size[1], 1, GN_IMAGE_MAX_SIDE);
        uniform &= size[0] == stored->sizes[0] && size[1] == stored->sizes[1];
    }
    if (!sound)
        return fail_damaged(err, "lists of encoded images");
    data->info.domain[d] = (gn_domain_info){count, uniform ? stored->sizes[1] : 0,
                                            uniform ? stored->sizes[0] : 0, stored->fit.channels};
    *depth = stored->fit.depth;
    return true;
}

static bool read_domain(gn_dataset *data, int d, hid_t file, gn_error *err)
{
    gn_dataset_info *info = &data->info;
    gn_stored_domain *stored = &data->stored[d];
    hid_t group = H5Gopen2(file, gn_domain_group(info->domains, d), H5P_DEFAULT);
    int depth = 0;
    if (d == 0)
        info->encoded = !info->foreign && gn_h5_has(group, "encoded");
    if ((info->encoded ? read_encoded : read_raw)(data, d, group, &depth, err)) {
        if (d > 0 && depth != info->depth)
            gn_fail(err, "its /A and /B hold numbers of different types.");
        info->depth = depth;
        if (!info->foreign && gn_h5_has(group, "checksums")) {
            stored->checksums =
                gn_h5_get_array(group, "checksums", H5T_NATIVE_UINT64, info->domain[d].count);
            if (!stored->checksums)
                fail_damaged(err, "checksums");
        }
        info->direct &= stored->start >= 0;
        info->checksummed &= stored->checksums != NULL;
    }
    H5Gclose(group);
    return !gn_failed(err);
}

static bool read_classes(gn_dataset *data, hid_t file, gn_error *err)
{
    int64_t count = data->info.domain[0].count;
    double *values = gn_h5_get_array(file, "labels", H5T_NATIVE_DOUBLE, count);
    if (!values)
        return fail_damaged(err, "labels");
    int width = 0;
    data->classes = GN_NEW(int32_t, count);
    for (int64_t i = 0; i < count && !gn_failed(err); i++) {
        if (values[i] >= 0 && values[i] < MOST_CLASSES && values[i] == floor(values[i]))
            data->classes[i] = (int32_t)values[i];
        else
            gn_fail(err,
                    "image %lld has the label %g. Classes count from 0 to %d; store other "
                    "labels as floats of the shape [N, K].",
                    (long long)i, values[i], MOST_CLASSES - 1);
        width = GN_MAX(width, data->classes[i] + 1);
    }
    free(values);

    hid_t names = H5Dopen2(file, "classes", H5P_DEFAULT);
    int64_t named = gn_h5_shape(names).dim[0];
    H5Dclose(names);
    if (within(named, width, MOST_CLASSES))
        data->class_names = gn_h5_get_strings(file, "classes", named);
    if (data->class_names) {
        width = (int)named;
    } else {
        data->class_names = GN_NEW(char *, width + 1);
        for (int k = 0; k < width; k++)
            data->class_names[k] = gn_format("%d", k);
    }
    data->info.label_width = width;
    return !gn_failed(err);
}

static bool read_labels(gn_dataset *data, hid_t file, gn_error *err)
{
    int64_t count = data->info.domain[0].count;
    hid_t array = H5Dopen2(file, "labels", H5P_DEFAULT), type = H5Dget_type(array);
    gn_dims shape = gn_h5_shape(array);
    H5T_class_t kind = H5Tget_class(type);
    H5Tclose(type);
    H5Dclose(array);
    if (kind != H5T_INTEGER && kind != H5T_FLOAT)
        return gn_fail(err, "its /labels are not numbers. Store each image's class as a number "
                            "from 0, and any names in /classes.");
    int64_t width = shape.rank == 2 ? shape.dim[1] : 1;
    if (!within(shape.rank, 1, 2) || shape.dim[0] != count || !within(width, 1, MOST_CLASSES))
        return gn_fail(err, "it has %lld images, but /labels has the shape %s.", (long long)count,
                       gn_dims_text(shape).s);
    if (shape.rank == 1 || (kind == H5T_INTEGER && width == 1))
        return read_classes(data, file, err);

    data->vectors = gn_h5_get_array(file, "labels", H5T_NATIVE_FLOAT, count * width);
    data->info.label_width = (int)width;
    data->info.label_vectors = true;
    bool sound = data->vectors != NULL;
    for (int64_t i = 0; sound && i < count * width; i++)
        sound = isfinite(data->vectors[i]);
    return sound || fail_damaged(err, "labels");
}

static bool read_kind(gn_dataset_info *info, hid_t file, gn_error *err)
{
    gn_text format = gn_h5_get_text(file, "format");
    int version = 0;
    gn_h5_get_numbers(file, "version", H5T_NATIVE_INT, 1, &version);
    info->foreign = strcmp(format.s, GN_DATASET_FORMAT) != 0;
    if (info->foreign && gn_starts_with(format.s, "ganglion-"))
        return gn_fail(err, "it is a %s, not a data set.", format.s + strlen("ganglion-"));
    if (!info->foreign && version > GN_DATASET_VERSION)
        return gn_fail(err,
                       "it has format version %d, and this program reads up to %d. Update "
                       "Ganglion.",
                       version, GN_DATASET_VERSION);
    bool single = gn_h5_has(file, "images") || (!info->foreign && gn_h5_has(file, "encoded"));
    if (!single && !(gn_h5_has(file, "A") && gn_h5_has(file, "B")))
        return gn_fail(err,
                       "it is an HDF5 file without the array /images, of the shape [N, height, "
                       "width, channels].");
    info->domains = single ? 1 : 2;
    gn_h5_get_numbers(file, "origin", H5T_NATIVE_UINT64, 2, &info->origin);
    return true;
}

bool gn_dataset_read_index(gn_dataset *data, hid_t file, gn_error *err)
{
    gn_dataset_info *info = &data->info;
    info->direct = info->checksummed = true;
    if (!read_kind(info, file, err))
        return false;
    for (int d = 0; d < info->domains; d++)
        if (!read_domain(data, d, file, err))
            return false;
    if (info->domains == 1)
        return !gn_h5_has(file, "labels") || read_labels(data, file, err);

    int paired = 1;
    gn_h5_get_numbers(file, "paired", H5T_NATIVE_INT, 1, &paired);
    info->paired = paired && info->domain[0].count == info->domain[1].count;
    return true;
}
