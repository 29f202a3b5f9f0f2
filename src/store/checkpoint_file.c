#include "store/checkpoint_file.h"

#include <errno.h>
#include <string.h>

#include "base/files.h"

enum { BLOCK_WORDS = 1 << 16 };

/* Word i is weighted by the odd number (2i + 1) * 0x9E3779B1 mod 2^32. The products never wrap, so
 * any change within one word is certain to show, and the loop runs at the speed of memory. */
uint64_t gn_checksum_words(const void *words, int64_t begin, int64_t end)
{
    typedef uint32_t __attribute__((may_alias)) word;
    const uint32_t golden = 0x9E3779B1U, stride = 2 * golden;
    uint32_t weight = (2 * (uint32_t)begin + 1) * golden;
    uint64_t sum = 0;
#pragma omp simd reduction(+ : sum) linear(weight : stride)
    for (int64_t i = 0; i < end - begin; i++) {
        sum += (uint64_t)((const word *)words)[i] * weight;
        weight += stride;
    }
    return sum;
}

gn_tensor_health gn_checkpoint_check_tensor(int fd, const gn_checkpoint_tensor *tensor,
                                            gn_error *err)
{
    uint32_t *block = GN_NEW(uint32_t, GN_MIN(tensor->count, BLOCK_WORDS));
    uint64_t sum = 0;
    bool read = true;
    for (int64_t begin = 0; read && begin < tensor->count; begin += BLOCK_WORDS) {
        int64_t end = GN_MIN(begin + BLOCK_WORDS, tensor->count);
        read = gn_read_at(fd, block, (size_t)(end - begin) * 4, tensor->offset + begin * 4) ||
               gn_fail(err, "%s cannot be read (%s).", tensor->name.s, strerror(errno));
        sum += gn_checksum_words(block, begin, end);
    }
    free(block);
    if (!read)
        return GN_TENSOR_UNREAD;
    if (sum == tensor->checksum)
        return GN_TENSOR_SOUND;
    gn_fail(err, "%s does not match its checksum.", tensor->name.s);
    return GN_TENSOR_DIFFERS;
}
