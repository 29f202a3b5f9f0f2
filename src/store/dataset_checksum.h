/* dataset_checksum.h: private to store/, whose code calls gn_item_checksum. */
#ifndef GN_STORE_DATASET_CHECKSUM_H
#define GN_STORE_DATASET_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

/* Only on a processor that has AVX2. */
uint64_t gn_xxh3_avx2(const void *bytes, size_t size);

#endif
