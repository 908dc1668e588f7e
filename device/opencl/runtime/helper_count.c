/* How many helpers to run: one for each core that this process may really use. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for sched_getaffinity */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device/opencl/runtime/helper.h"

/* A compiler takes up to 400 MiB and a context on a GPU up to 500 MiB. Most memory must stay free for the
 * job. */
#define HOST_BYTES_EACH ((int64_t)1 << 30)
#define GPU_BYTES_EACH ((int64_t)4 << 30)

enum { LINE_BYTES = 1024 };

/* The number at `position` in a control group's file, or 0 if there is none, as for "max". */
static int64_t number_in(const char *group, const char *name, int position) {
    char path[2 * LINE_BYTES], line[64] = "", *rest = line;
    snprintf(path, sizeof path, "/sys/fs/cgroup%s/%s", group, name);
    FILE *file = fopen(path, "r");
    if (!file) return 0;
    int64_t number = 0;
    if (fgets(line, sizeof line, file)) {
        for (int i = 0; i <= position; i++) number = strtoll(rest, &rest, 10);
    }
    fclose(file);
    return number;
}

static int64_t within_limits(int64_t count, int64_t cpu_quota, int64_t cpu_period, int64_t memory_bytes) {
    if (cpu_quota > 0 && cpu_period > 0) count = hk_min(count, hk_ceil_div(cpu_quota, cpu_period));
    return memory_bytes > 0 ? hk_min(count, memory_bytes / HOST_BYTES_EACH) : count;
}

static void read_own_group(char group[LINE_BYTES]) {
    FILE *file = fopen("/proc/self/cgroup", "r");
    char line[LINE_BYTES];
    while (file && fgets(line, sizeof line, file)) {
        if (strncmp(line, "0::", 3) == 0)
            snprintf(group, LINE_BYTES, "%.*s", (int)strcspn(line + 3, "\n"), line + 3);
    }
    if (file) fclose(file);
}

/* A container sees all of the host's cores. Its share is in its control group, or in one above that. */
static int64_t within_control_groups(int64_t count) {
    char group[LINE_BYTES] = "";
    read_own_group(group);
    for (;;) {
        count = within_limits(count, number_in(group, "cpu.max", 0), number_in(group, "cpu.max", 1),
                              number_in(group, "memory.max", 0));
        char *slash = strrchr(group, '/');
        if (!slash) break;
        *slash = '\0';
    }
    /* The first version of control groups. */
    return within_limits(count, number_in("/cpu", "cpu.cfs_quota_us", 0),
                         number_in("/cpu", "cpu.cfs_period_us", 0),
                         number_in("/memory", "memory.limit_in_bytes", 0));
}

/* The ranks of an MPI job on this machine, which all build at the same time. */
static int64_t local_ranks(void) {
    static const char *const variables[] = {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS",
                                            "MV2_COMM_WORLD_LOCAL_SIZE", "SLURM_STEP_TASKS_PER_NODE"};
    for (int i = 0; i < HK_COUNT(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value) return hk_max(strtol(value, NULL, 10), 1);
    }
    return 1;
}

int hk_cl_room_for_helpers(const husk_device_info *device) {
    int64_t count = within_limits(sysconf(_SC_NPROCESSORS_ONLN), 0, 0, (int64_t)hk_host_memory_bytes());
    if (device->kind != HUSK_DEVICE_CPU)
        count = hk_min(count, (int64_t)device->memory_bytes / GPU_BYTES_EACH);
    count = within_control_groups(count) / local_ranks();
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) count = hk_min(count, CPU_COUNT(&allowed));
#endif
    return (int)hk_min(hk_max(count, 1), HK_CL_MOST_HELPERS);
}
