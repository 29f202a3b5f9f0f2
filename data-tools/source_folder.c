/* source_folder.c: a folder at any depth, or one file. Links are followed, and keep their own
 * names. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "data-tools/source_kind.h"

/* A folder that is being listed. */
typedef struct level {
    const struct level *parent;
    const char *name; /* relative to the source: "" or "a/b/" */
    char *real;       /* without links, and with a last slash */
} level;

static char *real_folder(const char *path)
{
    char *real = realpath(path, NULL);
    char *slashed = real ? gn_format("%s%s", real, real[1] ? "/" : "") : NULL;
    free(real);
    return slashed;
}

static bool read_file(gn_source *source, const gn_entry *entry, int64_t offset, void *bytes,
                      size_t size, gn_error *err)
{
    char *path = gn_source_locate(source, entry);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool read =
        (fd >= 0 && gn_read_at(fd, bytes, size, offset)) || gn_fail(err, "%s", strerror(errno));
    if (fd >= 0)
        close(fd);
    free(path);
    return read;
}

static void add_file(gn_source *source, char *name, const struct stat *info)
{
    gn_entry entry = {.name = name,
                      .size = info->st_size,
                      .modified = info->st_mtim.tv_sec * 1000000 + info->st_mtim.tv_nsec / 1000,
                      .where.member = source->entries.count};
    char head[GN_IMAGE_SNIFF_BYTES];
    size_t size = GN_MIN((size_t)info->st_size, sizeof head);
    gn_error unread = {0};
    bool sniffed =
        size > 0 && !gn_image_named(name) && read_file(source, &entry, 0, head, size, &unread);
    gn_source_consider(source, entry, head, sniffed ? size : 0);
}

static bool leads_back(const level *here)
{
    for (const level *above = here->parent; above; above = above->parent)
        if (gn_starts_with(above->real, here->real))
            return true;
    return false;
}

static void list_folder(gn_source *source, level here, gn_error *err);

static void list_item(gn_source *source, const level *here, int folder, const char *item,
                      gn_error *err)
{
    struct stat info = {0};
    bool found = fstatat(folder, item, &info, 0) == 0; /* a dead link fails when it is read */
    char *name = gn_format("%s%s%s", here->name, item, S_ISDIR(info.st_mode) ? "/" : "");
    if (S_ISDIR(info.st_mode))
        list_folder(source, (level){here, name}, err);
    else if (!found || S_ISREG(info.st_mode))
        add_file(source, name, &info);
    else
        source->ignored++;
    free(name);
}

static void list_folder(gn_source *source, level here, gn_error *err)
{
    char *path = gn_format("%s/%s", source->path, here.name);
    here.real = real_folder(path);
    DIR *folder = NULL;
    bool skipped = here.real && leads_back(&here);
    if (here.real && !skipped)
        folder = opendir(path);
    while (folder && !gn_failed(err)) {
        errno = 0;
        const struct dirent *item = readdir(folder);
        if (!item)
            break;
        if (!gn_is_clutter(item->d_name))
            list_item(source, &here, dirfd(folder), item->d_name, err);
    }
    if (!skipped && errno != 0)
        gn_fail(err, "cannot list the folder %s: %s.", path, strerror(errno));
    if (folder)
        closedir(folder);
    free(here.real);
    free(path);
}

static bool list(gn_source *source, gn_error *err)
{
    list_folder(source, (level){.name = ""}, err);
    return !gn_failed(err);
}

static bool list_lone_file(gn_source *source, gn_error *err)
{
    struct stat info = {0};
    stat(source->path, &info);
    add_file(source, (char *)gn_base_name(source->path), &info);
    return source->entries.count > 0 ||
           gn_fail(err, "%s holds no pictures, which are arrays of 2 to 4 axes.", source->path);
}

const gn_source_kind gn_folder_source = {list, read_file};
const gn_source_kind gn_file_source = {list_lone_file, read_file};
