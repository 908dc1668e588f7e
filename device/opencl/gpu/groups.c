/* The gpu family's table of kernels. */
#include "device/opencl/gpu/groups.h"

#include "device/opencl/codegen/tile_states.h"
#include "device/opencl/gpu/narrow.h"
#include "device/opencl/gpu/tiling.h"

enum { WGMMA, TENSOR_LARGE, TENSOR, SUBGROUPS, PLAIN, PLAIN_SMALL, DEPTHWISE };

/* NVIDIA's driver reports 48 KB of local memory, but builds kernels that use all that the chip allows. */
static int64_t nvidia_local_bytes(int sm) {
    if (sm == 80 || sm == 87) return 163 * 1024;
    return sm / 10 == 9 || sm / 10 == 10 ? 227 * 1024 : 99 * 1024;
}

static hk_gpu_limits limits_of(const hk_cl_kernel *kernel, const hk_cl_hardware *hardware) {
    /* Drivers keep a little local memory for themselves. */
    const int64_t reserved = 64;
    int64_t all = hardware->nvidia_sm >= 80 ? nvidia_local_bytes(hardware->nvidia_sm) : hardware->local_bytes;
    int64_t of_core = (int64_t)hk_cl_architecture_of(hardware)->core.local_kib * 1024;
    hk_gpu_limits limits = {.architecture = hardware->architecture,
                            .group_size = hardware->max_group_size,
                            .local_bytes = hk_min(hardware->local_bytes, 48 * 1024) - reserved,
                            .compute_units = hk_cl_cores(hardware),
                            .group_work = hardware->unit_work,
                            .unit_local_bytes = hk_max(hk_min(all, 227 * 1024), of_core)};
    /* Only sm_90's driver is known to build kernels beyond the 48 KB that it reports; ptxas refuses them for
     * sm_80 to sm_89. */
    limits.wgmma = kernel == &hk_gpu_kernels[WGMMA];
    if (kernel <= &hk_gpu_kernels[TENSOR_LARGE] && hardware->nvidia_sm == 90)
        limits.local_bytes = hk_min(all, 227 * 1024) - reserved;
    if (kernel == &hk_gpu_kernels[SUBGROUPS]) {
        limits.subgroup_width = hk_cl_architecture_of(hardware)->wave;
        if (hardware->prefers_lanes) limits.subgroup_use = HK_GPU_SUBGROUPS_WHERE_SUITED;
    }
    if (kernel == &hk_gpu_kernels[PLAIN_SMALL]) limits.group_size = hk_min(limits.group_size, 64);
    return limits;
}

bool hk_gpu_limits_for(const hk_cl_target *target, husk_precision precision, hk_gpu_limits *limits) {
    int plain = target->hardware->offers_lanes ? SUBGROUPS : PLAIN;
    int first = precision == HUSK_PRECISION_FP32 ? plain : target->hardware->wgmma ? WGMMA : TENSOR_LARGE;
    int last = precision == HUSK_PRECISION_FP32 ? PLAIN_SMALL : TENSOR;
    for (const hk_cl_kernel *kernel = &hk_gpu_kernels[first]; kernel <= &hk_gpu_kernels[last]; kernel++) {
        *limits = limits_of(kernel, target->hardware);
        if (hk_cl_usable(target, kernel)) return true;
    }
    return false;
}

bool hk_gpu_depthwise_usable(const hk_cl_target *target) {
    return hk_cl_usable(target, &hk_gpu_kernels[DEPTHWISE]);
}

static void set_layouts(const husk_tensor *node, hk_traits *traits) {
    const hk_gpu_attrs *attrs = node->attrs;
    bool matmul = attrs->problem.kind == HK_GEMM_MATMUL;
    traits->inputs[0] = traits->inputs[1] = matmul ? HK_STRIDED : HK_CHANNELS_LAST;
    if (node->op == &hk_gpu_op_gemm && hk_gemm_has_few_channels(&attrs->problem))
        traits->inputs[attrs->problem.kind == HK_GEMM_WEIGHT_GRAD] = HK_STRIDED;
    traits->result = matmul || attrs->tiling.splits > 1 ? HK_ROW_MAJOR : HK_CHANNELS_LAST;
    traits->extra_outputs = attrs->problem.pooled ? HK_CHANNELS_LAST : HK_ROW_MAJOR;
    traits->epilogue = true;
}

static bool gives_images(const hk_gpu_attrs *attrs) {
    return (attrs->problem.kind == HK_GEMM_CONV || attrs->problem.kind == HK_GEMM_DATA_GRAD) &&
           attrs->tiling.splits == 1;
}

static bool accepts_depthwise(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    set_layouts(node, traits);
    if (gives_images(node->attrs))
        traits->channel_reductions = hk_gpu_depthwise_reductions(node, target->hardware);
    return true;
}

static bool accepts_any(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    const hk_gpu_attrs *attrs = node->attrs;
    hk_gpu_limits limits;
    hk_gpu_footprint footprint;
    set_layouts(node, traits);
    if (gives_images(attrs) && hk_gpu_limits_for(target, (husk_precision)attrs->problem.precision, &limits) &&
        hk_gpu_footprint_of(&attrs->problem, &attrs->tiling, &limits, &footprint))
        traits->channel_reductions =
            hk_cl_room_for_reductions(node, limits.local_bytes, footprint.group_size);
    return true;
}

static bool is_fp32(const husk_tensor *node) {
    return ((const hk_gpu_attrs *)node->attrs)->problem.precision == HUSK_PRECISION_FP32;
}

static bool accepts_tensor(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    return !is_fp32(node) && accepts_any(target, node, traits);
}

/* While it is usable it takes the tilings for mma.sync too, since the launch may still change a matmul's. */
static bool accepts_wgmma(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    return target->hardware->wgmma && accepts_tensor(target, node, traits);
}

static bool accepts_plain(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    return is_fp32(node) && accepts_any(target, node, traits);
}

/* It also takes the plain engine's tilings, as the one for wgmma does. */
static bool accepts_subgroups(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    return target->hardware->offers_lanes && accepts_plain(target, node, traits);
}

static bool accepts_scaled_pool(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    (void)target;
    if (node->inputs[1]->shape.rank == 0) traits->inputs[1] = HK_LOADED;
    return true;
}

static husk_status emit_gemm(const hk_cl_job *job) {
    hk_gpu_limits limits = limits_of(job->kernel, job->target->hardware);
    return hk_gpu_emit_gemm(job, &limits);
}

#define ENTRY(name_, op_, accepts_, emit_)                                                                   \
    {                                                                                                        \
        .name = (name_), .op = (op_), .family = HK_CL_GPU, .tuned = true, .accepts = (accepts_),             \
        .emit = (emit_)                                                                                      \
    }

const hk_cl_kernel hk_gpu_kernels[] = {
    [WGMMA] = ENTRY("gpu_wgmma_gemm", &hk_gpu_op_gemm, accepts_wgmma, emit_gemm),
    [TENSOR_LARGE] = ENTRY("gpu_tensor_gemm_large", &hk_gpu_op_gemm, accepts_tensor, emit_gemm),
    [TENSOR] = ENTRY("gpu_tensor_gemm", &hk_gpu_op_gemm, accepts_tensor, emit_gemm),
    [SUBGROUPS] = ENTRY("gpu_subgroup_gemm", &hk_gpu_op_gemm, accepts_subgroups, emit_gemm),
    [PLAIN] = ENTRY("gpu_gemm", &hk_gpu_op_gemm, accepts_plain, emit_gemm),
    [PLAIN_SMALL] = ENTRY("gpu_gemm_small", &hk_gpu_op_gemm, accepts_plain, emit_gemm),
    [DEPTHWISE] = ENTRY("gpu_depthwise", &hk_gpu_op_depthwise, accepts_depthwise, hk_gpu_emit_depthwise),
    {.name = "gpu_scaled_pool",
     .op = &hk_gpu_op_scaled_pool,
     .family = HK_CL_GPU,
     .accepts = accepts_scaled_pool,
     .emit = hk_gpu_emit_scaled_pool,
     .traits = {.inputs = {HK_CHANNELS_LAST, HK_CHANNELS_LAST},
                .result = HK_CHANNELS_LAST,
                .extra_outputs = HK_CHANNELS_LAST,
                .epilogue = true}},
    {0},
};

static const hk_cl_kernel_group stems = {.rewrite = hk_gpu_rewrite_stems};
static const hk_cl_kernel_group pooling = {.rewrite = hk_gpu_rewrite_pooling};
static const hk_cl_kernel_group norms = {.rewrite = hk_gpu_rewrite_norms};
static const hk_cl_kernel_group activations = {.rewrite = hk_gpu_narrow_activations};
static const hk_cl_kernel_group gemms = {.kernels = hk_gpu_kernels, .rewrite = hk_gpu_rewrite_gemms};

const hk_cl_kernel_group *const hk_gpu_groups[] = {&hk_gpu_attention_group,
                                                   &hk_gpu_bytes_group,
                                                   &hk_gpu_quick_maps_group,
                                                   &stems,
                                                   &pooling,
                                                   &gemms,
                                                   &norms,
                                                   &activations,
                                                   &hk_gpu_weights_group,
                                                   &hk_gpu_biases_group,
                                                   &hk_gpu_experts_group,
                                                   &hk_gpu_unpool_group,
                                                   NULL};
