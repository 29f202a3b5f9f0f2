/* dataset.h: training images in an HDF5 file, ours or a user's own, read by all ranks.
 * docs/formats.md describes the file. */
#ifndef GN_STORE_DATASET_H
#define GN_STORE_DATASET_H

#include <jansson.h>

#include "cluster/comm.h"
#include "image/values.h"

typedef struct {
    int64_t count;
    int width, height; /* 0 where the sizes differ */
    int channels;
    gn_values values;
    bool range_measured; /* from the values, as neither the files nor the user stated one */
    gn_spread spread;
    gn_range cut_from; /* what became 0 and 255, if deeper values did not span their type */
} gn_domain_info;

/* Hashes of what a run's own data set was packed from; zeros in any other. */
typedef struct {
    uint64_t files, settings;
} gn_origin;

typedef struct {
    int domains;       /* 1, or 2 for A and B */
    bool paired;       /* item i of A belongs with item i of B */
    bool side_by_side; /* both came from one file */
    gn_domain_info domain[2];

    int label_width;    /* K; 0 without labels. Only one-domain data has them */
    bool label_vectors; /* K floats each, rather than one of K classes */

    bool encoded;     /* holds the originals' bytes */
    bool held_out;    /* in a run's own: its source also had a val/ or test/ */
    bool foreign;     /* not written by `pack` */
    int version;      /* of the format, unless it is foreign */
    bool direct;      /* read with pread. If not (chunks, filters), only the main thread may read */
    bool checksummed; /* if not, opening it reads every item, to make the sums */
    int64_t stored_bytes;
    gn_origin origin;
    uint64_t identity; /* of all pictures, their range and labels, wherever the file lies */
} gn_dataset_info;

typedef struct gn_dataset gn_dataset;

/* Whether `path` is an HDF5 file of any kind. Not collective. */
bool gn_dataset_is_hdf5(const char *path);

/* Opens `path`, through MPI-IO under a launcher, and checks its structure.
 *
 * Collective over `comm`, with the same `path` on every rank. The caller closes the result.
 * Errors: if any rank fails, every rank returns NULL with the same message in `err`. */
gn_dataset *gn_dataset_open(gn_comm *comm, const char *path, gn_error *err);

/* Missing values: NaN, infinity, and `mark` unless that is NULL. */
typedef struct {
    const float *mark;
    int64_t count;
} gn_gaps;

/* The same, but unless `gaps` is NULL it counts such values, and leaves them out of the range,
 * instead of refusing them. Reads still give them. */
gn_dataset *gn_dataset_open_with_gaps(gn_comm *comm, const char *path, gn_gaps *gaps,
                                      gn_error *err);

/* Only what the file's index says, without identity or a measured range. Collective. */
bool gn_dataset_peek(gn_comm *comm, const char *path, gn_dataset_info *info, gn_error *err);

/* Not collective. Accepts NULL. */
void gn_dataset_close(gn_dataset *data);

/* Reads a direct data set of at most `limit` bytes into memory that a node's ranks share, if there
 * is room, and checks every item there. Collective. Call it before any loader starts. */
bool gn_dataset_hold(gn_dataset *data, gn_comm *comm, int64_t limit, gn_error *err);
bool gn_dataset_held(const gn_dataset *data);

const gn_dataset_info *gn_dataset_about(const gn_dataset *data);
const char *gn_dataset_path(const gn_dataset *data);

/* From now on, messages name the file so. */
void gn_dataset_rename(gn_dataset *data, const char *path);

/* One line, such as "443 images, 256x256, 3 channels, 2 classes". The caller frees it. */
char *gn_dataset_summary(const gn_dataset *data);

/* An item's size and type, with NULL pixels. Reads nothing. */
gn_image gn_dataset_shape(const gn_dataset *data, int domain, int64_t item);

/* Fills `pixels` with an item, in that shape, and fails if that does not match its checksum. From
 * any thread, if the data set is direct. */
bool gn_dataset_read(const gn_dataset *data, int domain, int64_t item, void *pixels, gn_error *err);

/* An item's label as `label_width` floats: one-hot, or the stored vector. */
void gn_dataset_label(const gn_dataset *data, int64_t item, float *label);

/* Only where labels are classes. The name lives as long as `data`. */
int gn_dataset_class(const gn_dataset *data, int64_t item);
const char *gn_dataset_class_name(const gn_dataset *data, int class_index);

/* An array of the classes' names, in composed UTF-8, or NULL without classes. The caller owns it.
 */
json_t *gn_dataset_class_names(const gn_dataset *data);

/* "cat, dog, fox, hen, owl and 5 more". The caller frees it. */
char *gn_class_names_text(const json_t *names);

/* Numbers the classes by their places in `names`. Fails on a picture of any other class. */
bool gn_dataset_relabel(gn_dataset *data, const json_t *names, gn_error *err);

/* Reads every item. Collective. */
bool gn_dataset_verify(const gn_dataset *data, gn_comm *comm, gn_error *err);

/* Ranges. */

/* Sets the measured ones from the spreads: one for both domains, unless their scales differ. */
void gn_dataset_choose_ranges(gn_dataset_info *info);

/* Reads a domain with another range from now on. That changes the identity, but not the file. */
void gn_dataset_set_range(gn_dataset *data, int domain, gn_range range);
void gn_dataset_set_label_map(gn_dataset *data, int domain, bool label_map); /* likewise */

/* Warns if the values leave a range that was stated, or fill only a sliver of it. */
void gn_dataset_check_ranges(const gn_dataset *data);

/* Fails if stray values have decided a range that was measured. */
bool gn_dataset_check_measured_ranges(const gn_dataset *data, gn_error *err);

/* Whether version 0.1.0 gave this file that identity. If so, it takes the range that it had then.
 */
bool gn_dataset_restore_0_1_0(gn_dataset *data, uint64_t identity);

#endif
