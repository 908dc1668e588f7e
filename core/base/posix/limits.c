#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for sched_getaffinity */
#include "core/base/limits.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/base/memory.h"

#define CONTROL_GROUPS "/sys/fs/cgroup"
#define NO_LIMIT ((int64_t)(SIZE_MAX / 2))

enum { LINE_BYTES = 1024 };

/* The number at `position` in a file's first line, or 0 if there is none, as for "max". */
static int64_t number_in(const char *folder, const char *name, int position) {
    char path[3 * LINE_BYTES], line[128] = "", *rest = line;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "r");
    if (!file) return 0;
    int64_t number = 0;
    if (fgets(line, sizeof line, file)) {
        for (int i = 0; i <= position; i++) number = strtoll(rest, &rest, 10);
    }
    fclose(file);
    return number;
}

/* In each of these two, the second pair of names is that of the first version of control groups. */
static int64_t memory_of_group(const char *folder) {
    return hk_max(number_in(folder, "memory.max", 0), number_in(folder, "memory.limit_in_bytes", 0));
}

static int64_t cores_of_group(const char *folder) {
    int64_t quota = hk_max(number_in(folder, "cpu.max", 0), number_in(folder, "cpu.cfs_quota_us", 0));
    int64_t period = hk_max(number_in(folder, "cpu.max", 1), number_in(folder, "cpu.cfs_period_us", 0));
    return period > 0 ? hk_ceil_div(quota, period) : 0;
}

static int64_t lowest_limit(const char *root, const char *group, int64_t (*limit_of)(const char *folder)) {
    char folder[2 * LINE_BYTES];
    snprintf(folder, sizeof folder, "%s%s", root, group);
    int64_t lowest = NO_LIMIT;
    for (;;) {
        int64_t limit = limit_of(folder);
        if (limit > 0) lowest = hk_min(lowest, limit);
        char *slash = strrchr(folder + strlen(root), '/');
        if (!slash) return lowest;
        *slash = '\0';
    }
}

int64_t hk_control_group_memory(const char *root, const char *group) {
    return lowest_limit(root, group, memory_of_group);
}

static int64_t host_memory = NO_LIMIT, host_cores = 1;
static pthread_once_t host_was_read = PTHREAD_ONCE_INIT;

/* A line is "number:controllers:group". The second version has one line, without controllers. */
static void heed_control_group(char *line) {
    char *controllers = strchr(line, ':'), *group = controllers ? strchr(++controllers, ':') : NULL;
    if (!group) return;
    *group++ = '\0';
    group[strcspn(group, "\n")] = '\0';
    char root[LINE_BYTES];
    snprintf(root, sizeof root, CONTROL_GROUPS "/%.200s", controllers);
    if (!*controllers || strstr(controllers, "memory"))
        host_memory = hk_min(host_memory, hk_control_group_memory(root, group));
    if (!*controllers || strstr(controllers, "cpu"))
        host_cores = hk_min(host_cores, lowest_limit(root, group, cores_of_group));
}

/* A container sees all of the host's memory and cores. Its share is in its control groups. */
static void read_host(void) {
#ifdef _SC_PHYS_PAGES
    long pages = sysconf(_SC_PHYS_PAGES), page_bytes = sysconf(_SC_PAGESIZE);
    if (pages > 0 && page_bytes > 0) host_memory = hk_min(host_memory, (int64_t)pages * page_bytes);
#endif
    host_cores = hk_max(sysconf(_SC_NPROCESSORS_ONLN), 1);
    FILE *file = fopen("/proc/self/cgroup", "r");
    if (!file) return;
    char line[LINE_BYTES];
    while (fgets(line, sizeof line, file)) heed_control_group(line);
    fclose(file);
}

size_t hk_host_memory_bytes(void) {
    pthread_once(&host_was_read, read_host);
    return (size_t)host_memory;
}

int hk_host_core_count(void) {
    pthread_once(&host_was_read, read_host);
    return (int)host_cores;
}

int hk_allowed_core_count(void) {
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return (int)hk_min(hk_host_core_count(), CPU_COUNT(&allowed));
#endif
    return hk_host_core_count();
}

int64_t hk_peak_memory_bytes(void) {
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
    return usage.ru_maxrss;
#else
    return (int64_t)usage.ru_maxrss * 1024;
#endif
}

void hk_prefer_large_pages(void *memory, size_t bytes) {
#ifdef MADV_HUGEPAGE
    size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)memory % page;
    if (bytes > skipped) madvise((char *)memory + skipped, (bytes - skipped) / page * page, MADV_HUGEPAGE);
#else
    (void)memory;
    (void)bytes;
#endif
}

static int64_t process_limit(int resource) {
    struct rlimit limit;
    bool is_set = getrlimit(resource, &limit) == 0 && limit.rlim_cur < (rlim_t)INT64_MAX;
    return is_set ? (int64_t)limit.rlim_cur : INT64_MAX;
}

size_t hk_usable_memory_bytes(void) {
    enum { ALL_PAGES = 0, DATA_PAGES = 5 };
    int64_t page_bytes = sysconf(_SC_PAGESIZE);
    int64_t addresses = process_limit(RLIMIT_AS) - number_in("/proc/self", "statm", ALL_PAGES) * page_bytes;
    int64_t data = process_limit(RLIMIT_DATA) - number_in("/proc/self", "statm", DATA_PAGES) * page_bytes;
    return (size_t)hk_max(hk_min(hk_min(addresses, data), (int64_t)hk_host_memory_bytes()), 0);
}

uint64_t hk_largest_file_bytes(void) {
    return (uint64_t)process_limit(RLIMIT_FSIZE);
}
