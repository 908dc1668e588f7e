/* How many helpers to run: one for each core that this process may really use. */
#include <stdlib.h>

#include "device/opencl/runtime/helper.h"

/* A compiler takes up to 400 MiB and a context on a GPU up to 500 MiB. Most memory must stay free for the
 * job. */
#define HOST_BYTES_EACH ((int64_t)1 << 30)
#define GPU_BYTES_EACH ((int64_t)4 << 30)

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
    int64_t count = hk_min(hk_host_core_count(), (int64_t)hk_host_memory_bytes() / HOST_BYTES_EACH);
    if (device->kind != HUSK_DEVICE_CPU)
        count = hk_min(count, (int64_t)device->memory_bytes / GPU_BYTES_EACH);
    count /= local_ranks();
    count = hk_min(count, hk_allowed_core_count());
    return (int)hk_min(hk_max(count, 1), HK_CL_MOST_HELPERS);
}
