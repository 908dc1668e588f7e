#include "core/base/limits.h"

#include "core/base/memory.h"
#include "core/base/windows/wide.h"

#include <psapi.h>

#define NO_LIMIT ((int64_t)(SIZE_MAX / 2))

/* A container, or a job of the program's own, may allow less than the machine has. */
size_t hk_host_memory_bytes(void) {
    MEMORYSTATUSEX memory = {.dwLength = sizeof memory};
    int64_t bytes = GlobalMemoryStatusEx(&memory) ? hk_min((int64_t)memory.ullTotalPhys, NO_LIMIT) : NO_LIMIT;
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION job;
    if (!QueryInformationJobObject(NULL, JobObjectExtendedLimitInformation, &job, sizeof job, NULL))
        return (size_t)bytes;
    DWORD limits = job.BasicLimitInformation.LimitFlags;
    if (limits & JOB_OBJECT_LIMIT_JOB_MEMORY) bytes = hk_min(bytes, (int64_t)job.JobMemoryLimit);
    if (limits & JOB_OBJECT_LIMIT_PROCESS_MEMORY) bytes = hk_min(bytes, (int64_t)job.ProcessMemoryLimit);
    return (size_t)bytes;
}

size_t hk_usable_memory_bytes(void) {
    return hk_host_memory_bytes();
}

int hk_host_core_count(void) {
    return (int)hk_max(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), 1);
}

int hk_allowed_core_count(void) {
    DWORD_PTR allowed = 0, all;
    GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
    return allowed ? __builtin_popcountll(allowed) : hk_host_core_count();
}

int64_t hk_peak_memory_bytes(void) {
    PROCESS_MEMORY_COUNTERS counters = {0};
    GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
    return (int64_t)counters.PeakWorkingSetSize;
}

/* Windows gives them only to a privileged process, and only as it allocates. */
void hk_prefer_large_pages(void *memory, size_t bytes) {
    (void)memory;
    (void)bytes;
}

uint64_t hk_largest_file_bytes(void) {
    return INT64_MAX;
}
