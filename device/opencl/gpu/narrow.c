#include "device/opencl/gpu/narrow.h"

#include "core/ops/elementwise.h"
#include "device/opencl/runtime/context.h"
#include "husk/math.h"

/* Queries, keys and values are each a third of one tensor. */
#define MOST_SLICES 4

husk_dtype hk_gpu_narrow_type(const hk_cl_target *target) {
    if (target->precision == HUSK_PRECISION_BF16) return HUSK_BF16;
    return target->precision == HUSK_PRECISION_FP16 ? HUSK_F16 : HUSK_F32;
}

bool hk_gpu_is_large(const hk_cl_target *target, double size, double least) {
    return size >= least || target->device->all_are_large;
}

bool hk_gpu_has_tensor_cores(const hk_cl_target *target) {
    return target->device->base.info.tensor_cores;
}

husk_precision hk_gpu_arithmetic(const hk_cl_target *target) {
    return hk_gpu_has_tensor_cores(target) ? target->precision : HUSK_PRECISION_FP32;
}

static bool is_cast_beneath(const husk_tensor *x) {
    return x->op->op_class == HK_VIEW && hk_nominal_count(x->inputs[0]) <= MOST_SLICES * hk_nominal_count(x);
}

husk_tensor *hk_gpu_beneath_views(husk_tensor *x) {
    while (is_cast_beneath(x)) x = x->inputs[0];
    return x;
}

husk_tensor *hk_gpu_narrowed(const hk_cl_target *target, husk_tensor *x) {
    husk_dtype type = hk_gpu_narrow_type(target);
    if (!is_cast_beneath(x)) return hk_as_stored(x)->dtype == type ? hk_as_stored(x) : husk_cast(x, type);
    husk_tensor *input = hk_gpu_narrowed(target, x->inputs[0]);
    hk_node_spec view = hk_spec_of(x);
    view.inputs = &input;
    return hk_node_new(&view);
}

husk_tensor *hk_gpu_through_narrow(const hk_cl_target *target, husk_tensor *x) {
    return husk_cast(husk_cast(x, hk_gpu_narrow_type(target)), HUSK_F32);
}
