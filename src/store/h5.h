/* h5.h: the HDF5 calls that data sets and checkpoints share. Only the main thread calls these.
 * Failures are silent, and give false, NULL or a negative handle. */
#ifndef GN_STORE_H5_H
#define GN_STORE_H5_H

#include <hdf5.h>

#include "cluster/comm.h"
#include "weights/tensors.h"

/* Collective, through MPI-IO, if `comm` has several ranks. With NULL, this process acts alone. */
hid_t gn_h5_open(const gn_comm *comm, const char *path);

/* Without our reader of LZF, which would replace that of a program that we are a library of. */
hid_t gn_h5_open_plain(const gn_comm *comm, const char *path);

hid_t gn_h5_create(const gn_comm *comm, const char *path);

hid_t gn_h5_new_group(hid_t file, const char *name); /* the caller closes it */
bool gn_h5_has(hid_t group, const char *name);

/* Attributes of `count` numbers; one is a scalar. */
bool gn_h5_put_numbers(hid_t object, const char *name, hid_t type, int count, const void *values);
bool gn_h5_get_numbers(hid_t object, const char *name, hid_t type, int count, void *values);

/* An attribute that h5py reads as a str. A missing one reads as "". */
bool gn_h5_put_text(hid_t object, const char *name, const char *text);
gn_text gn_h5_get_text(hid_t object, const char *name);

/* UTF-8 strings of `length` bytes. The caller closes it. */
hid_t gn_h5_text_type(size_t length);

/* The rank is -1 if `array` is no array, or has too many axes. */
gn_dims gn_h5_shape(hid_t array);

/* Makes a contiguous array, whose bytes start at H5Dget_offset. Writes `values` unless NULL.
 * The caller closes it. */
hid_t gn_h5_new_array(hid_t group, const char *name, hid_t type, gn_dims shape, const void *values);
bool gn_h5_put_array(hid_t group, const char *name, hid_t type, gn_dims shape, const void *values);

/* The elements, if the array has exactly `count`. The caller frees them. */
void *gn_h5_get_array(hid_t group, const char *name, hid_t type, int64_t count);

/* A list of strings. The caller frees each one, and the list, which ends with NULL. */
bool gn_h5_put_strings(hid_t group, const char *name, const char *const *strings, int64_t count);
char **gn_h5_get_strings(hid_t group, const char *name, int64_t count);

/* Expands h5py's compression="lzf". Returns the length: 0 for damaged data, and more than `room`
 * if that was too little. */
size_t gn_lzf_expand(const uint8_t *in, size_t size, uint8_t *out, size_t room);

#endif
