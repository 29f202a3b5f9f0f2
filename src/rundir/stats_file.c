#include "rundir/stats_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/memory.h"

bool gn_stats_append(const char *path, const json_t *line, gn_error *err)
{
    char *object = json_dumps(line, JSON_REAL_PRECISION(9)), *text = gn_format("%s\n", object);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    off_t end = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
    bool added = (end >= 0 && gn_write_at(fd, text, strlen(text), end)) ||
                 gn_fail(err, "cannot write %s: %s.", path, strerror(errno));
    if (!added && end >= 0 && ftruncate(fd, end) != 0)
        gn_error_prefix(err, "a torn line stays until the next start");
    if (fd >= 0)
        close(fd);
    free(text);
    free(object);
    return added;
}

static bool is_kept(const char *line, size_t length, int64_t images)
{
    json_t *object = json_loadb(line, length, 0, NULL), *seen = json_object_get(object, "images");
    bool kept = json_is_number(seen) && json_number_value(seen) <= (double)images && images > 0;
    json_decref(object);
    return kept;
}

bool gn_stats_trim(const char *path, int64_t images, gn_error *err)
{
    if (!gn_path_exists(path))
        return true;
    size_t size = 0, kept = 0;
    char *text = gn_read_file(path, &size, err);
    if (!text)
        return false;
    for (const char *end = strchr(text, '\n');
         end && is_kept(text + kept, (size_t)(end - text) - kept, images);
         end = strchr(end + 1, '\n'))
        kept = (size_t)(end - text) + 1;
    free(text);
    return kept == size || truncate(path, (off_t)kept) == 0 ||
           gn_fail(err, "cannot write %s: %s.", path, strerror(errno));
}

json_t *gn_stats_read(const char *folder)
{
    char *path = gn_format("%s/stats.jsonl", folder), *rest = NULL;
    char *text = gn_read_file(path, &(size_t){0}, &(gn_error){0});
    json_t *lines = json_array(), *previous = NULL;
    for (char *at = text ? strtok_r(text, "\n", &rest) : NULL; at;
         at = strtok_r(NULL, "\n", &rest)) {
        json_t *line = json_loads(at, 0, NULL);
        if (!line)
            continue;
        json_object_del(previous, "rank_bytes");
        json_object_del(previous, "rank_peak_rss");
        json_array_append_new(lines, line);
        previous = line;
    }
    free(text);
    free(path);
    return lines;
}
