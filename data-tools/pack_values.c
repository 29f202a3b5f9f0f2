/* pack_values.c: chooses each domain's channels, type and range, from its files and their values.
 */
#include <math.h>

#include "base/log.h"
#include "data-tools/look.h"
#include "data-tools/measure.h"
#include "data-tools/packing.h"

/* What the headers of a domain's files say. Each entry is the first of its kind, or NULL. */
typedef struct {
    const gn_entry *shallow, *deep, *banded; /* of 8 bits; of more; with bands */
    int depth, deep_count, clear_count;
    bool colour, fixed_white;
    gn_integer integer;
} headers;

typedef struct {
    gn_source *source;
    gn_comm *comm;
    const gn_catalogue *catalogue;
    const gn_pack_spec *spec;
    gn_dataset_plan *plan;
    headers said[2];
    gn_measurement measured[2];
} chooser;

/* The type that holds the whole numbers of all files, unless one has fractions. */
static gn_integer common_integer(const gn_items *items)
{
    gn_integer common = GN_NOT_INTEGER;
    bool has_uint16 = false;
    GN_EACH (item, *items) {
        const gn_image *header = &item->entry->header;
        gn_integer own = header->meaning.integer;
        has_uint16 |= header->depth == 16;
        if (header->depth == 32 && own == GN_NOT_INTEGER)
            return GN_NOT_INTEGER;
        if (header->depth == 32)
            common = common == GN_NOT_INTEGER || common == own ? own : GN_INT32;
    }
    return has_uint16 && (common == GN_INT8 || common == GN_INT16) ? GN_INT32 : common;
}

static headers read_headers(const gn_items *items)
{
    headers said = {.fixed_white = true, .integer = common_integer(items)};
    GN_EACH (item, *items) {
        const gn_image *header = &item->entry->header;
        const gn_entry **kind = header->depth == 8 ? &said.shallow : &said.deep;
        *kind = *kind ? *kind : item->entry;
        if (!said.banded && gn_image_has_bands(header) && header->channels != 1 &&
            header->channels != 3)
            said.banded = item->entry;
        said.depth = GN_MAX(said.depth, header->depth);
        said.deep_count += header->depth > 8;
        said.clear_count += gn_image_has_alpha(header);
        said.colour |= header->channels >= 3;
        said.fixed_white &= header->depth == 8 || header->meaning.bits > 0;
    }
    return said;
}

static bool choose_channels(chooser *c, int d, gn_error *err)
{
    const headers *said = &c->said[d];
    int asked = c->spec->domain[d].channels, has = said->banded ? said->banded->header.channels : 0;
    int channels = asked ? asked : has ? has : said->colour ? 3 : 1;
    c->plan->domain[d].fit.channels = channels;
    GN_EACH (item, *gn_catalogue_items(c->catalogue, d)) {
        const gn_image *header = &item->entry->header;
        bool converts = channels == 1 || channels == 3 ? !has || header->channels > channels
                        : gn_image_has_bands(header)   ? header->channels > channels
                                                       : channels == 4 && !has;
        if (header->channels == channels || (converts && (asked || !has)))
            continue;
        if (!asked)
            return gn_fail(err,
                           "the images of %s differ in their bands: %s has %d, and %s has %d. "
                           "Remove the odd ones, or keep only the first few with --channels.",
                           c->source->path, said->banded->name, has, item->entry->name,
                           header->channels);
        return gn_fail(err, "%d channels are asked for, and %s of %s has %d.", channels,
                       item->entry->name, c->source->path, header->channels);
    }
    if (has > channels)
        gn_info("Of %d bands, the first %d %s kept.", has, channels, channels > 1 ? "are" : "is");
    return true;
}

/* Until the values are known. */
static bool choose_type(chooser *c, int d, gn_error *err)
{
    const headers *said = &c->said[d];
    const gn_domain_spec *asked = &c->spec->domain[d];
    gn_fit *fit = &c->plan->domain[d].fit;
    fit->label_map =
        asked->label_map == GN_YES ||
        (asked->label_map == GN_UNDECIDED &&
         gn_look_for_label_maps(c->source, c->comm, c->catalogue, d, c->spec->threads));
    bool mixed = said->shallow && said->deep && !fit->label_map;
    if (mixed && said->depth == 32 && asked->depth != 8)
        return gn_fail(err,
                       "%s mixes ordinary pictures, such as %s, with others in units of their "
                       "own, such as %s. Remove one kind, or scale all to 8 bits with `pack "
                       "--depth=8`.",
                       c->source->path, said->shallow->name, said->deep->name);
    fit->depth = asked->depth == 8 || (mixed && !asked->depth && !c->spec->widen_mixed)
                     ? 8
                     : GN_MAX(said->depth, asked->depth);
    fit->has_no_data = c->spec->has_no_data && !isnan(c->spec->no_data) &&
                       (said->deep || (!c->said[0].deep && !c->said[1].deep));
    fit->no_data = fit->has_no_data ? c->spec->no_data : 0;
    return true;
}

/* Colour pictures of over 8 bits that span their type are photographs, and 8 bits do for those. */
static bool is_photographic(const chooser *c, int d, const gn_values *values)
{
    const gn_fit *fit = &c->plan->domain[d].fit;
    bool bands = false;
    GN_EACH (item, *gn_catalogue_items(c->catalogue, d))
        bands |= gn_image_has_bands(&item->entry->header);
    return !c->spec->keep_depth && !c->spec->domain[d].depth && !bands && fit->channels >= 3 &&
           !fit->label_map && (c->said[d].fixed_white || gn_values_span_type(values));
}

static bool has_marks(const gn_items *items)
{
    GN_EACH (item, *items)
        if (item->entry->header.meaning.has_no_data)
            return true;
    return false;
}

static bool measure_domain(chooser *c, int d, gn_error *err)
{
    const headers *said = &c->said[d];
    const gn_items *items = gn_catalogue_items(c->catalogue, d);
    gn_domain_info *domain = &c->plan->info.domain[d];
    gn_fit *fit = &c->plan->domain[d].fit;
    gn_range range;
    bool stated = gn_pack_range(c->spec, (int[]){c->said[0].depth, c->said[1].depth}, d, &range);
    bool own_units = said->deep || (fit->label_map && fit->channels == 1);
    domain->values = (gn_values){.depth = GN_MAX(said->depth, fit->depth),
                                 .range = stated ? range : gn_plain_values(fit->depth).range,
                                 .integer = said->integer,
                                 .bands = said->banded && fit->channels != 1 && fit->channels != 3,
                                 .label_map = fit->label_map};
    domain->range_measured = own_units && !stated;
    if (!own_units && !stated && !fit->has_no_data && !has_marks(items))
        return true;
    bool measured = gn_measure(c->source, c->comm, items, c->spec, said->deep && fit->depth == 8,
                               fit, &c->measured[d], err);
    domain->spread = c->measured[d].spread;
    return measured;
}

/* Once the range is known: what is cut to 8 bits, and what stands in for missing values. */
static void settle(chooser *c, int d)
{
    const headers *said = &c->said[d];
    gn_domain_info *domain = &c->plan->info.domain[d];
    gn_fit *fit = &c->plan->domain[d].fit;
    gn_values *values = &domain->values;
    if (said->deep && domain->range_measured && is_photographic(c, d, values))
        fit->depth = 8;
    fit->fill = (float)values->range.black;
    if (values->depth == fit->depth)
        return;
    bool own_white = domain->range_measured && said->fixed_white;
    if (!own_white && !gn_values_span_type(values))
        fit->from = domain->cut_from = values->range;
    fit->fill = (float)fit->from.black;
    gn_text scale = fit->from.black < fit->from.white
                        ? gn_textf(", from %g to %g", fit->from.black, fit->from.white)
                        : (gn_text){""};
    gn_info("Images with over 8 bits (%d) are scaled to 8%s; %s keeps their values.",
            said->deep_count, scale.s,
            c->spec->domain[d].depth ? "leaving out --depth" : "--depth=16");
    *values = (gn_values){.depth = 8,
                          .range = gn_plain_values(8).range,
                          .bands = values->bands,
                          .label_map = values->label_map};
    domain->range_measured = false;
    domain->spread = (gn_spread){0};
}

static void mention_changes(const chooser *c, int d)
{
    const gn_measurement *measured = &c->measured[d];
    const gn_fit *fit = &c->plan->domain[d].fit;
    if (measured->missing > 0) {
        char *file = gn_source_locate(c->source, measured->first_missing);
        gn_warn("%s missing values (%s) in %d %s, first in %s, are left out of the range and "
                "stored as its black, %g.",
                gn_count_text(measured->missing).s, measured->marks.s, measured->with_missing,
                measured->with_missing == 1 ? "image" : "images", file, (double)fit->fill);
        free(file);
    }
    if (c->said[d].clear_count > 0 && fit->channels % 2 && fit->part != GN_RIGHT_HALF)
        gn_info("Images with transparency (%d) are laid over white; --channels=4 keeps it.",
                c->said[d].clear_count);
}

bool gn_pack_choose_values(gn_comm *comm, gn_source *source, const gn_catalogue *catalogue,
                           const gn_pack_spec *spec, gn_dataset_plan *plan, gn_error *err)
{
    chooser c = {
        .source = source, .comm = comm, .catalogue = catalogue, .spec = spec, .plan = plan};
    int domains = plan->info.domains;
    for (int d = 0; d < domains; d++)
        c.said[d] = read_headers(gn_catalogue_items(catalogue, d));
    for (int d = 0; d < domains; d++)
        if (!choose_channels(&c, d, err) || !choose_type(&c, d, err) || !measure_domain(&c, d, err))
            return false;
    gn_dataset_choose_ranges(&plan->info);
    for (int d = 0; d < domains; d++) {
        settle(&c, d);
        mention_changes(&c, d);
        plan->info.domain[d].channels = plan->domain[d].fit.channels;
    }
    return true;
}
