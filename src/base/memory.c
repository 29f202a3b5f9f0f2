#include "base/memory.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

static void *checked(void *block, size_t count, size_t size)
{
    if (!block)
        gn_die("out of host memory (%.0f MiB more were needed). Give the job more memory.",
               (double)count * (double)size / (1 << 20));
    return block;
}

void *gn_alloc(size_t count, size_t size)
{
    return checked(calloc(GN_MAX(count, 1), GN_MAX(size, 1)), count, size);
}

void *gn_realloc(void *block, size_t count, size_t size)
{
    return checked(reallocarray(block, GN_MAX(count, 1), GN_MAX(size, 1)), count, size);
}

void *gn_clone(const void *block, size_t bytes)
{
    void *copy = gn_realloc(NULL, bytes, 1);
    if (bytes > 0)
        memcpy(copy, block, bytes);
    return copy;
}

char *gn_strdup(const char *text)
{
    return gn_clone(text, strlen(text) + 1);
}

char *gn_format(const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return checked(length < 0 ? NULL : text, 1, strlen(format));
}

void *gn_list_grow(void *items, int count, int *capacity, size_t size)
{
    if (items && count < *capacity)
        return items;
    GN_ASSERT(count < INT_MAX / 2);
    *capacity = GN_MAX(2 * count, 8);
    return gn_realloc(items, (size_t)*capacity, size);
}

int64_t gn_peak_rss(void)
{
    /* getrusage would include the peak of the process that forked this one. */
    long long kib = 0;
    char line[256];
    FILE *status = fopen("/proc/self/status", "re");
    while (status && kib == 0 && fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM:", 6) == 0)
            kib = strtoll(line + 6, NULL, 10);
    if (status)
        fclose(status);
    struct rusage usage;
    if (kib == 0 && getrusage(RUSAGE_SELF, &usage) == 0)
        kib = usage.ru_maxrss;
    return kib * 1024;
}
