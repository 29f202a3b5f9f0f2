/* replay IN OUT [TRAIN-FLAGS]: IN and OUT are safetensors files; see replay.h. */
#include <string.h>

#include "base/log.h"
#include "convert/originals.h"
#include "engine/variables.h"
#include "replay.h"
#include "runtime/device_flags.h"
#include "train/flags.h"
#include "weights/safetensors.h"

typedef struct {
    replay r;
    const gn_options *options;
    const gn_recipe *recipe;
    gn_device *device;
    gn_trainer *trainer;
} job;

typedef GN_LIST(char *) word_list;

static word_list split(char *text)
{
    word_list words = {0};
    char *rest = NULL;
    for (char *word = strtok_r(text, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        GN_PUSH(words, word);
    return words;
}

static bool is_stylegan2_pytorch(const gn_options *options)
{
    return gn_option_is(options, "cfg", "stylegan2-pytorch");
}

/* Cases have the original's names. */
static gn_text their_name(const job *j, gn_text ours)
{
    for (const gn_renaming *r = gn_stylegan2_pytorch_names; r->ours; r++)
        if (is_stylegan2_pytorch(j->options) && gn_starts_with(ours.s, r->ours))
            return gn_textf("%s%s", r->theirs, ours.s + strlen(r->ours));
    return ours;
}

static gn_host_tensor *given_in(const job *j, const char *phase, gn_text name)
{
    name = their_name(j, name);
    gn_host_tensor *own = gn_tensors_find(&j->r.given, gn_textf("%s/%s", phase, name.s).s);
    return own ? own : gn_tensors_find(&j->r.given, name.s);
}

static int64_t given_count(const job *j, const char *phase, const char *name)
{
    gn_host_tensor *count = gn_tensors_find(&j->r.given, gn_textf("%s/%s", phase, name).s);
    return !count                         ? 0
           : count->type == GN_STORED_I64 ? *(int64_t *)count->data
                                          : (int64_t)*gn_host_tensor_floats(count);
}

/* Every phase starts afresh from the case's weights; an average that it lacks starts as its
 * original. */
static void reset(job *j, const char *phase)
{
    gn_engine *engine = j->trainer->engine;
    const gn_average *average = &j->recipe->average;
    gn_variables_initialize(engine, 0);
    GN_EACH (v, gn_engine_state(engine)->variables) {
        gn_host_tensor *given = given_in(j, phase, v->name);
        if (!given && average->name && gn_starts_with(v->name.s, gn_textf("%s.", average->name).s))
            given = given_in(j, phase, gn_textf("%s%s", average->network, strchr(v->name.s, '.')));
        if (given && gn_dims_count(given->shape) != gn_dims_count(v->dims))
            gn_fail(j->r.err, "%s has the shape %s, but the flags call for %s.", given->name,
                    gn_dims_text(given->shape).s, gn_dims_text(v->dims).s);
        else if (given)
            gn_variable_set(engine, v, gn_host_tensor_floats(given));
    }
    int64_t per_step = gn_images_per_step(j->recipe);
    int64_t images =
        given_count(j, phase, "images_seen") + given_count(j, phase, "step") * per_step;
    j->trainer->at = (gn_progress_point){images / per_step, images};
}

static float *add_result(job *j, const char *phase, const char *kind, const gn_variable *v)
{
    return gn_tensors_add(&j->r.results,
                          gn_textf("%s/%s/%s", phase, kind, their_name(j, v->name).s).s,
                          GN_STORED_F32, v->dims, NULL);
}

static void collect_buffers(job *j, const char *phase)
{
    GN_EACH (v, gn_engine_state(j->trainer->engine)->variables)
        if (v->role == GN_BUFFER)
            gn_variable_get(j->trainer->engine, v, add_result(j, phase, "state", v));
}

static void collect_losses(job *j, gn_engine *engine, const char *phase)
{
    gn_reading readings[GN_MAX_METERS];
    int count = gn_engine_take_readings(engine, readings);
    for (const gn_reading *reading = readings; reading < readings + count; reading++) {
        bool total = strcmp(reading->name, gn_textf("loss_%s", phase).s) == 0;
        float value = reading->not_finite > 0 ? NAN : (float)reading->mean;
        gn_tensors_add(&j->r.results, gn_textf("%s/%s", phase, total ? "loss" : reading->name).s,
                       GN_STORED_F32, GN_NO_DIMS, &value);
    }
}

static double loss_scale(const job *j)
{
    if (j->recipe->loss_scale > 0)
        return j->recipe->loss_scale;
    bool adapts = j->device->target.precision == GN_MIXED_F16;
    return adapts ? gn_variable_scalar(j->trainer->engine, GN_LOSS_SCALE) : 1;
}

/* Each rank holds its part of each bucket. */
static void collect_gradients(job *j, const gn_phase *phase, const char *name)
{
    gn_engine *engine = j->trainer->engine;
    const gn_state *state = gn_engine_state(engine);
    const gn_network_layout *network = gn_state_network(state, name);
    gn_comm *comm = j->r.comm;
    float *flat = GN_NEW(float, network->weight_floats),
          *own = GN_NEW(float, network->weight_floats);
    gn_engine_read(engine, gn_gradient_offset(state, phase->trains, name), own,
                   network->weight_floats * (int64_t)sizeof(float));
    GN_EACH (bucket, network->buckets) {
        int64_t part = bucket->count / comm->size;
        gn_comm_gather(comm, own + bucket->first + comm->rank * part, (size_t)part * sizeof(float),
                       flat + bucket->first);
    }

    double factor = gn_gradient_factor(j->recipe, phase) * GN_MAX(phase->passes, 1) / loss_scale(j);
    GN_EACH (v, state->variables) {
        if (v->role != GN_WEIGHT || &state->networks.at[v->network] != network)
            continue;
        float *out = add_result(j, phase->name, "grad", v);
        for (int64_t i = 0; i < v->end; i++)
            out[i] = (float)(factor * flat[(v->offset - network->offset) / 4 + i]);
    }
    free(flat);
    free(own);
}

static void fill(void *user, gn_trainer *trainer, const gn_bound_phase *phase, int pass)
{
    ((replay *)user)->pass = pass;
    replay_feed(user, trainer->engine, phase->update.phase->name);
}

static void run_phase(job *j, const gn_bound_phase *bound)
{
    const gn_phase *phase = bound->update.phase;
    reset(j, phase->name);
    gn_trainer_backward(j->trainer, bound, 1, (gn_supply){&j->r, fill});
    replay_collect(&j->r, j->trainer->engine, phase->name);
    collect_losses(j, j->trainer->engine, phase->name);
    collect_buffers(j, phase->name);
    for (int i = 0; i < GN_MAX_TRAINED && phase->trains[i]; i++)
        collect_gradients(j, phase, phase->trains[i]);
}

static void two_steps(job *j)
{
    for (j->r.iteration = 0; j->r.iteration < 2; j->r.iteration++)
        gn_trainer_step(j->trainer, (gn_supply){&j->r, fill});
}

/* One update of the phase's networks, from the gradients "optimizer/<update>/grad/NAME". False if
 * the case has none. */
static bool update_from_given(job *j, const gn_bound_phase *bound, int update)
{
    gn_engine *engine = j->trainer->engine;
    const gn_state *state = gn_engine_state(engine);
    const gn_phase *phase = bound->update.phase;
    double scale = loss_scale(j) / gn_gradient_factor(j->recipe, phase);
    bool any = false;
    gn_engine_set_progress(engine, 0, j->trainer->at, 0);
    gn_engine_run(engine, bound->clear);
    GN_EACH (v, state->variables) {
        gn_host_tensor *given =
            gn_tensors_find(&j->r.given, gn_textf("optimizer/%d/grad/%s", update, v->name.s).s);
        const gn_network_layout *network = given ? &state->networks.at[v->network] : NULL;
        int64_t start = given ? gn_gradient_offset(state, phase->trains, network->name.s) : -1;
        if (start < 0 || gn_dims_count(given->shape) != v->end)
            continue;
        float *scaled = GN_NEW(float, v->end);
        for (int64_t i = 0; i < v->end; i++)
            scaled[i] = (float)(scale * gn_host_tensor_floats(given)[i]);
        gn_engine_write(engine, start + v->offset - network->offset, scaled,
                        v->end * (int64_t)sizeof(float));
        free(scaled);
        any = true;
    }
    if (any)
        gn_engine_run(engine, bound->apply);
    return any;
}

static void given_updates(job *j)
{
    for (int i = 0; i < j->trainer->phase_count; i++)
        for (int update = 0; gn_ends_with(j->recipe->phases[i].name, "_main") &&
                             update_from_given(j, &j->trainer->phases[i], update);)
            update++;
}

/* Gives what `run` changes in the networks. */
static void run_changes(job *j, const char *phase, void (*run)(job *))
{
    gn_engine *engine = j->trainer->engine;
    reset(j, phase);
    int first = j->r.results.list.count;
    GN_EACH (v, gn_engine_state(engine)->variables)
        if (v->network >= 0)
            gn_variable_get(engine, v, add_result(j, phase, "change", v));
    run(j);
    GN_EACH (v, gn_engine_state(engine)->variables) {
        if (v->network < 0)
            continue;
        float *change = j->r.results.list.at[first++].data, *after = GN_NEW(float, v->end);
        gn_variable_get(engine, v, after);
        for (int64_t i = 0; i < v->end; i++)
            change[i] = after[i] - change[i];
        free(after);
    }
    collect_buffers(j, phase);
}

typedef struct {
    const gn_recipe *recipe;
    const gn_phase *phase;
    int routine;
} probe;

static void build_probe(gn_scope *scope, const void *user)
{
    const probe *p = user;
    p->phase->build(scope, p->recipe);
}

static void run_probe(job *j, const probe *p)
{
    gn_engine *engine = j->trainer->engine;
    reset(j, p->phase->name);
    gn_engine_set_progress(engine, 0, j->trainer->at, 0);
    replay_feed(&j->r, engine, p->phase->name);
    gn_engine_run(engine, p->routine);
    replay_collect(&j->r, engine, p->phase->name);
    collect_losses(j, engine, p->phase->name);
}

static bool is_listed(word_list phases, const char *name)
{
    GN_EACH (word, phases)
        if (strcmp(*word, name) == 0)
            return true;
    return false;
}

static void run_listed(job *j, word_list phases)
{
    gn_comm *comm = j->r.comm;
    gn_error *err = j->r.err;
    j->trainer = gn_trainer_new(j->recipe, j->device, comm->rank, comm->size,
                                (int)gn_option_int(j->options, "bands"), &j->r.hooks, err);
    if (!j->trainer)
        return;
    gn_engine *engine = j->trainer->engine;
    probe probes[GN_MAX_PHASES];
    int count = 0;
    for (const gn_phase *phase = j->recipe->probes; phase->name && !j->r.stepping; phase++) {
        if (!is_listed(phases, phase->name))
            continue;
        probes[count] = (probe){j->recipe, phase};
        probes[count].routine = gn_engine_add(
            engine, (gn_routine){phase->name, build_probe, &probes[count], j->trainer->split});
        count++;
    }
    if (gn_engine_plan(engine, gn_option_int(j->options, "batch-gpu"), NULL, err) &&
        gn_engine_start(engine, err)) {
        for (int i = 0; i < count; i++)
            run_probe(j, &probes[i]);
        for (int i = 0; i < j->trainer->phase_count && !j->r.stepping; i++)
            if (is_listed(phases, j->recipe->phases[i].name))
                run_phase(j, &j->trainer->phases[i]);
        if (j->r.stepping)
            run_changes(j, "steps", two_steps);
        else if (is_listed(phases, "optimizer"))
            run_changes(j, "optimizer", given_updates);
    }
    gn_trainer_free(j->trainer);
    j->r.taps.count = 0;
}

/* stylegan2-pytorch's phases are one pass each, which is then the last, and has the only batch. */
static void run_phases(job *j, gn_options *options, word_list phases)
{
    if (is_stylegan2_pytorch(options))
        gn_option_set(options, "gradient-accumulate-every", "1", j->r.err);
    gn_recipe *recipe = gn_recipe_new(options, NULL, j->r.err);
    const gn_recipe *whole = j->recipe;
    if (!recipe)
        return;
    recipe->factors = false; /* the phases show their gradients, so those must be stored */
    j->recipe = recipe;
    run_listed(j, phases);
    j->recipe = whole;
    gn_recipe_free(recipe);
}

static void run_case(job *j, int count, char **extra)
{
    gn_error *err = j->r.err;
    const char *flags = gn_tensors_metadata(&j->r.given, "flags");
    const char *listed = gn_tensors_metadata(&j->r.given, "phases");
    char *flag_text = gn_strdup(flags ? flags : ""), *phase_text = gn_strdup(listed ? listed : "");
    word_list words = split(flag_text), phases = split(phase_text);
    for (int i = 0; i < count; i++)
        GN_PUSH(words, extra[i]);

    gn_options *options = gn_options_new();
    gn_recipe *recipe = NULL;
    if (gn_declare_training(options, words.count, words.at, err) &&
        gn_options_parse(options, words.count, words.at, err) &&
        gn_options_check_required(options, err))
        recipe = gn_recipe_new(options, NULL, err);
    j->device =
        recipe ? gn_device_open(j->r.comm, gn_device_spec_from(options, GN_FP32), err) : NULL;
    j->options = options;
    j->recipe = recipe;
    if (j->device)
        run_phases(j, options, phases);
    j->r.stepping = true;
    if (!gn_failed(err) && is_listed(phases, "steps"))
        run_listed(j, phases);

    gn_device_close(j->device);
    gn_recipe_free(recipe);
    gn_options_free(options);
    free(words.at);
    free(phases.at);
    free(flag_text);
    free(phase_text);
}

int main(int argc, char **argv)
{
    gn_error err = {0};
    job j = {.r = {.comm = gn_comm_start(), .err = &err}};
    gn_comm *comm = j.r.comm;
    replay_set_hooks(&j.r);
    if (argc < 3)
        gn_fail_usage(&err, "usage: replay IN.safetensors OUT.safetensors [TRAIN-FLAGS]");
    else
        gn_safetensors_read(argv[1], &j.r.given, &err);
    if (gn_comm_agree(comm, &err))
        run_case(&j, argc - 3, argv + 3);
    if (gn_comm_agree(comm, &err) && comm->rank == 0)
        gn_safetensors_write(argv[2], &j.r.results, &err);
    if (!gn_comm_agree(comm, &err))
        gn_log_error(&err);
    gn_tensors_free(&j.r.given);
    gn_tensors_free(&j.r.results);
    free(j.r.taps.at);
    gn_comm_finish(comm);
    return (int)err.status;
}
