/* dataset.h: training images in an HDF5 file, ours or a user's own, read by all ranks.
 * docs/formats.md describes the file. */
#ifndef GN_STORE_DATASET_H
#define GN_STORE_DATASET_H

#include "cluster/comm.h"
#include "image/image.h"

typedef struct {
    int64_t count;
    int width, height; /* 0 where the sizes differ */
    int channels;
} gn_domain_info;

/* Hashes of what a run's own data set was packed from; zeros in any other. */
typedef struct {
    uint64_t files, settings;
} gn_origin;

typedef struct {
    int domains; /* 1, or 2 for A and B */
    bool paired; /* item i of A belongs with item i of B */
    gn_domain_info domain[2];

    int depth;        /* of an element: 8 uint8, 16 uint16, 32 float */
    double low, high; /* the values of black and of white */

    int label_width;    /* K; 0 without labels. Only one-domain data has them */
    bool label_vectors; /* K floats each, rather than one of K classes */

    bool encoded; /* holds the originals' bytes */
    bool foreign; /* not written by `pack` */
    bool direct;  /* read with pread. If not (chunks, filters), only the main thread may read */
    bool checksummed;
    bool range_guessed; /* from some of the items, as the file gives none */
    int64_t stored_bytes;
    gn_origin origin;
    uint64_t identity; /* of the pictures and labels, wherever the file lies */
} gn_dataset_info;

typedef struct gn_dataset gn_dataset;

/* Whether `path` is an HDF5 file of any kind. Not collective. */
bool gn_dataset_is_hdf5(const char *path);

/* Opens `path`, through MPI-IO under a launcher, and checks its structure.
 *
 * Collective over `comm`, with the same `path` on every rank. The caller closes the result.
 * Errors: if any rank fails, every rank returns NULL with the same message in `err`. */
gn_dataset *gn_dataset_open(gn_comm *comm, const char *path, gn_error *err);

/* Not collective. Accepts NULL. */
void gn_dataset_close(gn_dataset *data);

/* Reads a direct data set of at most `limit` bytes into memory that a node's ranks share, and says
 * whether it did. Collective. Call it before any loader starts. */
bool gn_dataset_hold(gn_dataset *data, gn_comm *comm, int64_t limit);
bool gn_dataset_held(const gn_dataset *data);

const gn_dataset_info *gn_dataset_about(const gn_dataset *data);
const char *gn_dataset_path(const gn_dataset *data);

/* One line, such as "443 images, 256x256, 3 channels, 2 classes". The caller frees it. */
char *gn_dataset_summary(const gn_dataset *data);

/* An item's size and type, with NULL pixels. Reads nothing. */
gn_image gn_dataset_shape(const gn_dataset *data, int domain, int64_t item);

/* Fills `pixels` with an item, in that shape. From any thread, if the data set is direct. */
bool gn_dataset_read(const gn_dataset *data, int domain, int64_t item, void *pixels, gn_error *err);

/* An item's label as `label_width` floats: one-hot, or the stored vector. */
void gn_dataset_label(const gn_dataset *data, int64_t item, float *label);

/* Only where labels are classes. The name lives as long as `data`. */
int gn_dataset_class(const gn_dataset *data, int64_t item);
const char *gn_dataset_class_name(const gn_dataset *data, int class_index);

/* Reads every item, and checks it against its checksum where the file has them. Collective. */
bool gn_dataset_verify(const gn_dataset *data, gn_comm *comm, gn_error *err);

#endif
