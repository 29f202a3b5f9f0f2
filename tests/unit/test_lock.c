/* The folder's lock on a mount without flock. tests/test_survival.py covers those that have it. */
#include "unit.h"

#include <errno.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rundir/lock.h"

/* Replaces the C library's. */
int flock(int fd, int operation)
{
    (void)fd, (void)operation;
    errno = ENOSYS;
    return -1;
}

GN_TEST(a_living_owner_keeps_the_lock_and_a_killed_one_loses_it)
{
    gn_text folder = scratch_path(".");
    int ready[2];
    assert_int_equal(pipe(ready), 0);
    pid_t owner = fork();
    if (owner == 0) {
        if (gn_lock_take(folder.s, &(gn_error){0}) && write(ready[1], "", 1) == 1)
            sleep(60);
        _exit(0);
    }
    close(ready[1]);
    assert_int_equal(read(ready[0], &(char){0}, 1), 1);

    gn_error while_alive = {0}, once_dead = {0};
    gn_lock_take(folder.s, &while_alive);
    kill(owner, SIGKILL);
    waitpid(owner, NULL, 0);
    gn_lock_release(gn_lock_take(folder.s, &once_dead));
    expect_failure(&while_alive, gn_textf("in use by another trainer (process %d ", owner).s);
    expect_success(&once_dead);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_living_owner_keeps_the_lock_and_a_killed_one_loses_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
