/* Choosing kernels from the kernel groups' tables. */
#include "device/opencl/codegen/kernel.h"
#include "device/opencl/runtime/context.h"

static bool serves(const hk_cl_target *target, hk_cl_family family) {
    return family == HK_CL_ANY_FAMILY || family == target->hardware->family;
}

bool hk_cl_usable(const hk_cl_target *target, const hk_cl_kernel *kernel) {
    return serves(target, kernel->family) && !hk_cl_is_disabled(target->device, kernel);
}

static bool find_kernel(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    const hk_op *op = node->op->custom ? &hk_op_custom : node->op;
    for (int i = 0; i < target->group_count; i++) {
        const hk_cl_kernel_group *group = target->groups[i];
        for (const hk_cl_kernel *kernel = group->kernels; kernel && kernel->name; kernel++) {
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

static bool needs_rewrite(const hk_cl_kernel_group *group, const husk_graph *graph) {
    for (int id = 0; group->rewrites_only_with && id < graph->node_count; id++) {
        if (graph->nodes[id]->op == group->rewrites_only_with) return true;
    }
    return group->rewrite && !group->rewrites_only_with;
}

husk_status hk_cl_rewrite(hk_cl_target *target, hk_program *program) {
    for (int i = 0; i < target->group_count; i++) {
        const hk_cl_kernel_group *group = target->groups[i];
        if (group->decomposes) HK_TRY(hk_program_decompose(program));
        if (needs_rewrite(group, program->graph)) HK_TRY(hk_program_rewrite(program, group->rewrite, target));
        if (group->transform) HK_TRY(group->transform(target, program));
    }
    return HUSK_OK;
}
