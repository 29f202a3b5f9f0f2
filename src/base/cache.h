/* cache.h: where results are kept that may be lost at no cost but time. */
#ifndef GN_BASE_CACHE_H
#define GN_BASE_CACHE_H

#include "base/memory.h"

/* It need not exist yet. The caller frees the path. */
static inline char *gn_cache_folder(void)
{
    const char *caches = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    return caches && *caches ? gn_format("%s/ganglion", caches)
                             : gn_format("%s/.cache/ganglion", home ? home : ".");
}

#endif
