#include "store/file_kind.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/software.h"
#include "image/image.h"
#include "store/checkpoint_file.h"
#include "store/dataset_file.h"
#include "store/h5.h"
#include "weights/torch_file.h"
#include "weights/torch_writer.h"

enum { SAMPLE_BYTES = 4096, TAR_MAGIC_AT = 257 };

/* A file's first bytes, or its last. */
typedef struct {
    char bytes[SAMPLE_BYTES];
    size_t size;
} sample;

/* These take string literals, which may hold zeros. */
#define HAS_AT(s, offset, text)                                                                    \
    ((s)->size >= (offset) + sizeof(text) - 1 &&                                                   \
     memcmp((s)->bytes + (offset), text, sizeof(text) - 1) == 0)
#define HAS(s, text) (memmem((s)->bytes, (s)->size, text, sizeof(text) - 1) != NULL)

/* `import` stores the options alone, where a run adds how far it has come. */
static bool is_imported(hid_t file)
{
    hid_t array = H5Dopen2(file, GN_CHECKPOINT_RUN, H5P_DEFAULT), type = H5Dget_type(array);
    size_t size = H5Tget_size(type);
    bool plain = H5Tget_class(type) == H5T_STRING && H5Tis_variable_str(type) == 0 &&
                 gn_h5_shape(array).rank == 0 && size < 1 << 20;
    char *text = GN_NEW(char, plain ? size : 0);
    json_t *run = plain && H5Dread(array, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, text) >= 0
                      ? json_loadb(text, size, 0, NULL)
                      : NULL;
    bool imported = json_object_size(run) == 1 && json_object_get(run, "options");
    json_decref(run);
    free(text);
    H5Tclose(type);
    H5Dclose(array);
    return imported;
}

static gn_file_kind kind_of_hdf5(const char *path)
{
    hid_t file = gn_h5_open_plain(NULL, path);
    if (file < 0)
        return GN_FILE_DAMAGED_HDF5;
    gn_text format = gn_h5_get_text(file, "format");
    gn_file_kind kind = H5Aexists(file, "format") < 0 ? GN_FILE_DAMAGED_HDF5 : GN_FILE_HDF5;
    if (strcmp(format.s, GN_DATASET_FORMAT) == 0)
        kind = GN_FILE_DATASET;
    else if (strcmp(format.s, GN_CHECKPOINT_FORMAT) == 0)
        kind = is_imported(file) ? GN_FILE_IMPORTED : GN_FILE_CHECKPOINT;
    H5Fclose(file);
    return kind;
}

static gn_file_kind kind_of_safetensors(const sample *head)
{
    return HAS(head, "\"ganglion_options\":")                ? GN_FILE_EXPORTED
           : HAS(head, "\"software\":\"" GN_BY_PROJECT "\"") ? GN_FILE_LATENT
           : HAS(head, "\"software\":\"" GN_BY_EVAL "\"")    ? GN_FILE_FEATURES
                                                             : GN_FILE_SAFETENSORS;
}

/* A PNG names its software before the pixels, and the other formats after them. */
static gn_file_kind kind_of_picture(const sample *head, const sample *tail)
{
    if (HAS_AT(head, 8, "WEBP") && HAS(tail, "CreatorTool=\"" GN_BY_GENERATE "\""))
        return GN_FILE_GENERATED;
    if (!HAS_AT(head, 1, "PNG"))
        return HAS(tail, GN_BY_GENERATE "\0")    ? GN_FILE_GENERATED
               : HAS(tail, GN_BY_TRANSLATE "\0") ? GN_FILE_TRANSLATED
               : HAS(tail, GN_BY_PROJECT "\0")   ? GN_FILE_PROJECTED
                                                 : GN_FILE_PICTURE;
    return HAS(head, "tEXtSoftware\0" GN_BY_GENERATE)    ? GN_FILE_GENERATED
           : HAS(head, "tEXtSoftware\0" GN_BY_TRANSLATE) ? GN_FILE_TRANSLATED
           : HAS(head, "tEXtSoftware\0" GN_BY_PROJECT)   ? GN_FILE_PROJECTED
           : HAS(head, "tEXtSoftware\0" GN_BY_GANGLION)  ? GN_FILE_SHEET
                                                         : GN_FILE_PICTURE;
}

static bool is_archive(const sample *head)
{
    return HAS_AT(head, 0, "PK") || HAS_AT(head, 0, "\x1f\x8b") || HAS_AT(head, 0, "BZh") ||
           HAS_AT(head, 1, "7zXZ") || HAS_AT(head, 0, "\x28\xb5\x2f\xfd") ||
           HAS_AT(head, TAR_MAGIC_AT, "ustar");
}

/* PyTorch's zip begins with its pickle. A zip's first header gives the length of the first name. */
static bool is_torch_zip(const sample *head)
{
    enum { LENGTH_AT = 26, NAME_AT = 30 };
    uint16_t length = 0;
    memcpy(&length, head->bytes + LENGTH_AT, sizeof length);
    size_t ending = strlen("/data.pkl");
    return HAS_AT(head, 0, "PK") && length >= ending &&
           HAS_AT(head, NAME_AT + length - ending, "/data.pkl");
}

static gn_file_kind kind_of_contents(const char *path, const sample *head, const sample *tail)
{
    if (HAS_AT(head, 0, "\x89HDF") || HAS_AT(head, 512, "\x89HDF")) /* MATLAB's has a preface */
        return kind_of_hdf5(path);
    if (HAS_AT(head, 4, "\0\0\0\0{"))
        return kind_of_safetensors(head);
    if (HAS_AT(head, 0, "\x08") && HAS_AT(head, 2, "\x12\x08ganglion")) /* version, producer */
        return GN_FILE_EXPORTED_ONNX;
    if (HAS_AT(head, 0, "{\n \"software\": \"" GN_BY_DOCTOR "\""))
        return GN_FILE_DOCTOR_REPORT;
    if (HAS_AT(head, 0, "<!DOCTYPE html>") &&
        HAS(head, "\"generator\" content=\"" GN_BY_COMPARE "\""))
        return GN_FILE_COMPARISON;
    if (HAS_AT(head, 4, "ftyp") &&
        HAS(tail, "data\0\0\0\1\0\0\0\0" GN_BY_GENERATE)) /* an MP4's comment */
        return GN_FILE_GENERATED;
    if (HAS_AT(head, 0, GN_PKL_SIGNATURE) ||
        (is_torch_zip(head) && HAS(tail, "archive/" GN_OPTIONS_METADATA)))
        return GN_FILE_EXPORTED_TORCH;
    if (is_archive(head))
        return is_torch_zip(head) ? GN_FILE_TORCH : GN_FILE_ARCHIVE;
    if (gn_is_torch_file((gn_bytes){head->bytes, head->size}))
        return GN_FILE_TORCH;
    return gn_image_sniff(head->bytes, head->size) ? kind_of_picture(head, tail) : GN_FILE_UNKNOWN;
}

gn_file_kind gn_file_kind_of(const char *path)
{
    struct stat info;
    if (stat(path, &info) != 0)
        return errno == EACCES ? GN_FILE_UNREADABLE : GN_FILE_MISSING;
    if (!S_ISREG(info.st_mode))
        return S_ISDIR(info.st_mode) ? GN_FILE_FOLDER : GN_FILE_SPECIAL;
    if (info.st_size == 0)
        return GN_FILE_EMPTY;
    sample head = {.size = (size_t)GN_MIN(info.st_size, SAMPLE_BYTES)}, tail = head;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool read = fd >= 0 && gn_read_at(fd, head.bytes, head.size, 0) &&
                gn_read_at(fd, tail.bytes, tail.size, info.st_size - (int64_t)tail.size);
    if (fd >= 0)
        close(fd);
    return read ? kind_of_contents(path, &head, &tail) : GN_FILE_UNREADABLE;
}

#define IMPORT_IT "It is for --network, --resume and `ganglion import`."
#define PACK_THEM                                                                                  \
    "`ganglion pack FOLDER data.h5` makes a data set of a folder or archive of images."
#define COPY_AGAIN "If it was copied or downloaded, check that it came whole."
#define USE_IT "It is for --network and --resume."

static const struct {
    const char *text, *advice;
} kinds[] = {
    [GN_FILE_MISSING] = {"missing", "Check the name."},
    [GN_FILE_EMPTY] = {"an empty file", COPY_AGAIN},
    [GN_FILE_FOLDER] = {"a folder", PACK_THEM},
    [GN_FILE_SPECIAL] = {"no ordinary file", "Save what it gives to a file."},
    [GN_FILE_UNREADABLE] = {"a file that cannot be read", "Check its rights."},
    [GN_FILE_UNKNOWN] = {"a file of an unknown kind", COPY_AGAIN},
    [GN_FILE_DATASET] = {"a data set", "It is for --data."},
    [GN_FILE_CHECKPOINT] = {"a run's checkpoint", USE_IT},
    [GN_FILE_IMPORTED] = {"an imported network", USE_IT},
    [GN_FILE_EXPORTED] = {"a safetensors export", IMPORT_IT},
    [GN_FILE_EXPORTED_TORCH] = {"a PyTorch export", IMPORT_IT},
    [GN_FILE_EXPORTED_ONNX] = {"an ONNX export", "Name the network that it was made from."},
    [GN_FILE_LATENT] = {"a latent from `project`", "It is for `ganglion generate --latent`."},
    [GN_FILE_FEATURES] = {"a file of features from `eval`", "It is for other programs."},
    [GN_FILE_DOCTOR_REPORT] = {"a report from `doctor`", "Check the name."},
    [GN_FILE_COMPARISON] = {"a page from `compare`", "Check the name."},
    [GN_FILE_GENERATED] = {"a picture from `generate`", PACK_THEM},
    [GN_FILE_TRANSLATED] = {"a picture from `translate`", PACK_THEM},
    [GN_FILE_PROJECTED] = {"a picture from `project`", PACK_THEM},
    [GN_FILE_SHEET] = {"a sheet of samples", "Check the name."},
    [GN_FILE_HDF5] = {"another program's HDF5 file", "With an array `images`, it is for --data."},
    [GN_FILE_DAMAGED_HDF5] = {"an HDF5 file that is cut short or damaged", COPY_AGAIN},
    [GN_FILE_SAFETENSORS] = {"a safetensors file", IMPORT_IT},
    [GN_FILE_TORCH] = {"a PyTorch file", IMPORT_IT},
    [GN_FILE_ARCHIVE] = {"an archive", PACK_THEM},
    [GN_FILE_PICTURE] = {"a picture", PACK_THEM},
};

const char *gn_file_kind_text(gn_file_kind kind)
{
    return kinds[kind].text;
}

bool gn_fail_wrong_kind(const char *path, const char *wanted, gn_error *err)
{
    gn_file_kind kind = gn_file_kind_of(path);
    if (kind == GN_FILE_DAMAGED_HDF5) /* it may well have been what is wanted */
        return gn_fail(err, "%s is cut short or damaged. %s", path, kinds[kind].advice);
    return gn_fail(err, "%s is %s, not %s. %s", path, kinds[kind].text, wanted, kinds[kind].advice);
}
