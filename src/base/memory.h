/* memory.h: host allocation that cannot fail, and growing arrays. Release with free(). */
#ifndef GN_BASE_MEMORY_H
#define GN_BASE_MEMORY_H

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/error.h"

#define GN_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define GN_MIN(a, b) ((a) < (b) ? (a) : (b))
#define GN_MAX(a, b) ((a) > (b) ? (a) : (b))

/* Zeroed. These end the process when memory runs out, so bound sizes that come from a file. */
__attribute__((returns_nonnull)) void *gn_alloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *gn_realloc(void *block, size_t count, size_t size);
__attribute__((returns_nonnull)) void *gn_clone(const void *block, size_t bytes);
__attribute__((returns_nonnull)) char *gn_strdup(const char *text);
__attribute__((returns_nonnull)) char *gn_format(const char *format, ...) GN_PRINTF(1, 2);

#define GN_NEW(type, count) ((type *)gn_alloc((size_t)(count), sizeof(type)))

/* A growing array. Start from {0}, and free(list.at). Pushing may move the items. */
#define GN_LIST(type)                                                                              \
    struct {                                                                                       \
        type *at;                                                                                  \
        int count, capacity;                                                                       \
    }

#define GN_PUSH(list, ...)                                                                         \
    do {                                                                                           \
        __typeof__(*(list).at) gn_pushed = __VA_ARGS__;                                            \
        (list).at = gn_list_grow((list).at, (list).count, &(list).capacity, sizeof gn_pushed);     \
        (list).at[(list).count++] = gn_pushed;                                                     \
    } while (0)

/* Declares `item`, a pointer to each element in turn. The list must not grow meanwhile. */
#define GN_EACH(item, list)                                                                        \
    for (__typeof__(*(list).at) *item = (list).at; (item) && (item) < (list).at + (list).count;    \
         (item)++)

__attribute__((returns_nonnull)) void *gn_list_grow(void *items, int count, int *capacity,
                                                    size_t size);

static inline int64_t gn_ceil_div(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

static inline int64_t gn_round_up(int64_t a, int64_t multiple)
{
    return gn_ceil_div(a, multiple) * multiple;
}

/* The most that this process has had resident, in bytes. */
int64_t gn_peak_rss(void);

#endif
