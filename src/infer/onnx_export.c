#include "infer/onnx_export.h"

#include <string.h>

#include "base/log.h"
#include "convert/onnx.h"
#include "infer/generator.h"
#include "infer/saved_model.h"
#include "infer/translator.h"
#include "infer/units.h"

const gn_option gn_onnx_options[] = {
    {"trunc", GN_REAL, NULL, "ONNX: a generator's truncation; default as in `generate`", -100, 100},
    {"trunc-cutoff", GN_INT, NULL, "ONNX: truncate only the first N layers; default all"},
    {"input", GN_CHOICE, "z", "ONNX: what a generator takes; w has a row for each layer",
     .values = "z|w"},
    {"noise-mode", GN_CHOICE, "const", "ONNX: a generator's noise", .values = "const|random|none"},
    {"direction", GN_CHOICE, NULL, "ONNX: a translator's; default the one that it was trained with",
     .values = "AtoB|BtoA"},
    {"eval", GN_SWITCH, "true", "ONNX: a translator uses running statistics, and no dropout"},
    {"units", GN_CHOICE, NULL,
     "ONNX: of the pictures; default the data's where those have a range of their own",
     .values = "data|network"},
    {0},
};

typedef struct {
    const gn_recipe *recipe;
    const gn_options *flags;
    const gn_import *weights;
    gn_registry registry;
    gn_onnx_port inputs[2];
    gn_onnx_source source;
} model;

static gn_val add_input(model *m, gn_scope *scope, const char *name, gn_shape shape)
{
    gn_val value = gn_input(scope, name, (gn_type){shape, GN_F32});
    m->inputs[m->source.input_count++] = (gn_onnx_port){name, value};
    return value;
}

/* Pictures that span their 8 or 16 bits go in and out as the originals' networks have them. */
static bool in_data_units(const model *m)
{
    const gn_values *values = m->recipe->data.values;
    return gn_option_given(m->flags, "units")
               ? gn_option_is(m->flags, "units", "data")
               : !gn_values_span_type(&values[0]) || !gn_values_span_type(&values[1]);
}

static gn_val picture_input(model *m, gn_scope *scope, int side)
{
    const gn_recipe *r = m->recipe;
    gn_shape shape = gn_nhwc(1, r->feed.height, r->feed.width, r->feed.channels[side]);
    gn_val picture = add_input(m, scope, "input", shape);
    return in_data_units(m) ? gn_from_units(r, picture, gn_recipe_values(r, side)->range) : picture;
}

static gn_onnx_port picture_output(const model *m, gn_val picture, int side)
{
    gn_range range = gn_recipe_values(m->recipe, side)->range;
    return (gn_onnx_port){"image",
                          in_data_units(m) ? gn_to_units(m->recipe, picture, range) : picture};
}

static gn_val latent_input(model *m, gn_scope *scope)
{
    const gn_recipe *r = m->recipe;
    if (gn_option_is(m->flags, "input", "w")) {
        gn_val ws = add_input(m, scope, "w", gn_nhwc(1, 1, r->uses.ws, r->uses.w_dim));
        m->inputs[0].rows = true;
        return ws;
    }
    gn_graph *graph = gn_graph_of(scope);
    gn_val z = add_input(m, scope, "z", gn_nhwc(1, 1, 1, r->uses.z_dim));
    gn_val label =
        r->classes ? add_input(m, scope, "label", gn_nhwc(1, 1, 1, r->classes)) : GN_NONE;
    gn_val w = r->uses.map(scope, r, z, label, gn_constant(graph, gn_truncation_of(m->flags, r)));
    int64_t cutoff = gn_option_int(m->flags, "trunc-cutoff");
    if (!gn_option_given(m->flags, "trunc-cutoff") || cutoff >= r->uses.ws)
        return w;
    gn_val whole = r->uses.map(scope, r, z, label, gn_constant(graph, 1)), ws = cutoff ? w : whole;
    for (int layer = 1; layer < r->uses.ws; layer++)
        ws = gn_concat(ws, layer < cutoff ? w : whole, GN_W);
    return ws;
}

static gn_onnx_port build(model *m, gn_scope *scope)
{
    const gn_recipe *r = m->recipe;
    if (r->uses.synthesize) {
        gn_val ws = latent_input(m, scope);
        return picture_output(m, gn_synthesize(scope, r, ws, gn_noise_mode_of(m->flags)), 0);
    }
    bool backwards = r->uses.translate && gn_option_given(m->flags, "direction")
                         ? gn_option_is(m->flags, "direction", "BtoA") != r->feed.swap
                         : gn_import_only_backwards(m->weights);
    gn_val picture = picture_input(m, scope, backwards);
    if (!r->uses.translate)
        return (gn_onnx_port){"logits", r->uses.classify(scope, r, picture)};
    gn_translate_mode mode = {backwards, gn_option_on(m->flags, "eval")};
    return picture_output(m, gn_translation_of(scope, r, picture, mode), !backwards);
}

static gn_scope *trace(model *m)
{
    gn_scope *scope =
        gn_scope_new((gn_scope_spec){"export", "export", &m->registry, .ranks = 1, .split = {1, 1},
                                     .micro_batch = 1, .half = GN_F32});
    m->source.input_count = 0;
    m->source.output = build(m, scope);
    return scope;
}

static void read_state(void *context, int64_t offset, void *to, int64_t bytes)
{
    const model *m = context;
    const gn_state *state = &m->registry.state;
    const char *pose = m->recipe->uses.pose;
    GN_EACH (v, state->variables) {
        if (v->offset != offset)
            continue;
        if (pose && strcmp(v->name.s, pose) == 0) /* upright, as `generate` has it */
            gn_state_initial_values(state, v, 0, to);
        else
            memcpy(to, gn_tensors_find(&m->weights->tensors, v->name.s)->data, (size_t)bytes);
        return;
    }
    /* Besides variables and inputs, a forward graph loads only the mask of real samples. */
    GN_ASSERT(bytes == sizeof(float));
    *(float *)to = 1;
}

static bool check_weights(const model *m, gn_error *err)
{
    GN_EACH (v, m->registry.state.variables) {
        const gn_host_tensor *stored = gn_tensors_find(&m->weights->tensors, v->name.s);
        if (!stored || !gn_dims_equal(stored->shape, v->dims))
            return gn_fail(err, "it has no tensor %s of the shape %s.", v->name.s,
                           gn_dims_text(v->dims).s);
    }
    return true;
}

static bool write_model(model *m, const char *path, gn_error *err)
{
    gn_scope *scope = trace(m);
    bool sound = gn_graph_check(scope->graph, err) && check_weights(m, err);
    gn_scope_free(scope);
    if (!sound)
        return gn_error_prefix(err, "cannot export %s", m->weights->path);
    gn_state_lay_out(&m->registry.state, 1, NULL, NULL);
    scope = trace(m);
    if (gn_onnx_export(&m->source, path, err))
        gn_info("Wrote %s, from %s%s to %s. %s", path, m->inputs[0].name,
                m->source.input_count > 1 ? " and label" : "", m->source.output.name,
                in_data_units(m) ? "Pictures are in the units of the training data."
                                 : gn_textf("In pictures black is %g and white is %g.",
                                            m->recipe->low, m->recipe->high)
                                       .s);
    gn_scope_free(scope);
    return !gn_failed(err);
}

bool gn_export_onnx(const gn_import *weights, const char *path, const gn_options *flags,
                    gn_error *err)
{
    if (gn_option_is(flags, "input", "w") &&
        (gn_option_given(flags, "trunc") || gn_option_given(flags, "trunc-cutoff")))
        return gn_fail_usage(
            err, "a w is taken as it is. Leave out --trunc and --trunc-cutoff, or --input=w.");
    model m = {.flags = flags, .weights = weights};
    m.source = (gn_onnx_source){m.inputs, .read_state = read_state, .context = &m};
    gn_options *options = NULL;
    gn_recipe *recipe = gn_recipe_from_json(weights->options, &options, err);
    m.recipe = recipe;
    if (recipe)
        write_model(&m, path, err);
    else
        gn_error_prefix(err, "cannot export %s", weights->path);
    gn_state_free(&m.registry.state);
    free(m.registry.schedules.at);
    gn_recipe_free(recipe);
    gn_options_free(options);
    return !gn_failed(err);
}
