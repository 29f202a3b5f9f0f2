#include "weights/torch_writer.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>

#include "base/files.h"
#include "weights/pickle_opcodes.h"
#include "weights/torch_parts.h"

/* Bytes that grow in memory. */
typedef struct {
    FILE *out;
    char *bytes;
    size_t size;
} stream;

static void open_stream(stream *s)
{
    s->out = open_memstream(&s->bytes, &s->size);
    if (!s->out)
        gn_die("out of memory.");
}

static void close_stream(stream *s)
{
    bool failed = ferror(s->out);
    if (fclose(s->out) != 0 || failed)
        gn_die("out of memory.");
}

static bool save_stream(stream *s, const char *path, gn_error *err)
{
    close_stream(s);
    char *folder = gn_parent_folder(path); /* the originals want theirs in models/NAME and such */
    bool saved = !gn_failed(err) && gn_make_folder(folder, err) &&
                 gn_write_file(path, s->bytes, s->size, err);
    free(folder);
    free(s->bytes);
    return saved;
}

/* Values, in opcodes that torch.load(weights_only=True) takes ---------------------------------- */

static void put(FILE *out, opcode code)
{
    fputc((int)code, out);
}

/* The argument is little-endian. */
static void put_with(FILE *out, opcode code, uint64_t argument, size_t width)
{
    put(out, code);
    fwrite(&argument, width, 1, out);
}

static void put_int(FILE *out, int64_t value)
{
    put_with(out, LONG1, sizeof value, 1);
    fwrite(&value, sizeof value, 1, out);
}

static void put_text(FILE *out, const char *text)
{
    put_with(out, BINUNICODE, strlen(text), 4);
    fputs(text, out);
}

static void put_global(FILE *out, const char *module, const char *name)
{
    fprintf(out, "%c%s\n%s\n", GLOBAL, module, name);
}

static void put_dims(FILE *out, gn_dims dims)
{
    put(out, MARK);
    for (int i = 0; i < dims.rank; i++)
        put_int(out, dims.dim[i]);
    put(out, TUPLE);
}

static void begin_dict(FILE *out)
{
    put(out, EMPTY_DICT);
    put(out, MARK);
}

static void begin_call(FILE *out, const char *module, const char *name)
{
    put_global(out, module, name);
    put(out, MARK);
}

static void end_call(FILE *out)
{
    put(out, TUPLE);
    put(out, REDUCE);
}

/* NOLINTBEGIN(misc-no-recursion): as deep as our own JSON */
static void put_json(FILE *out, const json_t *value);

static void put_members(FILE *out, const json_t *object)
{
    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach ((json_t *)object, key, member) {
        put_text(out, key);
        put_json(out, member);
    }
}

static void put_json(FILE *out, const json_t *value)
{
    if (json_is_object(value)) {
        begin_dict(out);
        put_members(out, value);
        put(out, SETITEMS);
    } else if (json_is_array(value)) {
        put(out, EMPTY_LIST);
        put(out, MARK);
        for (size_t i = 0; i < json_array_size(value); i++)
            put_json(out, json_array_get(value, i));
        put(out, APPENDS);
    } else if (json_is_string(value)) {
        put_text(out, json_string_value(value));
    } else if (json_is_integer(value)) {
        put_int(out, json_integer_value(value));
    } else if (json_is_real(value)) {
        union {
            double real;
            uint64_t bits;
        } number = {json_real_value(value)};
        put_with(out, BINFLOAT, __builtin_bswap64(number.bits), 8);
    } else {
        put(out, json_is_true(value) ? NEWTRUE : json_is_false(value) ? NEWFALSE : NONE);
    }
}
/* NOLINTEND(misc-no-recursion) */

/* Tensors -------------------------------------------------------------------------------------- */

static size_t bytes_of(const gn_host_tensor *tensor)
{
    return (size_t)gn_dims_count(tensor->shape) * gn_stored_size(tensor->type);
}

/* The older container's reference has one more item, a view. */
static void put_reference(FILE *out, const gn_host_tensor *tensor, int key, bool legacy)
{
    put(out, MARK);
    put_text(out, "storage");
    put_global(out, "torch", gn_torch_storage_classes[tensor->type] + strlen("torch."));
    put_text(out, gn_textf("%d", key).s);
    put_text(out, "cpu");
    put_int(out, gn_dims_count(tensor->shape));
    if (legacy)
        put(out, NONE);
    put(out, TUPLE);
    put(out, BINPERSID);
}

static void next_pickle(FILE *out)
{
    put(out, STOP);
    put_with(out, PROTO, 2, 1);
}

/* In a .pkl, a storage is a whole file of the older kind: five pickles, a count, the elements. */
static void put_embedded(FILE *out, const gn_host_tensor *tensor)
{
    const uint64_t magic[] = {GN_TORCH_LEGACY_MAGIC, 0x1950};
    const int64_t version = 1001, count = gn_dims_count(tensor->shape);
    json_t *machine = json_pack("{s:b}", "little_endian", true), *keys = json_pack("[s]", "0");
    stream head;
    open_stream(&head);
    put_with(head.out, PROTO, 2, 1);
    put_with(head.out, LONG1, 10, 1);
    fwrite(magic, 10, 1, head.out);
    next_pickle(head.out);
    put_int(head.out, version);
    next_pickle(head.out);
    put_json(head.out, machine);
    next_pickle(head.out);
    put_reference(head.out, tensor, 0, true);
    next_pickle(head.out);
    put_json(head.out, keys);
    put_with(head.out, STOP, (uint64_t)count, sizeof count);
    close_stream(&head);

    begin_call(out, "torch.storage", "_load_from_bytes");
    put_with(out, BINBYTES8, head.size + bytes_of(tensor), 8);
    fwrite(head.bytes, 1, head.size, out);
    fwrite(tensor->data, 1, bytes_of(tensor), out);
    end_call(out);
    free(head.bytes);
    json_decref(machine);
    json_decref(keys);
}

static gn_dims strides_of(gn_dims shape)
{
    gn_dims strides = shape;
    for (int64_t i = shape.rank - 1, stride = 1; i >= 0; stride *= shape.dim[i--])
        strides.dim[i] = stride;
    return strides;
}

/* Of the tensors whose names begin with `prefix`. In a zip, a storage's key is its index. */
static void put_state_dict(FILE *out, const gn_tensors *tensors, const char *prefix, bool embedded)
{
    begin_call(out, "collections", "OrderedDict");
    end_call(out);
    put(out, MARK);
    GN_EACH (tensor, tensors->list) {
        if (!gn_starts_with(tensor->name, prefix))
            continue;
        put_text(out, tensor->name + strlen(prefix));
        begin_call(out, "torch._utils", "_rebuild_tensor_v2");
        if (embedded)
            put_embedded(out, tensor);
        else
            put_reference(out, tensor, (int)(tensor - tensors->list.at), false);
        put_int(out, 0); /* the offset */
        put_dims(out, tensor->shape);
        put_dims(out, strides_of(tensor->shape));
        put(out, NEWFALSE);   /* requires_grad */
        put(out, EMPTY_DICT); /* hooks */
        end_call(out);
    }
    put(out, SETITEMS);
}

/* The zip -------------------------------------------------------------------------------------- */

static bool add_entry(struct archive *zip, const char *name, const void *bytes, size_t size)
{
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, gn_textf("archive/%s", name).s);
    archive_entry_set_mode(entry, AE_IFREG | 0644);
    archive_entry_set_size(entry, (la_int64_t)size);
    bool added = archive_write_header(zip, entry) == ARCHIVE_OK;
    for (size_t done = 0; added && done < size;) {
        la_ssize_t more = archive_write_data(zip, (const char *)bytes + done, size - done);
        added = more > 0;
        done += (size_t)more;
    }
    archive_entry_free(entry);
    return added;
}

static void put_zip(FILE *out, const stream *pickle, const gn_tensors *tensors, gn_error *err)
{
    const char *options = gn_tensors_metadata(tensors, GN_OPTIONS_METADATA);
    struct archive *zip = archive_write_new();
    archive_write_set_format_zip(zip);
    archive_write_zip_set_compression_store(zip);
    archive_write_set_bytes_per_block(zip, 0);
    bool sound = archive_write_open_FILE(zip, out) == ARCHIVE_OK &&
                 add_entry(zip, "data.pkl", pickle->bytes, pickle->size) &&
                 add_entry(zip, "byteorder", "little", strlen("little")) &&
                 add_entry(zip, "version", "3\n", 2);
    for (int i = 0; sound && i < tensors->list.count; i++)
        sound = add_entry(zip, gn_textf("data/%d", i).s, tensors->list.at[i].data,
                          bytes_of(&tensors->list.at[i]));
    /* Last, so that the end of the file tells whose it is. */
    if (!sound || !add_entry(zip, GN_OPTIONS_METADATA, options, strlen(options)) ||
        archive_write_close(zip) != ARCHIVE_OK)
        gn_fail(err, "cannot make the zip: %s.", archive_error_string(zip));
    archive_write_free(zip);
}

bool gn_torch_write_state(const char *path, const gn_tensors *tensors, const char *key,
                          const json_t *beside, gn_error *err)
{
    stream pickle, file;
    open_stream(&pickle);
    put_with(pickle.out, PROTO, 2, 1);
    if (key) {
        begin_dict(pickle.out);
        put_members(pickle.out, beside);
        put_text(pickle.out, key);
    }
    put_state_dict(pickle.out, tensors, "", false);
    if (key)
        put(pickle.out, SETITEMS);
    put(pickle.out, STOP);
    close_stream(&pickle);

    open_stream(&file);
    put_zip(file.out, &pickle, tensors, err);
    free(pickle.bytes);
    return save_stream(&file, path, err);
}

/* The .pkl ------------------------------------------------------------------------------------- */

/* A pickle's own calls take no keywords, so this is functools.partial(Class, **arguments)(). */
static void put_construction(FILE *out, const gn_torch_network *network)
{
    begin_call(out, "functools", "partial");
    put_global(out, network->module, network->class_name);
    end_call(out);
    put(out, MARK);
    put_global(out, network->module, network->class_name);
    put(out, EMPTY_TUPLE);
    put_json(out, network->arguments);
    put(out, NONE);
    put(out, TUPLE);
    put(out, BUILD);
    put(out, EMPTY_TUPLE);
    put(out, REDUCE);
}

/* Of the module in the memo's first place. */
static void begin_method(FILE *out, const char *name)
{
    begin_call(out, "torch.nn.modules.module", gn_textf("Module.%s", name).s);
    put_with(out, BINGET, 0, 1);
}

static void end_method(FILE *out)
{
    end_call(out);
    put(out, POP);
}

static void put_network(FILE *out, const gn_tensors *tensors, const gn_torch_network *network)
{
    put_construction(out, network);
    put_with(out, BINPUT, 0, 1);
    begin_method(out, "load_state_dict");
    put_state_dict(out, tensors, gn_textf("%s.", network->name).s, true);
    put(out, NEWFALSE); /* strict */
    end_method(out);
    begin_method(out, "eval");
    end_method(out);
    begin_method(out, "requires_grad_");
    put(out, NEWFALSE);
    end_method(out);
}

bool gn_torch_write_networks(const char *path, const gn_tensors *tensors,
                             const gn_torch_network *networks, gn_error *err)
{
    stream file;
    open_stream(&file);
    put_with(file.out, PROTO, 4, 1); /* the first with dots in a global's name */
    begin_dict(file.out);
    put_text(file.out, GN_OPTIONS_METADATA);
    put_text(file.out, gn_tensors_metadata(tensors, GN_OPTIONS_METADATA));
    for (const gn_torch_network *network = networks; network->name; network++) {
        put_text(file.out, network->name);
        put_network(file.out, tensors, network);
    }
    put(file.out, SETITEMS);
    put(file.out, STOP);
    return save_stream(&file, path, err);
}
