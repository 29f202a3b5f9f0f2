#include "convert/originals.h"

#include <string.h>

#include "convert/unwrap.h"

enum { MOST_TENSORS = 1 << 13, MOST_NAME = 170 };

#define ADDRESS(name) &gn_##name##_files,
static const gn_original *const originals[] = {GN_ORIGINALS(ADDRESS)};

const gn_original *gn_original_for(const char *cfg)
{
    for (size_t i = 0; i < GN_COUNT(originals); i++)
        if (originals[i]->write && gn_matches(originals[i]->families, cfg))
            return originals[i];
    return NULL;
}

/* From the outside in, so that no layer of a network is taken for a network. */
static const gn_original *original_of(gn_weight_file *file)
{
    for (int depth = 0; depth <= GN_MOST_WRAPPINGS; depth++) {
        gn_rename_aliases(file, depth);
        for (size_t i = 0; i < GN_COUNT(originals); i++)
            if (gn_is_marked(file, originals[i]->mark, depth))
                return originals[i];
    }
    return NULL;
}

static bool check_modules(const gn_weight_file *file, const gn_original *original, gn_error *err)
{
    GN_EACH (module, file->modules)
        if (module->class_name && !original->whole_modules)
            return gn_fail(err,
                           "it holds a whole %s, whose code is not in the file. Save the "
                           "network's state_dict() instead.",
                           module->class_name);
    return true;
}

static bool fail_unknown(const gn_weight_file *file, gn_error *err)
{
    static const char see[] = "docs/importing.md lists the trainers whose files it reads.";
    if (file->tensors->list.count == 0)
        return gn_fail(err, "it holds no tensors that Ganglion knows. %s", see);
    return gn_fail(err,
                   "its tensors, such as %.150s, are not those of a model that Ganglion has. %s",
                   file->tensors->list.at[0].name, see);
}

bool gn_recognise(gn_weight_file *file, gn_error *err)
{
    GN_EACH (tensor, file->tensors->list)
        if (strlen(tensor->name) > MOST_NAME || file->tensors->list.count > MOST_TENSORS)
            return gn_fail(err, "it has more tensors, or longer names, than any model of ours.");
    gn_remove_wrappers(file);
    gn_drop_tensors(file, "*.num_batches_tracked");
    const gn_original *original = original_of(file);
    if (!original)
        return fail_unknown(file, err);
    return gn_unwrap(file, original->mark, err) && check_modules(file, original, err) &&
           original->recognise(file, err);
}
