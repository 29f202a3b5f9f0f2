/* The containers: where the pickle is, and where the storages are. */
#include <archive.h>
#include <archive_entry.h>
#include <locale.h>
#include <string.h>

#include "weights/torch_parts.h"

enum { MOST_STORAGES = 1 << 13, MOST_EXPANSION = 8 };

static const char zip_magic[] = "PK\3\4";

const char *const gn_torch_storage_classes[] = {
    [GN_STORED_F32] = "torch.FloatStorage", [GN_STORED_F64] = "torch.DoubleStorage",
    [GN_STORED_F16] = "torch.HalfStorage",  [GN_STORED_BF16] = "torch.BFloat16Storage",
    [GN_STORED_I32] = "torch.IntStorage",   [GN_STORED_I64] = "torch.LongStorage",
    [GN_STORED_U8] = "torch.ByteStorage",
};

/* Nothing is called, so safety does not rest on this list. But a file that asks for more than
 * data is a program, which its owner should know, and whose weights may be other than they seem. */
static const char *const globals[] = {
    "torch._utils._rebuild_@(tensor?(_v2|_v3)|parameter?(_with_state))",
    "torch.storage._load_from_bytes",
    "torch.@(device|?(b)float[0-9]*|?(u)int[0-9]*|bool)",
    "torch.nn.modules.module.Module.@(load_state_dict|eval|requires_grad_)",
    "torch_utils.persistence._reconstruct_persistent_obj",
    "numpy.@(dtype|ndarray|?(_)core.@(multiarray.@(_reconstruct|scalar)|numeric._frombuffer))",
    "@(builtins|__builtin__).@(?(frozen)set|dict|list|tuple|int|long|float|str|unicode|bool)",
    "@(builtins|__builtin__).@(bytes|bytearray|complex|slice|?(x)range|object)",
    "collections.@(defaultdict|deque)",
    "datetime.@(datetime|date|timedelta)",
    "@(_codecs.encode|copy?(_)reg._reconstructor|functools.partial)",
    /* Classes, in which trainers keep their arguments, paths, schedules and layers. */
    "!(@(os|posix|nt|subprocess|builtins|__builtin__|types|code|ctypes).*|*.[!A-Z]*([!.]))",
    NULL,
};

static bool starts_with(gn_bytes bytes, const char *prefix)
{
    return bytes.size >= strlen(prefix) && memcmp(bytes.at, prefix, strlen(prefix)) == 0;
}

static bool same(gn_bytes a, gn_bytes b)
{
    return a.size == b.size && memcmp(a.at, b.at, a.size) == 0;
}

/* A safetensors header may be as long as a pickle's first bytes spell. */
bool gn_is_torch_file(gn_bytes bytes)
{
    bool safetensors = bytes.size > 8 && memcmp(bytes.at + 4, "\0\0\0\0{", 5) == 0;
    return starts_with(bytes, zip_magic) ||
           (!safetensors && bytes.size > 2 && starts_with(bytes, "\x80") && bytes.at[1] >= 2 &&
            bytes.at[1] <= 5);
}

/* A reference is ("storage", type, key, device, count), and in the older container also a view,
 * which must be none. */
static bool parse_reference(const gn_pickled *reference, gn_stored_type *type, gn_bytes *key)
{
    const gn_pickled *global = gn_pickled_item(reference, 1), *name = gn_pickled_item(reference, 2);
    const gn_pickled *view = gn_pickled_item(reference, 5);
    if (!gn_pickled_is(reference, GN_PICKLED_PERSISTENT) ||
        !gn_pickled_is(global, GN_PICKLED_GLOBAL) || !gn_pickled_is(name, GN_PICKLED_TEXT) ||
        (view && view->kind != GN_PICKLED_NONE))
        return false;
    *key = name->text;
    for (*type = 0; *type <= GN_STORED_U8; ++*type)
        if (strcmp(global->global, gn_torch_storage_classes[*type]) == 0)
            return true;
    return false;
}

bool gn_torch_is_other_storage(const gn_pickled *reference)
{
    const gn_pickled *global = gn_pickled_item(reference, 1);
    bool other = gn_pickled_is(global, GN_PICKLED_GLOBAL);
    for (int type = 0; other && type <= GN_STORED_U8; type++)
        other = strcmp(global->global, gn_torch_storage_classes[type]) != 0;
    return other;
}

static bool add_storage(gn_torch_file *file, gn_bytes key, gn_bytes blob, gn_error *err)
{
    GN_PUSH(file->keys, key);
    GN_PUSH(file->blobs, blob);
    return file->keys.count <= MOST_STORAGES ||
           gn_fail(err, "the file holds far more tensors than any network does.");
}

/* The older container -------------------------------------------------------------------------- */

/* After the magic number come a version, the writing machine, the contents and the storages' keys.
 */
static const gn_pickled *read_legacy_pickles(gn_torch_file *file, gn_bytes *input,
                                             const gn_pickled **keys, gn_error *err)
{
    const gn_pickled *pickles[4];
    for (size_t i = 0; i < GN_COUNT(pickles); i++)
        pickles[i] = gn_unpickle(&file->unpickler, input, err);
    *keys = pickles[3];
    if (gn_pickled_int(gn_pickled_get(pickles[1], "little_endian"), 1) == 0)
        gn_fail(err, "the file comes from a big-endian machine. Save it again on another.");
    return gn_failed(err) ? NULL : pickles[2];
}

/* A count of elements, then the elements. */
static bool take_storage(gn_bytes *input, gn_stored_type type, gn_bytes *blob, gn_error *err)
{
    uint64_t count = UINT64_MAX;
    if (input->size >= sizeof count)
        memcpy(&count, input->at, sizeof count);
    if (count > (input->size - sizeof count) / gn_stored_size(type))
        return gn_fail(err, "the file is cut short. Copy it again.");
    *blob = (gn_bytes){input->at + sizeof count, count * gn_stored_size(type)};
    *input = (gn_bytes){blob->at + blob->size, input->size - sizeof count - blob->size};
    return true;
}

/* Only the references tell a storage's element size, and so where the next storage begins. */
static bool read_legacy(gn_torch_file *file, gn_bytes input, gn_error *err)
{
    const gn_pickled *keys = NULL;
    file->root = read_legacy_pickles(file, &input, &keys, err);
    GN_LIST(const gn_pickled *) references = {0};
    GN_EACH (value, file->unpickler.values)
        if ((*value)->kind == GN_PICKLED_PERSISTENT && references.count < 2 * MOST_STORAGES)
            GN_PUSH(references, *value);

    for (int i = 0; gn_pickled_item(keys, i) && !gn_failed(err); i++) {
        const gn_pickled *wanted = gn_pickled_item(keys, i);
        gn_stored_type type = GN_STORED_F32;
        gn_bytes key = {0}, blob = {0};
        bool found = false;
        for (int r = 0; r < references.count && !found && wanted->kind == GN_PICKLED_TEXT; r++)
            found = parse_reference(references.at[r], &type, &key) && same(key, wanted->text);
        if (!found)
            gn_fail(err, "the list of storages is damaged, or has one of an unsupported kind.");
        else if (take_storage(&input, type, &blob, err))
            add_storage(file, key, blob, err);
    }
    free(references.at);
    return !gn_failed(err);
}

static bool read_pickles(gn_torch_file *file, gn_bytes input, gn_error *err)
{
    file->root = gn_unpickle(&file->unpickler, &input, err);
    bool legacy = (uint64_t)gn_pickled_int(file->root, 0) == GN_TORCH_LEGACY_MAGIC;
    return legacy ? read_legacy(file, input, err) : file->root != NULL;
}

/* The zip -------------------------------------------------------------------------------------- */

static bool zip_failed(struct archive *zip, gn_error *err)
{
    const char *reason = archive_error_string(zip);
    return gn_fail(err, "the zip is damaged or cut short (%.*s). Copy it again.",
                   reason ? (int)strcspn(reason, "\n") : 9, reason ? reason : "no reason");
}

/* Entries share one top folder, of any name. */
static bool read_entry(gn_torch_file *file, struct archive *zip, struct archive_entry *entry,
                       gn_bytes *pickle, int64_t *room, gn_error *err)
{
    const char *path = archive_entry_pathname(entry), *name = path ? strchr(path, '/') : NULL;
    if (name && strcmp(name, "/constants.pkl") == 0)
        return gn_fail(err, "this is a TorchScript program, not plain weights. Save the network's "
                            "state_dict() instead. In place of NVIDIA's inception-2015-12-05.pt, "
                            "take pytorch-fid's pt_inception-2015-12-05-6726825d.pth.");
    bool options = name && strcmp(name, "/" GN_OPTIONS_METADATA) == 0;
    if (!name || (!gn_starts_with(name, "/data") && strcmp(name, "/byteorder") != 0 && !options))
        return true;
    int64_t size = archive_entry_size(entry);
    if (size < 0 || size > *room)
        return gn_fail(err, "the zip claims to hold far more than its size allows.");
    *room -= size;

    char *own_name = gn_strdup(name), *data = GN_NEW(char, size + 1);
    GN_PUSH(file->buffers, own_name);
    GN_PUSH(file->buffers, data);
    /* Asking for one byte more reaches the entry's end, where its CRC is checked. */
    if (archive_read_data(zip, data, (size_t)size + 1) != size)
        return zip_failed(zip, err);
    gn_bytes blob = {data, (size_t)size};
    if (strcmp(name, "/data.pkl") == 0)
        *pickle = blob;
    if (options)
        file->options = blob;
    if (strcmp(name, "/byteorder") == 0 && !starts_with(blob, "little"))
        return gn_fail(err, "the file comes from a big-endian machine. Save it again on another.");
    const size_t folder = strlen("/data/");
    return !gn_starts_with(name, "/data/") ||
           add_storage(file, (gn_bytes){own_name + folder, strlen(name) - folder}, blob, err);
}

static bool read_zip(gn_torch_file *file, gn_bytes input, gn_error *err)
{
    /* In the C locale libarchive drops names that are not ASCII. */
    locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0),
             before = uselocale(unicode);
    struct archive *zip = archive_read_new();
    archive_read_support_format_zip_seekable(zip);
    gn_bytes pickle = {0};
    int64_t room = MOST_EXPANSION * file->size;
    int status = archive_read_open_memory(zip, input.at, input.size);
    for (struct archive_entry *entry = NULL; !gn_failed(err) && status != ARCHIVE_EOF;) {
        if (status < ARCHIVE_WARN)
            zip_failed(zip, err);
        else if (!entry || read_entry(file, zip, entry, &pickle, &room, err))
            status = archive_read_next_header(zip, &entry);
    }
    archive_read_free(zip);
    uselocale(before);
    if (unicode)
        freelocale(unicode);
    if (!pickle.at)
        return gn_fail(err, "this zip has no data.pkl, so PyTorch did not write it.");
    file->root = gn_unpickle(&file->unpickler, &pickle, err);
    return file->root != NULL;
}

/* Either --------------------------------------------------------------------------------------- */

/* In a .pkl each storage is a whole file of the older kind, holding just that storage. */
static bool read_embedded(gn_torch_file *file, const gn_pickled *bytes, gn_torch_storage *storage,
                          gn_error *err)
{
    gn_bytes input = bytes->text, key = {0};
    const gn_pickled *keys = NULL;
    gn_unpickle(&file->unpickler, &input, err);
    return parse_reference(read_legacy_pickles(file, &input, &keys, err), &storage->type, &key) &&
           take_storage(&input, storage->type, &storage->bytes, err);
}

static bool look_up(const gn_torch_file *file, const gn_pickled *reference,
                    gn_torch_storage *storage)
{
    gn_bytes key = {0};
    if (!parse_reference(reference, &storage->type, &key))
        return false;
    for (int i = 0; i < file->keys.count; i++)
        if (same(file->keys.at[i], key)) {
            storage->bytes = file->blobs.at[i];
            return true;
        }
    return false;
}

bool gn_torch_find_storage(gn_torch_file *file, const gn_pickled *reference,
                           gn_torch_storage *storage, gn_error *err)
{
    const gn_pickled *bytes = gn_pickled_item(reference, 0);
    bool embedded = gn_pickled_calls(reference, "torch.storage._load_from_bytes") &&
                    gn_pickled_is(bytes, GN_PICKLED_TEXT);
    return (embedded ? read_embedded(file, bytes, storage, err)
                     : look_up(file, reference, storage)) ||
           gn_fail(err, "its storage is missing, or of an unsupported kind.");
}

gn_torch_file *gn_torch_open(gn_bytes bytes, gn_error *err)
{
    gn_torch_file *file = GN_NEW(gn_torch_file, 1);
    *file = (gn_torch_file){{globals}, .size = (int64_t)bytes.size};
    if (starts_with(bytes, zip_magic) ? read_zip(file, bytes, err) : read_pickles(file, bytes, err))
        return file;
    gn_torch_close(file);
    return NULL;
}

void gn_torch_close(gn_torch_file *file)
{
    if (!file)
        return;
    gn_unpickler_free(&file->unpickler);
    GN_EACH (buffer, file->buffers)
        free(*buffer);
    free(file->buffers.at);
    free(file->blobs.at);
    free(file->keys.at);
    free(file);
}

const gn_pickled *gn_torch_root(const gn_torch_file *file)
{
    return file->root;
}
