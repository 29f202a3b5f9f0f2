/* error.h: failures that the user can act on, and assertions for our own mistakes. */
#ifndef GN_BASE_ERROR_H
#define GN_BASE_ERROR_H

#include <stdbool.h>

#define GN_PRINTF(text, first) __attribute__((format(printf, text, first)))

/* The program's exit statuses. */
typedef enum {
    GN_EXIT_DONE = 0,
    GN_EXIT_FAILED = 1,
    GN_EXIT_USAGE = 2,
    GN_EXIT_STOPPED = 75, /* saved and stopped early: run the same command again */
} gn_status;

/* Start from {0}. The first failure is kept, so cleanup code cannot hide the cause. */
typedef struct {
    gn_status status;
    char message[2048];
} gn_error;

/* Records a failure: what went wrong, the numbers, and the way out. */
void gn_error_set(gn_error *err, gn_status status, const char *format, ...) GN_PRINTF(3, 4);

/* Both are false, for `return gn_fail(err, ...)`. */
#define gn_fail(err, ...) gn_false((gn_error_set(err, GN_EXIT_FAILED, __VA_ARGS__), 0))
#define gn_fail_usage(err, ...) gn_false((gn_error_set(err, GN_EXIT_USAGE, __VA_ARGS__), 0))

static inline bool gn_false(int ignored)
{
    (void)ignored;
    return false;
}

static inline bool gn_failed(const gn_error *err)
{
    return err->status != GN_EXIT_DONE;
}

/* Puts "<context>: " before the recorded message. Returns false. */
bool gn_error_prefix(gn_error *err, const char *format, ...) GN_PRINTF(2, 3);

/* Ends this process at once with status 1; the launcher then ends the other ranks. */
__attribute__((noreturn)) void gn_die(const char *format, ...) GN_PRINTF(1, 2);

__attribute__((noreturn)) void gn_assert_failed(const char *file, int line, const char *text);

/* Active in every build. */
#define GN_ASSERT(holds) ((holds) ? (void)0 : gn_assert_failed(__FILE__, __LINE__, #holds))
#define GN_UNREACHABLE() gn_assert_failed(__FILE__, __LINE__, "unreachable")

#endif
