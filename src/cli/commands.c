#include "cli/command.h"

const gn_command *const gn_commands[] = {
    NULL,
};
