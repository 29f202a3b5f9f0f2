/* pack_flags.c: gn_data_options as a part of a gn_pack_spec. */
#include <string.h>
#include <strings.h>

#include "data-tools/pack.h"

/* Returns how many finite numbers the list has, or 0 if it is none or has over `most`. */
static int read_numbers(const char *text, double *numbers, int most)
{
    for (int count = 0; count < most;) {
        char *end = NULL;
        numbers[count] = strtod(text, &end);
        if (end == text || !isfinite((float)numbers[count++]))
            return 0;
        end += strspn(end, " ");
        if (*end != ',')
            return *end ? 0 : count;
        text = end + 1;
    }
    return 0;
}

static bool take_range(const char *text, gn_pack_spec *spec, gn_error *err)
{
    double ends[4] = {0};
    int count = read_numbers(text, ends, 4);
    for (int d = 0; d < 2; d++) {
        gn_range range = {ends[count == 4 ? 2 * d : 0], ends[count == 4 ? 2 * d + 1 : 1]};
        if ((count != 2 && count != 4) || (float)range.black >= (float)range.white)
            return gn_fail_usage(err,
                                 "--range=%s: give the values of black and of white, rising, as "
                                 "in --range=0,4095; or A's two and then B's.",
                                 text);
        spec->domain[d].range = range;
    }
    spec->range_scope = count == 4 ? GN_RANGE_OF_EACH : GN_RANGE_OF_DEEPEST;
    return true;
}

static bool take_no_data(const char *text, gn_pack_spec *spec, gn_error *err)
{
    double value = 0;
    bool is_nan = strcasecmp(text, "nan") == 0;
    spec->has_no_data = is_nan || read_numbers(text, &value, 1) == 1;
    spec->no_data = is_nan ? NAN : (float)value;
    spec->no_data_settled = true;
    return spec->has_no_data || strcmp(text, "none") == 0 ||
           gn_fail_usage(err, "--no-data=%s: give one number, such as -9999, or nan, or none.",
                         text);
}

static bool take_domains(const char *text, gn_pack_spec *spec, gn_error *err)
{
    const char *comma = strchr(text, ',');
    for (int d = 0; comma && d < 2; d++) {
        const char *name = d ? comma + 1 : text;
        int length = (int)strcspn(name, ",");
        while (length > 0 && name[length - 1] == '/')
            length--;
        spec->domain[d].folder = gn_textf("%.*s", length, name);
    }
    const char *a = spec->domain[0].folder.s, *b = spec->domain[1].folder.s;
    return (comma && *a && *b && strcmp(a, b) != 0 && !strchr(comma + 1, ',')) ||
           gn_fail_usage(err, "--domains=%s: name two folders, as in --domains=sketches,photos.",
                         text);
}

bool gn_pack_take_flags(const gn_options *options, gn_pack_spec *spec, gn_error *err)
{
    const char *range = gn_option_text(options, "range");
    const char *no_data = gn_option_text(options, "no-data");
    const char *domains = gn_option_text(options, "domains");
    if (gn_option_present(options, "axes"))
        spec->axes = gn_textf("%s", gn_option_text(options, "axes"));
    for (int d = 0; d < 2 && gn_option_present(options, "label-maps"); d++)
        spec->domain[d].label_map = gn_option_is(options, "label-maps", "all") ||
                                            gn_option_is(options, "label-maps", d ? "B" : "A")
                                        ? GN_YES
                                        : GN_NO;
    if (gn_option_present(options, "layout"))
        spec->layout = gn_option_is(options, "layout", "paired")     ? GN_LAYOUT_PAIRED
                       : gn_option_is(options, "layout", "unpaired") ? GN_LAYOUT_UNPAIRED
                                                                     : GN_LAYOUT_SIDE_BY_SIDE;
    if (domains && spec->layout == GN_LAYOUT_SIDE_BY_SIDE)
        return gn_fail_usage(err, "--domains names two folders, so drop --layout=side-by-side.");
    return (!range || take_range(range, spec, err)) &&
           (!no_data || take_no_data(no_data, spec, err)) &&
           (!domains || take_domains(domains, spec, err));
}

bool gn_pack_range(const gn_pack_spec *spec, const int depths[2], int domain, gn_range *range)
{
    *range = spec->domain[domain].range;
    bool any_deep = depths[0] > 8 || depths[1] > 8;
    return range->black < range->white &&
           ((domain ? depths[1] : depths[0]) > 8 || spec->range_scope == GN_RANGE_OF_EACH ||
            (spec->range_scope == GN_RANGE_OF_DEEPEST && !any_deep));
}

void gn_pack_apply(const gn_pack_spec *spec, gn_dataset *data)
{
    const gn_dataset_info *info = gn_dataset_about(data);
    int depths[] = {info->domain[0].values.depth, info->domain[1].values.depth};
    for (int d = 0; d < info->domains; d++) {
        gn_range range;
        if (gn_pack_range(spec, depths, d, &range))
            gn_dataset_set_range(data, d, range);
        if (spec->domain[d].label_map != GN_UNDECIDED)
            gn_dataset_set_label_map(data, d, spec->domain[d].label_map == GN_YES);
    }
}
