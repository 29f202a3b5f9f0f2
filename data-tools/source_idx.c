/* source_idx.c: MNIST's format, plain or gzipped: two zero bytes, the element type, the number of
 * axes, their lengths in big-endian, and the elements. Each image is offered as a Netpbm file. */
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/files.h"
#include "base/text.h"
#include "data-tools/source_kind.h"

enum { UNSIGNED_BYTE = 8, MOST_AXES = 4, MOST_IMAGES = 99999999, BUFFER_BYTES = 1 << 17 };

typedef struct {
    gzFile file;
    int axes;
    int64_t side[MOST_AXES]; /* count, height, width, channels; 1 where there is none */
} idx;

/* The caller closes in->file either way. */
static bool open_idx(const char *path, idx *in)
{
    uint8_t word[4];
    *in = (idx){gzopen(path, "rbe"), .side = {1, 1, 1, 1}};
    if (!in->file || gzbuffer(in->file, BUFFER_BYTES) != 0 || gzread(in->file, word, 4) != 4 ||
        word[0] != 0 || word[1] != 0 || word[2] != UNSIGNED_BYTE || word[3] < 1 ||
        word[3] > MOST_AXES)
        return false;
    in->axes = word[3];
    for (int i = 0; i < in->axes; i++) {
        if (gzread(in->file, word, 4) != 4)
            return false;
        in->side[i] = (int64_t)word[0] << 24 | word[1] << 16 | word[2] << 8 | word[3];
    }
    return true;
}

bool gn_is_idx_file(const char *path)
{
    idx in;
    bool is = open_idx(path, &in);
    gzclose(in.file);
    return is;
}

static gn_text netpbm_header(const gn_image *image)
{
    return gn_textf("P%d %d %d 255\n", image->channels == 1 ? 5 : 6, image->width, image->height);
}

static bool seek_image(const idx *in, int64_t number)
{
    int64_t offset = 4 + 4 * in->axes + number * in->side[1] * in->side[2] * in->side[3];
    return gzseek(in->file, offset, SEEK_SET) == offset;
}

static void close_idx(gn_source *source)
{
    gzclose(((idx *)source->reader)->file);
    free(source->reader);
    source->reader = NULL;
}

static bool read_image(gn_source *source, const gn_entry *entry, int64_t offset, void *bytes,
                       size_t size, gn_error *err)
{
    GN_ASSERT(offset == 0);
    if (!source->reader) {
        source->reader = GN_NEW(idx, 1);
        open_idx(source->path, source->reader);
    }
    const idx *in = source->reader;
    gn_text header = netpbm_header(&entry->header);
    size_t length = strlen(header.s);
    memcpy(bytes, header.s, length);
    return (seek_image(in, entry->where.member) &&
            gzfread((char *)bytes + length, size - length, 1, in->file) == 1) ||
           gn_fail(err, "the file is damaged there");
}

/* train-images-idx3-ubyte.gz has its labels in train-labels-idx1-ubyte, gzipped or not. */
static char *find_partner(const char *path)
{
    char *stem = gn_strdup(path), *slash = strrchr(stem, '/'), *partner = NULL;
    char *kind = strstr(slash ? slash : stem, "images"), *axes = kind ? strstr(kind, "idx") : NULL;
    if (kind) {
        static const char labels[6] = {'l', 'a', 'b', 'e', 'l', 's'};
        memcpy(kind, labels, sizeof labels);
        if (axes && (axes[3] == '3' || axes[3] == '4'))
            axes[3] = '1';
        if (gn_ends_with(stem, ".gz"))
            stem[strlen(stem) - 3] = '\0';
        partner = gn_path_exists(stem) ? gn_strdup(stem) : gn_format("%s.gz", stem);
    }
    free(stem);
    if (partner && gn_path_exists(partner))
        return partner;
    free(partner);
    return NULL;
}

static bool read_labels(gn_source *source, gn_error *err)
{
    char *path = find_partner(source->path);
    if (!path)
        return true;
    idx in;
    bool sound = open_idx(path, &in) && in.axes == 1 && in.side[0] == source->entries.count;
    GN_EACH (entry, source->entries) {
        entry->label = sound ? gzgetc(in.file) : -1;
        sound = entry->label >= 0;
    }
    if (!sound)
        gn_fail(err,
                "%s should hold one label for each of the %d images of %s, and does not. "
                "Download it again, or move it away to pack without labels.",
                path, source->entries.count, source->path);
    gzclose(in.file);
    free(path);
    return sound;
}

/* Reading past the end also checks gzip's CRC. */
static bool is_whole(const idx *in)
{
    char last[2];
    int status = Z_OK;
    bool whole = seek_image(in, in->side[0]) && gzseek(in->file, -1, SEEK_CUR) > 0 &&
                 gzread(in->file, last, 2) > 0;
    gzerror(in->file, &status);
    return whole && status == Z_OK;
}

static bool check_images(const char *path, const idx *in, gn_error *err)
{
    const int64_t *side = in->side;
    if (in->axes < 3)
        return gn_fail(err,
                       "%s holds labels, not images. Name the images' file, such as "
                       "train-images-idx3-ubyte.gz; it finds its labels.",
                       path);
    if (side[0] > MOST_IMAGES || GN_MIN(side[1], side[2]) < 1 ||
        GN_MAX(side[1], side[2]) > GN_IMAGE_MAX_SIDE || (side[3] != 1 && side[3] != 3))
        return gn_fail(err,
                       "%s claims %lld images of %lldx%lld in %lld channels. The limits are %d "
                       "images, %d pixels a side, and 1 or 3 channels.",
                       path, (long long)side[0], (long long)side[2], (long long)side[1],
                       (long long)side[3], MOST_IMAGES, GN_IMAGE_MAX_SIDE);
    return is_whole(in) ||
           gn_fail(err, "%s is cut short or damaged. Download or copy it again.", path);
}

static bool list(gn_source *source, gn_error *err)
{
    idx in;
    struct stat info = {0};
    stat(source->path, &info);
    open_idx(source->path, &in);
    bool sound = check_images(source->path, &in, err);
    gzclose(in.file);
    if (!sound)
        return false;
    gn_image header = {(int)in.side[2], (int)in.side[1], (int)in.side[3], 8};
    int64_t size = (int64_t)(strlen(netpbm_header(&header).s) + gn_image_bytes(&header));
    for (int i = 0; i < in.side[0]; i++)
        GN_PUSH(source->entries, (gn_entry){.name = gn_format("%08d", i),
                                            .size = size,
                                            .modified = info.st_mtime,
                                            .label = -1,
                                            .is_picture = true,
                                            .header = header,
                                            .where = {.bytes = size, .member = i}});
    return read_labels(source, err);
}

const gn_source_kind gn_idx_source = {list, read_image, close_idx};
