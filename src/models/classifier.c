#include "models/classifier.h"

/* A PyTorch Sequential: every layer takes the next number, whether or not it has tensors. */
typedef struct {
    gn_net net;
    const gn_classifier *config;
    gn_statistics statistics;
    int index, dropouts;
} sequence;

static gn_net next(sequence *s)
{
    return gn_part(s->net, "%d", s->index++);
}

static bool has_norms(const sequence *s)
{
    return s->config->kind == GN_ALEXNET_BN;
}

static gn_val pooled(gn_val x, int size)
{
    return size > 0 ? gn_max_pool(x, (gn_pool_attrs){size, 2}) : x;
}

/* Bias, norm, relu and pool. Without a norm the pool can go first, as the others keep the order
 * of a channel's values; they then see a quarter of the pixels. */
static gn_val finish(sequence *s, gn_net layer, gn_val x, int64_t fan, int pool)
{
    x = gn_biased(layer, has_norms(s) ? x : pooled(x, pool), gn_within_fan(fan), has_norms(s));
    if (has_norms(s))
        x = pooled(gn_batch_norm(next(s), x, s->statistics, 1e-3, GN_UNIFORM(0, 1)), pool);
    s->index += pool > 0 ? 2 : 1;
    return gn_relu(x);
}

typedef struct {
    int multiple; /* of the first layer's width */
    int kernel, stride, pad, pool;
} stage;

static gn_val conv(sequence *s, gn_val x, stage st)
{
    gn_net layer = next(s);
    int64_t in = gn_dim(x, GN_C), out = st.multiple * s->config->width;
    int64_t taps = (int64_t)st.kernel * st.kernel;
    double variance = s->config->kernel_variance / (double)(out * taps);
    gn_val w = gn_weight(layer, "weight", GN_DIMS(out, in, st.kernel, st.kernel),
                         variance > 0 ? GN_NORMAL(0, sqrt(variance)) : gn_within_fan(in * taps));
    return finish(s, layer, gn_conv(x, w, (gn_conv_spec){st.stride, st.pad}), in * taps, st.pool);
}

static gn_val product(gn_net layer, gn_val x, int64_t out)
{
    int64_t in = gn_dim(x, GN_C);
    return gn_conv(x, gn_weight(layer, "weight", GN_DIMS(out, in), gn_within_fan(in)),
                   (gn_conv_spec){0});
}

static gn_val hidden_layer(sequence *s, gn_val x)
{
    gn_net layer = next(s);
    return finish(s, layer, product(layer, x, s->config->hidden), gn_dim(x, GN_C), 0);
}

static gn_val dropped(sequence *s, gn_val x)
{
    s->index++;
    return s->statistics == GN_RUNNING ? x : gn_dropout(s->net.scope, x, s->dropouts++);
}

static gn_val alexnet(sequence *features, sequence *head, gn_val x)
{
    static const stage stages[] = {
        {1, 11, 4, 2, 3}, {3, 5, 1, 2, 3}, {6, 3, 1, 1, 0}, {4, 3, 1, 1, 0}, {4, 3, 1, 1, 3},
    };
    for (size_t i = 0; i < GN_COUNT(stages); i++)
        x = conv(features, x, stages[i]);
    x = hidden_layer(head, dropped(head, gn_flatten(x)));
    return hidden_layer(head, dropped(head, x));
}

static gn_val vgg(sequence *features, sequence *head, gn_val x)
{
    for (int group = 0; group < 5; group++) {
        int convs = (group < 2 ? 1 : 2) + (features->config->kind == GN_VGG_D);
        for (int i = 1; i <= convs; i++)
            x = conv(features, x, (stage){1 << GN_MIN(group, 3), 3, 1, 1, i == convs ? 2 : 0});
    }
    x = dropped(head, hidden_layer(head, gn_flatten(x)));
    return dropped(head, hidden_layer(head, x));
}

int gn_classifier_least_side(const gn_classifier *config)
{
    return config->kind >= GN_VGG_A ? 32 : 63;
}

gn_val gn_classify(gn_net net, const gn_classifier *config, gn_val pictures,
                   gn_statistics statistics)
{
    sequence features = {gn_part(net, "features"), config, statistics};
    sequence head = {gn_part(net, "classifier"), config, statistics};
    gn_val x = gn_cast(pictures, gn_half_type(net.scope));
    x = config->kind >= GN_VGG_A ? vgg(&features, &head, x) : alexnet(&features, &head, x);
    gn_net last = next(&head);
    gn_val logits = gn_cast(product(last, x, config->classes), GN_F32);
    return gn_biased(last, logits, gn_within_fan(config->hidden), false);
}
