/* The gpu family's attention: its tilings, its launches, and its rewrite into 16 bits. */
#include "device/opencl/ops/attention.h"

#include "core/ops/elementwise.h"
#include "device/opencl/codegen/builder.h"
#include "device/opencl/gpu/groups.h"
#include "device/opencl/gpu/narrow.h"
#include "device/opencl/gpu/tiling.h"
#include "husk/math.h"
#include "kernels/gpu/attention.cl.h"

#define WARP_ROWS 16
#define WARPGROUP 4
/* More needs an opt-in on some devices, and leaves room for too few work-groups. */
#define MOST_LOCAL_BYTES (47 << 10)
/* With fewer scores, the launches that cast the operands cost more than they gain. */
#define LEAST_NARROW_SCORES 4096

typedef enum engine { WGMMA, NARROW_MMA, WIDE, ENGINES } engine;

typedef struct tiling {
    int warps, tile;
} tiling;

static bool uses_tensor_cores(const hk_cl_target *target) {
    return hk_gpu_arithmetic(target) != HUSK_PRECISION_FP32;
}

/* What kernels/gpu/attention_narrow.cl or attention_wide.cl declares. */
static int64_t local_bytes(const hk_cl_target *target, hk_cl_attention p, engine used, tiling t) {
    if (used != WIDE)
        return (hk_round_up(p.key_width, 16) + hk_round_up(p.value_width, 16)) / 8 * 144 * t.tile / 4 +
               32 * t.tile + 7 * 4 * t.warps * HK_GPU_WARP;
    int64_t key_pitch = hk_round_up(p.key_width, 8) + 4, value_pitch = hk_round_up(p.value_width, 8) + 4;
    int64_t own = key_pitch + (p.is_gradient ? value_pitch : 0) + t.tile + 4;
    int64_t for_warp = HK_GPU_WARP + (uses_tensor_cores(target) ? 6 * HK_GPU_WARP : WARP_ROWS * own);
    return 4 * (t.tile * (key_pitch + value_pitch + 8) + t.warps * for_warp);
}

/* The largest that fits, or no warps. In TF32 a gradient's shorter tile leaves registers for more groups. */
static tiling tiling_for(const hk_cl_target *target, hk_cl_attention p, engine used) {
    static const tiling choices[] = {{4, 64}, {4, 32}, {4, 16}, {2, 32}, {2, 16}, {1, 16}, {1, 8}};
    int first = used != WIDE ? 0 : uses_tensor_cores(target) && p.is_gradient ? 2 : 1;
    for (int i = first; i < HK_COUNT(choices) - (used != WIDE); i++) {
        tiling t = choices[i];
        if (local_bytes(target, p, used, t) <=
                hk_min(target->hardware->local_bytes - 1024, MOST_LOCAL_BYTES) &&
            t.warps * HK_GPU_WARP <= target->hardware->max_group_size &&
            (used != WGMMA || t.warps == WARPGROUP))
            return t;
    }
    return (tiling){0};
}

static bool can_run(const hk_cl_target *target, const husk_tensor *node, engine used) {
    if (used == WGMMA && !(target->hardware->wgmma && target->hardware->nvidia_sm == 90)) return false;
    return tiling_for(target, hk_cl_attention_of(node), used).warps > 0;
}

static const hk_cl_kernel kernels[3 * ENGINES + 1];

static engine engine_of(const hk_cl_kernel *kernel) {
    return (engine)((kernel - kernels) / 3);
}

static void define_wgmma(hk_cl_builder *builder, const hk_cl_hardware *hardware, hk_cl_attention p,
                         tiling t) {
    const int64_t columns[] = {t.tile, 16, hk_round_up(p.key_width, 16), hk_round_up(p.value_width, 16)};
    for (int i = 0; builder && i < HK_COUNT(columns); i++)
        hk_gpu_define_wgmma(hardware, columns[i], &builder->macros);
}

static husk_status launch_pass(const hk_cl_job *job, const char *name, bool owns_keys,
                               hk_cl_scratch offsets) {
    hk_cl_attention p = hk_cl_attention_of(job->node);
    engine used = engine_of(job->kernel);
    tiling t = tiling_for(job->target, p, used);
    hk_cl_builder *builder = hk_cl_begin_attention(job, name, kernel_gpu_attention, used == WIDE ? 4 : 8);
    hk_cl_define(builder, "OWNS_KEYS", owns_keys);
    hk_cl_define(builder, "TILE", t.tile);
    hk_cl_define(builder, "TENSOR_CORES", uses_tensor_cores(job->target));
    hk_cl_define(builder, "NARROW", used != WIDE);
    hk_cl_define(builder, "HALF", job->node->dtype == HUSK_F16);
    hk_cl_define(builder, "KEY_COLUMNS", hk_round_up(p.key_width, used == WIDE ? 8 : 16));
    hk_cl_define(builder, "VALUE_COLUMNS", hk_round_up(p.value_width, used == WIDE ? 8 : 16));
    if (used == WGMMA) define_wgmma(builder, job->target->hardware, p, t);
    if (p.is_gradient) {
        hk_cl_uses(builder, "offsets", offsets);
        hk_cl_cost(builder, job->node->op->flops(job->node) * (owns_keys ? 0.6 : 0.4),
                   6.0 * (double)hk_tensor_bytes(job->node->inputs[HK_ATTENTION_QUERY]));
    }
    int64_t groups = p.all_heads * hk_ceil_div(owns_keys ? p.keys : p.queries, (int64_t)t.warps * WARP_ROWS);
    return hk_cl_launch(builder, (hk_cl_grid){{groups}, {t.warps * HK_GPU_WARP}});
}

static husk_status emit(const hk_cl_job *job) {
    hk_cl_attention p = hk_cl_attention_of(job->node);
    if (!p.is_gradient) return launch_pass(job, "attention", false, (hk_cl_scratch){0});
    hk_cl_scratch offsets = hk_cl_scratch_new(job, HUSK_F32, p.all_heads * p.queries);
    HK_TRY(launch_pass(job, "attention_grad", false, offsets));
    return hk_cl_wants_key_grads(job) ? launch_pass(job, "attention_key_grad", true, offsets) : HUSK_OK;
}

static bool accepts_wgmma(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    hk_cl_spare_unused_mask(node, traits);
    return node->dtype != HUSK_F32 && can_run(target, node, WGMMA);
}

static bool accepts_narrow(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    hk_cl_spare_unused_mask(node, traits);
    return node->dtype != HUSK_F32 && can_run(target, node, NARROW_MMA);
}

static bool accepts_wide(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    hk_cl_spare_unused_mask(node, traits);
    return node->dtype == HUSK_F32 && can_run(target, node, WIDE);
}

#define ENTRY(name_, op_, accepts_)                                                                          \
    {                                                                                                        \
        .name = (name_), .op = (op_), .family = HK_CL_GPU, .tuned = true, .traits = HK_CL_ATTENTION_TRAITS,  \
        .accepts = (accepts_), .emit = emit                                                                  \
    }
#define ENTRIES(suffix, accepts)                                                                             \
    ENTRY("attention" suffix, &hk_op_attention, accepts),                                                    \
        ENTRY("attention_grad" suffix, &hk_op_attention_grad, accepts),                                      \
        ENTRY("attention_grad" suffix, &hk_cl_op_joined_attention_grad, accepts)

static const hk_cl_kernel kernels[3 * ENGINES + 1] = {
    ENTRIES("_wgmma", accepts_wgmma), ENTRIES("_narrow", accepts_narrow), ENTRIES("_gpu", accepts_wide)};

/* --- The rewrite ---------------------------------------------------------------------------------------- */

static bool runs_narrow(const hk_cl_target *target, const husk_tensor *node) {
    if (hk_gpu_narrow_type(target) == HUSK_F32 || !uses_tensor_cores(target)) return false;
    for (int i = 0; i < 3; i++) {
        if (!hk_cl_usable(target, &kernels[3 * NARROW_MMA + i])) return false;
    }
    hk_size scores = hk_size_times(hk_dims(node->inputs[HK_ATTENTION_QUERY], 0, 3),
                                   hk_dim(node->inputs[HK_ATTENTION_KEY], 1));
    return hk_gpu_is_large(target, (double)scores.nominal, LEAST_NARROW_SCORES) &&
           can_run(target, node, NARROW_MMA);
}

static husk_tensor *in_16_bits(const hk_cl_target *target, const husk_tensor *node) {
    husk_tensor *inputs[HK_ATTENTION_STATISTICS + 1];
    for (int i = 0; i < node->input_count; i++) {
        bool stays = i == HK_ATTENTION_MASK || i == HK_ATTENTION_STATISTICS;
        inputs[i] = stays ? node->inputs[i] : hk_gpu_narrowed(target, node->inputs[i]);
    }
    hk_node_spec spec = hk_spec_of(node);
    spec.inputs = inputs;
    spec.dtype = hk_gpu_narrow_type(target);
    return husk_cast(hk_node_new(&spec), HUSK_F32);
}

static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    (void)original;
    const hk_cl_target *target = hk_rewriter_context(rewriter);
    const hk_op *op = node->op;
    if (op == &hk_op_attention || op == &hk_op_attention_grad || op == &hk_cl_op_joined_attention_grad)
        return runs_narrow(target, node) ? in_16_bits(target, node) : node;
    if (op != &hk_op_attention_statistics && op != &hk_op_attention_key_grad &&
        op != &hk_op_attention_value_grad)
        return node;
    husk_tensor *kernel = hk_as_stored(hk_kernel_of(node));
    if (kernel == hk_kernel_of(node)) return node;
    return husk_cast(hk_extra_output(kernel, (hk_node_spec){.op = op, .attrs = node->attrs}), HUSK_F32);
}

const hk_cl_kernel_group hk_gpu_attention_group = {
    .kernels = kernels, .rewrite = rewrite, .rewrites_only_with = &hk_op_attention};
