#include "train/recall.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "recipes/recipe.h"

static const char *const path_flags[] = {"data", "val-data",       "resume",
                                         "from", "metric-weights", "metric-cache"};

bool gn_paths_agree(const char *a, const char *b)
{
    struct stat first, second;
    return a && b &&
           (strcmp(a, b) == 0 || (stat(a, &first) == 0 && stat(b, &second) == 0 &&
                                  first.st_dev == second.st_dev && first.st_ino == second.st_ino));
}

static bool takes_path(const char *flag)
{
    for (size_t i = 0; i < GN_COUNT(path_flags); i++)
        if (strcmp(path_flags[i], flag) == 0)
            return true;
    return false;
}

/* A relative path means the file under `directory`, unless that has gone: then the whole project
 * may have moved. `separators` part the paths of a list. The caller frees the result. */
static char *anchored(const char *paths, const char *separators, const char *directory)
{
    int length = (int)strcspn(paths, separators);
    char *there = gn_format("%s/%.*s", directory, length, paths);
    char *rest = paths[length] ? anchored(paths + length + 1, separators, directory) : NULL;
    bool found = paths[0] != '/' && gn_path_exists(there);
    char *result = gn_format("%.*s%s%s", found ? (int)strlen(there) : length, found ? there : paths,
                             rest ? separators : "", rest ? rest : "");
    free(rest);
    free(there);
    return result;
}

json_t *gn_stored_flags(const json_t *about)
{
    json_t *flags = json_deep_copy(json_object_get(about, "options"));

    /* 0.1.0 did not store the precision that it took by default. */
    const char *cfg = json_string_value(json_object_get(flags, "cfg"));
    if (cfg && !json_object_get(flags, "precision"))
        json_object_set_new(flags, "precision",
                            json_string(gn_starts_with(cfg, "stylegan") ? "fp16" : "tf32"));

    const char *directory = json_string_value(json_object_get(about, "directory"));
    for (size_t i = 0; directory && !gn_paths_agree(directory, ".") && i < GN_COUNT(path_flags);
         i++) {
        const char *path = json_string_value(json_object_get(flags, path_flags[i]));
        if (!path)
            continue;
        bool is_list = strcmp(path_flags[i], "metric-weights") == 0;
        char *whole = anchored(path, is_list ? "," : "", directory);
        json_object_set_new(flags, path_flags[i], json_string(whole));
        free(whole);
    }
    return flags;
}

static void note_change(json_t *changes, const json_t *about, const char *flag, const char *from,
                        const char *to)
{
    json_array_append_new(changes,
                          json_pack("{sO ss ss? ss?}", "images", json_object_get(about, "images"),
                                    "flag", flag, "from", from, "to", to));
}

static void note_given(const gn_options *options, const json_t *about, const json_t *stored,
                       json_t *changes)
{
    const gn_option *option = NULL;
    for (int i = 0; (option = gn_options_at(options, i)); i++) {
        if (!option->changeable || !gn_option_given(options, option->name))
            continue;
        const char *now = gn_option_text(options, option->name);
        char *was = NULL;
        bool same = gn_option_as_stored(options, option->name, stored, &was) ||
                    (takes_path(option->name) && gn_paths_agree(was, now));
        if (!same)
            note_change(changes, about, option->name, was, now);
        free(was);
    }
}

/* Strikes the flags that --reset lists from `stored`. */
static bool reset(const gn_options *options, const json_t *about, json_t *stored, json_t *changes,
                  gn_error *err)
{
    if (!gn_option_present(options, "reset"))
        return true;
    char *list = gn_strdup(gn_option_text(options, "reset")), *rest = NULL;
    for (char *word = strtok_r(list, ",", &rest); word && !gn_failed(err);
         word = strtok_r(NULL, ",", &rest)) {
        const gn_option *option = gn_option_find(options, word + strspn(word, "-"));
        char *was = NULL;
        if (!option || !option->changeable)
            gn_fail_usage(err, "--reset takes flags that may change in a run, and '%s' is none.",
                          word);
        else if (!gn_option_given(options, option->name) &&
                 !gn_option_as_stored(options, option->name, stored, &was))
            note_change(changes, about, option->name, was, option->fallback);
        if (option)
            json_object_set_new(stored, option->name, json_null());
        free(was);
    }
    free(list);
    return !gn_failed(err);
}

bool gn_recall_flags(gn_options *options, const json_t *about, json_t *changes, gn_error *err)
{
    json_t *stored = gn_stored_flags(about);
    note_given(options, about, stored, changes);
    bool recalled =
        reset(options, about, stored, changes, err) && gn_options_adopt(options, stored, err);

    /* What the user once typed stays the user's choice, and is not taken for a default. */
    const json_t *given = json_object_get(about, "given");
    for (size_t i = 0; recalled && i < json_array_size(given); i++) {
        const char *name = json_string_value(json_array_get(given, i));
        if (name && gn_option_find(options, name) && gn_option_present(options, name) &&
            !json_is_null(json_object_get(stored, name)))
            recalled = gn_option_set(options, name, gn_option_text(options, name), err);
    }
    json_decref(stored);
    return recalled;
}

void gn_remember_flags(const gn_options *options, json_t *about)
{
    json_t *given = json_array();
    const gn_option *option = NULL;
    for (int i = 0; (option = gn_options_at(options, i)); i++)
        if (option->changeable && gn_option_given(options, option->name))
            json_array_append_new(given, json_string(option->name));
    json_object_set_new(about, "given", given);

    char *directory = getcwd(NULL, 0);
    json_object_set_new(about, "directory", json_string(directory));
    free(directory);
}

static const char *member(const json_t *change, const char *key)
{
    const char *text = json_string_value(json_object_get(change, key));
    return text ? text : "the default";
}

void gn_print_changes(const json_t *changes)
{
    for (size_t i = 0; i < json_array_size(changes); i++) {
        const json_t *change = json_array_get(changes, i);
        if (strcmp(member(change, "flag"), "from") == 0)
            continue; /* a branch, which says so itself */
        gn_info("Changed at %g kimg: --%s from %s to %s.",
                json_number_value(json_object_get(change, "images")) / 1000, member(change, "flag"),
                member(change, "from"), member(change, "to"));
    }
}

const char *gn_changed_recipe_flag(const json_t *changes, const char *cfg)
{
    gn_options *model = gn_options_new();
    gn_recipe_declare(model, cfg, &(gn_error){0});
    const gn_option *found = NULL;
    for (size_t i = 0; !found && i < json_array_size(changes); i++)
        found = gn_option_find(model, member(json_array_get(changes, i), "flag"));
    gn_options_free(model);
    return found ? found->name : NULL;
}
