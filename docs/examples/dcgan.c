/* DCGAN (Radford et al. 2016) as a trainer of its own: all of `ganglion`, and --cfg=dcgan.
 * docs/extending.md walks through it. Pictures are [N,H,W,C], and weights [O,I,KH,KW]. */
#include <ganglion/model.h>

enum { Z = 100 };

typedef struct {
    int width; /* channels next to the picture; each halving of the size doubles them */
    int halvings;
} settings;

static const gn_option flags[] = {
    {"width", GN_INT, "32", "channels of the outermost layers", 1, 1024, .shapes = true},
    {"lr", GN_REAL, "0.0002", "learning rate", .changeable = true},
    {0},
};

/* The networks. A weight is declared where it is used, and named by its path: "G.up1.weight". */

static const gn_conv_spec by_two = {.stride = 2, .pad = 1};

static gn_val kernel(gn_net layer, int64_t small, int64_t large, int64_t height, int64_t width)
{
    return gn_weight(layer, "weight", GN_DIMS(small, large, height, width), GN_NORMAL(0, 0.02));
}

static gn_val norm(gn_net layer, gn_val x, gn_statistics statistics)
{
    return gn_batch_norm(gn_part(layer, "norm"), x, statistics, 1e-5, GN_NORMAL(1, 0.02));
}

static gn_val generator(gn_scope *scope, const gn_recipe *r, gn_val z, gn_statistics statistics)
{
    const settings *s = r->model;
    gn_net g = gn_net_of(scope, "G"), layer = gn_part(g, "project");
    gn_val w = kernel(layer, Z, s->width << (s->halvings - 1), r->feed.height >> s->halvings,
                      r->feed.width >> s->halvings);
    gn_val x = gn_conv_transposed(z, w, (gn_conv_spec){0});
    for (int i = s->halvings - 1; i >= 0; i--) {
        x = gn_relu(norm(layer, x, statistics));
        layer = gn_part(g, "up%d", i);
        int channels = i > 0 ? s->width << (i - 1) : r->feed.channels[0];
        x = gn_conv_transposed(x, kernel(layer, gn_dim(x, GN_C), channels, 4, 4), by_two);
    }
    return gn_tanh(x);
}

/* A logit for each picture, [N,1,1,1]: high for those that it takes to be real. */
static gn_val discriminator(gn_scope *scope, const gn_recipe *r, gn_val x)
{
    const settings *s = r->model;
    gn_net d = gn_net_of(scope, "D");
    for (int i = 0; i < s->halvings; i++) {
        gn_net layer = gn_part(d, "down%d", i);
        x = gn_conv(x, kernel(layer, s->width << i, gn_dim(x, GN_C), 4, 4), by_two);
        x = gn_lrelu(i > 0 ? norm(layer, x, GN_BATCH) : x, 0.2);
    }
    gn_val w = kernel(gn_part(d, "out"), 1, gn_dim(x, GN_C), gn_dim(x, GN_H), gn_dim(x, GN_W));
    return gn_conv(x, w, (gn_conv_spec){0});
}

/* The phases of a step. softplus(-l) is -log sigmoid(l), the loss of calling a picture real. */

static void train_d(gn_scope *scope, const gn_recipe *r)
{
    gn_val real = gn_real(scope, r, "real", 0);
    gn_add_loss(scope, r, gn_softplus(gn_neg(discriminator(scope, r, real))));
    gn_val fake = generator(scope, r, gn_normal(scope, "z", 1, 1, Z), GN_BATCH);
    gn_add_loss(scope, r, gn_softplus(discriminator(scope, r, fake)));
}

static void train_g(gn_scope *scope, const gn_recipe *r)
{
    gn_val fake = generator(scope, r, gn_normal(scope, "z", 1, 1, Z), GN_BATCH_TRACKED);
    gn_add_loss(scope, r, gn_softplus(gn_neg(discriminator(scope, r, fake))));
}

/* Using it: these two give sheets, metrics, `generate`, `project` and ONNX export. */

static gn_val map(gn_scope *scope, const gn_recipe *r, gn_val z, gn_val label, gn_val psi)
{
    (void)scope, (void)r, (void)label;
    return gn_mul(z, psi);
}

static gn_val synthesize(gn_scope *scope, const gn_recipe *r, const gn_val *ws, gn_noise_mode noise)
{
    (void)noise;
    return generator(scope, r, ws[0], GN_RUNNING);
}

/* The recipe. What it takes from the data goes into the flags, which a checkpoint stores. */

static void wants(const gn_options *options, gn_feed *feed)
{
    (void)options;
    *feed = (gn_feed){.resize = GN_RESIZE_SHORTER, .crop = GN_CROP_CENTER};
}

static bool configure(gn_recipe *r, gn_options *options, gn_error *err)
{
    int shorter = GN_MIN(r->data.width, r->data.height);
    gn_option_suggest(options, "resolution", "%d", shorter > 0 && shorter < 64 ? shorter : 64);
    if (!gn_option_from_data(r, options, "channels", r->data.channels[0], err))
        return false;
    gn_size size = gn_option_size(options, "resolution");
    r->feed.width = size.width;
    r->feed.height = size.height;
    r->feed.load_width = GN_MIN(size.width, size.height);
    r->feed.channels[0] = (int)gn_option_int(options, "channels");

    settings *s = r->model = GN_NEW(settings, 1);
    s->width = (int)gn_option_int(options, "width");
    for (int w = size.width, h = size.height; w % 2 + h % 2 == 0 && w + h >= 16; w /= 2, h /= 2)
        s->halvings++;
    if (s->halvings == 0)
        return gn_fail_usage(err, "dcgan needs even sides of 8 or more. Give such a --resolution.");

    gn_optimizer adam = {.beta1 = 0.5, .beta2 = 0.999, .rates = {gn_option_real(options, "lr")}};
    r->optimizers[0] = r->optimizers[1] = adam;
    r->optimizers[0].network = "G";
    r->optimizers[1].network = "D";
    r->phases[0] = (gn_phase){"d_main", train_d, .trains = {"D"}, .takes_data = true};
    r->phases[1] = (gn_phase){"g_main", train_g, .trains = {"G"}};
    r->uses = (gn_uses){.z_dim = Z, .w_dim = Z, .ws = 1, .map = map, .synthesize = synthesize};
    r->length = 300000; /* images, unless --kimg says otherwise */
    return true;
}

static const gn_family dcgan = {
    .name = "dcgan",
    .options = {flags},
    .wants = wants,
    .configure = configure,
};

int main(int argc, char **argv)
{
    return gn_main(argc, argv, (const gn_family *[]){&dcgan, NULL});
}
