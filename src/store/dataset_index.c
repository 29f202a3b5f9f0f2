/* dataset_index.c: reads and checks the structure of a data set. The file may be anyone's. */
#include <math.h>
#include <string.h>

#include "store/dataset_file.h"

enum { MOST_CLASSES = 1 << 20 };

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

/* Numbers of any other type are converted to float. The depth is 0 if they are no numbers. */
static gn_values element_type(hid_t array)
{
    hid_t type = H5Dget_type(array);
    H5T_class_t kind = H5Tget_class(type);
    gn_values values = {.depth = kind == H5T_FLOAT ? 32 : 0};
    if (kind == H5T_INTEGER)
        gn_values_set_type(&values,
                           gn_textf("%sint%d", H5Tget_sign(type) == H5T_SGN_NONE ? "u" : "",
                                    8 * (int)GN_MIN(H5Tget_size(type), 4))
                               .s);
    H5Tclose(type);
    return values;
}

/* BigGAN's files, and others made for PyTorch, are [N, channels, height, width]. */
static bool has_channels_first(gn_dims shape)
{
    const int64_t *side = shape.dim;
    return shape.rank == 4 && side[2] > 4 && side[3] > 4 &&
           (side[1] <= 4 || (side[2] == side[3] && side[1] < side[2]));
}

static bool read_raw_shape(hid_t array, bool foreign, gn_stored_domain *stored,
                           gn_domain_info *domain, gn_error *err)
{
    const char *name = stored->name.s;
    gn_dims shape = gn_h5_shape(array);
    gn_values values = element_type(array);
    if (array < 0)
        return gn_fail(err,
                       "its %s cannot be opened. If a newer HDF5 than %d.%d wrote it, write "
                       "it again without libver=\"latest\".",
                       name, H5_VERS_MAJOR, H5_VERS_MINOR);
    if (shape.rank < 0 || values.depth == 0)
        return gn_fail(err, "its %s is no array of numbers.", name);
    if (shape.rank != 3 && shape.rank != 4)
        return gn_fail(err, "its %s has the shape %s, and must be [N, height, width, channels].",
                       name, gn_dims_text(shape).s);
    /* An array with our name has our order of axes, unless that is absurd. */
    bool told = gn_ends_with(name, "/images") && shape.dim[1] > 4;
    bool first = stored->channels_first = foreign && !told && has_channels_first(shape);
    int64_t height = shape.dim[1 + first], width = shape.dim[2 + first];
    int64_t channels = shape.rank == 3 ? 1 : shape.dim[first ? 1 : 3];
    if (gn_dims_count(shape) == 0)
        return gn_fail(err, "its %s is empty: the shape is %s.", name, gn_dims_text(shape).s);
    if (height > GN_IMAGE_MAX_SIDE || width > GN_IMAGE_MAX_SIDE ||
        channels > GN_IMAGE_MAX_CHANNELS ||
        height * width * channels * (values.depth / 8) > most_item_bytes ||
        shape.dim[0] > INT32_MAX)
        return gn_fail(err,
                       "its %s has the shape %s. The limits are %d pixels a side, %d "
                       "channels and 2 GiB an image.",
                       name, gn_dims_text(shape).s, GN_IMAGE_MAX_SIDE, GN_IMAGE_MAX_CHANNELS);
    values.bands = channels == 2 || channels > 4 || (channels == 4 && values.depth == 32);
    *domain = (gn_domain_info){.count = shape.dim[0],
                               .width = (int)width,
                               .height = (int)height,
                               .channels = (int)channels,
                               .values = values};
    return true;
}

static bool is_set(hid_t object, const char *name)
{
    int value = 0;
    return gn_h5_get_numbers(object, name, H5T_NATIVE_INT, 1, &value) && value;
}

/* Leaves the range empty if it has to be measured. */
static bool read_values(hid_t array, hid_t group, gn_domain_info *domain, gn_error *err)
{
    gn_values *values = &domain->values, named = {0};
    gn_range *range = &values->range;
    if (gn_h5_get_numbers(array, "range", H5T_NATIVE_DOUBLE, 2, range) ||
        gn_h5_get_numbers(group, "range", H5T_NATIVE_DOUBLE, 2, range)) {
        if (!isfinite(range->white - range->black) || range->black >= range->white)
            return gn_fail(err, "its `range` is [%g, %g], and must be [black, white], rising.",
                           range->black, range->white);
    } else if (H5Aexists(array, "range") > 0) {
        return gn_fail(err, "its `range` must be two numbers, [black, white].");
    } else if (values->depth == 8) {
        *range = gn_plain_values(8).range;
    }
    if (gn_values_set_type(&named, gn_h5_get_text(array, "type").s) && named.depth == values->depth)
        values->integer = named.integer;
    values->bands |= is_set(array, "bands");
    values->label_map = is_set(array, "label_map");
    domain->range_measured = is_set(array, "range_measured");
    gn_h5_get_numbers(array, "from", H5T_NATIVE_DOUBLE, 2, &domain->cut_from);
    gn_h5_get_numbers(array, "spread", H5T_NATIVE_DOUBLE, 4, &domain->spread);
    return true;
}

static bool read_raw(gn_dataset *data, int d, hid_t group, gn_error *err)
{
    gn_domain_info *domain = &data->info.domain[d];
    gn_stored_domain *stored = &data->stored[d];
    hid_t array = H5Dopen2(group, stored->name.s, H5P_DEFAULT);
    if (read_raw_shape(array, data->info.foreign, stored, domain, err) &&
        read_values(array, group, domain, err)) {
        H5L_info_t link;
        bool here = H5Lget_info(group, stored->name.s, &link, H5P_DEFAULT) >= 0 &&
                    link.type == H5L_TYPE_HARD; /* a link may lead into another file */
        stored->start = here && !stored->channels_first
                            ? direct_offset(array, gn_element_type(domain->values.depth))
                            : -1;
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
    fit->part = (gn_fit_part)part;
    fit->width = size[1];
    fit->height = size[0];
    fit->transform = (gn_fit_transform)transform;
    fit->label_map = is_set(group, "label_map");
    fit->has_no_data = gn_h5_get_numbers(group, "no_data", H5T_NATIVE_FLOAT, 1, &fit->no_data);
    gn_h5_get_numbers(group, "fill", H5T_NATIVE_FLOAT, 1, &fit->fill);
    bool narrows = gn_h5_get_numbers(group, "from", H5T_NATIVE_DOUBLE, 2, &fit->from);
    return read && within(part, 0, GN_RIGHT_HALF) && within(transform, 0, GN_FIT_STRETCH) &&
           within(size[0], 0, GN_IMAGE_MAX_SIDE) && within(size[1], 0, GN_IMAGE_MAX_SIDE) &&
           (size[0] == 0) == (size[1] == 0) && within(fit->channels, 1, GN_IMAGE_MAX_CHANNELS) &&
           (fit->depth == 8 || fit->depth == 16 || fit->depth == 32) && isfinite(fit->fill) &&
           (!narrows || fit->from.black < fit->from.white);
}

static bool read_encoded(gn_dataset *data, int d, hid_t group, gn_error *err)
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
                within(size[0], 1, GN_IMAGE_MAX_SIDE) && within(size[1], 1, GN_IMAGE_MAX_SIDE) &&
                (int64_t)size[0] * size[1] * stored->fit.channels * (stored->fit.depth / 8) <=
                    most_item_bytes;
        uniform &= size[0] == stored->sizes[0] && size[1] == stored->sizes[1];
    }
    if (!sound)
        return fail_damaged(err, "lists of encoded images");
    int depth = stored->fit.depth;
    data->info.domain[d] =
        (gn_domain_info){.count = count,
                         .width = uniform ? stored->sizes[1] : 0,
                         .height = uniform ? stored->sizes[0] : 0,
                         .channels = stored->fit.channels,
                         .values = depth < 32 ? gn_plain_values(depth) : (gn_values){depth}};
    return read_values(group, group, &data->info.domain[d], err);
}

static bool read_domain(gn_dataset *data, int d, hid_t file, gn_error *err)
{
    gn_dataset_info *info = &data->info;
    gn_stored_domain *stored = &data->stored[d];
    hid_t group = H5Gopen2(file, gn_domain_group(info->domains, d), H5P_DEFAULT);
    if (!*stored->name.s)
        stored->name = gn_textf("%s/images", info->domains == 1 ? "" : gn_domain_group(2, d));
    if (d == 0)
        info->encoded = !info->foreign && gn_h5_has(group, "encoded");
    if ((info->encoded ? read_encoded : read_raw)(data, d, group, err)) {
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

static bool read_classes(gn_dataset *data, hid_t file, const char *name, gn_error *err)
{
    int64_t count = data->info.domain[0].count;
    double *values = gn_h5_get_array(file, name, H5T_NATIVE_DOUBLE, count);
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

static bool read_labels(gn_dataset *data, hid_t file, const char *name, gn_error *err)
{
    int64_t count = data->info.domain[0].count;
    hid_t array = H5Dopen2(file, name, H5P_DEFAULT), type = H5Dget_type(array);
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
        return read_classes(data, file, name, err);

    data->vectors = gn_h5_get_array(file, name, H5T_NATIVE_FLOAT, count * width);
    data->info.label_width = (int)width;
    data->info.label_vectors = true;
    bool sound = data->vectors != NULL;
    for (int64_t i = 0; sound && i < count * width; i++)
        sound = isfinite(data->vectors[i]);
    return sound || fail_damaged(err, "labels");
}

static bool read_kind(gn_dataset *data, hid_t file, gn_error *err)
{
    gn_dataset_info *info = &data->info;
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
    bool two = !single && gn_h5_has(file, "A") && gn_h5_has(file, "B");
    if (!single && !two && !gn_dataset_find_pictures(file, &data->stored[0].name, err))
        return false;
    info->domains = two ? 2 : 1;
    info->version = info->foreign ? 0 : version;
    info->side_by_side = is_set(file, "side_by_side");
    info->held_out = is_set(file, "held_out");
    gn_h5_get_numbers(file, "origin", H5T_NATIVE_UINT64, 2, &info->origin);
    return true;
}

bool gn_dataset_read_index(gn_dataset *data, hid_t file, gn_error *err)
{
    gn_dataset_info *info = &data->info;
    info->direct = info->checksummed = true;
    if (!read_kind(data, file, err))
        return false;
    for (int d = 0; d < info->domains; d++)
        if (!read_domain(data, d, file, err))
            return false;
    if (info->domains == 1) {
        const char *pictures = data->stored[0].name.s;
        gn_text labels = strcmp(pictures, "/images") != 0
                             ? gn_dataset_find_labels(file, pictures, info->domain[0].count)
                             : gn_textf("%s", gn_h5_has(file, "labels") ? "labels" : "");
        return !*labels.s || read_labels(data, file, labels.s, err);
    }

    info->side_by_side |= data->stored[1].fit.part == GN_RIGHT_HALF;
    int paired = 1;
    gn_h5_get_numbers(file, "paired", H5T_NATIVE_INT, 1, &paired);
    info->paired = paired && info->domain[0].count == info->domain[1].count;
    return true;
}
