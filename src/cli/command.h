/* command.h: what a command tells gn_main. Each lives in the file of its name. */
#ifndef GN_CLI_COMMAND_H
#define GN_CLI_COMMAND_H

#include "base/options.h"
#include "cluster/comm.h"

typedef struct {
    const char *name;
    const char *summary;  /* one line, no full stop */
    const char *operands; /* "SOURCE OUT.h5", "RUN...", or NULL; gn_main checks their number */
    const char *example;
    const gn_option *options;
    const gn_option *shared_options[3]; /* tables of other folders, such as gn_device_options */
    bool saves_on_signal;               /* polls cluster/stop.h, so signals must not end it */

    /* Optional: declares flags that depend on the command line, such as those of a --cfg. */
    bool (*declare)(gn_options *options, int count, char *const *words, gn_error *err);

    /* Collective. gn_main agrees on `err` afterwards, prints it once and exits with its status. */
    bool (*run)(gn_comm *comm, gn_options *options, gn_error *err);
} gn_command;

/* The command's flags for these words, none of them parsed yet. The caller frees the result. */
gn_options *gn_command_options(const gn_command *command, int count, char *const *words,
                               gn_error *err);

/* In the order of --help, ending with NULL. */
extern const gn_command *const gn_commands[];

#endif
