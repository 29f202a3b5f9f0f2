/* dataset_file.h: what the code for data set files shares. Private to store/. */
#ifndef GN_STORE_DATASET_FILE_H
#define GN_STORE_DATASET_FILE_H

#include "store/dataset.h"
#include "store/h5.h"

#define GN_DATASET_FORMAT "ganglion-dataset"
enum { GN_DATASET_VERSION = 2 };

typedef struct {
    int64_t start;       /* of the first item, in the file */
    uint64_t *checksums; /* XXH3 of each item's stored bytes */
    gn_text name;        /* of the array, from the root */
    bool channels_first; /* in a foreign file */
    hid_t array;         /* open only in a data set that is not direct */

    /* Of encoded items. */
    int64_t *offsets; /* [N + 1], from `start` */
    int32_t *sizes;   /* [N, 2]: height and width, after `fit` */
    gn_fit fit;
} gn_stored_domain;

struct gn_dataset {
    char *path;
    int fd;
    gn_dataset_info info;
    gn_stored_domain stored[2];

    int32_t *classes;   /* [N], or else */
    float *vectors;     /* [N, K] */
    char **class_names; /* ends with NULL */

    const char *memory; /* the file's bytes, where they are held, and have been checked */
    size_t memory_size;
};

/* The group of a domain. */
static inline const char *gn_domain_group(int domains, int domain)
{
    return domains == 1 ? "/" : domain == 0 ? "/A" : "/B";
}

/* For messages: "image 7 of B". */
static inline const char *gn_domain_suffix(int domains, int domain)
{
    return domains == 1 ? "" : domain == 0 ? " of A" : " of B";
}

static inline hid_t gn_element_type(int depth)
{
    return depth == 8 ? H5T_NATIVE_UINT8 : depth == 16 ? H5T_NATIVE_UINT16 : H5T_NATIVE_FLOAT;
}

/* Fills `data` from the file's index, without reading any item. Messages do not name the file. */
bool gn_dataset_read_index(gn_dataset *data, hid_t file, gn_error *err);

/* For a foreign file without /images. Fails unless one array can be told to be the pictures. */
bool gn_dataset_find_pictures(hid_t file, gn_text *name, gn_error *err);

/* The name of the labels that go with the array `pictures`, or "". */
gn_text gn_dataset_find_labels(hid_t file, const char *pictures, int64_t count);

/* Where an item's stored bytes begin, from the domain's start. `item` may be the count. */
int64_t gn_dataset_offset(const gn_dataset *data, int domain, int64_t item);

uint64_t gn_item_checksum(const void *bytes, size_t size);

/* As gn_dataset_read, and gives the checksum of the stored bytes unless `sum` is NULL. */
bool gn_dataset_read_summing(const gn_dataset *data, int domain, int64_t item, void *pixels,
                             uint64_t *sum, gn_error *err);

/* Whether the item's stored bytes, which begin at `bytes`, are sound. */
bool gn_dataset_check_item(const gn_dataset *data, int domain, int64_t item, const void *bytes,
                           gn_error *err);

/* Records that an item cannot be read, for a reason without a full stop. Returns false. */
bool gn_dataset_fail_item(const gn_dataset *data, int domain, int64_t item, const char *reason,
                          gn_error *err);

/* Reads every item of a file that lacks checksums or a range, and supplies them. `gaps` may be
 * NULL. Collective. */
bool gn_dataset_scan(gn_dataset *data, gn_comm *comm, gn_gaps *gaps, gn_error *err);
void gn_dataset_identify(gn_dataset *data);

#endif
