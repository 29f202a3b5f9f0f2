/* scope_internal.h: shared by the files behind scope.h and net.h. */
#ifndef GN_NN_SCOPE_INTERNAL_H
#define GN_NN_SCOPE_INTERNAL_H

#include "nn/scope.h"

static inline gn_state *gn_state_of(const gn_scope *scope)
{
    return &scope->spec.registry->state;
}

/* How far apart the micro-batches lie in a tensor with rows of `row_bytes`. */
static inline int64_t gn_pass_stride(const gn_scope *scope, int64_t row_bytes)
{
    const gn_scope_spec *spec = &scope->spec;
    return spec->micro_batch < spec->split.slots ? row_bytes * spec->micro_batch : 0;
}

gn_val gn_clock(gn_scope *scope);
gn_shape gn_graph_shape(gn_dims dims);
bool gn_scope_trains(const gn_scope *scope, const gn_variable *weight);

#endif
