/* A checkpoint's networks alone, without what only training needs. */
#include <string.h>

#include "store/checkpoint.h"

bool gn_is_network_tensor(const char *name)
{
    return !strchr(name, '/') && strchr(name, '.');
}

bool gn_checkpoint_write_networks(gn_comm *comm, const char *path, gn_checkpoint_state state,
                                  gn_checkpoint_draft **draft, gn_error *err)
{
    gn_checkpoint_part *parts = GN_NEW(gn_checkpoint_part, state.count);
    int count = 0;
    for (int i = 0; i < state.count; i++)
        if (gn_is_network_tensor(state.parts[i].name))
            parts[count++] = state.parts[i];
    json_t *run = json_deep_copy(state.run);
    json_object_del(run, "step"); /* which marks a run that can go on */
    json_object_del(run, "plan");
    bool written =
        gn_checkpoint_write(comm, path, (gn_checkpoint_state){parts, count, run}, draft, err);
    json_decref(run);
    free(parts);
    return written;
}

bool gn_checkpoint_copy_networks(gn_comm *comm, const gn_checkpoint *checkpoint, const char *path,
                                 gn_error *err)
{
    GN_LIST(gn_checkpoint_part) parts = {0};
    const gn_checkpoint_tensor *tensor = NULL;
    for (int i = 0; (tensor = gn_checkpoint_at(checkpoint, i)); i++) {
        if (!gn_is_network_tensor(tensor->name.s))
            continue;
        int64_t held = i % comm->size == comm->rank ? tensor->count : 0;
        float *values = GN_NEW(float, held);
        gn_checkpoint_read(checkpoint, tensor, 0, held, values, err);
        GN_PUSH(parts, (gn_checkpoint_part){tensor->name.s, tensor->shape, 0, held, values});
    }
    gn_checkpoint_state state = {parts.at, parts.count, gn_checkpoint_run(checkpoint)};
    gn_checkpoint_draft *draft = NULL;
    if (gn_comm_agree(comm, err) && gn_checkpoint_write_networks(comm, path, state, &draft, err) &&
        draft)
        gn_checkpoint_commit(draft, err);
    GN_EACH (part, parts)
        free((void *)part->values);
    free(parts.at);
    return gn_comm_agree(comm, err);
}
