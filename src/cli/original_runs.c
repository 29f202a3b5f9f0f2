#include <glob.h>
#include <string.h>

#include "base/files.h"
#include "base/option_value.h"
#include "cli/command.h"
#include "cli/originals.h"
#include "train/flags.h"
#include "train/parent.h"

extern const gn_command gn_generate_command;

static bool holds_run(const char *folder)
{
    return gn_find_file(folder, "@(checkpoint|network)-*.h5").s[0];
}

/* --outdir if that is given; else, for a line of the original's, PARENT/NAME; else NULL. */
static const char *run_folder(gn_line *line, bool theirs, const char *parent_flag,
                              const char *parent, const char *name)
{
    theirs |= gn_line_has(line, "name") || gn_line_has(line, parent_flag);
    parent = gn_line_take(line, parent_flag, parent);
    if (gn_line_has(line, "outdir") || !theirs)
        return gn_line_peek(line, "outdir", NULL);
    return gn_line_text(line, "%s/%s", parent, gn_line_take(line, "name", name));
}

static void train_in(gn_line *line, const char *folder)
{
    if (folder && !gn_line_has(line, "outdir"))
        gn_line_add(line, "--outdir=%s", folder);
}

/* pytorch-CycleGAN-and-pix2pix. */

static const char *take_epoch(gn_line *line)
{
    const char *epoch = gn_line_take(line, "epoch", "latest");
    const char *iteration = gn_line_take(line, "load_iter", "0");
    return strcmp(iteration, "0") == 0 ? epoch : gn_line_text(line, "iter_%s", iteration);
}

static void continue_pix2pix(gn_line *line, const char *folder, const char *epoch, gn_error *err)
{
    gn_text weights = gn_find_file(folder, gn_line_text(line, "%s_net_G?(_A).pth", epoch));
    if (holds_run(folder) && strcmp(epoch, "latest") == 0)
        gn_line_take(line, "epoch_count", NULL); /* the run knows its place */
    else if (weights.s[0])
        gn_line_add(line, "--resume=%s/%s", folder, weights.s);
    else if (holds_run(folder))
        gn_fail_usage(err,
                      "files are named by the images seen, not by epochs. To go back, give "
                      "--from=%s/checkpoint-N.h5 and another --name.",
                      folder);
    else
        gn_fail_usage(err,
                      "%s holds no run to continue. Check --name, or leave out --continue_train.",
                      folder);
}

void gn_read_pix2pix_training(gn_line *line, bool theirs, gn_error *err)
{
    const char *folder =
        run_folder(line, theirs, "checkpoints_dir", "checkpoints", "experiment_name");
    const char *epoch = take_epoch(line);
    train_in(line, folder);
    if (gn_line_take_switch(line, "continue_train") && folder)
        continue_pix2pix(line, folder, epoch, err);
    int images = gn_line_take_int(line, "print_freq", 0, 1, 0, err);
    if (images)
        gn_line_add(line, "--tick=%.3f", images / 1000.0);
}

/* The direction of a run's G_A, or of its G_B. */
static const char *direction_of(const char *folder, bool second)
{
    gn_checkpoint *run = gn_glance_at_run(folder, NULL, &(gn_error){0});
    const json_t *flags = run ? json_object_get(gn_checkpoint_run(run), "options") : NULL;
    const char *trained = json_string_value(json_object_get(flags, "direction"));
    bool swapped = trained && strcmp(trained, "BtoA") == 0;
    gn_checkpoint_close(run);
    return swapped != second ? "BtoA" : "AtoB";
}

static void choose_translator(gn_line *line, const char *folder, const char *epoch,
                              const char *suffix, gn_error *err)
{
    gn_text file = gn_find_file(
        folder, gn_line_text(line, "%s_net_G%s.pth", epoch, *suffix ? suffix : "?(_A)"));
    if (holds_run(folder) && strcmp(epoch, "latest") == 0)
        gn_line_add(line, "--network=%s", folder);
    else if (file.s[0])
        gn_line_add(line, "--network=%s/%s", folder, file.s);
    else if (holds_run(folder))
        gn_fail_usage(err,
                      "snapshots are named by the images seen, not by epochs. In place of --epoch, "
                      "give --network=%s/network-N.h5.",
                      folder);
    else
        gn_fail_usage(err,
                      "%s holds neither a run nor %s_net_G%s.pth. Check --name, or give --network.",
                      folder, epoch, suffix);
}

void gn_read_pix2pix_test(gn_line *line, bool theirs, gn_error *err)
{
    theirs |= gn_line_has(line, "name|checkpoints_dir");
    const char *name = gn_line_take(line, "name", "experiment_name"), *epoch = take_epoch(line);
    const char *parent = gn_line_take(line, "checkpoints_dir", "checkpoints");
    const char *suffix = gn_line_take(line, "model_suffix", "");
    const char *model = gn_line_take(line, "model", "");
    if (strcmp(model, "test") == 0) {
        gn_line_take(line, "direction", NULL); /* that model has one generator and one folder */
        gn_line_add(line, "--dataset-mode=single");
    }
    bool by_name = theirs && !gn_line_has(line, "network");
    if (by_name)
        choose_translator(line, gn_line_text(line, "%s/%s", parent, name), epoch, suffix, err);
    else if (strcmp(epoch, "latest") != 0)
        gn_fail_usage(err, "--network names the snapshot. Leave --epoch and --load_iter out.");
    const char *network = gn_line_peek(line, "network", "");
    if (strcmp(model, "colorization") == 0 && gn_ends_with(network, ".pth"))
        gn_fail_usage(err,
                      "%s does not say that it colours. Run `ganglion import %s colours.h5 "
                      "--cfg=colorization`, and give --network=colours.h5.",
                      network, network);
    if (strcmp(model, "pix2pix") == 0 && gn_ends_with(network, ".pth"))
        gn_line_add(line, "--dataset-mode=aligned"); /* a run of ours knows */
    if (*suffix && !gn_ends_with(network, ".pth"))
        gn_line_add(line, "--direction=%s", direction_of(network, strcmp(suffix, "_B") == 0));
    if (!gn_line_has(line, "outdir") &&
        (by_name || (theirs && !gn_line_has(line, "results_dir")))) {
        const char *results = gn_line_take(line, "results_dir", "results");
        gn_line_add(line, "--outdir=%s/%s/%s_%s/images", results, name,
                    gn_line_peek(line, "phase", "test"), epoch);
    }
}

/* imagenet-multiGPU.torch. */

void gn_read_lua_training(gn_line *line, bool theirs)
{
    const char *model = gn_line_peek(line, "cfg|model|netType", "run");
    train_in(line, run_folder(line, theirs, "cache", "imagenet/checkpoint", model));
}

/* lightweight-gan and stylegan2-pytorch. */

static int by_number(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

/* A run's snapshots, or else the original's model_N.pt, oldest first. */
static glob_t saved_networks(gn_line *line, const char *folder)
{
    char *plain = gn_line_text(line, "%*s", 2 * (int)strlen(folder), ""), *end = plain;
    for (const char *c = folder; *c; c++) {
        if (*c != '/')
            *end++ = '\\';
        *end++ = *c;
    }
    *end = '\0';
    glob_t found = {0};
    bool ours = holds_run(folder);
    glob(gn_line_text(line, "%s/%s", plain, ours ? "network-*.h5" : "model_*.pt"), 0, NULL, &found);
    if (found.gl_pathc > 0)
        qsort(found.gl_pathv, found.gl_pathc, sizeof *found.gl_pathv, by_number);
    return found;
}

/* What --load_from names, where -1 is the newest; or NULL. Our snapshots count from 1. */
static const char *numbered_network(gn_line *line, const char *folder, int number, gn_error *err)
{
    glob_t saved = saved_networks(line, folder);
    int count = (int)saved.gl_pathc;
    const char *path = gn_line_text(line, "%s/model_%d.pt", folder, number);
    if (number < 0 && holds_run(folder))
        path = folder;
    else if (count > 0 && (number < 0 || (holds_run(folder) && number > 0 && number <= count)))
        path = gn_line_text(line, "%s", saved.gl_pathv[(number < 0 ? count : number) - 1]);
    globfree(&saved);
    if (gn_path_exists(path))
        return path;
    if (count == 0)
        gn_fail_usage(err, "%s holds no network. Check --name and --models_dir.", folder);
    else
        gn_fail_usage(err,
                      "%s has %d saved network%s, and none is number %d. Leave --load_from out "
                      "for the newest.",
                      folder, count, count > 1 ? "s" : "", number);
    return NULL;
}

static gn_options *training_flags(const gn_line *line)
{
    gn_options *options = gn_options_new();
    gn_declare_training(options, line->words.count, line->words.at, &(gn_error){0});
    return options;
}

/* A network's file says how it was trained. */
static void become_generate(gn_line *line)
{
    gn_options *training = training_flags(line);
    gn_options *drawing = gn_command_options(&gn_generate_command, 0, NULL, &(gn_error){0});
    gn_line_take(line, "cfg|model|netType", NULL);
    const char *psi = gn_line_take(line, "trunc_psi", NULL);
    for (int at = 0; at < line->words.count; at++) {
        gn_line_flag flag;
        if (!gn_line_flag_at(line, at, false, &flag))
            continue;
        const char *name = gn_line_text(line, "%.*s", (int)flag.length, flag.name);
        if (gn_word_listed("save_every|evaluate_every|new", flag.name, flag.length) ||
            (gn_option_declared(training, name) && !gn_option_declared(drawing, name) &&
             !gn_word_listed("dry-run|n", flag.name, flag.length))) {
            gn_line_drop(line, &flag);
            at--;
        }
    }
    if (psi)
        gn_line_add(line, "--trunc=%s", psi);
    line->command = "generate";
    gn_options_free(drawing);
    gn_options_free(training);
}

static void lay_out_sheet(gn_line *line, bool film, gn_error *err)
{
    int side = gn_line_take_int(line, "num_image_tiles", 8, 1, 100, err);
    int rows = side * gn_line_take_int(line, "num_generate", 1, 1, 100, err);
    int first = gn_line_take_int(line, "seed", 0, 0, 1 << 30, err);
    if (!strstr(gn_line_take(line, "generate_types", "ema"), "ema"))
        gn_fail_usage(err, "pictures come from the averaged generator. Give --generate-types=ema.");
    gn_line_add(line, "--grid=%dx%d", side, rows);
    gn_line_add(line, "--seeds=%d-%d", first, first + side * rows * (film ? 2 : 1) - 1);
    if (film)
        gn_line_add(line, "--interpolate=%s", gn_line_take(line, "interpolation_num_steps", "100"));
    if (film && gn_line_take_switch(line, "save_frames"))
        gn_line_add(line, "--frames");
}

/* Draws with the network `turn` of all that are saved, and gives their number. */
static int show_progress(gn_line *line, const char *folder, const char *results, int turn,
                         gn_error *err)
{
    glob_t saved = saved_networks(line, folder);
    int count = (int)saved.gl_pathc;
    if (turn < count) {
        const char *file = strrchr(saved.gl_pathv[turn], '/') + 1;
        gn_line_add(line, "--network=%s", saved.gl_pathv[turn]);
        gn_line_add(line, "--outdir=%s-progress/%.*s", results, (int)strcspn(file, "."), file);
    } else {
        gn_fail_usage(err, "%s holds no network. Check --name and --models_dir.", folder);
    }
    globfree(&saved);
    return count;
}

/* A snapshot has both the sheet and the networks, so it comes as often as either is wanted. */
static void take_snapshot_steps(gn_line *line, gn_error *err)
{
    int steps = gn_line_take_int(line, "save_every", INT32_MAX, 1, 0, err);
    int sheet = gn_line_take_int(line, "evaluate_every", INT32_MAX, 1, 0, err);
    if (GN_MIN(steps, sheet) == INT32_MAX)
        return;
    gn_options *defaults = training_flags(line);
    const char *batch = gn_line_peek(line, "batch|batch-size", gn_option_text(defaults, "batch"));
    const char *passes = gn_line_peek(line, "gradient-accumulate-every",
                                      gn_option_text(defaults, "gradient-accumulate-every"));
    gn_line_add(line, "--tick=%.3f",
                fmax(strtod(batch, NULL) * strtod(passes, NULL), 1) * GN_MIN(steps, sheet) / 1000);
    gn_line_add(line, "--snap=1");
    gn_options_free(defaults);
}

static void train_lucidrains(gn_line *line, const char *folder, int number, gn_error *err)
{
    bool anew = gn_line_take_switch(line, "new"), ours = holds_run(folder);
    train_in(line, folder);
    take_snapshot_steps(line, err);
    if (ours && anew)
        gn_fail_usage(err,
                      "--new would delete the run in %s. Give another --name, or remove that "
                      "folder; without --new the run continues.",
                      folder);
    else if (ours && number >= 0)
        gn_fail_usage(err,
                      "to go back, give --from=%s/checkpoint-N.h5 and another --name, in "
                      "place of --load_from.",
                      folder);
    else if (!ours && !anew && (number >= 0 || gn_find_file(folder, "model_*.pt").s[0])) {
        const char *weights = numbered_network(line, folder, number, err);
        if (weights)
            gn_line_add(line, "--resume=%s", weights);
    }
}

int gn_read_lucidrains(gn_line *line, bool theirs, int turn, gn_error *err)
{
    bool sheet = gn_line_take_switch(line, "generate");
    bool film = gn_line_take_switch(line, "generate_interpolation") && !sheet;
    bool progress = gn_line_take_switch(line, "show_progress") && !sheet && !film;
    bool draws = sheet || film || progress;
    const char *name = gn_line_peek(line, "name", "default");
    int number = gn_line_take_int(line, "load_from", -1, -1, 0, err);
    if (gn_line_take_switch(line, "aug_test") && !draws) {
        line->command = "augment";
        gn_line_add(line, "--columns=%s", gn_line_take(line, "num_image_tiles", "5"));
        gn_line_take(line, "cfg|model|netType", NULL);
        return 1;
    }
    const char *folder = run_folder(line, theirs || draws, "models_dir", "models", "default");
    if (!folder)
        return 1;
    if (!draws) {
        if (theirs && !gn_line_has(line, "data|dataroot") && !holds_run(folder))
            gn_line_add(line, "--data=data");
        train_lucidrains(line, folder, number, err);
        return 1;
    }
    gn_line_take(line, "outdir", NULL);
    const char *results =
        gn_line_text(line, "%s/%s", gn_line_take(line, "results_dir", "results"), name);
    lay_out_sheet(line, film, err);
    become_generate(line);
    if (progress)
        return show_progress(line, folder, results, turn, err);
    const char *network = numbered_network(line, folder, number, err);
    if (network)
        gn_line_add(line, "--network=%s", network);
    gn_line_add(line, "--outdir=%s", results);
    return 1;
}
