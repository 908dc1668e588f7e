#include "device/opencl/kernel_groups.h"

#include "device/opencl/cpu/groups.h"
#include "device/opencl/gemm/last_resort.h"
#include "device/opencl/gpu/groups.h"
#include "device/opencl/int8/int8.h"
#include "device/opencl/ops/attention.h"
#include "device/opencl/ops/blocks.h"
#include "device/opencl/ops/matrix_rows.h"

/* These must see a GEMM before a family rewrites it. */
static const hk_cl_kernel_group *const first[] = {&hk_cl_int8_codes_group,  &hk_cl_attention_join_group,
                                                  &hk_cl_matrix_rows_group, &hk_cl_quantized_matvec_group,
                                                  &hk_cl_blocks_group,      NULL};

/* Groups before this one see composites such as hk_op_standardize whole. */
static const hk_cl_kernel_group decomposition = {.decomposes = true};

static const hk_cl_kernel_group *const portable[] = {
    &decomposition, &hk_cl_int8_conv_group, &hk_cl_conv_as_matmul_group, &hk_cl_last_resort_group, NULL};

/* Appends the groups of `list` that are not there yet, and returns the new count. */
static int append(const hk_cl_kernel_group **groups, int count, const hk_cl_kernel_group *const *list) {
    for (; *list && count < HK_CL_MAX_KERNEL_GROUPS; list++) {
        int place = 0;
        while (place < count && groups[place] != *list) place++;
        if (place == count) groups[count++] = *list;
    }
    return count;
}

int hk_cl_list_kernel_groups(const hk_cl_device *device,
                             const hk_cl_kernel_group *groups[HK_CL_MAX_KERNEL_GROUPS]) {
    int count = append(groups, 0, first);
    if (!device->baseline_only)
        count = append(groups, count, device->hardware.family == HK_CL_CPU ? hk_cpu_groups : hk_gpu_groups);
    count = append(groups, count, portable);
    return append(groups, count, hk_cl_op_groups);
}
