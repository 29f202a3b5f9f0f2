/* host.h: inside somebody else's program we neither print nor exit. While a call of ganglion.h
 * runs, these take the place of both on its thread. */
#ifndef GN_BASE_HOST_H
#define GN_BASE_HOST_H

typedef struct {
    void (*say)(const char *line); /* gets the lines of base/log.h */

    /* Gets the message of gn_die or of an assertion, and jumps out. If it returns, the process
     * ends after all. */
    void (*fault)(const char *message);
} gn_host;

extern _Thread_local gn_host gn_thread_host; /* zeros in our own programs */

#endif
