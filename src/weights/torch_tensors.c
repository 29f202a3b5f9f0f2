/* From a PyTorch file's dicts and modules to dense named tensors. */
#include <ctype.h>
#include <string.h>

#include "weights/torch_parts.h"

/* Values are shared, so a small file can describe an endless tree or a vast tensor. Honest files
 * name a storage a few times at most. */
enum { MOST_VISITS = 1 << 20, MOST_TENSORS = 1 << 13, MOST_NAME = 150, MOST_EXPANSION = 16 };

static const char *const module_dicts[] = {"_parameters", "_buffers", "_modules"};

typedef struct {
    gn_torch_file *file;
    gn_tensors *out;
    gn_error *err;
    int64_t visits_left, bytes_left;
} walk;

typedef struct {
    gn_dims shape, strides;
    int64_t offset;
} view;

static bool has_source(const gn_pickled *value)
{
    return gn_pickled_calls(value, "torch_utils.persistence._reconstruct_persistent_obj");
}

static bool is_module(const gn_pickled *value)
{
    return has_source(value) ||
           (gn_pickled_is(value, GN_PICKLED_CALL) && gn_ends_with(value->global, ".*"));
}

static const gn_pickled *attributes(const gn_pickled *module)
{
    const gn_pickled *first = gn_pickled_item(module, 0);
    return has_source(module) ? gn_pickled_get(first, "state") : first;
}

static bool parse_dims(const gn_pickled *tuple, gn_dims *dims)
{
    if (!gn_pickled_is(tuple, GN_PICKLED_LIST) || tuple->items.count > GN_STORED_MAX_RANK)
        return false;
    dims->rank = tuple->items.count;
    for (int i = 0; i < dims->rank; i++) {
        dims->dim[i] = gn_pickled_int(tuple->items.at[i], -1);
        if (dims->dim[i] < 0)
            return false;
    }
    return true;
}

static bool stays_within(const view *v, int64_t elements)
{
    if (gn_dims_count(v->shape) == 0)
        return true;
    int64_t room = v->offset < 0 ? -1 : elements - 1 - v->offset;
    for (int i = 0; i < v->shape.rank && room >= 0; i++) {
        int64_t steps = v->shape.dim[i] - 1;
        room =
            steps > 0 && v->strides.dim[i] > room / steps ? -1 : room - steps * v->strides.dim[i];
    }
    return room >= 0;
}

/* Copies runs of elements that are adjacent in the storage: for most tensors, one run. */
static void gather(const view *v, const char *storage, int64_t width, char *out)
{
    int outer = v->shape.rank;
    int64_t count = gn_dims_count(v->shape), run = 1;
    while (outer > 0 && (v->shape.dim[outer - 1] == 1 || v->strides.dim[outer - 1] == run))
        run *= v->shape.dim[--outer];
    for (int64_t done = 0; done < count; done += run) {
        int64_t source = v->offset, rest = done / run;
        for (int i = outer - 1; i >= 0; i--) {
            GN_ASSERT(v->shape.dim[i] > 0);
            source += rest % v->shape.dim[i] * v->strides.dim[i];
            rest /= v->shape.dim[i];
        }
        memcpy(out + done * width, storage + source * width, (size_t)(run * width));
    }
}

/* The arguments begin (storage, offset, shape, strides), in elements. */
static bool add_tensor(walk *w, const gn_pickled *call, const char *name)
{
    gn_torch_storage storage = {0};
    if (!gn_torch_find_storage(w->file, gn_pickled_item(call, 0), &storage, w->err))
        return gn_error_prefix(w->err, "%s", name);
    int64_t width = (int64_t)gn_stored_size(storage.type);
    view v = {.offset = gn_pickled_int(gn_pickled_item(call, 1), -1)};
    if (!parse_dims(gn_pickled_item(call, 2), &v.shape) ||
        !parse_dims(gn_pickled_item(call, 3), &v.strides) || v.shape.rank != v.strides.rank ||
        gn_dims_count(v.shape) < 0 || !stays_within(&v, (int64_t)storage.bytes.size / width))
        return gn_fail(w->err, "%s reaches outside its storage, so the file is damaged.", name);

    w->bytes_left -= gn_dims_count(v.shape) * width;
    if (w->bytes_left < 0 || w->out->list.count >= MOST_TENSORS)
        return gn_fail(w->err, "with %s the tensors come to far more than the file holds.", name);
    gather(&v, storage.bytes.at, width, gn_tensors_add(w->out, name, storage.type, v.shape, NULL));
    return true;
}

static bool is_plain_key(const gn_pickled *key)
{
    bool plain = key->kind == GN_PICKLED_TEXT && key->text.size > 0 && key->text.size <= MOST_NAME;
    for (size_t i = 0; plain && i < key->text.size; i++)
        plain = isgraph((unsigned char)key->text.at[i]);
    return plain;
}

static bool visit(walk *w, const gn_pickled *value, const char *name);

/* Each level lengthens the name, which so bounds the depth. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static bool visit_dict(walk *w, const gn_pickled *dict, const char *name)
{
    int count = gn_pickled_is(dict, GN_PICKLED_DICT) ? dict->items.count : 0;
    w->visits_left -= count;
    if (w->visits_left < 0 || strlen(name) > MOST_NAME)
        return gn_fail(w->err, "the pickle nests far deeper or wider than any network does.");
    bool sound = true;
    for (int i = 0; sound && i < count; i += 2) {
        const gn_pickled *key = dict->items.at[i];
        if (is_plain_key(key))
            sound = visit(
                w, dict->items.at[i + 1],
                gn_textf("%s%s%.*s", name, *name ? "." : "", (int)key->text.size, key->text.at).s);
    }
    return sound;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool visit(walk *w, const gn_pickled *value, const char *name)
{
    if (gn_pickled_calls(value, "torch._utils._rebuild_parameter"))
        value = gn_pickled_item(value, 0);
    if (gn_pickled_calls(value, "torch._utils._rebuild_tensor_v2") ||
        gn_pickled_calls(value, "torch._utils._rebuild_tensor"))
        return add_tensor(w, value, name);
    if (!is_module(value))
        return visit_dict(w, value, name);

    const gn_pickled *fields = gn_pickled_item(value, 0), *state = attributes(value);
    w->visits_left -= state ? fields->items.count + state->items.count : MOST_VISITS; /* searched */
    bool sound = true;
    for (size_t i = 0; sound && i < GN_COUNT(module_dicts); i++)
        sound = visit_dict(w, gn_pickled_get(state, module_dicts[i]), name);
    return sound;
}

bool gn_torch_tensors(gn_torch_file *file, gn_tensors *out, gn_error *err)
{
    walk w = {file, out, err, MOST_VISITS, MOST_EXPANSION * file->size};
    return visit(&w, file->root, "");
}

const gn_pickled *gn_torch_find(const gn_pickled *from, const char *path)
{
    gn_text keys = gn_textf("%s", path);
    for (char *rest = keys.s; rest;) {
        const char *key = strsep(&rest, ".");
        const gn_pickled *dict = is_module(from) ? attributes(from) : from;
        const gn_pickled *child = gn_pickled_get(gn_pickled_get(dict, "_modules"), key);
        from = child ? child : gn_pickled_get(dict, key);
    }
    return from;
}
