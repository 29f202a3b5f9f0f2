#include "cli/training.h"

#include <string.h>

#include "base/log.h"
#include "data-tools/training_data.h"

/* A model that takes pictures only as they are packed may refuse their size, so ask it first. */
static bool check_size(const gn_dataset_info *planned, void *options, gn_error *err)
{
    const gn_domain_info *domain = &planned->domain[0];
    gn_data_facts facts = {.items = domain->count,
                           .width = domain->width,
                           .height = domain->height,
                           .classes = planned->label_width,
                           .path = gn_option_text(options, "data"),
                           .pretrained = gn_option_present(options, "resume")};
    gn_recipe_free(gn_recipe_new(options, &facts, err));
    return !gn_failed(err);
}

static int given_int(const gn_options *options, const char *name)
{
    return gn_option_find(options, name) && gn_option_given(options, name)
               ? (int)gn_option_int(options, name)
               : 0;
}

static bool make_request(gn_options *options, gn_data_request *request, gn_error *err)
{
    gn_feed *feed = &request->feed;
    *feed = gn_recipe_wants(options);
    if (gn_option_given(options, "resolution")) {
        feed->width = gn_option_size(options, "resolution").width;
        feed->height = gn_option_size(options, "resolution").height;
    }
    for (int side = 0; side < gn_feed_sides(feed); side++) {
        int own = given_int(options, side ? "output-nc" : "input-nc");
        feed->channels[side] = own ? own : given_int(options, "channels");
    }
    request->how.widen_mixed = gn_option_is(options, "depth", "16");
    /* A conditional network that --resume gave may go on without labels. */
    request->how.may_lack_labels =
        gn_option_find(options, "cond") && !gn_option_given(options, "cond");
    if (feed->resize == GN_RESIZE_NONE && feed->crop == GN_CROP_NONE) {
        request->how.check = check_size;
        request->how.context = options;
    }
    return gn_pack_take_flags(options, &request->how, err);
}

static gn_dataset *open_held_out(const gn_setup *setup, gn_data_request request, const char *run,
                                 gn_error *err)
{
    const gn_dataset_info *trained = gn_dataset_about(setup->data);
    const gn_domain_info *a = &trained->domain[0], *b = &trained->domain[trained->domains - 1];
    char *packed = gn_format("%s/" GN_PACKED_HELD_OUT, run);
    request.packed = packed;
    request.memory_limit = 0;
    request.feed.width = a->width;
    request.feed.height = a->height;
    request.feed.channels[0] = trained->domains == 1 ? a->channels : request.feed.channels[0];
    request.how.may_lack_labels = !request.feed.validates;
    request.how.trust_halves = trained->side_by_side;
    gn_data_for_scoring(&request, (gn_values[]){a->values, b->values});
    gn_dataset *data = gn_data_open(setup->comm, &request, err);
    char *summary = data ? gn_dataset_summary(data) : NULL;
    if (data)
        gn_info("Held-out data: %s: %s.", gn_dataset_path(data), summary);
    free(summary);
    free(packed);
    return data;
}

static bool add_held_out(gn_setup *setup, gn_data_request request, const char *run, gn_error *err)
{
    const char *asked = gn_option_text(setup->options, "val-data");
    if (asked ? strcmp(asked, "none") == 0
              : !request.feed.validates || gn_option_is(setup->options, "metrics", "none"))
        return true;
    char *found = asked ? NULL : gn_data_held_out_source(setup->comm, request.path, setup->data);
    gn_error unasked = {0};
    request.path = asked ? asked : found;
    if (request.path)
        setup->held_out = open_held_out(setup, request, run, asked ? err : &unasked);
    if (unasked.status == GN_EXIT_STOPPED)
        *err = unasked;
    else if (gn_failed(&unasked))
        gn_warn("scores are taken on the training data, as the held-out data does not suit: %s",
                unasked.message);
    free(found);
    return !gn_failed(err);
}

bool gn_open_training_data(gn_setup *setup, const char *run, bool continuing, gn_error *err)
{
    gn_options *options = setup->options;
    char *packed = run ? gn_format("%s/" GN_PACKED_DATA, run) : NULL;
    gn_data_request request = {.path = gn_option_text(options, "data"),
                               .packed = packed,
                               .temporary = run && gn_option_on(options, "dry-run"),
                               .continuing = continuing,
                               .memory_limit = run ? gn_option_int(options, "data-cache") : 0};
    if (request.path && make_request(options, &request, err))
        setup->data = gn_data_open(setup->comm, &request, err);
    if (setup->data)
        gn_data_announce(setup->data, &request.feed);
    if (setup->data && run)
        add_held_out(setup, request, run, err);
    free(packed);
    return !gn_failed(err);
}

void gn_print_json(const gn_comm *comm, json_t *object)
{
    if (comm->rank == 0) {
        json_dumpf(object, stdout, JSON_INDENT(1) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(10));
        putchar('\n');
    }
    json_decref(object);
}
