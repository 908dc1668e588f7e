/* What the machine, the container and the process's own limits leave to Husk. */
#ifndef HK_LIMITS_H
#define HK_LIMITS_H

#include <stddef.h>
#include <stdint.h>

/* The machine's physical memory, or the container's share of it. */
size_t hk_host_memory_bytes(void);
/* That, or less if `ulimit -v` or `ulimit -d` leaves less beside what the process has mapped by now. */
size_t hk_usable_memory_bytes(void);
/* The machine's cores, or the container's share of them, rounded up. */
int hk_host_core_count(void);
/* Those of them on which the process is allowed to run. */
int hk_allowed_core_count(void);
/* The most memory that the process has held so far. */
int64_t hk_peak_memory_bytes(void);
/* Only a hint, for memory that has not been touched yet. */
void hk_prefer_large_pages(void *memory, size_t bytes);
/* The size of the largest file that the process may write. Beyond it, a write raises a deadly signal. */
uint64_t hk_largest_file_bytes(void);

/* For tests on Linux: the lowest memory limit of a control group and those above it, under the folder `root`.
 */
int64_t hk_control_group_memory(const char *root, const char *group);

#endif
