/* index.h: finds the items of an array again by their bytes. */
#ifndef GN_BASE_INDEX_H
#define GN_BASE_INDEX_H

#include <stddef.h>

/* Start from {0}, and free(index.slots). */
typedef struct {
    int *slots; /* an item's position plus one, or 0 */
    int capacity, used;
} gn_index;

/* The position of the known item with the same `size` bytes as items[position]. If there is none,
 * that item becomes known, and the result is `position`. */
int gn_index_intern(gn_index *index, const void *items, size_t size, int position);

#endif
