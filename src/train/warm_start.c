#include <string.h>

#include "base/log.h"
#include "engine/variables.h"
#include "train/parent.h"

typedef struct {
    int count;
    gn_text first;
} tally;

static void note(tally *t, const char *name)
{
    if (t->count++ < 3)
        t->first = gn_textf("%s%s%s", t->first.s, t->count > 1 ? ", " : "", name);
}

static void list(const tally *t, const char *what)
{
    if (t->count > 0)
        gn_info("  %d %s: %s%s", t->count, what, t->first.s, t->count > 3 ? " ..." : "");
}

/* A file with only a network, or only its average, gives both. */
static gn_host_tensor *find(const gn_import *file, const gn_average *average, const char *name)
{
    gn_host_tensor *tensor = gn_tensors_find(&file->tensors, name);
    const char *twins[] = {average->network, average->name};
    for (int i = 0; i < 2 && !tensor && average->name; i++)
        if (gn_starts_with(name, gn_textf("%s.", twins[i]).s))
            tensor = gn_tensors_find(&file->tensors,
                                     gn_textf("%s%s", twins[1 - i], strchr(name, '.')).s);
    return tensor;
}

static bool is_of_network(const gn_variable *v)
{
    return v->network >= 0 && v->role != GN_MOMENT; /* the rest of the state starts afresh */
}

bool gn_warm_start_check(const gn_setup *setup, const gn_import *file, const char *path, bool force,
                         gn_error *err)
{
    const gn_state *state = gn_engine_state(setup->trainer->engine);
    tally loaded = {0}, misshapen = {0}, missing = {0}, unused = {0};
    GN_EACH (v, state->variables) {
        if (!is_of_network(v))
            continue;
        const gn_host_tensor *tensor = find(file, &setup->recipe->average, v->name.s);
        bool fits = tensor && gn_dims_equal(tensor->shape, v->dims);
        note(fits ? &loaded : tensor ? &misshapen : &missing, v->name.s);
    }
    int taken = 0, offered = file->tensors.list.count;
    GN_EACH (tensor, file->tensors.list) {
        const gn_variable *v = gn_state_variable(state, tensor->name);
        taken += v && gn_dims_equal(tensor->shape, v->dims);
        if (!v)
            note(&unused, tensor->name);
    }

    /* A file of one network, or for a larger size, fits well if either side is mostly covered. */
    int wanted = loaded.count + misshapen.count + missing.count;
    const char *cfg = json_string_value(json_object_get(file->options, "cfg"));
    if (loaded.count == 0 || (2 * taken < offered && 2 * loaded.count < wanted && !force))
        return gn_fail(err,
                       "only %d of the %d tensors in %s fit this model, which is under half. "
                       "Leave out --cfg and the flags of the networks' shape, to take them from "
                       "the file%s%s.%s",
                       taken, offered, path, cfg ? ", which holds a " : "", cfg ? cfg : "",
                       loaded.count > 0 ? " --force goes on with the little that fits." : "");
    gn_info("Starting from %d tensors of %s.", loaded.count, path);
    list(&misshapen, "have another shape there, and start afresh");
    list(&missing, "are not there, and start afresh");
    list(&unused, "of its tensors have no place in this model");
    return true;
}

void gn_warm_start(gn_setup *setup, const gn_import *file)
{
    gn_engine *engine = setup->trainer->engine;
    GN_EACH (v, gn_engine_state(engine)->variables) {
        gn_host_tensor *tensor = find(file, &setup->recipe->average, v->name.s);
        if (is_of_network(v) && tensor && gn_dims_equal(tensor->shape, v->dims))
            gn_variable_set(engine, v, gn_host_tensor_floats(tensor));
    }
}
