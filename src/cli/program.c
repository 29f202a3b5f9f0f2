#include "cli/program.h"

#include <hdf5.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/originals.h"
#include "cli/version.h"
#include "cluster/stop.h"
#include "cluster/watchdog.h"
#include "recipes/families.h"

static bool asks_for_help(int count, char *const *words)
{
    for (int i = 0; i < count; i++)
        if (strcmp(words[i], "--help") == 0 || strcmp(words[i], "-h") == 0)
            return true;
    return false;
}

static void print_overview(void)
{
    puts("Ganglion trains GANs on one machine or on a cluster.\n\n"
         "usage: ganglion COMMAND [OPTIONS]\n");
    for (const gn_command *const *command = gn_commands; *command; command++)
        printf("  %-10s %s\n", (*command)->name, (*command)->summary);
    puts("\n`ganglion COMMAND --help` describes a command; `ganglion --version` the build.");
}

static void print_help(const gn_command *command, const gn_options *options)
{
    printf("ganglion %s: %s.\n\nusage: ganglion %s %s%s[OPTIONS]\n\n", command->name,
           command->summary, command->name, command->operands ? command->operands : "",
           command->operands ? " " : "");
    gn_options_print_help(options, stdout);
    printf("\nexample:\n  %s\n", command->example);
}

static const gn_command *find_command(const char *name, gn_error *err)
{
    const gn_command *similar = NULL;
    for (const gn_command *const *command = gn_commands; *command; command++) {
        if (strcmp((*command)->name, name) == 0)
            return *command;
        if (gn_edit_distance((*command)->name, name) <= 2)
            similar = *command;
    }
    if (similar)
        gn_fail_usage(err, "unknown command '%s'. Did you mean %s?", name, similar->name);
    else
        gn_fail_usage(err, "unknown command '%s'. `ganglion --help` lists the commands.", name);
    return NULL;
}

static bool check_operands(const gn_command *command, const gn_options *options, gn_error *err)
{
    int wanted = command->operands ? 1 : 0;
    for (const char *c = command->operands; c && *c; c++)
        wanted += *c == ' ';
    if (gn_operand_count(options) > wanted && !(wanted && gn_ends_with(command->operands, "...")))
        return gn_fail_usage(err, "unexpected argument '%s'. For example: %s",
                             gn_operand(options, wanted), command->example);
    if (gn_operand_count(options) < wanted)
        return gn_fail_usage(err, "%s needs %s. For example: %s", command->name, command->operands,
                             command->example);
    return true;
}

/* The ranks are surest to share, and to be let write in, the folder of the command's results. */
static void start_watchdog(gn_comm *comm, const gn_options *options)
{
    bool declared = gn_option_declared(options, "watchdog");
    if (!declared && comm->size == 1)
        return;
    const char *outdir =
        gn_option_declared(options, "outdir") ? gn_option_text(options, "outdir") : NULL;
    int operands = gn_operand_count(options);
    char *beside = gn_parent_folder(operands > 1 ? gn_operand(options, operands - 1) : "");
    gn_watchdog_start_patient(comm,
                              declared ? gn_option_real(options, "watchdog") : GN_WATCHDOG_SECONDS,
                              outdir ? outdir : beside);
    free(beside);
}

static void run_command(gn_comm *comm, const gn_command *command, int count, char *const *words,
                        gn_error *err)
{
    gn_options *options = gn_command_options(command, count, words, err);
    if (asks_for_help(count, words)) {
        *err = (gn_error){0};
        if (comm->rank == 0)
            print_help(command, options);
    } else {
        if (!gn_failed(err) && gn_options_parse(options, count, words, err) &&
            check_operands(command, options, err))
            gn_options_check_required(options, err);
        if (gn_option_declared(options, "json") && gn_option_on(options, "json"))
            gn_log_reserve_stdout();
        if (gn_comm_agree(comm, err)) {
            start_watchdog(comm, options);
            command->run(comm, options, err);
        }
    }
    gn_options_free(options);
}

static void run_line(gn_comm *comm, int count, char *const *words, gn_error *err)
{
    bool more = true, helps = asks_for_help(count, words);
    for (int turn = 0; more; turn++) {
        gn_line line;
        gn_read_line(&line, count, words, comm->size, turn, &more, helps ? &(gn_error){0} : err);
        const gn_command *command = gn_failed(err) ? NULL : find_command(line.command, err);
        if (gn_comm_agree(comm, err) && command)
            run_command(comm, command, line.words.count, line.words.at, err);
        gn_line_free(&line);
        more = gn_comm_agree(comm, err) && more && !helps;
        if (more)
            gn_watchdog_stop();
    }
}

static void dispatch(gn_comm *comm, int count, char *const *words, gn_error *err)
{
    if (count == 0) {
        gn_fail_usage(err, "no command given. `ganglion --help` lists the commands.");
    } else if (asks_for_help(1, words) || strcmp(words[0], "help") == 0) {
        if (comm->rank == 0)
            print_overview();
    } else if (strcmp(words[0], "--version") == 0) {
        gn_print_version();
    } else {
        run_line(comm, count, words, err);
    }
}

static bool saves_on_signal(int count, char *const *words)
{
    const gn_command *command =
        count > 0 ? find_command(gn_command_of_line(count, words), &(gn_error){0}) : NULL;
    return command && command->saves_on_signal;
}

int gn_main(int argc, char **argv, const gn_family *const *families)
{
    /* HDF5's exit handler closes files collectively, and so hangs when one rank leaves alone. */
    H5dont_atexit();
    if (saves_on_signal(argc - 1, argv + 1))
        gn_stop_catch_signals();
    gn_comm *comm = gn_comm_start();
    gn_error err = {0};
    if (gn_families_add(families, &err))
        dispatch(comm, argc - 1, argv + 1, &err);
    if (!gn_comm_agree(comm, &err))
        gn_log_error(&err);
    gn_watchdog_stop();
    gn_comm_finish(comm);
    return (int)err.status;
}
