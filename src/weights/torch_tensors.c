/* From a PyTorch file's dicts and modules to dense named tensors. */
#include <ctype.h>
#include <string.h>

#include "weights/torch_parts.h"

/* Values are shared, so a small file can describe an endless tree or a vast tensor. Honest files
 * name a storage a few times at most. */
enum { MOST_VISITS = 1 << 20, MOST_TENSORS = 1 << 13, MOST_NAME = 150, MOST_EXPANSION = 16 };
enum { MOST_MODULES = 1 << 13 };

static const char *const module_dicts[] = {"_parameters", "_buffers", "_modules"};

typedef struct {
    gn_torch_file *file;
    gn_tensors *out;
    gn_torch_modules *modules;
    gn_error *err;
    int64_t visits_left, bytes_left;
} walk;

typedef struct {
    gn_dims shape, strides;
    int64_t offset;
} view;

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
        GN_ASSERT(run > 0);
        int64_t source = v->offset, rest = done / run;
        for (int i = outer - 1; i >= 0; i--) {
            GN_ASSERT(v->shape.dim[i] > 0);
            source += rest % v->shape.dim[i] * v->strides.dim[i];
            rest /= v->shape.dim[i];
        }
        memcpy(out + done * width, storage + source * width, (size_t)(run * width));
    }
}

static bool add_view(walk *w, gn_torch_storage storage, const view *v, const char *name)
{
    int64_t width = (int64_t)gn_stored_size(storage.type);
    if (v->shape.rank != v->strides.rank || gn_dims_count(v->shape) < 0 ||
        !stays_within(v, (int64_t)storage.bytes.size / width))
        return gn_fail(w->err, "%s reaches outside its storage, so the file is damaged.", name);

    w->bytes_left -= gn_dims_count(v->shape) * width;
    if (w->bytes_left < 0 || w->out->list.count >= MOST_TENSORS)
        return gn_fail(w->err, "with %s the tensors come to far more than the file holds.", name);
    gather(v, storage.bytes.at, width, gn_tensors_add(w->out, name, storage.type, v->shape, NULL));
    return true;
}

/* The arguments begin (storage, offset, shape, strides), in elements. */
static bool add_tensor(walk *w, const gn_pickled *call, const char *name)
{
    gn_torch_storage storage = {0};
    if (gn_torch_is_other_storage(gn_pickled_item(call, 0)))
        return true;
    if (!gn_torch_find_storage(w->file, gn_pickled_item(call, 0), &storage, w->err))
        return gn_error_prefix(w->err, "%s", name);
    view v = {.offset = gn_pickled_int(gn_pickled_item(call, 1), -1)};
    if (!parse_dims(gn_pickled_item(call, 2), &v.shape) ||
        !parse_dims(gn_pickled_item(call, 3), &v.strides))
        return gn_fail(w->err, "%s has no shape, so the file is damaged.", name);
    return add_view(w, storage, &v, name);
}

static view laid_out(gn_dims shape, bool fortran)
{
    view v = {.shape = shape, .strides = shape};
    int64_t stride = 1;
    for (int i = 0; i < shape.rank; i++) {
        int axis = fortran ? i : shape.rank - 1 - i;
        v.strides.dim[axis] = stride;
        stride *= shape.dim[axis];
    }
    return v;
}

static bool transpose(view *v, const gn_pickled *axes)
{
    view before = *v;
    for (int i = 0; i < before.shape.rank; i++) {
        int64_t axis = gn_pickled_int(gn_pickled_item(axes, i), -1);
        if (axis < 0 || axis >= before.shape.rank)
            return false;
        v->shape.dim[i] = before.shape.dim[axis];
        v->strides.dim[i] = before.strides.dim[axis];
    }
    return true;
}

/* NumPy has three forms: scalar(type, bytes); _frombuffer(bytes, type, shape, order, perhaps axes);
 * and an empty array that is given the state (version, shape, type, in Fortran's order, bytes). */
static bool add_array(walk *w, const gn_pickled *array, const char *name)
{
    static const char *const types[] = {
        [GN_STORED_F32] = "f4", [GN_STORED_F64] = "f8", [GN_STORED_F16] = "f2"};
    bool scalar = gn_pickled_is_numpy(array, "scalar");
    bool buffer = gn_pickled_is_numpy(array, "_frombuffer");
    const gn_pickled *parts = scalar || buffer ? array : array->state;
    const gn_pickled *type = gn_pickled_item(parts, scalar ? 0 : buffer ? 1 : 2);
    const gn_pickled *bytes = gn_pickled_item(parts, scalar ? 1 : buffer ? 0 : 4);
    const gn_pickled *order = gn_pickled_item(parts, 3);

    gn_torch_storage storage = {0};
    while (storage.type < GN_COUNT(types) &&
           !gn_pickled_says(gn_pickled_item(type, 0), types[storage.type]))
        storage.type++;
    view v = {0};
    if (!type || storage.type == GN_COUNT(types) || !gn_pickled_is(bytes, GN_PICKLED_TEXT) ||
        gn_pickled_says(gn_pickled_item(type->state, 1), ">") ||
        (!scalar && !parse_dims(gn_pickled_item(parts, buffer ? 2 : 1), &v.shape)) ||
        gn_dims_count(v.shape) <= 0)
        return gn_fail(w->err, "%s is no plain array of floats.", name);

    v = laid_out(v.shape, gn_pickled_says(order, "F") || gn_pickled_int(order, 0));
    if (gn_pickled_says(order, "K") && !transpose(&v, gn_pickled_item(parts, 4)))
        return gn_fail(w->err, "%s has no order of axes, so the file is damaged.", name);
    storage.bytes = bytes->text;
    return add_view(w, storage, &v, name);
}

static bool is_plain_key(const gn_pickled *key)
{
    bool plain =
        gn_pickled_is(key, GN_PICKLED_TEXT) && key->text.size > 0 && key->text.size <= MOST_NAME;
    for (size_t i = 0; plain && i < key->text.size; i++)
        plain = isgraph((unsigned char)key->text.at[i]);
    return plain;
}

static gn_text joined(const char *name, const gn_pickled *key)
{
    return gn_textf("%s%s%.*s", name, *name ? "." : "", (int)key->text.size, key->text.at);
}

/* Counts the items of a container that is about to be gone through. Each level lengthens the
 * name, which so bounds the depth. */
static bool may_enter(walk *w, const gn_pickled *container, const char *name)
{
    w->visits_left -= 1 + (container ? container->items.count : 0);
    return (w->visits_left >= 0 && strlen(name) <= MOST_NAME) ||
           gn_fail(w->err, "the pickle nests far deeper or wider than any network does.");
}

static bool add_module(walk *w, gn_torch_module module, const char *name)
{
    module.name = gn_textf("%s%s", name, *name ? "." : "");
    if (!w->modules)
        return true;
    GN_PUSH(*w->modules, module);
    return may_enter(w, module.arguments, name) &&
           (w->modules->count <= MOST_MODULES ||
            gn_fail(w->err, "the file holds far more layers than any network does."));
}

/* NOLINTBEGIN(misc-no-recursion) */
static bool visit(walk *w, const gn_pickled *value, const char *name);

static bool visit_dict(walk *w, const gn_pickled *dict, const char *name)
{
    if (!gn_pickled_is(dict, GN_PICKLED_DICT))
        return true;
    bool sound = may_enter(w, dict, name);
    for (int i = 0; sound && i < dict->items.count; i += 2)
        if (is_plain_key(dict->items.at[i]))
            sound = visit(w, dict->items.at[i + 1], joined(name, dict->items.at[i]).s);
    return sound;
}

/* Its variables are a list of (name, array), and its components are networks too. */
static bool visit_tensorflow(walk *w, const gn_pickled *network, const char *name)
{
    const gn_pickled *state = network->state, *variables = gn_pickled_get(state, "variables");
    gn_torch_module module = {.class_name = network->global,
                              .attributes = state,
                              .arguments = gn_pickled_get(state, "static_kwargs")};
    bool sound = add_module(w, module, name) && may_enter(w, variables, name);
    for (int i = 0; sound && gn_pickled_item(gn_pickled_item(variables, i), 1); i++) {
        gn_pickled *const *pair = variables->items.at[i]->items.at;
        if (is_plain_key(pair[0]))
            sound = add_array(w, pair[1], joined(name, pair[0]).s);
    }
    return sound && visit_dict(w, gn_pickled_get(state, "components"), name);
}

/* A module is pickled with its class's source, or by its class's name, or by us as a call of that
 * class. Any other object holds no weights. */
static bool visit_object(walk *w, const gn_pickled *object, const char *name)
{
    gn_torch_module module = {.class_name = object->global, .attributes = object->state};
    if (gn_pickled_calls(object, "torch_utils.persistence._reconstruct_persistent_obj")) {
        const gn_pickled *fields = gn_pickled_item(object, 0);
        module = (gn_torch_module){.attributes = gn_pickled_get(fields, "state")};
        if (!may_enter(w, fields, name))
            return false;
    }
    if (!may_enter(w, module.attributes, name))
        return false;
    if (gn_pickled_get(module.attributes, "static_kwargs"))
        return visit_tensorflow(w, object, name);
    if (!gn_pickled_get(module.attributes, "_modules")) {
        module = (gn_torch_module){.class_name = object->global, .arguments = object->keywords};
        return !object->keywords ||
               (add_module(w, module, name) && visit_dict(w, object->state, name));
    }
    module.arguments = gn_pickled_get(module.attributes, "_init_kwargs");
    bool sound = add_module(w, module, name);
    for (size_t i = 0; sound && i < GN_COUNT(module_dicts); i++)
        sound = visit_dict(w, gn_pickled_get(module.attributes, module_dicts[i]), name);
    return sound;
}

static bool visit(walk *w, const gn_pickled *value, const char *name)
{
    if (gn_pickled_calls(value, "torch._utils._rebuild_parameter") ||
        gn_pickled_calls(value, "torch._utils._rebuild_parameter_with_state"))
        value = gn_pickled_item(value, 0);
    if (!gn_pickled_is(value, GN_PICKLED_CALL))
        return visit_dict(w, value, name);
    return gn_starts_with(value->global, "torch._utils._rebuild_tensor")
               ? add_tensor(w, value, name)
               : visit_object(w, value, name);
}
/* NOLINTEND(misc-no-recursion) */

/* What a call of load_state_dict would give to a module becomes its state. */
static void note_loaded_states(gn_torch_file *file)
{
    GN_EACH (value, file->unpickler.values)
        if (gn_pickled_calls(*value, "torch.nn.modules.module.Module.load_state_dict") &&
            (*value)->items.count >= 2)
            (*value)->items.at[0]->state = (*value)->items.at[1];
}

static void take_options(const gn_torch_file *file, gn_tensors *out)
{
    const gn_pickled *entry = gn_pickled_get(file->root, GN_OPTIONS_METADATA);
    gn_bytes options = gn_pickled_is(entry, GN_PICKLED_TEXT) ? entry->text : file->options;
    char *text = options.at ? strndup(options.at, options.size) : NULL;
    if (text)
        gn_tensors_set_metadata(out, GN_OPTIONS_METADATA, text);
    free(text);
}

bool gn_torch_tensors(gn_torch_file *file, gn_tensors *out, gn_torch_modules *modules,
                      gn_error *err)
{
    walk w = {.file = file,
              .out = out,
              .modules = modules,
              .err = err,
              .visits_left = MOST_VISITS,
              .bytes_left = MOST_EXPANSION * file->size};
    note_loaded_states(file);
    take_options(file, out);
    if (file->root->kind != GN_PICKLED_LIST)
        return visit(&w, file->root, "");
    bool sound = may_enter(&w, file->root, "");
    for (int i = 0; sound && i < file->root->items.count; i++)
        sound = visit(&w, file->root->items.at[i], gn_textf("%d", i).s);
    return sound;
}
