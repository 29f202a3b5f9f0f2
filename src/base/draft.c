#include "base/draft.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/files.h"
#include "base/memory.h"

enum { LONGEST_STEM = 200, TAG_BYTES = 6 }; /* the whole name must fit in 255 bytes */

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *gn_draft_name(const char *path)
{
    unsigned long long tag = 0;
    GN_ASSERT(getrandom(&tag, TAG_BYTES, 0) == TAG_BYTES);
    const char *base = base_name(path);
    return gn_format("%.*s%.*s.draft-%012llx.partial", (int)(base - path), path, LONGEST_STEM, base,
                     tag);
}

/* Where locks do not reach across nodes, this may take a living writer's draft. That one then
 * fails when it renames it, and nothing is mixed. */
static void remove_if_abandoned(int folder, const char *name)
{
    int fd = openat(folder, name, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (fd < 0)
        return;
    if (flock(fd, LOCK_EX | LOCK_NB) == 0)
        unlinkat(folder, name, 0);
    close(fd);
}

/* Those that differ from `draft` only in their tag. */
static void remove_abandoned_siblings(const char *draft)
{
    const char *base = base_name(draft);
    size_t length = strlen(base), stem = length - strlen(".partial") - 2 * (size_t)TAG_BYTES;
    char *folder = gn_parent_folder(draft);
    DIR *listing = opendir(folder);
    free(folder);
    if (!listing)
        return;
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
        if (strlen(entry->d_name) == length && strncmp(entry->d_name, base, stem) == 0 &&
            fnmatch(GN_ANY_DRAFT, entry->d_name, 0) == 0)
            remove_if_abandoned(dirfd(listing), entry->d_name);
    closedir(listing);
}

int gn_draft_create(const char *path, char **name)
{
    *name = gn_draft_name(path);
    remove_abandoned_siblings(*name);
    int fd = open(*name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd >= 0)
        flock(fd, LOCK_EX); /* without locks, no draft is ever taken for abandoned */
    return fd;
}
