#include "recipes/families.h"

#include <string.h>

enum { MOST_FAMILIES = 128, LONGEST_NAME = 31 };

#define ADDRESS(id, cfg) &gn_##id##_family,
const gn_family *gn_families[MOST_FAMILIES + 1] = {GN_FAMILIES(ADDRESS)};

#define CHOICE(id, cfg) "|" cfg
char gn_family_names[MOST_FAMILIES * (LONGEST_NAME + 1) + 1] = GN_FAMILIES(CHOICE);

static bool add(const gn_family *family, gn_error *err)
{
    const char *name = family->name ? family->name : "";
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-"),
           used = strlen(gn_family_names);
    if (length == 0 || length > LONGEST_NAME || name[length])
        return gn_fail(err,
                       "a family's name has 1 to %d small letters, digits and dashes; not '%s'.",
                       LONGEST_NAME, name);
    if (gn_family_named(name))
        return gn_fail(err, "there is a family %s already. Give yours another name.", name);
    if (!family->wants || !family->configure)
        return gn_fail(err, "the family %s needs both `wants` and `configure`.", name);
    int count = 0;
    while (gn_families[count])
        count++;
    if (count == MOST_FAMILIES)
        return gn_fail(err, "a program has at most %d families.", MOST_FAMILIES);
    gn_families[count] = family;
    snprintf(gn_family_names + used, sizeof gn_family_names - used, "|%s", name);
    return true;
}

bool gn_families_add(const gn_family *const *more, gn_error *err)
{
    for (; more && *more; more++)
        if (!add(*more, err))
            return false;
    return true;
}

const gn_family *gn_family_named(const char *cfg)
{
    for (const gn_family *const *family = gn_families; cfg && *family; family++)
        if (strcmp((*family)->name, cfg) == 0)
            return *family;
    return NULL;
}

bool gn_family_check_stored(const char *cfg, gn_error *err)
{
    return gn_family_named(cfg) ||
           gn_fail(err,
                   "its model, %s, is not one of this program's. Use the program that trained it.",
                   cfg);
}
