/* dataset.c: opening a data set and reading its items. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/files.h"
#include "base/log.h"
#include "cluster/watchdog.h"
#include "image/numbers.h"
#include "store/checkpoint.h"
#include "store/dataset_checksum.h"
#include "store/dataset_file.h"
#include "store/file_kind.h"

enum { CHUNK_CACHE_SLOTS = 100003, CHUNK_CACHE_BYTES = 256 << 20 };

bool gn_dataset_is_hdf5(const char *path)
{
    char start[8] = "";
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is = false;
    /* The signature may follow a user block, as in MATLAB's files. */
    for (int64_t at = 0; !is && at <= 4096; at = GN_MAX(2 * at, 512))
        is = gn_read_at(fd, start, sizeof start, at) && memcmp(start, "\x89HDF\r\n\x1a\n", 8) == 0;
    if (fd >= 0)
        close(fd);
    return is;
}

const gn_dataset_info *gn_dataset_about(const gn_dataset *data)
{
    return &data->info;
}

const char *gn_dataset_path(const gn_dataset *data)
{
    return data->path;
}

void gn_dataset_rename(gn_dataset *data, const char *path)
{
    free(data->path);
    data->path = gn_strdup(path);
}

gn_image gn_dataset_shape(const gn_dataset *data, int domain, int64_t item)
{
    const gn_domain_info *d = &data->info.domain[domain];
    const int32_t *sizes = data->stored[domain].sizes;
    return (gn_image){.width = sizes ? sizes[2 * item + 1] : d->width,
                      .height = sizes ? sizes[2 * item] : d->height,
                      .channels = d->channels,
                      .depth = d->values.depth,
                      .meaning = {.integer = d->values.integer, .bands = d->values.bands}};
}

int64_t gn_dataset_offset(const gn_dataset *data, int domain, int64_t item)
{
    if (data->info.encoded)
        return data->stored[domain].offsets[item];
    gn_image shape = gn_dataset_shape(data, domain, 0);
    return item * (int64_t)gn_image_bytes(&shape);
}

static size_t stored_size(const gn_dataset *data, int domain, int64_t item)
{
    return (size_t)(gn_dataset_offset(data, domain, item + 1) -
                    gn_dataset_offset(data, domain, item));
}

static bool read_through_hdf5(hid_t array, int depth, int64_t item, void *out, gn_error *err)
{
    hsize_t first[4] = {(hsize_t)item}, sides[4];
    hid_t there = H5Dget_space(array);
    int rank = H5Sget_simple_extent_dims(there, sides, NULL);
    sides[0] = 1;
    hid_t here = H5Screate_simple(rank, sides, NULL);
    H5Sselect_hyperslab(there, H5S_SELECT_SET, first, NULL, sides, NULL);
    bool read = H5Dread(array, gn_element_type(depth), here, there, H5P_DEFAULT, out) >= 0;
    H5Sclose(here);
    H5Sclose(there);
    return read || gn_fail(err, "it is damaged, or compressed with other than gzip, szip or lzf");
}

static bool read_planes(const gn_dataset *data, int domain, int64_t item, void *out, gn_error *err)
{
    gn_image shape = gn_dataset_shape(data, domain, item);
    size_t size = (size_t)shape.depth / 8, plane = (size_t)shape.width * (size_t)shape.height;
    gn_number_type type = {shape.depth == 32 ? 'f' : 'u', (int)size};
    char *planes = gn_alloc(gn_image_bytes(&shape), 1);
    bool read = read_through_hdf5(data->stored[domain].array, shape.depth, item, planes, err);
    for (size_t c = 0; read && c < (size_t)shape.channels; c++)
        gn_numbers_to_values(planes + c * plane * size, 1, type, plane, (char *)out + c * size,
                             (size_t)shape.channels);
    free(planes);
    return read;
}

static bool read_stored(const gn_dataset *data, int domain, int64_t item, void *out, gn_error *err)
{
    const gn_stored_domain *stored = &data->stored[domain];
    if (stored->channels_first)
        return read_planes(data, domain, item, out, err);
    if (!data->info.direct)
        return read_through_hdf5(stored->array, data->info.domain[domain].values.depth, item, out,
                                 err);
    int64_t offset = stored->start + gn_dataset_offset(data, domain, item);
    size_t size = stored_size(data, domain, item);
    if (data->memory)
        memcpy(out, data->memory + offset, size);
    return data->memory || gn_read_at(data->fd, out, size, offset) ||
           gn_fail(err, "%s",
                   errno == EIO ? "the file is cut short or unreadable" : strerror(errno));
}

uint64_t gn_item_checksum(const void *bytes, size_t size)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return gn_xxh3_avx2(bytes, size);
#endif
    return XXH3_64bits(bytes, size);
}

bool gn_dataset_fail_item(const gn_dataset *data, int domain, int64_t item, const char *reason,
                          gn_error *err)
{
    return gn_fail(err, "cannot read image %lld%s in %s: %s.", (long long)item,
                   gn_domain_suffix(data->info.domains, domain), data->path, reason);
}

bool gn_dataset_check_item(const gn_dataset *data, int domain, int64_t item, const void *bytes,
                           gn_error *err)
{
    const uint64_t *sums = data->stored[domain].checksums;
    if (!sums || gn_item_checksum(bytes, stored_size(data, domain, item)) == sums[item])
        return true;
    return gn_dataset_fail_item(
        data, domain, item,
        data->info.checksummed
            ? "it is damaged, and does not match its checksum. Pack or copy the file again"
            : "it has changed since the file was opened. Put the file back as it was",
        err);
}

static bool decode_item(const gn_dataset *data, int domain, int64_t item, const void *bytes,
                        void *out, gn_error *err)
{
    const gn_fit *fit = &data->stored[domain].fit;
    gn_image original = {0}, fitted = {0}, shape = gn_dataset_shape(data, domain, item);
    bool read = (data->info.version == 1 ? gn_image_decode_as_0_1_0 : gn_image_decode)(
        bytes, stored_size(data, domain, item), &original, err);
    if (read) {
        fitted = gn_image_fit(&original, fit);
        read = (fitted.width == shape.width && fitted.height == shape.height) ||
               gn_fail(err, "its size is not the listed one");
    }
    if (read)
        memcpy(out, fitted.pixels, gn_image_bytes(&fitted));
    gn_image_free(&fitted);
    gn_image_free(&original);
    return read;
}

bool gn_dataset_read_summing(const gn_dataset *data, int domain, int64_t item, void *pixels,
                             uint64_t *sum, gn_error *err)
{
    GN_ASSERT(domain < data->info.domains && item >= 0 && item < data->info.domain[domain].count);
    size_t size = stored_size(data, domain, item);
    void *bytes = data->info.encoded ? gn_alloc(size, 1) : pixels;
    gn_error cause = {0};
    bool read = read_stored(data, domain, item, bytes, &cause) &&
                (data->memory || gn_dataset_check_item(data, domain, item, bytes, err)) &&
                (!data->info.encoded || decode_item(data, domain, item, bytes, pixels, &cause));
    if (read && sum)
        *sum = gn_item_checksum(bytes, size);
    if (gn_failed(&cause))
        gn_dataset_fail_item(data, domain, item, cause.message, err);
    if (data->info.encoded)
        free(bytes);
    return read;
}

bool gn_dataset_read(const gn_dataset *data, int domain, int64_t item, void *pixels, gn_error *err)
{
    return gn_dataset_read_summing(data, domain, item, pixels, NULL, err);
}

bool gn_dataset_verify(const gn_dataset *data, gn_comm *comm, gn_error *err)
{
    for (int d = 0; d < data->info.domains; d++) {
        int64_t count = data->info.domain[d].count;
        int64_t first = count * comm->rank / comm->size,
                end = count * (comm->rank + 1) / comm->size;
        for (int64_t item = first; item < end && !gn_failed(err); item++) {
            gn_image image = gn_dataset_shape(data, d, item);
            image.pixels = gn_alloc(gn_image_bytes(&image), 1);
            gn_dataset_read(data, d, item, image.pixels, err);
            gn_image_free(&image);
            gn_progress((double)(item - first) / (double)(end - first), "verifying");
        }
    }
    gn_progress_end();
    return gn_comm_agree(comm, err);
}

void gn_dataset_label(const gn_dataset *data, int64_t item, float *label)
{
    int width = data->info.label_width;
    for (int k = 0; k < width; k++)
        label[k] =
            data->vectors ? data->vectors[item * width + k] : (float)(data->classes[item] == k);
}

int gn_dataset_class(const gn_dataset *data, int64_t item)
{
    return data->classes[item];
}

const char *gn_dataset_class_name(const gn_dataset *data, int class_index)
{
    return data->class_names[class_index];
}

static gn_text domain_summary(const gn_domain_info *domain)
{
    const gn_values *values = &domain->values;
    gn_text size = domain->width ? gn_textf("%dx%d", domain->width, domain->height)
                                 : gn_textf("of several sizes");
    gn_text type = gn_textf(", %s from %g to %g", gn_values_type_name(values), values->range.black,
                            values->range.white);
    return gn_textf("%s %s%s, %s, %d channel%s%s", gn_count_text(domain->count).s,
                    values->label_map ? "label map" : "image", domain->count == 1 ? "" : "s",
                    size.s, domain->channels, domain->channels == 1 ? "" : "s",
                    values->depth == 8 && gn_values_span_type(values) ? "" : type.s);
}

char *gn_dataset_summary(const gn_dataset *data)
{
    const gn_dataset_info *info = &data->info;
    gn_text images = domain_summary(&info->domain[0]), labels = {""};
    const char *store = info->encoded ? ", encoded" : "";
    if (info->domains == 2)
        return gn_format("%s; A: %s; B: %s%s", info->paired ? "paired" : "unpaired", images.s,
                         domain_summary(&info->domain[1]).s, store);
    if (info->label_width)
        labels = gn_textf(info->label_vectors ? ", labels of %d numbers" : ", %d classes",
                          info->label_width);
    return gn_format("%s%s%s", images.s, labels.s, store);
}

/* Chunks are read by each rank on its own, and later than any collective close could wait. */
static void keep_arrays_open(gn_dataset *data)
{
    hid_t file = gn_h5_open(NULL, data->path), access = H5Pcreate(H5P_DATASET_ACCESS);
    H5Pset_chunk_cache(access, CHUNK_CACHE_SLOTS, CHUNK_CACHE_BYTES, 1);
    for (int d = 0; d < data->info.domains; d++)
        data->stored[d].array = H5Dopen2(file, data->stored[d].name.s, access);
    H5Pclose(access);
    H5Fclose(file);
}

static bool complete(gn_dataset *data, gn_error *err)
{
    gn_dataset_info *info = &data->info;
    struct stat file = {0};
    fstat(data->fd, &file);
    info->stored_bytes = file.st_size;
    for (int d = 0; info->direct && d < info->domains; d++)
        if (gn_dataset_offset(data, d, info->domain[d].count) >
            file.st_size - data->stored[d].start)
            return gn_fail(err, "%s is cut short. Pack or copy it again.", data->path);
    if (!info->direct)
        keep_arrays_open(data);
    return true;
}

/* One rank looks inside, for all. */
static void check_file(gn_dataset *data, bool look, gn_error *err)
{
    data->fd = open(data->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (data->fd < 0)
        gn_fail(err, "cannot open %s: %s.", data->path, strerror(errno));
    else if (!gn_dataset_is_hdf5(data->path) || (look && gn_is_checkpoint(data->path)))
        gn_fail_wrong_kind(data->path, "a data set", err);
}

static gn_dataset *open_index(gn_comm *comm, const char *path, gn_error *err)
{
    gn_dataset *data = GN_NEW(gn_dataset, 1);
    data->path = gn_strdup(path);
    check_file(data, comm->rank == 0, err);
    if (gn_comm_agree(comm, err)) {
        gn_watchdog_wait_begin();
        hid_t file = gn_h5_open(comm, path);
        if (file < 0)
            gn_fail(err, "%s is cut short or damaged. Make or copy it again.", path);
        else if (!gn_dataset_read_index(data, file, err))
            gn_error_prefix(err, "cannot use %s", path);
        H5Fclose(file);
        gn_watchdog_wait_end();
    }
    if (!gn_failed(err))
        complete(data, err);
    if (gn_comm_agree(comm, err))
        return data;
    gn_dataset_close(data);
    return NULL;
}

gn_dataset *gn_dataset_open(gn_comm *comm, const char *path, gn_error *err)
{
    return gn_dataset_open_with_gaps(comm, path, NULL, err);
}

gn_dataset *gn_dataset_open_with_gaps(gn_comm *comm, const char *path, gn_gaps *gaps, gn_error *err)
{
    gn_dataset *data = open_index(comm, path, err);
    if (data && gn_dataset_scan(data, comm, gaps, err)) {
        gn_dataset_identify(data);
        return data;
    }
    gn_dataset_close(data);
    return NULL;
}

bool gn_dataset_peek(gn_comm *comm, const char *path, gn_dataset_info *info, gn_error *err)
{
    gn_dataset *data = open_index(comm, path, err);
    bool opened = data != NULL;
    *info = opened ? data->info : (gn_dataset_info){0};
    gn_dataset_close(data);
    return opened;
}

void gn_dataset_close(gn_dataset *data)
{
    if (!data)
        return;
    for (gn_stored_domain *stored = data->stored; stored < data->stored + 2; stored++) {
        if (stored->array > 0)
            H5Dclose(stored->array);
        free(stored->checksums);
        free(stored->offsets);
        free(stored->sizes);
    }
    for (char **name = data->class_names; name && *name; name++)
        free(*name);
    if (data->memory)
        munmap((void *)data->memory, data->memory_size);
    if (data->fd >= 0)
        close(data->fd);
    free((void *)data->class_names);
    free(data->classes);
    free(data->vectors);
    free(data->path);
    free(data);
}
