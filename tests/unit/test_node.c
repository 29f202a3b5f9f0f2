#include "unit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "cluster/node.h"

static void put(const char *name, const char *text)
{
    gn_error err = {0};
    gn_text path = scratch_path(name);
    char *folder = gn_parent_folder(path.s);
    gn_make_folder(folder, &err);
    gn_write_file(path.s, text, strlen(text), &err);
    expect_success(&err);
    free(folder);
}

GN_TEST(a_limit_on_the_job_binds_its_tasks_under_cgroups_v2)
{
    put("v2/proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:   8000 kB\n");
    put("v2/proc/self/cgroup", "0::/job/task\n");
    put("v2/sys/fs/cgroup/job/task/memory.max", "max\n");
    put("v2/sys/fs/cgroup/job/task/memory.current", "100\n");
    put("v2/sys/fs/cgroup/job/task/cpu.max", "max 100000\n");
    assert_true(gn_node_free_memory(scratch_path("v2").s) == 8000 * 1024);
    assert_true(isinf(gn_node_cpu_quota(scratch_path("v2").s)));

    put("v2/sys/fs/cgroup/job/memory.max", "5000\n");
    put("v2/sys/fs/cgroup/job/memory.current", "3000\n");
    put("v2/sys/fs/cgroup/job/memory.stat", "anon 7\ninactive_file 200\nactive_file 30\n");
    put("v2/sys/fs/cgroup/job/cpu.max", "250000 100000\n");
    assert_true(gn_node_free_memory(scratch_path("v2").s) == 2230);
    assert_true(gn_node_cpu_quota(scratch_path("v2").s) == 2.5);
}

/* In a container the process's own cgroup is mounted as the top one. */
GN_TEST(a_containers_limits_are_found_under_cgroups_v1)
{
    put("v1/proc/meminfo", "MemAvailable: 8000 kB\n");
    put("v1/proc/self/cgroup", "5:memory:/docker/a1\n4:cpu,cpuacct:/docker/a1\n");
    put("v1/sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
    put("v1/sys/fs/cgroup/memory/memory.usage_in_bytes", "3000\n");
    put("v1/sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 200\n");
    put("v1/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "300000\n");
    put("v1/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    assert_true(gn_node_free_memory(scratch_path("v1").s) == 2200);
    assert_true(gn_node_cpu_quota(scratch_path("v1").s) == 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_limit_on_the_job_binds_its_tasks_under_cgroups_v2),
        cmocka_unit_test(a_containers_limits_are_found_under_cgroups_v1),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
