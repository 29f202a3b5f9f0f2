#include "convert/originals.h"

#include <string.h>

enum { MOST_TENSORS = 1 << 13 };

#define ADDRESS(name) &gn_##name##_files,
static const gn_original *const originals[] = {GN_ORIGINALS(ADDRESS)};

bool gn_recognise(gn_weight_file *file, gn_error *err)
{
    GN_EACH (tensor, file->tensors->list)
        if (strlen(tensor->name) >= sizeof(gn_text) || file->tensors->list.count > MOST_TENSORS)
            return gn_fail(err, "it has more tensors, or longer names, than any model of ours.");
    if (gn_first_tensor(file, "state_dict.*")) { /* beside an optimiser's state, perhaps */
        gn_drop_tensors(file, "!(state_dict.*)");
        gn_rename_tensors(file, "state_dict.", "");
    }
    gn_rename_tensors(file, "module.", ""); /* PyTorch's data-parallel wrappers add it */
    gn_drop_tensors(file, "*.num_batches_tracked");
    for (size_t i = 0; i < GN_COUNT(originals); i++)
        if (gn_first_tensor(file, originals[i]->mark))
            return originals[i]->recognise(file, err);
    if (file->tensors->list.count == 0)
        return gn_fail(err, "it holds no tensors.");
    return gn_fail(err,
                   "its tensors, such as %.150s, are not those of a model that Ganglion has. "
                   "docs/importing.md lists the trainers whose files it reads.",
                   file->tensors->list.at[0].name);
}
