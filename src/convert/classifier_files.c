/* torchvision's AlexNet and VGG, and the other classifiers under our own names. */
#include "convert/export.h"

typedef struct {
    const char *cfg;
    const char *mark; /* a tensor that the rows below lack */
    int kernel;       /* the first convolution's side */
    const char *first, *last;
    const char *sized; /* a convolution with `multiple` times --width outputs */
    int multiple;
} classifier;

static const classifier classifiers[] = {
    {"googlenet-bn", "stem0.bn", 7, "stem0.conv", "classifier", "stem0.conv", 1},
    {"googlenet", "stem0.conv", 7, "stem0.conv", "classifier", "stem0.conv", 1},
    {"nin-bn", "block0.0.conv", 11, "block0.0.conv", "classifier", "block1.0.conv", 4},
    {"squeezenet", "fire2.squeeze", 7, "conv1", "conv10", "fire2.expand.0", 1},
    {"alexnet-towers", "features.0.0", 11, "features.0.0", "classifier.6", "features.0.3", 2},
    {"alexnet-bn", "classifier.8", 11, "features.0", "classifier.8", "features.0", 1},
    {"alexnet", "features.0", 11, "features.0", "classifier.6", "features.0", 1},
    {"vgg-bn", "classifier.8", 3, "features.0", "classifier.8", "features.0", 1},
    {"vgg-e", "features.34", 3, "features.0", "classifier.6", "features.0", 1},
    {"vgg-d", "features.28", 3, "features.0", "classifier.6", "features.0", 1},
    {"vgg-b", "features.2", 3, "features.0", "classifier.6", "features.0", 1},
    {"vgg-a", "features.0", 3, "features.0", "classifier.6", "features.0", 1},
};

/* It has AlexNet's names, but does not narrow after its third convolution. */
static const classifier overfeat = {"overfeat",     "features.0", 11, "features.0",
                                    "classifier.6", "features.3", 4};

static int64_t side(const gn_weight_file *file, const char *layer, int axis)
{
    return gn_tensor_side(file, gn_textf("C.%s.weight", layer).s, axis);
}

static bool fits(const gn_weight_file *file, const classifier *c)
{
    return side(file, c->mark, 0) > 0 && side(file, c->first, 2) == c->kernel;
}

static bool recognise(gn_weight_file *file, gn_error *err)
{
    (void)err;
    if (!gn_first_tensor(file, "C.*"))
        gn_rename_tensors(file, "", "C.");
    const classifier *c = classifiers, *last = &classifiers[GN_COUNT(classifiers) - 1];
    while (c < last && !fits(file, c))
        c++;
    if (fits(file, &overfeat) && side(file, "features.6", 2) > 0 &&
        side(file, "features.8", 0) > side(file, "features.6", 0))
        c = &overfeat;
    gn_tell_text(file, "cfg", c->cfg);
    gn_tell_size(file, "channels", side(file, c->first, 1));
    gn_tell_size(file, "width", side(file, c->sized, 0) / c->multiple);
    gn_tell_size(file, "classes", side(file, c->last, 0));
    if (gn_starts_with(c->last, "classifier."))
        gn_tell_size(file, "hidden", side(file, c->last, 1));
    return true;
}

static const char *torchvision_name(const gn_options *model)
{
    static const gn_renaming models[] = {{"alexnet", "alexnet"}, {"vgg11", "vgg-a"},
                                         {"vgg13", "vgg-b"},     {"vgg16", "vgg-d"},
                                         {"vgg19", "vgg-e"},     {0}};
    const gn_renaming *found = models;
    while (found->ours && !gn_option_is(model, "cfg", found->ours))
        found++;
    return found->theirs;
}

static bool write_file(gn_weight_file *file, const gn_options *model, gn_error *err)
{
    const char *theirs = torchvision_name(model);
    gn_size size = gn_option_size(model, "resolution");
    if (!theirs)
        gn_caveat(file, "torchvision has no such model, so the tensors keep our names.");
    else if (gn_option_int(model, "width") != 64 || gn_option_int(model, "hidden") != 4096 ||
             gn_option_int(model, "channels") != 3 || size.width != 224 || size.height != 224)
        gn_caveat(file, "It has the names of torchvision's %s, but not its sizes.", theirs);
    else
        gn_caveat(file, "It is for torchvision.models.%s(num_classes=%s).", theirs,
                  gn_option_text(model, "classes"));
    gn_caveat(file, "Normalise pictures by the mean %s and the deviation %s.",
              gn_option_text(model, "mean"), gn_option_text(model, "std"));
    gn_rename_tensors(file, "C.", "");
    gn_add_batch_counts(file);
    return gn_torch_write_state(file->path, file->tensors, NULL, NULL, err);
}

const gn_original gn_classifier_files = {
    .mark = "?(C.)@(features.0?(.0)|stem0.conv|block0.0.conv|fire2.squeeze).weight",
    .recognise = recognise,
    .families = "@(alexnet*|overfeat|vgg-*|googlenet*|nin-bn|squeezenet)",
    .ending = ".pth",
    .write = write_file,
};
