/* Preloaded, makes every pread wait 20 ms first, like a busy network file system. */
#include <sys/syscall.h>
#include <unistd.h>

ssize_t pread(int fd, void *bytes, size_t size, off_t offset)
{
    usleep(20000);
    return syscall(SYS_pread64, fd, bytes, size, offset);
}
