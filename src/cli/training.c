#include "cli/training.h"

#include "data-tools/training_data.h"

bool gn_open_training_data(gn_setup *setup, const char *packed, const char *trial, bool continuing,
                           gn_error *err)
{
    const gn_options *options = setup->options;
    gn_data_request request = {.path = gn_option_text(options, "data"),
                               .packed = packed,
                               .trial = trial,
                               .continuing = continuing,
                               .memory_limit = packed ? gn_option_int(options, "data-cache") : 0,
                               .feed = gn_recipe_wants(options)};
    if (!request.path)
        return true;
    if (gn_option_given(options, "resolution")) {
        request.feed.width = gn_option_size(options, "resolution").width;
        request.feed.height = gn_option_size(options, "resolution").height;
    }
    if (gn_option_given(options, "channels"))
        request.feed.channels[0] = (int)gn_option_int(options, "channels");
    /* A conditional network that --resume gave may go on without labels. */
    request.may_lack_labels = gn_option_find(options, "cond") && !gn_option_given(options, "cond");
    request.depth = gn_option_is(options, "depth", "16") ? 16 : 0;
    setup->data = gn_data_open(setup->comm, &request, err);
    if (setup->data)
        gn_data_announce(setup->data, &request.feed);
    return setup->data != NULL;
}

void gn_print_json(const gn_comm *comm, json_t *object)
{
    if (comm->rank == 0) {
        json_dumpf(object, stdout, JSON_INDENT(1) | JSON_REAL_PRECISION(10));
        putchar('\n');
    }
    json_decref(object);
}
