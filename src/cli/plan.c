#include "train/plan.h"

#include <string.h>

#include "cli/command.h"
#include "cli/training.h"
#include "train/flags.h"
#include "train/parent.h"

static const gn_option flags[] = {
    {"ranks", GN_INT, NULL, "how many ranks to plan for; default --gpus, or 1", 1, 1 << 16,
     .transient = true},
    {"gpu-model", GN_CHOICE, "h100", "the card to plan for, with --device=cuda",
     .values = "h100|a100", .transient = true},
    {"list", GN_TEXT, NULL, "also list the kernels of one phase", .values = "PHASE",
     .transient = true},
    {"json", GN_SWITCH, NULL, "print one JSON object", .transient = true},
    {0},
};

static void list_kernels(const gn_setup *setup, const char *phase, gn_error *err)
{
    gn_routine_plan routine;
    for (int i = 0; gn_engine_routine(setup->trainer->engine, i, &routine); i++) {
        if (strcmp(routine.name, phase) != 0)
            continue;
        if (setup->comm->rank == 0)
            gn_program_list(routine.program, stdout);
        return;
    }
    gn_fail_usage(err, "--list=%s: the plan above shows the phases that there are.", phase);
}

static bool plan(gn_comm *comm, gn_options *options, gn_error *err)
{
    gn_parent_preview(options, err);
    if (!gn_comm_agree(comm, err))
        return false;
    int gpus = (int)gn_option_int(options, "gpus");
    int ranks =
        gn_option_given(options, "ranks") ? (int)gn_option_int(options, "ranks") : GN_MAX(gpus, 1);
    if (gpus > 0 && gpus != ranks)
        return gn_fail_usage(err, "--gpus=%d contradicts --ranks=%d. Give one of them.", gpus,
                             ranks);
    if (gn_option_given(options, "gpu-model"))
        gn_option_suggest(options, "device", "cuda");

    gn_setup setup = {comm, options};
    if (gn_open_training_data(&setup, NULL, false, err) && gn_setup_recipe(&setup, err)) {
        setup.device =
            gn_device_describe(setup.spec.device, gn_option_text(options, "gpu-model"), ranks);
        bool fits = gn_setup_plan(&setup, 0, ranks, NULL, err);
        if (!gn_option_on(options, "json")) {
            if (fits)
                gn_plan_print(&setup);
            if (fits && gn_option_present(options, "list"))
                list_kernels(&setup, gn_option_text(options, "list"), err);
        } else if (fits || (setup.trainer && gn_engine_least_budget(setup.trainer->engine) > 0)) {
            gn_print_json(comm, gn_plan_json(&setup));
        }
    }
    gn_setup_close(&setup);
    return !gn_failed(err);
}

const gn_command gn_plan_command = {
    .name = "plan",
    .summary = "show a run's memory and work per rank, without a GPU, a launch or data",
    .example = "ganglion plan --cfg=stylegan2 --resolution=1024 --batch=32 --ranks=8 --device=cuda",
    .options = flags,
    .declare = gn_declare_training,
    .run = plan,
};
