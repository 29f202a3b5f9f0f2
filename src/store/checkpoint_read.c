/* Rank 0 alone reads the index through HDF5, which spares a shared file system a thousand small
 * reads per rank. The tensors are contiguous, so every rank then reads them with pread. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "store/checkpoint_file.h"
#include "store/file_kind.h"
#include "store/h5.h"

struct gn_checkpoint {
    char *path;
    int fd;
    GN_LIST(gn_checkpoint_tensor) tensors;
    gn_checkpoint_tensor text;
    json_t *run;
    gn_tensors held; /* where there is no file; a tensor's offset is then its index here */
};

static bool says_checkpoint(hid_t file)
{
    return strcmp(gn_h5_get_text(file, "format").s, GN_CHECKPOINT_FORMAT) == 0;
}

bool gn_is_checkpoint(const char *path)
{
    hid_t file = gn_h5_open_plain(NULL, path);
    bool is = file >= 0 && says_checkpoint(file);
    H5Fclose(file);
    return is;
}

static bool describe(hid_t array, bool is_text, gn_checkpoint_tensor *tensor)
{
    hid_t type = H5Dget_type(array);
    tensor->shape = gn_h5_shape(array);
    tensor->count = is_text ? (int64_t)H5Tget_size(type) / 4 : gn_dims_count(tensor->shape);
    tensor->offset = tensor->count == 0 ? 0 : (int64_t)H5Dget_offset(array);
    bool sound = tensor->shape.rank >= 0 && (is_text || H5Tequal(type, H5T_IEEE_F32LE) > 0);
    H5Tclose(type);
    return sound &&
           gn_h5_get_numbers(array, GN_CHECKPOINT_SUM, H5T_NATIVE_UINT64, 1, &tensor->checksum);
}

static bool lies_within(int fd, const gn_checkpoint_tensor *tensor)
{
    struct stat info;
    return fstat(fd, &info) == 0 && tensor->count >= 0 && tensor->offset >= 0 &&
           tensor->offset <= info.st_size - tensor->count * 4;
}

static herr_t visit_link(hid_t root, const char *name, const H5L_info_t *link, void *context)
{
    gn_checkpoint *checkpoint = context;
    if (link->type != H5L_TYPE_HARD || strlen(name) >= sizeof(gn_text))
        return -1;
    hid_t object = H5Oopen(root, name, H5P_DEFAULT);
    bool sound = object >= 0;
    if (sound && H5Iget_type(object) == H5I_DATASET) {
        bool is_text = strcmp(name, GN_CHECKPOINT_RUN) == 0;
        gn_checkpoint_tensor tensor = {gn_textf("%s", name)};
        sound = describe(object, is_text, &tensor) && lies_within(checkpoint->fd, &tensor);
        if (is_text)
            checkpoint->text = tensor;
        else
            GN_PUSH(checkpoint->tensors, tensor);
    }
    H5Oclose(object);
    return sound ? 0 : -1;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const gn_checkpoint_tensor *)a)->name.s,
                  ((const gn_checkpoint_tensor *)b)->name.s);
}

/* Gives false for a later version, whose contents we cannot judge. */
static bool read_index(gn_checkpoint *checkpoint, gn_error *err)
{
    const char *path = checkpoint->path;
    int version = 0;
    hid_t file = gn_h5_open_plain(NULL, path);
    if (file < 0 || !says_checkpoint(file))
        gn_fail_wrong_kind(path, "a checkpoint or imported network", err);
    else if (!gn_h5_get_numbers(file, "version", H5T_NATIVE_INT, 1, &version))
        gn_fail(err, "%s is damaged: its format version cannot be read.", path);
    else if (version > GN_CHECKPOINT_VERSION)
        gn_fail(err, "%s has format version %d, and this program reads up to %d. Update Ganglion.",
                path, version, GN_CHECKPOINT_VERSION);
    else if (H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, visit_link, checkpoint) < 0)
        gn_fail(err, "%s is damaged: its list of tensors cannot be read.", path);
    else if (checkpoint->tensors.at)
        qsort(checkpoint->tensors.at, (size_t)checkpoint->tensors.count,
              sizeof *checkpoint->tensors.at, by_name);
    H5Fclose(file);
    return version <= GN_CHECKPOINT_VERSION;
}

static void share_index(gn_comm *comm, gn_checkpoint *checkpoint)
{
    gn_comm_broadcast(comm, &checkpoint->text, sizeof checkpoint->text, 0);
    gn_comm_broadcast(comm, &checkpoint->tensors.count, sizeof checkpoint->tensors.count, 0);
    size_t bytes = (size_t)checkpoint->tensors.count * sizeof(gn_checkpoint_tensor);
    checkpoint->tensors.at = gn_realloc(checkpoint->tensors.at, bytes, 1);
    gn_comm_broadcast(comm, checkpoint->tensors.at, bytes, 0);
}

/* Gives whether the bytes could be read. */
static bool read_run(gn_checkpoint *checkpoint, gn_error *err)
{
    const gn_checkpoint_tensor *text = &checkpoint->text;
    float *words = GN_NEW(float, text->count);
    bool read = gn_checkpoint_read(checkpoint, text, 0, text->count, words, err);
    if (read && gn_checksum_words(words, 0, text->count) == text->checksum)
        checkpoint->run = json_loadb((const char *)words, (size_t)text->count * 4, 0, NULL);
    if (!json_is_object(checkpoint->run))
        gn_fail(err, "%s is damaged: %s does not match its checksum.", checkpoint->path,
                GN_CHECKPOINT_RUN);
    free(words);
    return read;
}

/* `legible` ends as false on a rank that failed for a reason other than bad contents. */
static gn_checkpoint *open_file(gn_comm *comm, const char *path, bool *legible, gn_error *err)
{
    gn_checkpoint *checkpoint = GN_NEW(gn_checkpoint, 1);
    checkpoint->path = gn_strdup(path);
    checkpoint->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat info;
    if (checkpoint->fd < 0 || fstat(checkpoint->fd, &info) != 0)
        *legible = gn_fail(err, "cannot open %s: %s.", path, strerror(errno));
    else if (!S_ISREG(info.st_mode))
        *legible = gn_fail(err, "%s is not a file.", path);
    else
        *legible = comm->rank > 0 || read_index(checkpoint, err);
    if (gn_comm_agree(comm, err)) {
        share_index(comm, checkpoint);
        *legible = read_run(checkpoint, err);
    }
    if (gn_comm_agree(comm, err))
        return checkpoint;
    gn_checkpoint_close(checkpoint);
    return NULL;
}

static bool verify(gn_comm *comm, const gn_checkpoint *checkpoint, bool *legible, gn_error *err)
{
    for (int i = comm->rank; i < checkpoint->tensors.count && !gn_failed(err); i += comm->size) {
        gn_tensor_health health =
            gn_checkpoint_check_tensor(checkpoint->fd, &checkpoint->tensors.at[i], err);
        *legible = health != GN_TENSOR_UNREAD;
        if (health != GN_TENSOR_SOUND)
            gn_error_prefix(err, "%s%s", checkpoint->path, *legible ? " is damaged" : "");
    }
    return gn_comm_agree(comm, err);
}

gn_checkpoint *gn_checkpoint_open(gn_comm *comm, const char *path, gn_error *err)
{
    return open_file(comm, path, &(bool){0}, err);
}

bool gn_checkpoint_verify(gn_comm *comm, const gn_checkpoint *checkpoint, gn_error *err)
{
    return verify(comm, checkpoint, &(bool){0}, err);
}

gn_checkpoint *gn_checkpoint_try(gn_comm *comm, const char *path, bool *damaged, gn_error *err)
{
    bool legible = true;
    gn_checkpoint *checkpoint = open_file(comm, path, &legible, err);
    if (checkpoint && verify(comm, checkpoint, &legible, err))
        return checkpoint;
    gn_checkpoint_close(checkpoint);
    int64_t to_all = legible;
    gn_comm_reduce_ints(comm, &to_all, 1, GN_COMM_MIN);
    *damaged = to_all != 0;
    return NULL;
}

gn_checkpoint *gn_checkpoint_in_memory(const char *path, gn_tensors *tensors, json_t *options)
{
    gn_checkpoint *checkpoint = GN_NEW(gn_checkpoint, 1);
    *checkpoint = (gn_checkpoint){.path = gn_strdup(path),
                                  .fd = -1,
                                  .run = json_pack("{s:O}", "options", options),
                                  .held = *tensors};
    GN_EACH (tensor, tensors->list)
        GN_PUSH(checkpoint->tensors, {.name = gn_textf("%s", tensor->name),
                                      .shape = tensor->shape,
                                      .count = gn_dims_count(tensor->shape),
                                      .offset = tensor - tensors->list.at});
    if (checkpoint->tensors.at)
        qsort(checkpoint->tensors.at, (size_t)checkpoint->tensors.count,
              sizeof *checkpoint->tensors.at, by_name);
    *tensors = (gn_tensors){0};
    return checkpoint;
}

void gn_checkpoint_close(gn_checkpoint *checkpoint)
{
    if (!checkpoint)
        return;
    if (checkpoint->fd >= 0)
        close(checkpoint->fd);
    json_decref(checkpoint->run);
    gn_tensors_free(&checkpoint->held);
    free(checkpoint->tensors.at);
    free(checkpoint->path);
    free(checkpoint);
}

const char *gn_checkpoint_path(const gn_checkpoint *checkpoint)
{
    return checkpoint->path;
}

const json_t *gn_checkpoint_run(const gn_checkpoint *checkpoint)
{
    return checkpoint->run;
}

int64_t gn_checkpoint_images(const gn_checkpoint *checkpoint)
{
    return json_integer_value(json_object_get(checkpoint->run, "images"));
}

const gn_checkpoint_tensor *gn_checkpoint_at(const gn_checkpoint *checkpoint, int index)
{
    return index < checkpoint->tensors.count ? &checkpoint->tensors.at[index] : NULL;
}

const gn_checkpoint_tensor *gn_checkpoint_find(const gn_checkpoint *checkpoint, const char *name)
{
    gn_checkpoint_tensor key = {gn_textf("%s", name)};
    return bsearch(&key, checkpoint->tensors.at, (size_t)checkpoint->tensors.count, sizeof key,
                   by_name);
}

bool gn_checkpoint_read(const gn_checkpoint *checkpoint, const gn_checkpoint_tensor *tensor,
                        int64_t begin, int64_t end, float *out, gn_error *err)
{
    GN_ASSERT(0 <= begin && begin <= end && end <= tensor->count);
    if (checkpoint->fd < 0) {
        const float *values = checkpoint->held.list.at[tensor->offset].data;
        memcpy(out, values + begin, (size_t)(end - begin) * sizeof *out);
        return true;
    }
    return gn_read_at(checkpoint->fd, out, (size_t)(end - begin) * 4, tensor->offset + begin * 4) ||
           gn_fail(err, "cannot read %s from %s: %s.", tensor->name.s, checkpoint->path,
                   strerror(errno));
}
