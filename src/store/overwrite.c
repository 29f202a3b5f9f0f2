#include "store/overwrite.h"

#include <sys/stat.h>

static bool identify(const char *path, gn_file_id *id)
{
    struct stat info;
    if (!path || stat(path, &info) != 0)
        return false;
    *id = (gn_file_id){info.st_dev, info.st_ino};
    return true;
}

static int by_id(const void *left, const void *right)
{
    const gn_file_id *a = left, *b = right;
    return a->device != b->device ? (a->device > b->device) - (a->device < b->device)
                                  : (a->inode > b->inode) - (a->inode < b->inode);
}

void gn_overwrite_protect(gn_overwrite *rule, const char *input)
{
    gn_file_id id;
    if (identify(input, &id))
        GN_PUSH(rule->inputs, id);
    rule->sorted = false;
}

static bool is_input(gn_overwrite *rule, const char *path)
{
    gn_file_id id;
    if (rule->inputs.count == 0 || !identify(path, &id))
        return false;
    if (!rule->sorted)
        qsort(rule->inputs.at, (size_t)rule->inputs.count, sizeof id, by_id);
    rule->sorted = true;
    return bsearch(&id, rule->inputs.at, (size_t)rule->inputs.count, sizeof id, by_id) != NULL;
}

bool gn_overwrite_check(gn_overwrite *rule, const char *path, gn_file_kind kind, gn_error *err)
{
    gn_file_kind found = gn_file_kind_of(path);
    if (found == GN_FILE_FOLDER || found == GN_FILE_SPECIAL)
        return gn_fail(err, "%s is %s, and cannot be replaced by a file. Write somewhere else.",
                       path, gn_file_kind_text(found));
    if (is_input(rule, path))
        return gn_fail(
            err, "%s is an input, which the result would overwrite. Write somewhere else.", path);
    if (found == GN_FILE_MISSING || found == GN_FILE_EMPTY || found == kind || rule->force)
        return true;
    return gn_fail(err,
                   "%s is %s, which %s would overwrite. Write somewhere else, or give --force.",
                   path, gn_file_kind_text(found), gn_file_kind_text(kind));
}

void gn_overwrite_free(gn_overwrite *rule)
{
    free(rule->inputs.at);
    *rule = (gn_overwrite){0};
}

bool gn_may_write(const char *path, gn_file_kind kind, const char *input, bool force, gn_error *err)
{
    gn_overwrite rule = {.force = force};
    gn_overwrite_protect(&rule, input);
    bool may = gn_overwrite_check(&rule, path, kind, err);
    gn_overwrite_free(&rule);
    return may;
}
