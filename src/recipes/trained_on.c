/* trained_on.c: what a network keeps of its data: the values' types and ranges, and the names of
 * the classes. It lies among the stored options, and so goes wherever they go. */
#include "recipes/recipe.h"

static json_t *values_to_json(const gn_values *values)
{
    return json_pack("{ss s[ff] sb sb}", "type", gn_values_type_name(values), "range",
                     values->range.black, values->range.white, "bands", values->bands, "label_map",
                     values->label_map);
}

json_t *gn_recipe_to_json(const gn_recipe *recipe, const gn_options *options)
{
    const gn_data_facts *data = &recipe->data;
    json_t *stored = gn_options_to_json(options);
    if (data->known)
        json_object_set_new(stored, GN_TRAINED_ON,
                            json_pack("{s[oo] sb sO*}", "values", values_to_json(&data->values[0]),
                                      values_to_json(&data->values[1]), "side_by_side",
                                      data->side_by_side, "classes", data->class_names));
    return stored;
}

static bool values_from_json(json_t *stored, gn_values *values)
{
    const char *type = "";
    int bands = 0, label_map = 0;
    gn_range range = {0};
    bool read = json_unpack(stored, "{ss s[FF] s?b s?b}", "type", &type, "range", &range.black,
                            &range.white, "bands", &bands, "label_map", &label_map) == 0;
    *values = (gn_values){.range = range, .bands = bands, .label_map = label_map};
    return read && gn_values_set_type(values, type) && range.black < range.white;
}

bool gn_data_facts_from_json(const json_t *stored, gn_data_facts *facts, gn_error *err)
{
    json_t *kept = json_object_get(stored, GN_TRAINED_ON);
    json_t *values = json_object_get(kept, "values"), *names = json_object_get(kept, "classes");
    *facts = (gn_data_facts){.known = kept != NULL,
                             .side_by_side = json_is_true(json_object_get(kept, "side_by_side")),
                             .class_names = names};
    bool sound = values_from_json(json_array_get(values, 0), &facts->values[0]) &&
                 values_from_json(json_array_get(values, 1), &facts->values[1]) &&
                 (!names || json_is_array(names));
    for (size_t k = 0; k < json_array_size(names); k++)
        sound &= json_is_string(json_array_get(names, k));
    return !kept || sound || gn_fail(err, "its record of the training data makes no sense.");
}

const char *gn_recipe_class_name(const gn_recipe *recipe, int class_index)
{
    return json_string_value(json_array_get(recipe->data.class_names, (size_t)class_index));
}
