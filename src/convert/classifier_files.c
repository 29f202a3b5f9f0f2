/* torchvision's classifiers. */
#include "convert/originals.h"

static bool recognise(gn_weight_file *file, gn_error *err)
{
    (void)err;
    if (gn_first_tensor(file, "features.*"))
        gn_rename_tensors(file, "", "C.");
    bool normed = gn_first_tensor(file, "C.classifier.8.weight");
    if (gn_tensor_side(file, "C.features.0.weight", 2) == 11)
        gn_tell_text(file, "cfg", normed ? "alexnet-bn" : "alexnet");
    else
        gn_tell_text(file, "cfg", gn_first_tensor(file, "C.features.2.weight") ? "vgg-d" : "vgg-a");
    const char *last = normed ? "C.classifier.8.weight" : "C.classifier.6.weight";
    gn_tell_size(file, "channels", gn_tensor_side(file, "C.features.0.weight", 1));
    gn_tell_size(file, "width", gn_tensor_side(file, "C.features.0.weight", 0));
    gn_tell_size(file, "classes", gn_tensor_side(file, last, 0));
    gn_tell_size(file, "hidden", gn_tensor_side(file, last, 1));
    return true;
}

const gn_original gn_classifier_files = {
    .mark = "?(C.)features.0.weight",
    .recognise = recognise,
};
