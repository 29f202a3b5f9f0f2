#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/host.h"
#include "base/text.h"

_Thread_local gn_host gn_thread_host;

void gn_error_set(gn_error *err, gn_status status, const char *format, ...)
{
    if (gn_failed(err))
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    err->status = status;
}

bool gn_error_prefix(gn_error *err, const char *format, ...)
{
    char context[sizeof err->message];
    va_list args;
    va_start(args, format);
    vsnprintf(context, sizeof context, format, args);
    va_end(args);

    gn_error cause = *err;
    err->status = GN_EXIT_DONE;
    gn_error_set(err, gn_failed(&cause) ? cause.status : GN_EXIT_FAILED, "%s: %s", context,
                 cause.message);
    return false;
}

void gn_die(const char *format, ...)
{
    char message[2048], safe[GN_ESCAPED_SIZE(sizeof message)];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    if (gn_thread_host.fault)
        gn_thread_host.fault(message);
    gn_escape(safe, message, strlen(message));
    fprintf(stderr, "ganglion: %s\n", safe);
    _exit(GN_EXIT_FAILED);
}

void gn_assert_failed(const char *file, int line, const char *text)
{
    char message[1024];
    snprintf(message, sizeof message, "internal error at %s:%d: %s. Please report it.", file, line,
             text);
    if (gn_thread_host.fault)
        gn_thread_host.fault(message);
    fprintf(stderr, "ganglion: %s\n", message);
    abort();
}
