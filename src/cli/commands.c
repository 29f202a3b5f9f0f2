#include "cli/command.h"

#include "base/memory.h"

extern const gn_command gn_pack_command;
extern const gn_command gn_inspect_command;
extern const gn_command gn_plan_command;
extern const gn_command gn_train_command;
extern const gn_command gn_bench_command;
extern const gn_command gn_generate_command;
extern const gn_command gn_project_command;
extern const gn_command gn_translate_command;
extern const gn_command gn_classify_command;
extern const gn_command gn_eval_command;
extern const gn_command gn_compare_command;
extern const gn_command gn_augment_command;
extern const gn_command gn_import_command;
extern const gn_command gn_export_command;
extern const gn_command gn_doctor_command;
extern const gn_command gn_manual_command;

// clang-format off
const gn_command *const gn_commands[] = {
    &gn_pack_command,
    &gn_inspect_command,
    &gn_plan_command,
    &gn_train_command,
    &gn_bench_command,
    &gn_generate_command,
    &gn_project_command,
    &gn_translate_command,
    &gn_classify_command,
    &gn_eval_command,
    &gn_compare_command,
    &gn_augment_command,
    &gn_import_command,
    &gn_export_command,
    &gn_doctor_command,
    &gn_manual_command,
    NULL,
};
// clang-format on

gn_options *gn_command_options(const gn_command *command, int count, char *const *words,
                               gn_error *err)
{
    gn_options *options = gn_options_new();
    gn_options_add(options, command->options);
    for (size_t i = 0; i < GN_COUNT(command->shared_options); i++)
        gn_options_add(options, command->shared_options[i]);
    if (command->declare)
        command->declare(options, count, words, err);
    return options;
}
