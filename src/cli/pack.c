#include <malloc.h>
#include <signal.h>

#include "base/memory.h"
#include "cli/command.h"
#include "data-tools/pack.h"
#include "data/flags.h"
#include "store/dataset_writer.h"
#include "store/overwrite.h"

static const gn_option flags[] = {
    {"resolution", GN_SIZE, NULL, "size of the packed images; needed where sizes differ", 1,
     GN_IMAGE_MAX_SIDE},
    {"transform", GN_CHOICE, "center-crop",
     "how to reach --resolution: crop and resize, shrink onto black, or resize alone",
     .values = "center-crop|pad|stretch"},
    {"channels", GN_INT, NULL,
     "1 grey, 3 RGB, 4 RGBA, or the first so many bands; by default what the images have, without "
     "alpha",
     1, GN_IMAGE_MAX_CHANNELS},
    {"depth", GN_CHOICE, NULL,
     "bits per channel; by default values are kept, but colour photographs get 8",
     .values = "8|16"},
    {"labels", GN_CHOICE, NULL,
     "take classes from the folders' names, instead of dataset.json or the source's own",
     .values = "folders"},
    {"split", GN_TEXT, NULL,
     "the part to pack, such as val, or all; by default train, where there is one",
     .values = "NAME"},
    {"store", GN_CHOICE, "raw", "keep pixels, or the originals' bytes at any sizes",
     .values = "raw|encoded"},
    {"max-images", GN_INT, NULL, "take only the first so many, of each domain", 1},
    {"skip-bad", GN_SWITCH, NULL, "name and leave out damaged files, instead of stopping"},
    {"threads", GN_INT, NULL, "threads per rank; by default its share of the node", 1, 1024},
    GN_FORCE_FLAG,
    {"watchdog", GN_REAL, "600", "longest wait for other ranks", 0.1, .values = "SECONDS"},
    {0},
};

static void remove_draft(int signal_number)
{
    gn_dataset_remove_draft();
    raise(signal_number);
}

static void leave_no_draft(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction once = {.sa_handler = remove_draft, .sa_flags = (int)SA_RESETHAND}, before;
    for (size_t i = 0; i < GN_COUNT(signals); i++)
        if (sigaction(signals[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(signals[i], &once, NULL);
    signal(SIGXFSZ, SIG_IGN); /* a limit on file sizes then gives an error like any other */
}

static int number(const gn_options *options, const char *name)
{
    return gn_option_given(options, name) ? (int)strtol(gn_option_text(options, name), NULL, 10)
                                          : 0;
}

static bool run(gn_comm *comm, gn_options *options, gn_error *err)
{
    gn_size size = gn_option_size(options, "resolution");
    gn_pack_spec spec = {
        .source = gn_operand(options, 0),
        .out = gn_operand(options, 1),
        .width = size.width,
        .height = size.height,
        .transform = gn_option_is(options, "transform", "pad")       ? GN_FIT_PAD
                     : gn_option_is(options, "transform", "stretch") ? GN_FIT_STRETCH
                                                                     : GN_FIT_CENTER_CROP,
        .folder_labels = gn_option_given(options, "labels"),
        .split = gn_option_text(options, "split"),
        .encoded = gn_option_is(options, "store", "encoded"),
        .max_images = gn_option_int(options, "max-images"),
        .skip_bad = gn_option_on(options, "skip-bad"),
        .threads = (int)gn_option_int(options, "threads"),
        .force = gn_option_on(options, "force"),
    };
    spec.domain[0] = spec.domain[1] = (gn_domain_spec){.channels = number(options, "channels"),
                                                       .depth = number(options, "depth")};
    spec.layout = gn_option_given(options, "domains") ? GN_LAYOUT_PAIRED : GN_LAYOUT_SINGLE;
    if (!gn_pack_take_flags(options, &spec, err))
        return false;
    spec.split_if_any = gn_option_is(options, "split", "train");
    if (gn_option_given(options, "transform") && !spec.width)
        return gn_fail_usage(err, "--transform needs a size to aim for, such as --resolution=256.");
    if (spec.folder_labels && spec.layout != GN_LAYOUT_SINGLE)
        return gn_fail_usage(err, "two-domain data has no labels: drop --labels or --layout.");
    /* Else every photograph gets fresh pages from the kernel, which takes as long as decoding. */
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, INT32_MAX);
    leave_no_draft();
    return gn_pack(comm, &spec, err);
}

const gn_command gn_pack_command = {
    .name = "pack",
    .summary = "turn a folder, archive, stack or array of images into one HDF5 data set",
    .operands = "SOURCE OUT.h5",
    .example = "ganglion pack photos/ photos.h5 --resolution=256 --labels=folders",
    .options = flags,
    .shared_options = {gn_data_options},
    .run = run,
};
