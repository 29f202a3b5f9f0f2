#include "convert/export.h"

#include <string.h>

#include "base/files.h"

bool gn_export_original(gn_weight_file *file, const gn_options *model, gn_error *err)
{
    const char *cfg = gn_option_text(model, "cfg");
    const gn_original *original = gn_original_for(cfg);
    if (!original)
        return gn_fail_usage(
            err, "no other trainer opens a %s model. End the name in .safetensors or .onnx.", cfg);
    if (gn_ends_with(file->path, ".pkl") != gn_ends_with(original->ending, ".pkl"))
        return gn_fail_usage(err, "the original of %s opens %s files, so end the name %s in that.",
                             cfg, original->ending, file->path);
    return original->write(file, model, err);
}

static void add_beside(gn_weight_file *file, const char *pattern, int parts, gn_host_tensor added)
{
    for (int i = 0, before = file->tensors->list.count; i < before; i++) {
        gn_text layer = gn_textf("%s", file->tensors->list.at[i].name);
        if (!gn_matches(pattern, layer.s))
            continue;
        for (int part = 0; part < parts; part++)
            *strrchr(layer.s, '.') = '\0';
        gn_tensors_add(file->tensors, gn_textf("%s.%s", layer.s, added.name).s, added.type,
                       added.shape, added.data);
    }
}

void gn_add_batch_counts(gn_weight_file *file)
{
    add_beside(file, "*.running_mean", 1,
               (gn_host_tensor){.name = gn_textf("num_batches_tracked").s, .type = GN_STORED_I64});
}

void gn_add_blurs(gn_weight_file *file, const char *pattern, int parts, const char *sibling)
{
    add_beside(file, pattern, parts,
               (gn_host_tensor){.name = gn_textf("%s.f", sibling).s,
                                .type = GN_STORED_F32,
                                .shape = {1, {3}},
                                .data = (float[]){1, 2, 1}});
}

json_t *gn_json_list(const gn_options *model, const char *flag)
{
    json_t *list = json_array();
    const char *text = gn_option_text(model, flag);
    for (char *end = NULL; *(text += strcspn(text, "0123456789")); text = end)
        json_array_append_new(list, json_integer(strtol(text, &end, 10)));
    return list;
}

bool gn_write_snapshot(gn_weight_file *file, const char *g_module, json_t *g, const char *d_module,
                       json_t *d, gn_error *err)
{
    const gn_torch_network networks[] = {
        {.name = "G", .module = g_module, .class_name = "Generator", .arguments = g},
        {.name = "D", .module = d_module, .class_name = "Discriminator", .arguments = d},
        {.name = "G_ema", .module = g_module, .class_name = "Generator", .arguments = g},
        {0},
    };
    gn_complete_generators(file);
    if (!gn_first_tensor(file, "D.*"))
        gn_caveat(file, "Its D is untrained, as the network has none and the loader needs one.");
    gn_torch_write_networks(file->path, file->tensors, networks, err);
    json_decref(g);
    json_decref(d);
    return !gn_failed(err);
}

/* One .config.json serves every checkpoint of a folder, so one that says otherwise stays. */
static bool check_config(const char *path, json_t *config, bool force, gn_error *err)
{
    json_t *found = json_load_file(path, 0, NULL), *value = NULL;
    const char *key = NULL;
    json_object_foreach (config, key, value)
        if (!force && gn_path_exists(path) && !json_equal(value, json_object_get(found, key)))
            gn_fail(err,
                    "%s describes another model (its %s differs), and the original reads it for "
                    "every checkpoint there. Write to another folder, or give --force.",
                    path, key);
    json_object_update_missing(config, force ? NULL : found);
    json_decref(found);
    return !gn_failed(err);
}

bool gn_write_with_config(gn_weight_file *file, json_t *config, gn_error *err)
{
    char *folder = gn_parent_folder(file->path), *path = gn_format("%s/.config.json", folder);
    json_t *beside = json_pack("{s:s}", "version", "ganglion");
    bool free_to_write = check_config(path, config, file->force, err);
    char *text = json_dumps(config, JSON_REAL_PRECISION(15));
    if (free_to_write && gn_torch_write_state(file->path, file->tensors, "GAN", beside, err))
        gn_write_file(path, text, strlen(text), err);
    gn_caveat(file, "The original looks for it, and the .config.json beside it, as "
                    "models/NAME/model_<number>.pt.");
    free(text);
    json_decref(beside);
    json_decref(config);
    free(path);
    free(folder);
    return !gn_failed(err);
}
