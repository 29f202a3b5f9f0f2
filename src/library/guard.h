/* guard.h: keeps a call of ganglion.h from disturbing the program that makes it.
 *
 * Our code ends the process when host memory or a device fails, prints its notes, sets OpenMP's
 * thread count and reads numbers in the C locale. Inside a guard the first becomes a jump back and
 * an error, notes go to the caller's function, and the rest is put back afterwards. */
#ifndef GN_LIBRARY_GUARD_H
#define GN_LIBRARY_GUARD_H

#include <locale.h>
#include <setjmp.h>

#include "library/network.h"

typedef struct {
    gn_error err; /* of this thread's last call */
    jmp_buf way_out;
    ganglion_network *network;
    locale_t own_locale, host_locale;
    int host_threads, host_level;
} gn_guard;

extern _Thread_local gn_guard gn_thread_guard;

void gn_guard_enter(ganglion_network *network);
ganglion_status gn_guard_leave(void);

/* The body of a function that returns the status of `work`, an expression that may use `err`. */
#define GN_RETURN_GUARDED(network, work)                                                           \
    do {                                                                                           \
        gn_guard_enter(network);                                                                   \
        if (setjmp(gn_thread_guard.way_out) == 0) {                                                \
            gn_error *err = &gn_thread_guard.err;                                                  \
            (void)err;                                                                             \
            (void)(work);                                                                          \
        }                                                                                          \
        return gn_guard_leave();                                                                   \
    } while (0)

#endif
