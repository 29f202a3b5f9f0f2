/* The classifiers that end in dense layers: AlexNet in one column (Krizhevsky 2014) or two towers,
 * OverFeat (Sermanet et al. 2014) and VGG (Simonyan and Zisserman 2015). */
#include "models/classifier_layers.h"

enum { STAGES = 5 };

/* A PyTorch Sequential: every layer takes the next number, whether or not it has tensors. */
typedef struct {
    gn_net net;
    const gn_classifier *config;
    bool normed; /* a batch norm stands ahead of each relu */
    int index, dropouts;
} sequence;

static sequence sequence_of(gn_net net, const char *name, const gn_classifier *c, bool normed)
{
    return (sequence){.net = gn_part(net, "%s", name), .config = c, .normed = normed};
}

static gn_net next(sequence *s)
{
    return gn_part(s->net, "%d", s->index++);
}

static gn_val pooled(gn_val x, int size)
{
    return size > 0 ? gn_max_pool(x, (gn_pool_attrs){size, 2}) : x;
}

/* Bias, norm, relu and pool. Without a norm the pool can go first, as the others keep the order
 * of a channel's values; they then see a quarter of the pixels. */
static gn_val finish(sequence *s, gn_net layer, gn_val x, int64_t fan, int pool)
{
    x = gn_biased(layer, s->normed ? x : pooled(x, pool), gn_within_fan(fan), s->normed);
    if (s->normed)
        x = pooled(gn_classifier_norm(next(s), s->config, x), pool);
    s->index += pool > 0 ? 2 : 1;
    return gn_relu(x);
}

typedef struct {
    int channels, kernel, stride, pad, pool;
} stage;

static gn_val conv(sequence *s, gn_val x, stage st)
{
    gn_net layer = next(s);
    gn_val y = gn_classifier_conv(layer, s->config, x, gn_scaled_width(s->config, st.channels),
                                  st.kernel, (gn_conv_spec){st.stride, st.pad});
    return finish(s, layer, y, gn_dim(x, GN_C) * st.kernel * st.kernel, st.pool);
}

static gn_val column(sequence features, gn_val x, const stage stages[STAGES])
{
    for (int i = 0; i < STAGES; i++)
        x = conv(&features, x, stages[i]);
    return x;
}

static gn_val hidden_layer(sequence *s, gn_val x, int64_t out)
{
    gn_net layer = next(s);
    return finish(s, layer, gn_classifier_product(layer, x, out), gn_dim(x, GN_C), 0);
}

static gn_val dropped(sequence *s, gn_val x)
{
    return gn_classifier_dropout(next(s), s->config, x, s->dropouts++);
}

static gn_val alexnet_head(gn_net net, const gn_classifier *c, gn_val x, int64_t first_hidden)
{
    sequence head = sequence_of(net, "classifier", c, c->architecture->normed);
    x = hidden_layer(&head, dropped(&head, gn_flatten(x)), first_hidden);
    x = hidden_layer(&head, dropped(&head, x), c->hidden);
    return gn_classifier_last(next(&head), c, x);
}

gn_val gn_alexnet(gn_net net, const gn_classifier *c, gn_val x)
{
    static const stage stages[STAGES] = {
        {64, 11, 4, 2, 3}, {192, 5, 1, 2, 3}, {384, 3, 1, 1}, {256, 3, 1, 1}, {256, 3, 1, 1, 3},
    };
    x = column(sequence_of(net, "features", c, c->architecture->normed), x, stages);
    return alexnet_head(net, c, x, c->hidden);
}

gn_val gn_alexnet_towers(gn_net net, const gn_classifier *c, gn_val x)
{
    static const stage stages[STAGES] = {
        {48, 11, 4, 2, 3}, {128, 5, 1, 2, 3}, {192, 3, 1, 1}, {192, 3, 1, 1}, {128, 3, 1, 1, 3},
    };
    gn_val first = column(sequence_of(net, "features.0", c, false), x, stages);
    gn_val second = column(sequence_of(net, "features.1", c, false), x, stages);
    return alexnet_head(net, c, gn_concat(first, second, GN_C), c->hidden);
}

gn_val gn_overfeat(gn_net net, const gn_classifier *c, gn_val x)
{
    static const stage stages[STAGES] = {
        {96, 11, 4, 0, 2}, {256, 5, 1, 0, 2}, {512, 3, 1, 1}, {1024, 3, 1, 1}, {1024, 3, 1, 1, 2},
    };
    x = column(sequence_of(net, "features", c, false), x, stages);
    return alexnet_head(net, c, x, gn_ceil_div(3 * c->hidden, 4));
}

/* Its batch norms, if any, follow the relus of the dense layers. */
gn_val gn_vgg(gn_net net, const gn_classifier *c, gn_val x)
{
    sequence features = sequence_of(net, "features", c, false);
    for (int group = 0; group < STAGES; group++) {
        int convs = c->architecture->convs[group];
        for (int i = 1; i <= convs; i++)
            x = conv(&features, x, (stage){64 << GN_MIN(group, 3), 3, 1, 1, i == convs ? 2 : 0});
    }
    sequence head = sequence_of(net, "classifier", c, false);
    x = gn_flatten(x);
    for (int i = 0; i < 2; i++) {
        x = hidden_layer(&head, x, c->hidden);
        if (c->architecture->normed)
            x = gn_classifier_norm(next(&head), c, x);
        x = dropped(&head, x);
    }
    return gn_classifier_last(next(&head), c, x);
}
