/* A libFuzzer target for all that `pack` parses. tests/fuzz/pictures.sh builds and runs it. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "data-tools/labels.h"
#include "image/codec.h"
#include "store/h5.h"

enum { MOST_BYTES = 1 << 18 }; /* larger ones only slow the search */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void try_picture(const void *data, size_t size)
{
    gn_error err = {0};
    gn_image header, image;
    if (!gn_image_probe(data, size, &header, &err) || gn_image_bytes(&header) > MOST_BYTES ||
        !gn_image_decode(data, size, &image, &err))
        return;
    GN_ASSERT(image.width == header.width && image.height == header.height);
    gn_fit fit = {size % 3, 7, 5, size / 3 % 3, size % 2 ? 4 : 1, image.depth};
    gn_image fitted = gn_image_fit(&image, &fit);
    gn_image_free(&fitted);
    gn_image_free(&image);
}

static void try_source(const uint8_t *data, size_t size)
{
    gn_comm alone = GN_COMM_ALONE;
    gn_error err = {0};
    int fd = memfd_create("source", 0);
    GN_ASSERT(gn_write_at(fd, data, size, 0));
    gn_source *source = gn_source_open(&alone, gn_textf("/proc/self/fd/%d", fd).s, NULL, &err);
    gn_pack_spec spec = {
        .layout = size % 5, .want_labels = true, .skip_bad = size % 2, .threads = 1};
    gn_catalogue catalogue = {0};
    gn_labels labels = {0};
    if (source && gn_catalogue_make(&catalogue, source, &spec, &err) &&
        gn_labels_find(&labels, source, &catalogue, &spec, &err)) {
        spec.skip_bad = false; /* it would decode pictures of any size */
        if (gn_catalogue_survey(&catalogue, source, &alone, &spec, &err))
            gn_labels_select(&labels, source, &catalogue.lists[0], &err);
    }
    gn_labels_free(&labels);
    gn_catalogue_free(&catalogue);
    gn_source_close(source);
    close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    gn_log_set_speaker(false);
    if (gn_image_sniff(data, size)) {
        try_picture(data, size);
    } else if (size > 0 && data[0] == '{') {
        json_decref(gn_labels_parse((const char *)data, size, "set/", &(gn_error){0}));
    } else {
        uint8_t expanded[100];
        gn_lzf_expand(data, size, expanded, sizeof expanded);
        gn_exif_orientation(data, size);
        try_source(data, size);
    }
    return 0;
}
