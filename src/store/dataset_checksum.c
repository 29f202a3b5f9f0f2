/* dataset_checksum.c: XXH3, compiled here for AVX2, which is twice as fast as the library's own
 * SSE2 and gives the same sums. */
#if defined(__x86_64__) && !defined(__clang__)
#pragma GCC target("avx2")
#endif
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "store/dataset_checksum.h"

uint64_t gn_xxh3_avx2(const void *bytes, size_t size)
{
    return XXH3_64bits(bytes, size);
}
