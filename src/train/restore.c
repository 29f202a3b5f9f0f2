/* A run's state, loaded for flags that may differ from those that it was saved with. */
#include <string.h>

#include "base/log.h"
#include "engine/variables.h"
#include "train/parent.h"

/* The network whose optimiser keeps this variable: "D" for adam_v/D.b4.fc.bias and adam_steps/D. */
static gn_text optimized_network(const gn_variable *v)
{
    const char *slash = strchr(v->name.s, '/');
    bool optimizers = v->role == GN_MOMENT || gn_starts_with(v->name.s, "adam_steps/");
    return optimizers ? gn_textf("%.*s", (int)strcspn(slash + 1, "."), slash + 1) : (gn_text){""};
}

/* Adam counts its steps by the network. A weight that was frozen until now would get steps ten
 * times too long from that count and its empty moments, so the network's optimiser starts again. */
static json_t *optimizers_to_restart(const gn_state *state, const gn_checkpoint *checkpoint)
{
    json_t *networks = json_object();
    GN_EACH (v, state->variables) {
        gn_text network = optimized_network(v);
        if (v->role != GN_MOMENT || gn_checkpoint_find(checkpoint, v->name.s) ||
            json_object_get(networks, network.s))
            continue;
        json_object_set_new(networks, network.s, json_true());
        gn_info("The optimiser of %s starts afresh, since the checkpoint lacks moments that it now "
                "needs.",
                network.s);
    }
    return networks;
}

/* A pool is [batch, entries, ...], and each step so far has filled one entry of every sample. For
 * another batch, those entries are dealt out again until all the new ones are full. */
static bool deal_pool(const gn_checkpoint *checkpoint, const gn_checkpoint_tensor *stored,
                      const gn_variable *v, int64_t step, float *values, gn_error *err)
{
    int64_t samples = stored->shape.dim[0], entries = stored->shape.dim[1];
    int64_t size = stored->count / (samples * entries), filled = GN_MAX(GN_MIN(step, entries), 1);
    for (int64_t i = v->begin / size; i < v->end / size && !gn_failed(err); i++) {
        int64_t first = (i % samples * entries + i / samples % filled) * size;
        gn_checkpoint_read(checkpoint, stored, first, first + size, values + i * size, err);
    }
    return !gn_failed(err);
}

static bool restore(gn_trainer *trainer, const gn_checkpoint *checkpoint, const gn_variable *v,
                    gn_error *err)
{
    const gn_checkpoint_tensor *stored = gn_checkpoint_find(checkpoint, v->name.s);
    bool fits = stored && gn_dims_equal(stored->shape, v->dims);
    if (!fits && v->network >= 0 && v->role != GN_MOMENT)
        return gn_fail(err, "%s has no tensor %s of the shape %s, which its options call for.",
                       gn_checkpoint_path(checkpoint), v->name.s, gn_dims_text(v->dims).s);
    if (!fits && !(stored && v->role == GN_PER_SAMPLE))
        return true; /* such as ADA's p, in a run that had no ADA */
    if (fits)
        return gn_variable_restore(trainer->engine, v, checkpoint, err);
    float *values = GN_NEW(float, gn_dims_count(v->dims));
    if (deal_pool(checkpoint, stored, v, trainer->at.step, values, err))
        gn_variable_set(trainer->engine, v, values);
    free(values);
    return !gn_failed(err);
}

bool gn_restore_state(gn_trainer *trainer, const gn_checkpoint *checkpoint, bool changed,
                      gn_error *err)
{
    if (!changed)
        return gn_variables_restore(trainer->engine, checkpoint, err);
    const gn_state *state = gn_engine_state(trainer->engine);
    const char *preset = trainer->recipe->preset;
    json_t *restarted = optimizers_to_restart(state, checkpoint);
    gn_variables_initialize(trainer->engine, trainer->seed);
    GN_EACH (v, state->variables) {
        bool afresh = json_object_get(restarted, optimized_network(v).s) ||
                      (preset && strcmp(preset, v->name.s) == 0);
        if (!afresh && !restore(trainer, checkpoint, v, err))
            break;
    }
    json_decref(restarted);
    return !gn_failed(err);
}
