#include "store/h5.h"

#include <string.h>

#include "cluster/comm_mpi.h"

enum { LZF_FILTER = 32000, LONGEST_STRING = 1 << 12 };

/* A control byte under 32 starts that many literals, plus one. Any other starts a copy: three bits
 * of length, which a further byte extends if all are set, and thirteen of distance. */
size_t gn_lzf_expand(const uint8_t *in, size_t size, uint8_t *out, size_t room)
{
    size_t made = 0;
    for (size_t at = 0; at < size;) {
        size_t control = in[at++], length = control >> 5;
        if (length == 0) {
            if (control >= size - at)
                return 0;
            if (made + control < room)
                memcpy(out + made, in + at, control + 1);
            at += control + 1;
            made += control + 1;
            continue;
        }
        if (size - at < (length == 7 ? 2U : 1U))
            return 0;
        length += 2 + (length == 7 ? in[at++] : 0U);
        size_t distance = ((control & 31) << 8 | in[at++]) + 1;
        if (distance > made)
            return 0;
        for (size_t i = made; i < GN_MIN(made + length, room); i++)
            out[i] = out[i - distance];
        made += length;
    }
    return made;
}

static size_t lzf_filter(unsigned flags, size_t setting_count, const unsigned *settings,
                         size_t size, size_t *room, void **chunk)
{
    (void)setting_count;
    (void)settings;
    size_t length = flags & H5Z_FLAG_REVERSE ? gn_lzf_expand(*chunk, size, NULL, 0) : 0;
    void *out = length ? H5allocate_memory(length, false) : NULL;
    if (!out)
        return 0;
    gn_lzf_expand(*chunk, size, out, length);
    H5free_memory(*chunk);
    *chunk = out;
    *room = length;
    return length;
}

static hid_t file_access(const gn_comm *comm)
{
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_file_locking(access, false, true); /* some cluster file systems have no flock */
    if (comm && comm->size > 1)
        H5Pset_fapl_mpio(access, comm->mpi->world, MPI_INFO_NULL);
    return access;
}

hid_t gn_h5_open_plain(const gn_comm *comm, const char *path)
{
    hid_t access = file_access(comm), file = H5Fopen(path, H5F_ACC_RDONLY, access);
    H5Pclose(access);
    return file;
}

hid_t gn_h5_open(const gn_comm *comm, const char *path)
{
    static const H5Z_class2_t lzf = {H5Z_CLASS_T_VERS,    LZF_FILTER, 0, 1, "lzf",
                                     .filter = lzf_filter};
    H5Zregister(&lzf);
    return gn_h5_open_plain(comm, path);
}

/* Without the times of creation, equal content gives equal files. */
static hid_t timeless(hid_t kind)
{
    hid_t properties = H5Pcreate(kind);
    H5Pset_obj_track_times(properties, false);
    return properties;
}

hid_t gn_h5_create(const gn_comm *comm, const char *path)
{
    hid_t access = file_access(comm);
    H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V18); /* metadata with checksums */
    H5Pset_meta_block_size(access, 0); /* no slack, which no checksum would cover */
    H5Pset_small_data_block_size(access, 0);
    H5Pset_coll_metadata_write(access, comm && comm->size > 1);
    hid_t creation = timeless(H5P_FILE_CREATE);
    hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, creation, access);
    H5Pclose(creation);
    H5Pclose(access);
    return file;
}

hid_t gn_h5_new_group(hid_t file, const char *name)
{
    hid_t creation = timeless(H5P_GROUP_CREATE);
    hid_t group = H5Gcreate2(file, name, H5P_DEFAULT, creation, H5P_DEFAULT);
    H5Pclose(creation);
    return group;
}

bool gn_h5_has(hid_t group, const char *name)
{
    return H5Lexists(group, name, H5P_DEFAULT) > 0;
}

bool gn_h5_put_numbers(hid_t object, const char *name, hid_t type, int count, const void *values)
{
    hid_t space = H5Screate_simple(count > 1, &(hsize_t){(hsize_t)count}, NULL);
    hid_t attribute = H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    bool put = attribute >= 0 && H5Awrite(attribute, type, values) >= 0;
    H5Aclose(attribute);
    H5Sclose(space);
    return put;
}

bool gn_h5_get_numbers(hid_t object, const char *name, hid_t type, int count, void *values)
{
    hid_t attribute = H5Aopen(object, name, H5P_DEFAULT), space = H5Aget_space(attribute);
    bool got =
        H5Sget_simple_extent_npoints(space) == count && H5Aread(attribute, type, values) >= 0;
    H5Sclose(space);
    H5Aclose(attribute);
    return got;
}

hid_t gn_h5_text_type(size_t length)
{
    hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, length);
    H5Tset_strpad(type, length == H5T_VARIABLE ? H5T_STR_NULLTERM : H5T_STR_NULLPAD);
    H5Tset_cset(type, H5T_CSET_UTF8);
    return type;
}

bool gn_h5_put_text(hid_t object, const char *name, const char *text)
{
    hid_t type = gn_h5_text_type(H5T_VARIABLE);
    bool put = gn_h5_put_numbers(object, name, type, 1, (const void *)&text);
    H5Tclose(type);
    return put;
}

/* String `index` of what was read in the stored `type`. HDF5's copy of it is released. */
static char *take_string(hid_t type, void *stored, int64_t index)
{
    if (H5Tis_variable_str(type) <= 0) {
        size_t length = H5Tget_size(type);
        return gn_format("%.*s", (int)length, (char *)stored + (size_t)index * length);
    }
    char *theirs = ((char **)stored)[index], *ours = gn_strdup(theirs ? theirs : "");
    H5free_memory(theirs);
    return ours;
}

static bool is_text(hid_t type)
{
    return H5Tget_class(type) == H5T_STRING && H5Tget_size(type) <= LONGEST_STRING;
}

gn_text gn_h5_get_text(hid_t object, const char *name)
{
    gn_text text = {""};
    char *stored[LONGEST_STRING / sizeof(char *)];
    hid_t attribute = H5Aopen(object, name, H5P_DEFAULT), type = H5Aget_type(attribute);
    if (is_text(type) && gn_h5_get_numbers(object, name, type, 1, (void *)stored)) {
        char *whole = take_string(type, (void *)stored, 0);
        text = gn_textf("%s", whole);
        free(whole);
    }
    H5Tclose(type);
    H5Aclose(attribute);
    return text;
}

gn_dims gn_h5_shape(hid_t array)
{
    hsize_t sides[H5S_MAX_RANK];
    hid_t space = H5Dget_space(array);
    gn_dims shape = {H5Sget_simple_extent_dims(space, sides, NULL)};
    H5Sclose(space);
    for (int i = 0; i < GN_MIN(shape.rank, GN_STORED_MAX_RANK); i++)
        shape.dim[i] = (int64_t)sides[i];
    if (shape.rank < 0 || shape.rank > GN_STORED_MAX_RANK || gn_dims_count(shape) < 0)
        shape = (gn_dims){-1};
    return shape;
}

hid_t gn_h5_new_array(hid_t group, const char *name, hid_t type, gn_dims shape, const void *values)
{
    hsize_t sides[GN_STORED_MAX_RANK];
    for (int i = 0; i < shape.rank; i++)
        sides[i] = (hsize_t)shape.dim[i];
    hid_t layout = timeless(H5P_DATASET_CREATE), links = H5Pcreate(H5P_LINK_CREATE);
    H5Pset_alloc_time(layout, H5D_ALLOC_TIME_EARLY);
    H5Pset_fill_time(layout, H5D_FILL_TIME_NEVER);
    H5Pset_create_intermediate_group(links, true);
    hid_t space = H5Screate_simple(shape.rank, sides, NULL);
    hid_t array = H5Dcreate2(group, name, type, space, links, layout, H5P_DEFAULT);
    if (values && H5Dwrite(array, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) < 0) {
        H5Dclose(array);
        array = H5I_INVALID_HID;
    }
    H5Sclose(space);
    H5Pclose(links);
    H5Pclose(layout);
    return array;
}

bool gn_h5_put_array(hid_t group, const char *name, hid_t type, gn_dims shape, const void *values)
{
    return H5Dclose(gn_h5_new_array(group, name, type, shape, values)) >= 0;
}

void *gn_h5_get_array(hid_t group, const char *name, hid_t type, int64_t count)
{
    hid_t array = H5Dopen2(group, name, H5P_DEFAULT);
    gn_dims shape = gn_h5_shape(array);
    /* The file decides the count, so running out of memory is its fault. */
    void *values = shape.rank >= 0 && gn_dims_count(shape) == count
                       ? calloc((size_t)count + 1, H5Tget_size(type))
                       : NULL;
    if (values && H5Dread(array, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) < 0) {
        free(values);
        values = NULL;
    }
    H5Dclose(array);
    return values;
}

bool gn_h5_put_strings(hid_t group, const char *name, const char *const *strings, int64_t count)
{
    size_t length = 1;
    for (int64_t i = 0; i < count; i++)
        length = GN_MAX(length, strlen(strings[i]));
    char *padded = gn_alloc((size_t)count, length);
    for (int64_t i = 0; i < count; i++)
        memcpy(padded + (size_t)i * length, strings[i], strlen(strings[i]));
    hid_t type = gn_h5_text_type(length);
    bool put = gn_h5_put_array(group, name, type, (gn_dims){1, {count}}, padded);
    H5Tclose(type);
    free(padded);
    return put;
}

char **gn_h5_get_strings(hid_t group, const char *name, int64_t count)
{
    hid_t array = H5Dopen2(group, name, H5P_DEFAULT), type = H5Dget_type(array);
    void *stored = is_text(type) ? gn_h5_get_array(group, name, type, count) : NULL;
    char **strings = stored ? GN_NEW(char *, count + 1) : NULL;
    for (int64_t i = 0; stored && i < count; i++)
        strings[i] = take_string(type, stored, i);
    free(stored);
    H5Tclose(type);
    H5Dclose(array);
    return strings;
}
