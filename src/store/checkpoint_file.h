/* checkpoint_file.h: what the writer and the reader of checkpoints share. Private to them. */
#ifndef GN_STORE_CHECKPOINT_FILE_H
#define GN_STORE_CHECKPOINT_FILE_H

#include "store/checkpoint.h"

#define GN_CHECKPOINT_RUN "run.json" /* the dataset that holds the JSON object */
#define GN_CHECKPOINT_SUM "checksum" /* an attribute of every dataset */

/* The share of a dataset's checksum that its 32-bit words [begin, end) make up; `words` starts at
 * `begin`. Shares add up modulo 2^64, so the split does not matter. */
uint64_t gn_checksum_words(const void *words, int64_t begin, int64_t end);

/* Reads the tensor from `fd` and compares its checksum. The message does not name the file. */
bool gn_checkpoint_check_tensor(int fd, const gn_checkpoint_tensor *tensor, gn_error *err);

#endif
