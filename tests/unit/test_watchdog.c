#include "base/clock.h"
#include "base/files.h"
#include "cluster/watchdog.h"
#include "unit.h"

static gn_comm *comm;

/* A stall would end the process. The folder is the working one, which the ranks share. */
GN_TEST(outside_a_run_the_others_wait_for_a_rank_that_computes)
{
    const double limit = 1;
    gn_watchdog_start_patient(comm, limit, ".");
    for (double end = gn_now() + 2 * limit; comm->rank == 1 && gn_now() < end;) {
        for (double pause = gn_now() + 1e-3; gn_now() < pause;)
            continue;
        gn_sleep(1e-2);
    }
    gn_comm_barrier(comm);
    gn_watchdog_stop();
    gn_comm_barrier(comm);
    assert_string_equal(gn_find_file(".", ".stalled-*").s, "");
}

int main(void)
{
    comm = gn_comm_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(outside_a_run_the_others_wait_for_a_rank_that_computes),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    gn_comm_finish(comm);
    return failures;
}
