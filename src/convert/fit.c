#include "convert/fit.h"

#include <string.h>

#include "engine/engine.h"

static bool check_tensors(const gn_state *model, const gn_tensors *tensors, gn_error *err)
{
    static const char advice[] = "If it was trained with other flags, give them to `ganglion "
                                 "import`; with --cfg=NAME --help "
                                 "that lists them.";
    bool *present = GN_NEW(bool, model->networks.count);
    GN_EACH (tensor, tensors->list) {
        const gn_variable *variable = gn_state_variable(model, tensor->name);
        if (!variable || variable->network < 0)
            gn_fail(err, "the model has no tensor %.200s. %s", tensor->name, advice);
        else if (!gn_dims_equal(variable->dims, tensor->shape))
            gn_fail(err, "%s has the shape %s, where the model has %s. %s", tensor->name,
                    gn_dims_text(tensor->shape).s, gn_dims_text(variable->dims).s, advice);
        else
            present[variable->network] = true;
    }
    GN_EACH (variable, model->variables)
        if (variable->network >= 0 && present[variable->network] &&
            !gn_tensors_find(tensors, variable->name.s))
            gn_fail(err, "it lacks the tensor %s. %s", variable->name.s, advice);
    free(present);
    return !gn_failed(err);
}

typedef struct {
    const gn_recipe *recipe;
    const gn_phase *phase;
} pass;

static void build_pass(gn_scope *scope, const void *user)
{
    const pass *p = user;
    p->phase->build(scope, p->recipe);
}

/* The training graphs declare every tensor. */
bool gn_check_fit(const gn_recipe *recipe, const gn_tensors *tensors, gn_error *err)
{
    gn_device *device = gn_device_describe((gn_device_spec){.kind = GN_DEVICE_CPU}, NULL, 1);
    gn_engine *engine = gn_engine_new(device, 0, 1, NULL);
    pass passes[GN_MAX_PHASES];
    for (int i = 0; recipe->phases[i].name; i++) {
        const gn_phase *phase = &recipe->phases[i];
        passes[i] = (pass){recipe, phase};
        gn_routine routine = {.name = phase->name,
                              .build = build_pass,
                              .user = &passes[i],
                              .split = phase->samples > 0
                                           ? gn_engine_split(engine, phase->samples, 0)
                                           : gn_engine_split(engine, recipe->batch, recipe->group),
                              .draws = phase->draws};
        memcpy(routine.trains, phase->trains, sizeof routine.trains);
        gn_engine_add(engine, routine);
    }
    bool fits = gn_engine_lay_out(engine, recipe->average.network, recipe->average.name, err) &&
                check_tensors(gn_engine_state(engine), tensors, err);
    gn_engine_free(engine);
    gn_device_close(device);
    return fits;
}
