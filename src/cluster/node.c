#include "cluster/node.h"

#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"

/* The number at `column` after `key`, on the first line that starts with it. NaN if there is none,
 * as for the word "max"; fmin() passes over those. */
static double read_number(const char *folder, const char *name, const char *key, int column)
{
    char *path = gn_format("%s/%s", folder, name), line[256];
    FILE *file = fopen(path, "re");
    bool found = false;
    while (file && !found && fgets(line, sizeof line, file))
        found = gn_starts_with(line, key);
    if (file)
        fclose(file);
    free(path);

    double number = NAN;
    char *next = line + strlen(key);
    for (int i = 0; found && i <= column; i++) {
        const char *start = next;
        number = strtod(start, &next);
        found = next > start;
    }
    return found ? number : NAN;
}

static double value_in(const char *folder, const char *name)
{
    return read_number(folder, name, "", 0);
}

/* The least that `measure` finds in this process's cgroups and in those above them. */
static double least_in_cgroups(const char *root, double (*measure)(const char *folder))
{
    double least = INFINITY;
    char *path = gn_format("%s/proc/self/cgroup", root), line[4096];
    FILE *file = fopen(path, "re");
    while (file && fgets(line, sizeof line, file)) { /* number:controllers:path */
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        char *group = strsep(&rest, "\n");
        for (char *cut = group ? strchr(group, '\0') : NULL; cut; cut = strrchr(group, '/')) {
            *cut = '\0';
            char *folder = gn_format("%s/sys/fs/cgroup/%s%s", root, controllers, group);
            least = fmin(least, measure(folder));
            free(folder);
        }
    }
    if (file)
        fclose(file);
    free(path);
    return least;
}

static double cpu_quota(const char *folder)
{
    double v1 = value_in(folder, "cpu.cfs_quota_us") / value_in(folder, "cpu.cfs_period_us");
    return v1 > 0 ? v1 : value_in(folder, "cpu.max") / read_number(folder, "cpu.max", "", 1);
}

static double statistic(const char *folder, const char *key)
{
    return fmax(read_number(folder, "memory.stat", key, 0), 0);
}

static double memory_left(const char *folder)
{
    double v1 = value_in(folder, "memory.limit_in_bytes") -
                value_in(folder, "memory.usage_in_bytes") +
                statistic(folder, "total_active_file ") + statistic(folder, "total_inactive_file ");
    double v2 = fmin(value_in(folder, "memory.max"), value_in(folder, "memory.high")) -
                value_in(folder, "memory.current") + statistic(folder, "active_file ") +
                statistic(folder, "inactive_file ");
    return fmin(v1, v2);
}

double gn_node_cpu_quota(const char *root)
{
    return least_in_cgroups(root, cpu_quota);
}

double gn_node_free_memory(const char *root)
{
    double available = 1024 * read_number(root, "proc/meminfo", "MemAvailable:", 0);
    if (isnan(available))
        available = (double)sysconf(_SC_AVPHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    return fmax(fmin(available, least_in_cgroups(root, memory_left)), 0);
}

cpu_set_t gn_node_affinity(void)
{
    cpu_set_t set;
    if (sched_getaffinity(0, sizeof set, &set) != 0) /* the node has more than a set can hold */
        memset(&set, 0xff, sizeof set);
    return set;
}

bool gn_node_is_one_core(const cpu_set_t *set)
{
    double core = NAN; /* known by its lowest hardware thread */
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, set))
            continue;
        gn_text folder = gn_textf("/sys/devices/system/cpu/cpu%zu/topology", cpu);
        double lowest = fmin(value_in(folder.s, "thread_siblings_list"), (double)cpu);
        if (!isnan(core) && lowest != core)
            return false;
        core = lowest;
    }
    return true;
}

gn_text gn_node_name(void)
{
    gn_text name = {""};
    gethostname(name.s, sizeof name.s - 1);
    return name;
}

/* A job's cgroup denies it the device files of the GPUs that are not its own. */
static gn_text usable_gpu_file(void)
{
    gn_text sign = {""};
    glob_t files = {0};
    glob("/dev/nvidia[0-9]*", 0, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc && !sign.s[0]; i++)
        if (access(files.gl_pathv[i], R_OK | W_OK) == 0)
            sign = gn_textf("there is %s", files.gl_pathv[i]);
    globfree(&files);
    return sign;
}

gn_text gn_node_gpu_sign(void)
{
    const char *count = getenv("SLURM_GPUS_ON_NODE");
    if (count && strtol(count, NULL, 10) > 0)
        return gn_textf("SLURM_GPUS_ON_NODE=%s", count);

    /* Lists of GPUs. Users hide all with "" or -1, and Slurm does with NoDevFiles. */
    const char *const lists[] = {"SLURM_STEP_GPUS", "SLURM_JOB_GPUS", "CUDA_VISIBLE_DEVICES"};
    for (size_t i = 0; i < GN_COUNT(lists); i++) {
        const char *list = getenv(lists[i]);
        if (list && (strspn(list, "0123456789") > 0 || gn_starts_with(list, "GPU-") ||
                     gn_starts_with(list, "MIG-")))
            return gn_textf("%s=%s", lists[i], list);
    }
    return getenv("CUDA_VISIBLE_DEVICES") ? (gn_text){""} : usable_gpu_file();
}
