#include "eval/data_match.h"

#include "base/log.h"

static void take_range(gn_dataset *data, int domain, gn_range range, const char *whose)
{
    if (!gn_range_equal(gn_dataset_about(data)->domain[domain].values.range, range))
        gn_info("Reading %s with the range of %s, %g to %g.", gn_dataset_path(data), whose,
                range.black, range.white);
    gn_dataset_set_range(data, domain, range);
}

bool gn_match_network(gn_dataset *data, const gn_recipe *recipe, gn_error *err)
{
    const gn_dataset_info *info = gn_dataset_about(data);
    for (int d = 0; d < info->domains; d++) {
        const gn_domain_info *domain = &info->domain[d];
        const gn_values *trained = &recipe->data.values[d];
        /* Of a network that keeps no record, only the depth is known. */
        if (recipe->data.known ? gn_values_share_units(trained, domain->values.depth)
                               : domain->range_measured && trained->depth == domain->values.depth)
            take_range(data, d, trained->range, "the training data");
        if (recipe->data.known)
            gn_dataset_set_label_map(data, d, trained->label_map);
    }
    gn_dataset_check_ranges(data);
    if (recipe->classes > 0 && recipe->data.class_names)
        return gn_dataset_relabel(data, recipe->data.class_names, err);
    if (recipe->uses.classify)
        gn_info("The network holds no class names, so classes are matched by their order.");
    return true;
}

void gn_match_pictures(gn_dataset *images, const gn_dataset *real)
{
    const gn_dataset_info *own = gn_dataset_about(images), *other = gn_dataset_about(real);
    const gn_domain_info *domain = &own->domain[own->domains - 1];
    const gn_values *values = &other->domain[other->domains - 1].values;
    if (domain->range_measured && gn_values_share_units(values, domain->values.depth))
        take_range(images, own->domains - 1, values->range, gn_dataset_path(real));
    gn_dataset_check_ranges(real);
    gn_dataset_check_ranges(images);
}

bool gn_match_run(gn_dataset *data, const char *identity, const json_t *options)
{
    const gn_dataset_info *info = gn_dataset_about(data);
    uint64_t then = strtoull(identity, NULL, 16);
    gn_data_facts trained;
    if (!gn_data_facts_from_json(options, &trained, &(gn_error){0}) || !trained.known) {
        gn_range before = info->domain[0].values.range;
        bool same = gn_dataset_restore_0_1_0(data, then);
        gn_range now = info->domain[0].values.range;
        if (!gn_range_equal(before, now))
            gn_info("The run keeps the range that it began with, %g to %g.", now.black, now.white);
        return same;
    }
    for (int d = 0; d < info->domains; d++) {
        gn_range range = trained.values[d].range;
        if (info->domain[d].range_measured && info->identity != then)
            take_range(data, d, range, "the run");
    }
    return info->identity == then;
}
