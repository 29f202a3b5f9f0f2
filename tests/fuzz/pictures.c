/* A libFuzzer target for all that `pack` parses. tests/fuzz/pictures.sh builds and runs it. */
#include <stdio.h>
#include <stdlib.h>

#include "base/files.h"
#include "base/log.h"
#include "data-tools/labels.h"
#include "image/codec.h"
#include "image/npy.h"
#include "image/tiff.h"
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
    GN_ASSERT(image.channels == header.channels && image.depth == header.depth);
    gn_fit fit = {size % 3, 7, 5, size / 3 % 3, size % 2 ? 4 : 1, image.depth};
    gn_image fitted = gn_image_fit(&image, &fit);
    gn_image_free(&fitted);
    gn_image_free(&image);
}

/* A file's name decides what it may be, so the size picks one. */
static gn_text write_source(const uint8_t *data, size_t size)
{
    gn_text own = gn_textf("%s/source", getenv("TMPDIR"));
    const char *folder = own.s;
    GN_ASSERT(gn_is_folder(folder) || gn_make_folder(folder, &(gn_error){0}));
    const char *name = size > 0 && data[0] == 0x80     ? "data_batch_1"
                       : size % 3073 == 0              ? "data_batch_1.bin"
                       : memmem(data, size, ".npy", 4) ? "set.npz"
                                                       : "set-00.tar";
    gn_remove_files(folder, "*");
    gn_text path = gn_textf("%s/%s", folder, name);
    FILE *file = fopen(path.s, "wbe");
    GN_ASSERT(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
    return size % 4 == 0 ? own : path;
}

static void try_entries(gn_source *source)
{
    for (int i = 0; i < GN_MIN(source->entries.count, 8); i++) {
        const gn_entry *entry = &source->entries.at[source->entries.count - 1 - i];
        void *bytes = entry->size <= MOST_BYTES && entry->header.width > 0
                          ? gn_source_read(source, entry, &(gn_error){0})
                          : NULL;
        if (bytes)
            try_picture(bytes, (size_t)entry->size);
        free(bytes);
    }
}

static void try_source(const uint8_t *data, size_t size)
{
    gn_comm alone = GN_COMM_ALONE;
    gn_error err = {0};
    gn_source *source =
        gn_source_open(&alone, write_source(data, size).s, size % 7 ? NULL : "HWN", &err);
    if (source)
        try_entries(source);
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
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    gn_log_set_speaker(false);
    if (gn_image_sniff(data, size)) {
        try_picture(data, size);
        if (gn_is_tiff(data, size) || data[0] == (uint8_t)GN_NPY_MAGIC[0])
            try_source(data, size);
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
