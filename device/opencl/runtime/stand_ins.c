/* Going on after a driver has refused a kernel, or the size of its work-groups. */
#include "core/runtime/kernel_stats.h"
#include "device/opencl/runtime/context.h"

bool hk_cl_is_disabled(hk_cl_device *device, const void *entry) {
    for (int i = atomic_load(&device->disabled_count) - 1; i >= 0; i--) {
        if (device->disabled_kernels[i] == entry) return true;
    }
    return false;
}

void hk_cl_disable_kernel(hk_cl_device *device, hk_cl_replaceable kernel) {
    if (!kernel.entry || husk_last_status() != HUSK_ERR_DEVICE) return;
    pthread_mutex_lock(&device->program_lock);
    int count = atomic_load(&device->disabled_count);
    bool is_new = count < HK_CL_MAX_DISABLED && !hk_cl_is_disabled(device, kernel.entry) &&
                  hk_allow_fallback(&device->base) == HUSK_OK;
    if (is_new) {
        device->disabled_kernels[count] = kernel.entry;
        atomic_store(&device->disabled_count, count + 1);
        atomic_fetch_add(&device->base.kernel_generation, 1);
    }
    pthread_mutex_unlock(&device->program_lock);
    if (is_new) hk_notice("using a portable kernel instead of %s: %s", kernel.name, husk_last_error());
}

int hk_cl_kernel_group_limit(const hk_cl_device *device, cl_kernel kernel) {
    size_t limit = 0;
    cl_int code =
        clGetKernelWorkGroupInfo(kernel, device->id, CL_KERNEL_WORK_GROUP_SIZE, sizeof limit, &limit, NULL);
    int most = device->hardware.max_group_size;
    return code == CL_SUCCESS && limit > 0 && limit < (size_t)most ? (int)limit : most;
}

husk_status hk_cl_check_group_size(hk_cl_device *device, cl_kernel kernel, int64_t size) {
    int limit = size > 1 ? hk_cl_kernel_group_limit(device, kernel) : 1;
    if (size <= limit) return HUSK_OK;
    hk_set_error(HUSK_ERR_DEVICE, "a kernel on %s allows work-groups of %d, not of %lld",
                 device->base.info.name, limit, (long long)size);
    pthread_mutex_lock(&device->program_lock);
    int known = atomic_load(&device->group_limit);
    if ((known == 0 || limit < known) && hk_allow_fallback(&device->base) == HUSK_OK) {
        atomic_store(&device->group_limit, limit);
        atomic_fetch_add(&device->base.kernel_generation, 1);
    }
    pthread_mutex_unlock(&device->program_lock);
    return HUSK_ERR_DEVICE;
}
