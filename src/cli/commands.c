#include "cli/command.h"

extern const gn_command gn_pack_command;
extern const gn_command gn_inspect_command;
extern const gn_command gn_plan_command;
extern const gn_command gn_train_command;
extern const gn_command gn_bench_command;
extern const gn_command gn_generate_command;
extern const gn_command gn_eval_command;
extern const gn_command gn_export_command;
extern const gn_command gn_manual_command;

// clang-format off
const gn_command *const gn_commands[] = {
    &gn_pack_command,
    &gn_inspect_command,
    &gn_plan_command,
    &gn_train_command,
    &gn_bench_command,
    &gn_generate_command,
    &gn_eval_command,
    &gn_export_command,
    &gn_manual_command,
    NULL,
};
// clang-format on
