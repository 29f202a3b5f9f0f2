#include "models/feature_net.h"

gn_pretrained gn_pretrained_part(gn_pretrained whole, const char *name)
{
    return (gn_pretrained){whole.net, whole.file, gn_textf("%s%s.", whole.prefix.s, name)};
}

gn_val gn_frozen(gn_pretrained part, const char *name)
{
    gn_text path = gn_textf("%s%s", part.prefix.s, name);
    const gn_host_tensor *tensor = gn_tensors_find(part.file, path.s);
    if (!tensor || tensor->shape.rank > GN_RANK || gn_dims_count(tensor->shape) <= 0)
        return gn_graph_refuse(gn_graph_of(part.net.scope), "it has no usable tensor %s", path.s);
    return gn_buffer(part.net, path.s, tensor->shape, GN_FILLED(0));
}
