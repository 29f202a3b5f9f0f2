#include "cli/film.h"

#include <errno.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/draft.h"
#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/software.h"
#include "image/webp_writer.h"

struct gn_film {
    char *webp, *mp4; /* either may be NULL */
    double fps;
    bool started;
    gn_animation *animation;

    char *draft; /* that ffmpeg writes */
    pid_t ffmpeg;
    int frames; /* its standard input. A socket, since a broken pipe would raise a signal */
};

static bool has_ffmpeg(void)
{
    const char *path = getenv("PATH");
    char *folders = gn_strdup(path ? path : ""), *rest = folders;
    bool found = false;
    while (rest && !found) {
        char *program = gn_format("%s/ffmpeg", strsep(&rest, ":"));
        found = access(program, X_OK) == 0;
        free(program);
    }
    free(folders);
    return found;
}

gn_film *gn_film_new(const gn_options *options, gn_error *err)
{
    const char *output = gn_option_text(options, "output"),
               *outdir = gn_option_text(options, "outdir");
    bool is_mp4 = output && gn_ends_with(output, ".mp4");
    if (output && !is_mp4 && !gn_ends_with(output, ".webp"))
        gn_fail_usage(err, "--output=%s: end the name in .mp4 or .webp.", output);
    else if (is_mp4 && !has_ffmpeg())
        gn_fail(err, "an MP4 needs ffmpeg on the PATH. Install it, or end --output in .webp.");
    if (gn_failed(err))
        return NULL;
    gn_film *film = GN_NEW(gn_film, 1);
    film->fps = gn_option_real(options, "fps");
    if (output) {
        *(is_mp4 ? &film->mp4 : &film->webp) = gn_strdup(output);
    } else {
        film->webp = gn_format("%s/interpolation.webp", outdir);
        film->mp4 = has_ffmpeg() ? gn_format("%s/interpolation.mp4", outdir) : NULL;
    }
    return film;
}

const char *gn_film_path(const gn_film *film, int index)
{
    index += !film->webp;
    return index == 0 ? film->webp : index == 1 ? film->mp4 : NULL;
}

/* Players want even sides and 4:2:0. The bit rate suits whichever codec this ffmpeg has. */
static void start_ffmpeg(gn_film *film, const gn_image *frame)
{
    gn_text size = gn_textf("%dx%d", frame->width, frame->height), fps = gn_textf("%g", film->fps);
    gn_text rate =
        gn_textf("%.0f", fmin(fmax(0.4 * frame->width * frame->height * film->fps, 1e6), 2e8));
    char *format = frame->channels == 1 ? "gray" : frame->channels == 3 ? "rgb24" : "rgba";
    char *comment = "comment=" GN_BY_GENERATE;
    film->draft = gn_draft_name(film->mp4);
    char *to = gn_format("file:%s", film->draft);
    // clang-format off
    char *words[] = {"ffmpeg", "-loglevel", "error",
                     "-f", "rawvideo", "-pixel_format", format, "-video_size", size.s,
                     "-framerate", fps.s, "-i", "pipe:0",
                     "-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-pix_fmt", "yuv420p", "-b:v", rate.s,
                     "-metadata", comment, "-f", "mp4", to, NULL};
    // clang-format on
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) {
        posix_spawn_file_actions_t actions;
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
        film->frames = ends[1];
        if (posix_spawnp(&film->ffmpeg, words[0], &actions, NULL, words, environ) != 0) {
            film->ffmpeg = 0;
            close(ends[1]);
        }
        posix_spawn_file_actions_destroy(&actions);
        close(ends[0]);
    }
    free(to);
}

/* Whether it ran, and ended well. */
static bool wait_for_ffmpeg(gn_film *film)
{
    int status = -1;
    if (film->ffmpeg) {
        close(film->frames);
        while (waitpid(film->ffmpeg, &status, 0) < 0 && errno == EINTR)
            continue;
    }
    film->ffmpeg = 0;
    return status == 0;
}

/* A failure ends ffmpeg, and shows when the film is finished. */
static void send_frame(gn_film *film, const gn_image *frame)
{
    const char *at = frame->pixels, *end = at + gn_image_bytes(frame);
    while (film->ffmpeg && at < end) {
        ssize_t sent = send(film->frames, at, (size_t)(end - at), MSG_NOSIGNAL);
        if (sent >= 0)
            at += sent;
        else if (errno != EINTR)
            wait_for_ffmpeg(film);
    }
}

static bool start(gn_film *film, const gn_image *frame, gn_error *err)
{
    film->started = true;
    char *folder = gn_parent_folder(gn_film_path(film, 0));
    gn_make_folder(folder, err);
    free(folder);
    if (!gn_failed(err) && film->webp)
        film->animation = gn_animation_new(frame->width, frame->height, film->fps,
                                           frame->width * frame->height <= 256 * 256 ? 100 : 92);
    if (!gn_failed(err) && film->mp4)
        start_ffmpeg(film, frame);
    return !gn_failed(err);
}

static bool fail_mp4(const gn_film *film, gn_error *err)
{
    return gn_fail(err, "ffmpeg could not write %s. Mend what it says, or give --output=FILE.webp.",
                   film->mp4);
}

bool gn_film_add(gn_film *film, const gn_image *frame, gn_error *err)
{
    if (!film->started && !start(film, frame, err))
        return false;
    if (film->animation)
        gn_animation_add(film->animation, frame);
    send_frame(film, frame);
    return film->animation || film->ffmpeg || fail_mp4(film, err);
}

bool gn_film_finish(gn_film *film, gn_error *err)
{
    if (film->animation) {
        size_t size = 0;
        void *bytes = gn_animation_finish(film->animation, &size, err);
        film->animation = NULL;
        if (bytes && gn_write_file(film->webp, bytes, size, err))
            gn_info("Wrote %s.", film->webp);
        free(bytes);
    }
    if (!film->mp4 || gn_failed(err))
        return !gn_failed(err);
    gn_error unasked = {0}, *trouble = film->webp ? &unasked : err;
    if (wait_for_ffmpeg(film) ? gn_commit_file(film->draft, film->mp4, trouble)
                              : fail_mp4(film, trouble))
        gn_info("Wrote %s.", film->mp4);
    else if (film->webp)
        gn_warn("%s", unasked.message);
    return !gn_failed(err);
}

void gn_film_free(gn_film *film)
{
    if (!film)
        return;
    wait_for_ffmpeg(film);
    if (film->draft)
        unlink(film->draft);
    if (film->animation)
        free(gn_animation_finish(film->animation, &(size_t){0}, &(gn_error){0}));
    free(film->draft);
    free(film->mp4);
    free(film->webp);
    free(film);
}
