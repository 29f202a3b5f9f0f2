/* clock.h: elapsed time. */
#ifndef GN_BASE_CLOCK_H
#define GN_BASE_CLOCK_H

#include <time.h>

/* Seconds since an arbitrary moment; never runs backwards. */
static inline double gn_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* May return early when a signal arrives. */
static inline void gn_sleep(double seconds)
{
    time_t whole = (time_t)seconds;
    struct timespec span = {whole, (long)((seconds - (double)whole) * 1e9)};
    nanosleep(&span, NULL);
}

#endif
