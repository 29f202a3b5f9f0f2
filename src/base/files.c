#include "base/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/draft.h"
#include "base/memory.h"

bool gn_path_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool gn_is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool gn_is_plain_file(const char *path)
{
    struct stat info;
    return lstat(path, &info) == 0 && S_ISREG(info.st_mode);
}

char *gn_nearest_existing(const char *path)
{
    char *nearest = gn_strdup(path);
    while (!gn_path_exists(nearest) && strcmp(nearest, ".") != 0) {
        char *parent = gn_parent_folder(nearest);
        free(nearest);
        nearest = parent;
    }
    return nearest;
}

char *gn_parent_folder(const char *path)
{
    char *copy = gn_strdup(path), *parent = gn_strdup(dirname(copy));
    free(copy);
    return parent;
}

static bool make_parents(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        bool made = mkdir(path, 0777) == 0 || errno == EEXIST || gn_is_folder(path);
        *slash = '/';
        if (!made)
            return false;
    }
    return true;
}

bool gn_make_folder(const char *path, gn_error *err)
{
    /* access() says yes to root and knows nothing of quotas, so really make a file. */
    char *probe = gn_format("%s/.probe-XXXXXX", *path ? path : ".");
    int fd = make_parents(probe) ? mkstemp(probe) : -1;
    if (fd >= 0) {
        close(fd);
        unlink(probe);
    } else {
        gn_fail(err, "cannot write in the folder %s: %s. Choose another, or correct its rights.",
                path, strerror(errno));
    }
    free(probe);
    return fd >= 0;
}

void gn_remove_files(const char *folder, const char *pattern)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
        if (fnmatch(pattern, entry->d_name, FNM_EXTMATCH) == 0)
            unlinkat(dirfd(listing), entry->d_name, 0);
    closedir(listing);
}

gn_text gn_find_file(const char *folder, const char *pattern)
{
    gn_text last = {{0}};
    DIR *listing = opendir(folder);
    if (!listing)
        return last;
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
        if (fnmatch(pattern, entry->d_name, FNM_EXTMATCH) == 0 &&
            strcmp(entry->d_name, last.s) > 0 &&
            faccessat(dirfd(listing), entry->d_name, F_OK, 0) == 0)
            last = gn_textf("%s", entry->d_name);
    closedir(listing);
    return last;
}

bool gn_read_at(int fd, void *bytes, size_t size, int64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (char *)bytes + done, size - done, offset + (int64_t)done);
        if (got == 0)
            errno = EIO;
        if (got <= 0 && errno != EINTR)
            return false;
        done += (size_t)GN_MAX(got, 0);
    }
    return true;
}

bool gn_write_at(int fd, const void *bytes, size_t size, int64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = pwrite(fd, (const char *)bytes + done, size - done, offset + (int64_t)done);
        if (put < 0 && errno != EINTR)
            return false;
        done += (size_t)GN_MAX(put, 0);
    }
    return true;
}

void *gn_read_file(const char *path, size_t *size, gn_error *err)
{
    char *bytes = NULL;
    struct stat info;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &info) != 0) {
        gn_fail(err, "cannot open %s: %s.", path, strerror(errno));
    } else if (!S_ISREG(info.st_mode)) {
        gn_fail(err, "%s is not a file.", path);
    } else {
        *size = (size_t)info.st_size;
        bytes = gn_alloc(*size + 1, 1);
        if (!gn_read_at(fd, bytes, *size, 0)) {
            gn_fail(err, "cannot read %s: %s.", path, strerror(errno));
            free(bytes);
            bytes = NULL;
        }
    }
    if (fd >= 0)
        close(fd);
    return bytes;
}

bool gn_write_file(const char *path, const void *bytes, size_t size, gn_error *err)
{
    char *temporary = gn_draft_name(path);
    int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    bool written = fd >= 0 && gn_write_at(fd, bytes, size, 0);
    written = (fd < 0 || close(fd) == 0) && written && rename(temporary, path) == 0;
    if (!written) {
        gn_fail(err, "cannot write %s: %s.", path, strerror(errno));
        unlink(temporary);
    }
    free(temporary);
    return written;
}

static bool sync_path(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool synced = fsync(fd) == 0 || errno == EINVAL;
    close(fd);
    return synced;
}

bool gn_commit_file(const char *temporary, const char *path, gn_error *err)
{
    if (!sync_path(temporary) || rename(temporary, path) != 0)
        return gn_fail(err, "cannot write %s: %s.", path, strerror(errno));
    char *folder = gn_parent_folder(path);
    sync_path(folder); /* the file is whole either way, and some mounts refuse this */
    free(folder);
    return true;
}
