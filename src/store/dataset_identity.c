/* dataset_identity.c: what a data set holds, as one number, and the range of its values. */
#include <math.h>
#include <xxhash.h>

#include "base/log.h"
#include "store/dataset_file.h"

enum { SLIVER = 20 };

/* The identity. */

static uint64_t mix(uint64_t hash, const void *values, int64_t count, size_t size)
{
    return values ? XXH3_64bits_withSeed(values, (size_t)count * size, hash) : hash;
}

static uint64_t hash_index(const gn_dataset *data, bool with_checksums)
{
    const gn_dataset_info *info = &data->info;
    uint64_t hash = 0;
    for (int d = 0; d < info->domains; d++) {
        const gn_domain_info *domain = &info->domain[d];
        const gn_fit *fit = &data->stored[d].fit;
        int64_t form[] = {domain->count,        domain->width, domain->height, domain->channels,
                          domain->values.depth, fit->part,     fit->transform};
        hash = mix(hash, form, GN_COUNT(form), sizeof *form);
        if (with_checksums)
            hash = mix(hash, data->stored[d].checksums, domain->count, sizeof(uint64_t));
    }
    hash = mix(hash, data->classes, info->domain[0].count, sizeof(int32_t));
    return mix(hash, data->vectors, info->domain[0].count * info->label_width, sizeof(float));
}

void gn_dataset_identify(gn_dataset *data)
{
    gn_dataset_info *info = &data->info;
    info->identity = hash_index(data, true);
    for (int d = 0; d < info->domains; d++) {
        const gn_values *values = &info->domain[d].values;
        const gn_fit *fit = &data->stored[d].fit;
        double meaning[] = {d,
                            values->range.black,
                            values->range.white,
                            values->label_map,
                            fit->from.black,
                            fit->from.white,
                            fit->has_no_data ? fit->no_data : 0};
        if (!gn_values_span_type(values) || values->label_map || fit->from.white != 0 ||
            fit->has_no_data)
            info->identity = mix(info->identity, meaning, GN_COUNT(meaning), sizeof *meaning);
    }
}

void gn_dataset_set_range(gn_dataset *data, int domain, gn_range range)
{
    data->info.domain[domain].values.range = range;
    data->info.domain[domain].range_measured = false;
    gn_dataset_identify(data);
}

void gn_dataset_set_label_map(gn_dataset *data, int domain, bool label_map)
{
    data->info.domain[domain].values.label_map = label_map;
    gn_dataset_identify(data);
}

/* Ranges. */

void gn_dataset_choose_ranges(gn_dataset_info *info)
{
    gn_domain_info *a = &info->domain[0], *b = &info->domain[info->domains - 1];
    gn_spread both = {fmin(a->spread.least, b->spread.least), fmax(a->spread.most, b->spread.most)};
    double narrower = fmin(a->spread.most - a->spread.least, b->spread.most - b->spread.least);
    bool alike = a->range_measured && b->range_measured && a->values.depth == b->values.depth &&
                 a->values.integer == b->values.integer &&
                 a->values.label_map == b->values.label_map &&
                 2 * narrower >= both.most - both.least;
    for (gn_domain_info *domain = a; domain <= b; domain++) {
        gn_spread spread = alike ? both : domain->spread;
        if (domain->range_measured)
            domain->values.range = gn_range_for(&domain->values, spread);
    }
}

static bool check_range(const gn_dataset *data, int d, gn_error *err)
{
    const gn_domain_info *domain = &data->info.domain[d];
    gn_range range = domain->values.range, bulk = domain->spread.bulk;
    double least = domain->spread.least, most = domain->spread.most;
    double span = range.white - range.black, filled = (bulk.white - bulk.black) / span;
    const char *side = gn_domain_suffix(data->info.domains, d);
    if (least == most)
        return true;
    if (domain->range_measured && data->info.foreign && gn_is_customary_mark(least))
        return gn_fail(err,
                       "the least value%s in %s is %g, which often marks missing ones. If so here, "
                       "give --no-data=%g, or else a --range.",
                       side, data->path, least, least);
    if (least < range.black - span / SLIVER || most > range.white + span / SLIVER)
        return gn_fail(
            err,
            "the values%s in %s reach from %g to %g, and so leave the range, which is %g "
            "to %g. No network makes values beyond it.",
            side, data->path, least, most, range.black, range.white);
    if (filled > 0 && filled * SLIVER < 1 && !domain->values.label_map)
        return gn_fail(
            err,
            "a typical picture%s in %s lies within %g to %g, which is %.2g%% of the range, "
            "%g to %g, so it looks flat to a network. Remove stray values, or give "
            "--range=BLACK,WHITE.",
            side, data->path, bulk.black, bulk.white, 100 * filled, range.black, range.white);
    return true;
}

void gn_dataset_check_ranges(const gn_dataset *data)
{
    for (int d = 0; d < data->info.domains; d++) {
        gn_error doubt = {0};
        if (!data->info.domain[d].range_measured && !check_range(data, d, &doubt))
            gn_warn("%s", doubt.message);
    }
}

bool gn_dataset_check_measured_ranges(const gn_dataset *data, gn_error *err)
{
    for (int d = 0; d < data->info.domains; d++)
        if (data->info.domain[d].range_measured && !check_range(data, d, err))
            return false;
    return true;
}

/* Runs of version 0.1.0, whose checkpoints hold neither a range nor today's identity. */

static gn_range range_guessed_by_0_1_0(double least, double most)
{
    static const gn_range usual[] = {{0, 1}, {-1, 1}, {0, UINT8_MAX}};
    for (const gn_range *r = usual; r < usual + GN_COUNT(usual); r++)
        if (least >= r->black - 0.02 && most <= r->white + 0.02 &&
            most >= r->black + (r->white - r->black) / 4)
            return *r;
    return (gn_range){least, most > least ? most : least + 1};
}

bool gn_dataset_restore_0_1_0(gn_dataset *data, uint64_t identity)
{
    const gn_dataset_info *info = &data->info;
    int depth = info->domain[0].values.depth;
    uint64_t hash = hash_index(data, info->checksummed);
    double least = INFINITY, most = -INFINITY;
    for (int d = 0; d < info->domains; d++) {
        int64_t count = info->domain[d].count, missing = 0;
        int64_t samples = GN_MIN(count, info->direct || depth == 32 ? 32 : 2);
        for (int64_t i = 0; i < samples; i++) {
            gn_image image = gn_dataset_shape(data, d, i * count / samples);
            image.pixels = gn_alloc(gn_image_bytes(&image), 1);
            gn_dataset_read(data, d, i * count / samples, image.pixels, &(gn_error){0});
            if (!info->checksummed)
                hash = mix(hash, image.pixels, 1, gn_image_bytes(&image));
            gn_spread spread = gn_image_spread(&image, &missing);
            least = fmin(least, spread.least);
            most = fmax(most, spread.most);
            gn_image_free(&image);
        }
    }
    gn_range range =
        depth == 32 ? range_guessed_by_0_1_0(least, most) : gn_plain_values(depth).range;
    for (int d = 0; d < info->domains; d++) /* one domain's range served both */
        if (!info->domain[d].range_measured)
            range = info->domain[d].values.range;
    for (int d = 0; hash == identity && d < info->domains; d++)
        if (info->domain[d].range_measured)
            gn_dataset_set_range(data, d, range);
    return hash == identity;
}
