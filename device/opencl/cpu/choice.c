#include "device/opencl/cpu/choice.h"

#include "device/opencl/gemm/tuner.h"
#include "device/opencl/runtime/context.h"

const hk_cpu_choice *hk_cpu_tuned(const hk_cl_target *target, const husk_tensor *node) {
    const hk_cl_tuning *on_trial = target->device->on_trial;
    hk_gemm_problem problem;
    if (!hk_gemm_describe(node, (hk_gemm_form){.precision = HUSK_PRECISION_FP32}, &problem)) return NULL;
    /* A trial has one GEMM, but for the matmul that im2col makes of a convolution. */
    if (on_trial && on_trial->problem.kind == problem.kind) return &on_trial->choice.cpu;
    const hk_cl_choice *stored = hk_cl_tuned(target->device, &problem);
    return stored ? &stored->cpu : NULL;
}
