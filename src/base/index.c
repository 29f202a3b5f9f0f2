#include "base/index.h"

#include <string.h>
#include <xxhash.h>

#include "base/memory.h"

static int *slot_for(const gn_index *index, const char *items, size_t size, int position)
{
    const char *item = items + size * (size_t)position;
    size_t mask = (size_t)index->capacity - 1, at = XXH3_64bits(item, size) & mask;
    while (index->slots[at] &&
           memcmp(items + size * (size_t)(index->slots[at] - 1), item, size) != 0)
        at = (at + 1) & mask;
    return &index->slots[at];
}

static void grow(gn_index *index, const void *items, size_t size)
{
    gn_index old = *index;
    index->capacity = GN_MAX(2 * old.capacity, 256);
    index->slots = GN_NEW(int, index->capacity);
    for (int i = 0; i < old.capacity; i++)
        if (old.slots[i])
            *slot_for(index, items, size, old.slots[i] - 1) = old.slots[i];
    free(old.slots);
}

int gn_index_intern(gn_index *index, const void *items, size_t size, int position)
{
    if (2 * index->used >= index->capacity)
        grow(index, items, size);
    int *slot = slot_for(index, items, size, position);
    if (!*slot) {
        *slot = position + 1;
        index->used++;
    }
    return *slot - 1;
}
