/* Choosing kernels from the topics' tables. */
#include "device/opencl/context.h"

/* A family's own kernels are left out for the baseline. */
static const hk_cl_topic *const *const lists[] = {hk_cl_quantized_topics, hk_cl_cpu_topics,
                                                  hk_cl_gpu_topics,       hk_cl_fallback_topics,
                                                  hk_cl_layer_topics,     hk_cl_tensor_topics};

typedef struct topic_cursor {
    int list, index;
} topic_cursor;

static bool has_ended(const hk_cl_target *target, const topic_cursor *at) {
    const hk_cl_topic *const *list = lists[at->list];
    bool of_family = list == hk_cl_cpu_topics || list == hk_cl_gpu_topics;
    return !list[at->index] || (of_family && target->device->baseline_only);
}

static const hk_cl_topic *next_topic(const hk_cl_target *target, topic_cursor *at) {
    while (at->list < HK_COUNT(lists) && has_ended(target, at)) *at = (topic_cursor){at->list + 1, 0};
    return at->list < HK_COUNT(lists) ? lists[at->list][at->index++] : NULL;
}

static bool serves(const hk_cl_target *target, hk_cl_family family) {
    return family == HK_CL_ANY_FAMILY || family == target->hardware->family;
}

static bool is_struck_off(hk_cl_device *device, const hk_cl_kernel *kernel) {
    for (int i = atomic_load(&device->struck_off_count) - 1; i >= 0; i--) {
        if (device->struck_off[i] == kernel) return true;
    }
    return false;
}

bool hk_cl_usable(const hk_cl_target *target, const hk_cl_kernel *kernel) {
    return serves(target, kernel->family) && !is_struck_off(target->device, kernel);
}

void hk_cl_strike_off(hk_cl_device *device, const hk_cl_kernel *kernel) {
    if (!kernel || !kernel->tuned || husk_last_status() != HUSK_ERR_DEVICE) return;
    pthread_mutex_lock(&device->program_lock);
    int count = atomic_load(&device->struck_off_count);
    bool strikes = count < HK_CL_MAX_STRUCK_OFF && !is_struck_off(device, kernel);
    if (strikes) {
        device->struck_off[count] = kernel;
        atomic_store(&device->struck_off_count, count + 1);
        atomic_fetch_add(&device->base.kernel_generation, 1);
    }
    pthread_mutex_unlock(&device->program_lock);
    if (strikes) hk_notice("using a portable kernel instead of %s: %s", kernel->name, husk_last_error());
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
    pthread_mutex_lock(&device->program_lock);
    int known = atomic_load(&device->group_limit);
    if (known == 0 || limit < known) {
        atomic_store(&device->group_limit, limit);
        atomic_fetch_add(&device->base.kernel_generation, 1);
    }
    pthread_mutex_unlock(&device->program_lock);
    return hk_cl_check(device, CL_INVALID_WORK_GROUP_SIZE, "preparing a launch");
}

static bool find_kernel(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    const hk_op *op = node->op->custom ? &hk_op_custom : node->op;
    topic_cursor at = {0};
    for (const hk_cl_topic *topic; (topic = next_topic(target, &at)) != NULL;) {
        for (const hk_cl_kernel *kernel = topic->kernels; kernel && kernel->name; kernel++) {
            if (kernel->op != op || !hk_cl_usable(target, kernel)) continue;
            *traits = kernel->traits;
            if (kernel->accepts && !kernel->accepts(target, node, traits)) continue;
            traits->kernel = kernel;
            return true;
        }
    }
    return false;
}

bool hk_cl_has_kernel(const hk_cl_target *target, const husk_tensor *node) {
    hk_traits traits;
    return find_kernel(target, node, &traits);
}

husk_status hk_cl_choose_kernel(void *context, const husk_tensor *node, hk_traits *traits) {
    const hk_cl_target *target = context;
    if (find_kernel(target, node, traits)) return HUSK_OK;
    return hk_fail(HUSK_ERR_UNSUPPORTED, "there is no OpenCL kernel for %s giving %s %s", node->op->name,
                   husk_dtype_name(node->dtype), hk_shape_text(node->shape).chars);
}

husk_status hk_cl_rewrite(hk_cl_target *target, hk_program *program) {
    topic_cursor at = {0};
    for (const hk_cl_topic *topic; (topic = next_topic(target, &at)) != NULL;) {
        if (topic->rewrite && serves(target, topic->rewrite_family))
            HK_TRY(hk_program_rewrite(program, topic->rewrite, target));
    }
    return HUSK_OK;
}
