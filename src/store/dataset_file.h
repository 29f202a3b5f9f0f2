/* dataset_file.h: what the code for data set files shares. Private to store/. */
#ifndef GN_STORE_DATASET_FILE_H
#define GN_STORE_DATASET_FILE_H

#include "store/dataset.h"
#include "store/h5.h"

#define GN_DATASET_FORMAT "ganglion-dataset"
enum { GN_DATASET_VERSION = 1 };

typedef struct {
    int64_t start;       /* of the first item, in the file */
    uint64_t *checksums; /* XXH3 of each item's stored bytes, or NULL */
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

    const char *memory; /* the file's bytes, where they are held */
    size_t memory_size;
};

/* The group of a domain. */
static inline const char *gn_domain_group(int domains, int domain)
{
    return domains == 1 ? "/" : domain == 0 ? "/A" : "/B";
}

static inline hid_t gn_element_type(int depth)
{
    return depth == 8 ? H5T_NATIVE_UINT8 : depth == 16 ? H5T_NATIVE_UINT16 : H5T_NATIVE_FLOAT;
}

/* Fills `data` from the file's index, without reading any item. Messages do not name the file. */
bool gn_dataset_read_index(gn_dataset *data, hid_t file, gn_error *err);

/* Where an item's stored bytes begin, from the domain's start. `item` may be the count. */
int64_t gn_dataset_offset(const gn_dataset *data, int domain, int64_t item);

#endif
