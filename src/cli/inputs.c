#include "cli/inputs.h"

#include "base/log.h"
#include "cluster/launch.h"
#include "data-tools/measure.h"
#include "data/flags.h"
#include "infer/units.h"

const gn_option gn_input_options[] = {
    {"range", GN_TEXT, NULL, "of pictures that are not in the units of the training data",
     .values = "BLACK,WHITE"},
    {"no-data", GN_TEXT, NULL, "the value that marks missing ones, or none; default as in training",
     .values = "VALUE"},
    {"channels", GN_INT, NULL, "keep the first N bands", 1, GN_IMAGE_MAX_CHANNELS},
    {"axes", GN_CHOICE, NULL, "of NumPy arrays; default as in training", .values = GN_AXES_CHOICES},
    {"skip-bad", GN_SWITCH, NULL, "name damaged files and leave them out"},
    {0},
};

const char *gn_inherited_flag(const gn_options *options, const gn_saved_model *model,
                              const char *name)
{
    const json_t *stored = json_object_get(gn_checkpoint_run(model->checkpoint), "options");
    return gn_option_declared(options, name) && gn_option_given(options, name)
               ? gn_option_text(options, name)
               : json_string_value(json_object_get(stored, name));
}

static bool take_flags(gn_inputs *in, const gn_options *options, gn_pack_spec *spec, gn_error *err)
{
    const char *range = gn_option_text(options, "range");
    const char *no_data = gn_inherited_flag(options, in->model, "no-data");
    *spec = (gn_pack_spec){.max_images = in->most,
                           .skip_bad = gn_option_on(options, "skip-bad"),
                           .threads = (int)gn_option_int(options, "threads")};
    gn_options *of_pack = gn_options_new();
    gn_options_add(of_pack, gn_data_options);
    bool taken = (!range || gn_option_set(of_pack, "range", range, err)) &&
                 (!no_data || gn_option_set(of_pack, "no-data", no_data, err)) &&
                 gn_pack_take_flags(of_pack, spec, err);
    gn_options_free(of_pack);

    const gn_recipe *recipe = in->model->recipe;
    in->bands = (int)gn_option_int(options, "channels");
    in->own = spec->domain[in->side != recipe->feed.swap].range;
    in->is_given = range != NULL;
    /* As in packing, the mark is not meant for the 8-bit domain beside a deeper one. */
    bool meant = gn_option_given(options, "no-data") ||
                 gn_recipe_values(recipe, in->side)->depth > 8 ||
                 gn_recipe_values(recipe, !in->side)->depth == 8;
    in->fit = (gn_fit){.channels = recipe->feed.channels[in->side],
                       .has_no_data = spec->has_no_data && meant,
                       .no_data = spec->no_data};
    return taken;
}

static bool has_spare_bands(const gn_inputs *in, const gn_image *header)
{
    return in->bands > 0 && gn_image_has_bands(header) && header->channels > in->bands;
}

static bool check_channels(const gn_inputs *in, const gn_entry *entry, gn_error *err)
{
    gn_image header = entry->header;
    gn_error why = {0};
    if (has_spare_bands(in, &header))
        header.channels = in->bands;
    if (gn_check_channels(in->model->recipe, in->side, &header, &why))
        return true;
    char *file = gn_source_locate(in->source, entry);
    int wanted = in->fit.channels;
    gn_fail(err, "cannot take %s: %s. %s", file, why.message,
            gn_image_has_bands(&entry->header) && entry->header.channels > wanted
                ? gn_textf("--channels=%d keeps the first.", wanted).s
                : "Give it pictures like those that it was trained on.");
    free(file);
    return false;
}

/* Whether only its values can tell its black and white. */
static bool is_foreign(const gn_inputs *in, const gn_image *header)
{
    return header->depth > 8 && !header->meaning.bits &&
           !gn_in_trained_units(in->model->recipe, in->side, header);
}

static void settle_range(gn_inputs *in, const gn_image *foreign, gn_spread spread)
{
    const gn_values *trained = gn_recipe_values(in->model->recipe, in->side);
    gn_range range = in->is_given ? in->own : trained->range;
    double slack = (range.white - range.black) / 4;
    if (foreign && !in->is_given) {
        gn_values type = {.depth = foreign->depth, .integer = foreign->meaning.integer};
        in->own = gn_range_for(&type, spread);
        gn_info("The network learned from %s. In pictures of %s, black is taken to be %g and white "
                "%g (see --range).",
                gn_values_type_name(trained), gn_values_type_name(&type), in->own.black,
                in->own.white);
    } else if (spread.least < range.black - slack || spread.most > range.white + slack) {
        gn_warn("the pictures' values run from %g to %g, far beyond black and white, %g and %g. If "
                "they are in other units than the training data, give their --range.",
                spread.least, spread.most, range.black, range.white);
    }
}

/* Ordinary pictures need none of this, which decodes every file once more. */
static bool measure(gn_inputs *in, gn_comm *comm, const gn_pack_spec *spec, gn_error *err)
{
    const gn_image *foreign = NULL;
    bool deep = false, marked = in->fit.has_no_data;
    GN_EACH (item, in->items) {
        const gn_image *header = &item->entry->header;
        deep |= header->depth > 8;
        marked |= header->meaning.has_no_data;
        foreign = is_foreign(in, header) ? header : foreign;
    }
    gn_measurement found = {0};
    if ((!deep && !marked) ||
        !gn_measure(in->source, comm, &in->items, spec, deep, &in->fit, &found, err))
        return !gn_failed(err);
    if (deep)
        settle_range(in, foreign, found.spread);
    if (found.missing > 0)
        gn_warn("%s missing values (%s) in %d picture%s, first in %s, are read as black.",
                gn_count_text(found.missing).s, found.marks.s, found.with_missing,
                found.with_missing > 1 ? "s" : "", found.first_missing->name);
    return true;
}

bool gn_inputs_survey(gn_inputs *in, gn_comm *comm, const gn_options *options, gn_error *err)
{
    gn_pack_spec spec;
    gn_catalogue catalogue = {.layout = GN_LAYOUT_SINGLE, .lists = {in->items}};
    if (in->items.count == 0)
        return gn_fail(err, "%s holds no pictures.", in->source->path);
    if (!take_flags(in, options, &spec, err))
        return false;
    if (spec.threads == 0)
        spec.threads = gn_launch_cores(comm);
    if (!gn_catalogue_survey(&catalogue, in->source, comm, &spec, err))
        return false;
    in->items = catalogue.lists[0];
    GN_EACH (item, in->items)
        if (!check_channels(in, item->entry, err))
            return false;
    return measure(in, comm, &spec, err);
}

bool gn_inputs_decode(const gn_inputs *in, const gn_entry *entry, const void *bytes,
                      gn_image *image, gn_error *err)
{
    const gn_recipe *recipe = in->model->recipe;
    if (!bytes || !gn_image_decode(bytes, (size_t)entry->size, image, err)) {
        gn_blame_file(in->source, entry, err);
        return false;
    }
    gn_range range =
        in->is_given || is_foreign(in, image) ? in->own : gn_assumed_range(recipe, in->side, image);
    if (in->fit.has_no_data)
        gn_image_fill_missing(image, &in->fit.no_data, (float)range.black);
    gn_conform_picture(recipe, in->side, image, range);
    return true;
}

bool gn_inputs_load(const gn_inputs *in, const gn_entry *entry, gn_image *image, gn_error *err)
{
    void *bytes = gn_source_read(in->source, entry, err);
    bool loaded = gn_inputs_decode(in, entry, bytes, image, err);
    free(bytes);
    return loaded;
}
