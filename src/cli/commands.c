#include "cli/command.h"

extern const gn_command gn_eval_command;
extern const gn_command gn_export_command;
extern const gn_command gn_manual_command;

const gn_command *const gn_commands[] = {
    &gn_eval_command,
    &gn_export_command,
    &gn_manual_command,
    NULL,
};
