#include "weights/safetensors.h"

#include <string.h>

#include "base/files.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "weight files are little-endian");

enum { MOST_HEADER_BYTES = 16 << 20 };

static const char metadata_key[] = "__metadata__";
static const char *const type_names[] = {
    [GN_STORED_F32] = "F32",   [GN_STORED_F64] = "F64", [GN_STORED_F16] = "F16",
    [GN_STORED_BF16] = "BF16", [GN_STORED_I32] = "I32", [GN_STORED_I64] = "I64",
    [GN_STORED_U8] = "U8"};

/* The bytes after the header, and how many of them no tensor has claimed yet. */
typedef struct {
    const char *bytes;
    int64_t size, unclaimed;
} body;

static bool parse_shape(const json_t *sides, gn_dims *shape)
{
    if (!json_is_array(sides) || json_array_size(sides) > GN_STORED_MAX_RANK)
        return false;
    shape->rank = (int)json_array_size(sides);
    for (int i = 0; i < shape->rank; i++) {
        const json_t *side = json_array_get(sides, (size_t)i);
        shape->dim[i] = json_is_integer(side) ? json_integer_value(side) : -1;
    }
    return gn_dims_count(*shape) >= 0;
}

static bool parse_tensor(const char *name, json_t *entry, body *data, gn_tensors *out,
                         gn_error *err)
{
    const char *type_name = NULL;
    json_t *sides = NULL;
    json_int_t begin = 0, end = 0;
    gn_dims shape = {0};
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &type_name, "shape", &sides,
                    "data_offsets", &begin, &end) != 0 ||
        !parse_shape(sides, &shape))
        return gn_fail(err, "the header's entry for %.200s is damaged.", name);

    size_t type = 0;
    while (type < GN_COUNT(type_names) && strcmp(type_names[type], type_name) != 0)
        type++;
    if (type == GN_COUNT(type_names))
        return gn_fail(err, "%.200s has the unsupported type %.20s. Save it as F32.", name,
                       type_name);

    int64_t bytes = gn_dims_count(shape) * (int64_t)gn_stored_size((gn_stored_type)type);
    if (end > data->size)
        return gn_fail(err, "the file ends inside %.200s. Copy it again.", name);
    if (begin < 0 || begin > end || end - begin != bytes || bytes > data->unclaimed)
        return gn_fail(err,
                       "the place of %.200s does not fit its shape %s, so the file is damaged.",
                       name, gn_dims_text(shape).s);
    data->unclaimed -= bytes;
    gn_tensors_add(out, name, (gn_stored_type)type, shape, data->bytes + begin);
    return true;
}

static void parse_metadata(json_t *metadata, gn_tensors *out)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (metadata, key, value)
        if (json_is_string(value))
            gn_tensors_set_metadata(out, key, json_string_value(value));
}

bool gn_safetensors_parse(const void *bytes, size_t size, gn_tensors *out, gn_error *err)
{
    uint64_t length = 0;
    if (size >= sizeof length)
        memcpy(&length, bytes, sizeof length);
    if (length == 0 || length > size - sizeof length || length > MOST_HEADER_BYTES)
        return gn_fail(err, "this is no safetensors file, or it is cut short.");

    const char *text = (const char *)bytes + sizeof length;
    json_t *header = json_loadb(text, length, JSON_REJECT_DUPLICATES, NULL), *entry = NULL;
    bool sound = json_is_object(header) || gn_fail(err, "the safetensors header is damaged.");

    int64_t rest = (int64_t)(size - sizeof length - length);
    body data = {text + length, rest, rest};
    const char *name = NULL;
    json_object_foreach (header, name, entry) {
        if (strcmp(name, metadata_key) == 0)
            parse_metadata(entry, out);
        else
            sound = sound && parse_tensor(name, entry, &data, out, err);
    }
    json_decref(header);
    if (!sound)
        gn_tensors_free(out);
    return sound;
}

bool gn_safetensors_read(const char *path, gn_tensors *out, gn_error *err)
{
    size_t size = 0;
    void *bytes = gn_read_file(path, &size, err);
    bool read =
        bytes && (gn_safetensors_parse(bytes, size, out, err) || gn_error_prefix(err, "%s", path));
    free(bytes);
    return read;
}

static size_t tensor_bytes(const gn_host_tensor *tensor)
{
    return (size_t)gn_dims_count(tensor->shape) * gn_stored_size(tensor->type);
}

static char *make_header(const gn_tensors *tensors, size_t *body_size)
{
    json_t *header = json_object();
    if (tensors->metadata)
        json_object_set(header, metadata_key, tensors->metadata);
    GN_EACH (tensor, tensors->list) {
        json_t *sides = json_array();
        for (int i = 0; i < tensor->shape.rank; i++)
            json_array_append_new(sides, json_integer(tensor->shape.dim[i]));
        json_int_t begin = (json_int_t)*body_size;
        *body_size += tensor_bytes(tensor);
        json_object_set_new(header, tensor->name,
                            json_pack("{s:s, s:o, s:[II]}", "dtype", type_names[tensor->type],
                                      "shape", sides, "data_offsets", begin,
                                      (json_int_t)*body_size));
    }
    char *text = json_dumps(header, JSON_COMPACT);
    json_decref(header);
    return text;
}

bool gn_safetensors_write(const char *path, const gn_tensors *tensors, gn_error *err)
{
    size_t body_size = 0;
    char *header = make_header(tensors, &body_size);
    uint64_t length = (uint64_t)gn_round_up((int64_t)strlen(header), 8); /* aligns the body */
    size_t size = sizeof length + length + body_size;
    char *bytes = gn_alloc(size + 1, 1), *next = bytes + sizeof length;
    memcpy(bytes, &length, sizeof length);
    next += snprintf(next, length + 1, "%-*s", (int)length, header);
    GN_EACH (tensor, tensors->list)
        next = mempcpy(next, tensor->data, tensor_bytes(tensor));
    bool written = gn_write_file(path, bytes, size, err);
    free(bytes);
    free(header);
    return written;
}
