#include "cli/originals.h"

#include <string.h>

#include "base/files.h"
#include "base/log.h"
#include "base/option_value.h"
#include "cli/spellings.h"
#include "train/flags.h"

static bool listed(const char *list, const char *word)
{
    return gn_word_listed(list, word, strlen(word));
}

static const gn_spelling *spelling_at(const gn_line *line, int at, unsigned where,
                                      gn_line_flag *flag)
{
    for (const gn_spelling *row = gn_spellings; row->names; row++)
        if ((row->where & where) && gn_line_flag_at(line, at, row->is_switch, flag) &&
            gn_word_listed(row->names, flag->name, flag->length) &&
            (!row->values || listed(row->values, flag->value)))
            return row;
    return NULL;
}

static bool respell(gn_line *line, unsigned where, gn_error *err)
{
    const char *refusals = "";
    for (int at = 0; at < line->words.count; at++) {
        gn_line_flag flag;
        const gn_spelling *row = spelling_at(line, at, where, &flag);
        if (!row)
            continue;
        int length = (int)flag.length, on = row->is_switch ? gn_switch_word(flag.value) : 1;
        if (on < 0 || !*flag.value)
            return gn_fail_usage(err, "--%.*s needs %s.", length, flag.name,
                                 on < 0 ? "0, 1, true or false" : "a value");
        if (on && row->refusal)
            refusals =
                gn_line_text(line, "%s%s--%.*s=%s cannot be followed. %s", refusals,
                             *refusals ? "\n  " : "", length, flag.name, flag.value, row->refusal);
        (row->means || row->refusal ? gn_line_remove : gn_line_drop)(line, &flag);
        if (on)
            gn_line_add_all(line, row->means, flag.value);
        at = -1; /* what it means may be in the table too */
    }
    return !*refusals || gn_fail_usage(err, "%s", refusals);
}

static bool has_word(const gn_line *line, const char *list)
{
    GN_EACH (word, line->words)
        if (listed(list, *word))
            return true;
    return false;
}

/* A family is known by a flag that it has. */
static unsigned family_of(const gn_line *line)
{
    gn_options *options = gn_options_new();
    gn_declare_training(options, line->words.count, line->words.at, &(gn_error){0});
    unsigned where = gn_option_declared(options, "glr")               ? GN_IN_STYLEGAN
                     : gn_option_declared(options, "netG")            ? GN_IN_PIX2PIX
                     : gn_option_declared(options, "num-train-steps") ? GN_IN_LUCIDRAINS
                     : gn_option_declared(options, "nEpochs")         ? GN_IN_LUA
                     : gn_option_present(options, "cfg")              ? GN_IN_TRAINING
                                                                      : 0;
    gn_options_free(options);
    return where;
}

/* The model that an original trains unless it is told another, or NULL. */
static const char *default_model(const gn_line *line, const char *script)
{
    return listed("main.lua", script) || has_word(line, "-data") ? "alexnet-bn"
           : gn_line_has(line, "preset")                         ? "r3gan"
           : gn_line_has(line, "dataroot")                       ? "cyclegan"
           : listed("train.py", script)                          ? "stylegan2"
                                                                 : NULL;
}

/* Gives the number of turns. */
static int read_training(gn_line *line, const char *script, int ranks, int turn, gn_error *err)
{
    bool lua = has_word(line, "-data|-netType"), trains = strcmp(line->command, "train") == 0;
    if (!respell(line, GN_IN_TRAINING | (lua ? GN_IN_LUA_LINE : 0), err))
        return 0;
    unsigned family = family_of(line);
    const char *model = default_model(line, script);
    if (!family && model) {
        gn_line_add(line, "--cfg=%s", model);
        family = family_of(line);
    }
    int turns = 1;
    if (family == GN_IN_LUCIDRAINS && gn_line_take_switch(line, "multi_gpus") && ranks == 1 &&
        turn == 0)
        gn_warn("--multi-gpus: this job has one rank, and so one GPU. For N of them, launch with "
                "mpirun --bind-to none -n N.");
    if (trains && family == GN_IN_PIX2PIX)
        gn_read_pix2pix_training(line, *script || gn_line_has(line, "dataroot"), err);
    else if (trains && family == GN_IN_LUCIDRAINS)
        turns = gn_read_lucidrains(line, *script, turn, err);
    else if (trains && family == GN_IN_LUA)
        gn_read_lua_training(line, *script || lua);
    respell(line, family, err);
    return turns;
}

/* A data set goes beside the archive that the original would write. */
static const char *packed_name(gn_line *line, const char *path)
{
    int length = (int)strlen(path);
    if (gn_ends_with(path, ".h5") || gn_ends_with(path, ".hdf5"))
        return path;
    while (length > 1 && path[length - 1] == '/')
        length--;
    return gn_line_text(line, "%.*s.h5", length - (gn_ends_with(path, ".zip") ? 4 : 0), path);
}

static void read_source_and_dest(gn_line *line, bool packs, gn_error *err)
{
    const char *source = gn_line_take(line, "source", NULL);
    const char *dest = gn_line_take(line, "dest", NULL);
    if (source)
        gn_line_add(line, "%s", source);
    if (dest)
        GN_PUSH(line->words, gn_line_text(line, "%s", packs ? packed_name(line, dest) : dest));
    if (!packs || !gn_line_has(line, "width|height"))
        return;
    const char *width = gn_line_take(line, "width", NULL);
    const char *height = gn_line_take(line, "height", NULL);
    if (width && height)
        gn_line_add(line, "--resolution=%sx%s", width, height);
    else
        gn_fail_usage(err, "give both --width and --height, or --resolution=WxH.");
}

/* Where a line names a file that an original would have written, and ours is there, takes that. */
static void take_our_file(gn_line *line, const char *flag, const char *theirs, const char *ours)
{
    const char *path = gn_line_peek(line, flag, "");
    if (!gn_ends_with(path, theirs) || gn_path_exists(path))
        return;
    char *other = gn_line_text(line, "%.*s%s", (int)(strlen(path) - strlen(theirs)), path, ours);
    if (gn_path_exists(other)) {
        gn_line_take(line, flag, NULL);
        gn_line_add(line, "--%s=%s", flag, other);
    }
}

static bool refuse_address(const gn_line *line, gn_error *err)
{
    const char *path = gn_line_peek(line, "network|resume|source", "");
    return !(gn_starts_with(path, "https://") || gn_starts_with(path, "http://")) ||
           gn_fail_usage(err,
                         "Ganglion downloads nothing. Fetch the file with `curl -LO %s`, and give "
                         "its name.",
                         path);
}

static unsigned place_of(const char *command)
{
    static const struct {
        const char *commands;
        unsigned where;
    } places[] = {
        {"train|plan|bench", GN_IN_TRAINING},
        {"translate", GN_IN_TRANSLATE},
        {"generate", GN_IN_GENERATE},
        {"project", GN_IN_PROJECT},
        {"eval", GN_IN_EVAL},
        {"pack", GN_IN_PACK},
        {"export", GN_IN_EXPORT},
    };
    for (size_t i = 0; i < GN_COUNT(places); i++)
        if (listed(places[i].commands, command))
            return places[i].where;
    return 0;
}

static const char *file_name(const char *path)
{
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

/* The row that ends the table, if there is none. */
static const gn_script *find_script(const char *name)
{
    const gn_script *script = gn_scripts;
    while (script->names && !listed(script->names, name))
        script++;
    return script;
}

const char *gn_command_of_line(int count, char *const *words)
{
    const gn_script *script = find_script(file_name(words[0]));
    gn_line line = {0};
    for (int i = 1; i < count; i++)
        GN_PUSH(line.words, words[i]);
    bool draws = gn_line_take_switch(&line, "generate|generate_interpolation|show_progress");
    gn_line_free(&line);
    return draws ? "generate" : script->command ? script->command : words[0];
}

bool gn_read_line(gn_line *line, int count, char *const *words, int ranks, int turn, bool *more,
                  gn_error *err)
{
    const char *name = file_name(words[0]);
    const gn_script *script = find_script(name);
    *more = false;
    *line = (gn_line){.command = script->command ? script->command : words[0]};
    if (script->names && !script->command)
        return gn_fail_usage(err, "no command stands for %s. %s", name, script->defaults);
    for (int i = 1; i < count; i++)
        GN_PUSH(line->words, words[i]);
    gn_line_add_all(line, script->defaults, "");

    unsigned where = place_of(line->command);
    if (!where || !refuse_address(line, err))
        return !gn_failed(err);
    take_our_file(line, "data", ".zip", ".h5");
    take_our_file(line, "projected-w", "projected_w.npz", "latent.safetensors");
    if (where == GN_IN_TRAINING)
        *more = turn + 1 < read_training(line, script->names ? name : "", ranks, turn, err);
    else if (where == GN_IN_TRANSLATE)
        gn_read_pix2pix_test(line, script->names != NULL, err);
    else if (where == GN_IN_PACK || where == GN_IN_EXPORT)
        read_source_and_dest(line, where == GN_IN_PACK, err);
    if (gn_failed(err) || !respell(line, where, err))
        return false;
    if (line->needless && turn == 0)
        gn_warn("not needed here, and without effect: %s.", line->needless);
    return true;
}
