/* checkpoint.h: whole named float32 tensors and one JSON object in an HDF5 file.
 *
 * Nothing in the file depends on the rank count. Calls that take a `comm` are collective, have the
 * same path on every rank, and fail on all ranks alike. A trainer saves through rundir/folder.h. */
#ifndef GN_STORE_CHECKPOINT_H
#define GN_STORE_CHECKPOINT_H

#include "cluster/comm.h"
#include "weights/tensors.h"

#define GN_CHECKPOINT_FORMAT "ganglion-checkpoint"
enum { GN_CHECKPOINT_VERSION = 1 };

/* Writing ------------------------------------------------------------------------------------- */

/* What one rank holds of a tensor. All ranks list the same names and shapes in the same order,
 * and their ranges tile each tensor. A range may be empty. */
typedef struct {
    const char *name; /* under 192 bytes; a slash makes an HDF5 group */
    gn_dims shape;
    int64_t begin, end;  /* elements, in row-major order */
    const float *values; /* values[0] is element `begin` */

    /* More such ranges, each `stride` elements on in the tensor and `spacing` in `values`. */
    int64_t repeats, stride, spacing;
} gn_checkpoint_part;

typedef struct {
    const gn_checkpoint_part *parts;
    int count;
    const json_t *run; /* an object; rank 0's is the one stored */
} gn_checkpoint_state;

/* A file written under a temporary name, and not yet known to be sound. */
typedef struct gn_checkpoint_draft gn_checkpoint_draft;

/* Reserves the space and writes. `state` is free again on return. A failure leaves no file.
 * Rank 0 receives a draft, which it must commit; the other ranks receive NULL. */
bool gn_checkpoint_write(gn_comm *comm, const char *path, gn_checkpoint_state state,
                         gn_checkpoint_draft **draft, gn_error *err);

/* Syncs the draft, reads it back against its checksums, renames it, and frees it. A failure leaves
 * no file. It calls neither HDF5 nor MPI, so any thread may do this while training goes on. */
bool gn_checkpoint_commit(gn_checkpoint_draft *draft, gn_error *err);

/* Both of the above. */
bool gn_checkpoint_save(gn_comm *comm, const char *path, gn_checkpoint_state state, gn_error *err);

/* Whether a tensor of this name is a network's, and not something that only training needs. */
bool gn_is_network_tensor(const char *name);

/* As gn_checkpoint_write, but only the networks, in a file from which no run can continue. */
bool gn_checkpoint_write_networks(gn_comm *comm, const char *path, gn_checkpoint_state state,
                                  gn_checkpoint_draft **draft, gn_error *err);

/* Reading ------------------------------------------------------------------------------------- */

typedef struct gn_checkpoint gn_checkpoint;

typedef struct {
    gn_text name;
    gn_dims shape;
    int64_t count;  /* elements */
    int64_t offset; /* of the first, in the file */
    uint64_t checksum;
} gn_checkpoint_tensor;

/* Whether the file is HDF5 and says that it is a checkpoint. */
bool gn_is_checkpoint(const char *path);

/* Reads the index and the JSON object, but no tensor. NULL on failure. */
gn_checkpoint *gn_checkpoint_open(gn_comm *comm, const char *path, gn_error *err);

/* Checks every tensor against its checksum; the ranks share the reading. */
bool gn_checkpoint_verify(gn_comm *comm, const gn_checkpoint *checkpoint, gn_error *err);

/* Opens and verifies what --network names: a checkpoint, or else the newest sound one in a run's
 * folder, with a warning for each damaged one that it passes over. */
gn_checkpoint *gn_checkpoint_open_sound(gn_comm *comm, const char *path, gn_error *err);

/* Stands for a checkpoint of float32 `tensors`, which it takes over, read from some other kind of
 * file. It has no checksums to verify. Not collective. */
gn_checkpoint *gn_checkpoint_in_memory(const char *path, gn_tensors *tensors, json_t *options);

/* Saves its networks alone as `path`. */
bool gn_checkpoint_copy_networks(gn_comm *comm, const gn_checkpoint *checkpoint, const char *path,
                                 gn_error *err);

/* The rest is not collective, and what it returns lives until the close, which accepts NULL. */
void gn_checkpoint_close(gn_checkpoint *checkpoint);
const char *gn_checkpoint_path(const gn_checkpoint *checkpoint);
const json_t *gn_checkpoint_run(const gn_checkpoint *checkpoint);
int64_t gn_checkpoint_images(const gn_checkpoint *checkpoint); /* seen in training, or 0 */

/* In the order of their names. NULL past the last, or where there is none of that name. */
const gn_checkpoint_tensor *gn_checkpoint_at(const gn_checkpoint *checkpoint, int index);
const gn_checkpoint_tensor *gn_checkpoint_find(const gn_checkpoint *checkpoint, const char *name);

/* Reads the elements [begin, end) into `out`. Safe from any thread. */
bool gn_checkpoint_read(const gn_checkpoint *checkpoint, const gn_checkpoint_tensor *tensor,
                        int64_t begin, int64_t end, float *out, gn_error *err);

#endif
