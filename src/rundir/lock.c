#include "rundir/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/worker.h"

static const double beat_seconds = 1;
static const double silence_seconds = 8; /* after which an owner elsewhere is dead */
static const double dying_seconds = 3;   /* for which a killed job's ranks may linger */
static const double glance_seconds = 0.05;

/* The file is three lines of fixed width, so that a beat never needs more of the disk. */
typedef struct {
    char owner[96], kernel[40], beat[24];
} record;

struct gn_lock {
    char *path;
    int fd;
    record mine;
    unsigned long long beats;
    gn_worker *heart;
};

static void set_line(char *line, size_t width, const char *text)
{
    memset(line, ' ', width - 1);
    memcpy(line, text, strnlen(text, width - 1)); /* NOLINT(bugprone-not-null-terminated-result) */
    line[width - 1] = '\n';
}

static record own_record(void)
{
    char node[64] = "", boot[37] = "";
    gethostname(node, sizeof node - 1);
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (!gn_read_at(fd, boot, sizeof boot - 1, 0))
        snprintf(boot, sizeof boot, "%.36s", node);
    if (fd >= 0)
        close(fd);
    record mine;
    set_line(mine.owner, sizeof mine.owner, gn_textf("process %d on %s", getpid(), node).s);
    set_line(mine.kernel, sizeof mine.kernel, boot);
    set_line(mine.beat, sizeof mine.beat, "0");
    return mine;
}

/* Opens the file afresh, as NFS shows another node's writes only then. */
static bool read_record(const char *path, record *found)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool read = gn_read_at(fd, found, sizeof *found, 0);
    if (fd >= 0)
        close(fd);
    return read;
}

static bool write_record(gn_lock *lock)
{
    set_line(lock->mine.beat, sizeof lock->mine.beat, gn_textf("%llu", lock->beats++).s);
    int fd = open(lock->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    bool written = gn_write_at(fd, &lock->mine, sizeof lock->mine, 0);
    return fd >= 0 && close(fd) == 0 && written;
}

static bool belongs_to_another(const gn_lock *lock, record *found)
{
    return read_record(lock->path, found) &&
           memcmp(found, &lock->mine, offsetof(record, beat)) != 0;
}

static gn_text owner_of(const record *found)
{
    int length = (int)sizeof found->owner - 1;
    while (length > 0 && found->owner[length - 1] == ' ')
        length--;
    return gn_textf("%.*s", length, found->owner);
}

static void beat(void *context)
{
    gn_lock *lock = context;
    record found;
    if (belongs_to_another(lock, &found))
        gn_die("%s has taken over %s, so this trainer ends.", owner_of(&found).s, lock->path);
    write_record(lock);
}

typedef enum { HELD, BUSY, UNSUPPORTED, FAILED } flock_result;

static flock_result try_flock(gn_lock *lock)
{
    if (lock->fd >= 0)
        close(lock->fd);
    lock->fd = open(lock->path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock->fd < 0)
        return FAILED;
    if (flock(lock->fd, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK ? BUSY : UNSUPPORTED;
    struct stat info; /* the last owner may have removed the file since it was opened */
    return fstat(lock->fd, &info) == 0 && info.st_nlink > 0 ? HELD : BUSY;
}

static flock_result take_flock(gn_lock *lock)
{
    double give_up = gn_now() + dying_seconds;
    flock_result result = try_flock(lock);
    for (; result == BUSY && gn_now() < give_up; result = try_flock(lock))
        gn_sleep(glance_seconds);
    return result;
}

static bool owner_lives(const gn_lock *lock, bool flock_held)
{
    record first, later;
    if (!read_record(lock->path, &first) ||
        (flock_held && memcmp(first.kernel, lock->mine.kernel, sizeof first.kernel) == 0))
        return false;
    for (double end = gn_now() + silence_seconds; gn_now() < end; gn_sleep(5 * glance_seconds)) {
        if (!read_record(lock->path, &later))
            return false;
        if (memcmp(&first, &later, sizeof first) != 0)
            return true;
    }
    return false;
}

static void free_lock(gn_lock *lock)
{
    if (lock->fd >= 0)
        close(lock->fd);
    free(lock->path);
    free(lock);
}

gn_lock *gn_lock_take(const char *folder, gn_error *err)
{
    gn_lock *lock = GN_NEW(gn_lock, 1);
    *lock = (gn_lock){gn_format("%s/.lock", folder), -1, own_record()};
    flock_result result = take_flock(lock);
    record found;
    if (result == FAILED) {
        gn_fail(err, "cannot write %s: %s.", lock->path, strerror(errno));
    } else if (result == BUSY || owner_lives(lock, result == HELD)) {
        gn_fail(err,
                "%s is in use by another trainer (%s). Stop that one, or choose another "
                "--outdir.",
                folder, read_record(lock->path, &found) ? owner_of(&found).s : "just starting");
    } else {
        write_record(lock); /* should the disk be full, a later beat does it */
        lock->heart = gn_worker_repeat(beat, lock, beat_seconds);
        return lock;
    }
    free_lock(lock);
    return NULL;
}

void gn_lock_release(gn_lock *lock)
{
    if (!lock)
        return;
    gn_worker_finish(lock->heart);
    record found;
    if (!belongs_to_another(lock, &found))
        unlink(lock->path);
    free_lock(lock);
}
