/* checkpoint_file.h: what the writer and the reader of checkpoints share. Private to them. */
#ifndef GN_STORE_CHECKPOINT_FILE_H
#define GN_STORE_CHECKPOINT_FILE_H

#include "store/checkpoint.h"

#define GN_CHECKPOINT_RUN "run.json" /* the dataset that holds the JSON object */
#define GN_CHECKPOINT_SUM "checksum" /* an attribute of every dataset */

/* The share of a dataset's checksum that its 32-bit words [begin, end) make up; `words` starts at
 * `begin`. Shares add up modulo 2^64, so the split does not matter. */
uint64_t gn_checksum_words(const void *words, int64_t begin, int64_t end);

typedef enum { GN_TENSOR_SOUND, GN_TENSOR_DIFFERS, GN_TENSOR_UNREAD } gn_tensor_health;

/* Reads the tensor from `fd` and compares its checksum. The message does not name the file. */
gn_tensor_health gn_checkpoint_check_tensor(int fd, const gn_checkpoint_tensor *tensor,
                                            gn_error *err);

/* Opens and verifies. After a failure, `damaged` says whether the contents are known to be bad:
 * they are not if the file cannot be read, or is of a later version. Collective. */
gn_checkpoint *gn_checkpoint_try(gn_comm *comm, const char *path, bool *damaged, gn_error *err);

#endif
