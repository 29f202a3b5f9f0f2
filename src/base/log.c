#include "base/log.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/host.h"
#include "base/memory.h"
#include "base/text.h"

enum { BAR_WIDTH = 24 };

static struct {
    pthread_mutex_t lock;
    bool silent, stdout_reserved, bar_shown;
    double bar_time;
    FILE *file;
    char backlog[16384]; /* lines printed before the file was opened */
} state = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void erase_bar(void)
{
    if (state.bar_shown)
        fputs("\r\033[K", stderr);
    state.bar_shown = false;
}

/* The length of what `format` gives up to `end`. */
static size_t length_until(const char *format, const char *end, va_list args)
{
    char *head = gn_format("%.*s", (int)(end - format), format);
    va_list copy;
    va_copy(copy, args);
    int length = vsnprintf(NULL, 0, head, copy);
    va_end(copy);
    free(head);
    return (size_t)GN_MAX(length, 0);
}

/* The format is ours, so its line breaks stay. The rest may hold names, and is escaped. */
static char *format_safely(const char *format, va_list args)
{
    size_t length = length_until(format, strchr(format, '\0'), args), done = 0;
    char *raw = GN_NEW(char, length + 1), *safe = GN_NEW(char, GN_ESCAPED_SIZE(length)), *to = safe;
    va_list copy;
    va_copy(copy, args);
    vsnprintf(raw, length + 1, format, copy);
    va_end(copy);
    for (const char *at = strchr(format, '\n'); at; at = strchr(at + 1, '\n')) {
        size_t next = length_until(format, at, args);
        to = gn_escape(to, raw + done, next - done);
        *to++ = '\n';
        done = next + 1;
    }
    gn_escape(to, raw + done, length - done);
    free(raw);
    return safe;
}

static void emit(FILE *stream, const char *prefix, const char *format, va_list args)
{
    char *line = format_safely(format, args);
    if (gn_thread_host.say) {
        gn_thread_host.say(line);
        free(line);
        return;
    }
    pthread_mutex_lock(&state.lock);
    erase_bar();
    fprintf(stream, "%s%s\n", prefix, line);
    fflush(stream);
    if (state.file) {
        fprintf(state.file, "%s%s\n", prefix, line);
        fflush(state.file);
    } else {
        size_t used = strlen(state.backlog);
        snprintf(state.backlog + used, sizeof state.backlog - used, "%s%s\n", prefix, line);
    }
    pthread_mutex_unlock(&state.lock);
    free(line);
}

#define EMIT(stream, prefix, format)                                                               \
    do {                                                                                           \
        va_list args;                                                                              \
        va_start(args, format);                                                                    \
        emit(stream, prefix, format, args);                                                        \
        va_end(args);                                                                              \
    } while (0)

void gn_log_set_speaker(bool speaks)
{
    state.silent = !speaks;
}

void gn_log_reserve_stdout(void)
{
    state.stdout_reserved = true;
}

bool gn_log_open(const char *path, gn_error *err)
{
    if (state.silent)
        return true;
    FILE *file = fopen(path, "ae");
    if (!file)
        return gn_fail(err, "cannot write %s: %s.", path, strerror(errno));
    pthread_mutex_lock(&state.lock);
    fputs(state.backlog, file);
    fflush(file);
    state.backlog[0] = '\0';
    if (state.file)
        fclose(state.file);
    state.file = file;
    pthread_mutex_unlock(&state.lock);
    return true;
}

void gn_info(const char *format, ...)
{
    if (!state.silent)
        EMIT(state.stdout_reserved ? stderr : stdout, "", format);
}

void gn_warn(const char *format, ...)
{
    if (!state.silent)
        EMIT(stderr, "ganglion: warning: ", format);
}

void gn_shout(const char *format, ...)
{
    EMIT(stderr, "ganglion: ", format);
}

void gn_log_error(const gn_error *err)
{
    if (!state.silent)
        gn_shout("%s", err->message);
}

void gn_progress(double share, const char *format, ...)
{
    if (state.silent || gn_thread_host.say || !isatty(STDERR_FILENO))
        return;
    char bar[BAR_WIDTH + 1] = {0};
    va_list args;
    va_start(args, format);
    char *caption = format_safely(format, args);
    va_end(args);
    for (int i = 0; i < BAR_WIDTH; i++)
        bar[i] = i + 0.5 < share * BAR_WIDTH ? '#' : '.';

    pthread_mutex_lock(&state.lock);
    double now = gn_now();
    if (!state.bar_shown || now - state.bar_time >= 0.1) {
        fprintf(stderr, "\r[%s] %3.0f%% %s\033[K", bar, 100 * share, caption);
        state.bar_shown = true;
        state.bar_time = now;
    }
    pthread_mutex_unlock(&state.lock);
    free(caption);
}

void gn_progress_end(void)
{
    pthread_mutex_lock(&state.lock);
    erase_bar();
    pthread_mutex_unlock(&state.lock);
}
