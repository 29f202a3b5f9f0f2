#include <string.h>

#include "base/log.h"
#include "convert/import.h"
#include "engine/variables.h"
#include "train/run.h"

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

bool gn_warm_start(gn_setup *setup, const char *path, gn_error *err)
{
    gn_import file = {0};
    if (!gn_import_read(path, setup->recipe->name, &file, err))
        return false;
    gn_engine *engine = setup->trainer->engine;
    const gn_state *state = gn_engine_state(engine);
    tally loaded = {0}, misshapen = {0}, missing = {0}, unused = {0};
    GN_EACH (v, state->variables) {
        if (v->network < 0)
            continue; /* counters, moments and pools start afresh */
        gn_host_tensor *tensor = find(&file, &setup->recipe->average, v->name.s);
        bool fits = tensor && gn_dims_equal(tensor->shape, v->dims);
        note(fits ? &loaded : tensor ? &misshapen : &missing, v->name.s);
        if (fits && !gn_option_on(setup->options, "dry-run")) /* which starts no engine */
            gn_variable_set(engine, v, gn_host_tensor_floats(tensor));
    }
    GN_EACH (tensor, file.tensors.list)
        if (!gn_state_variable(state, tensor->name))
            note(&unused, tensor->name);
    gn_import_free(&file);

    if (loaded.count == 0)
        return gn_fail(err, "nothing in %s fits this model. Check --cfg and the widths.", path);
    gn_info("Starting from %d tensors of %s.", loaded.count, path);
    list(&misshapen, "have another shape there, and start afresh");
    list(&missing, "are not there, and start afresh");
    list(&unused, "of its tensors have no place in this model");
    return true;
}
