#include "core/ops/attention.h"

#include "device/opencl/codegen/builder.h"
#include "device/opencl/codegen/workers.h"
#include "device/opencl/ops/spans.h"
#include "kernels/cpu/attention.cl.h"
#include "kernels/gpu/attention.cl.h"

enum { BATCH, LENGTH, HEADS, WIDTH };

typedef struct problem {
    int64_t all_heads, queries, keys, key_width, value_width;
    bool is_gradient;
} problem;

static problem problem_of(const husk_tensor *node) {
    const int64_t *q = node->inputs[HK_ATTENTION_QUERY]->shape.dims,
                  *v = node->inputs[HK_ATTENTION_VALUE]->shape.dims;
    return (problem){
        q[BATCH] * q[HEADS], q[LENGTH], v[LENGTH], q[WIDTH], v[WIDTH], node->op == &hk_op_attention_grad};
}

/* The operands that may lie in any layout: their names, and those of their four steps. */
static const struct {
    int input;
    const char *name, *steps[4];
} operands[] = {
    {HK_ATTENTION_QUERY, "q", {"q_sample", "q_position", "q_head", "q_column"}},
    {HK_ATTENTION_KEY, "k", {"k_sample", "k_position", "k_head", "k_column"}},
    {HK_ATTENTION_VALUE, "v", {"v_sample", "v_position", "v_head", "v_column"}},
    {HK_ATTENTION_DY, "dy", {"dy_sample", "dy_position", "dy_head", "dy_column"}},
};

/* Declares them, and the widest aligned load, up to `limit` floats, that suits all. */
static void declare_operands(const hk_cl_job *job, hk_cl_builder *builder, int limit) {
    int64_t multiples = limit;
    for (int i = 0; i < HK_COUNT(operands) && operands[i].input < job->node->input_count; i++) {
        const husk_tensor *operand = job->node->inputs[operands[i].input];
        const hk_layout *layout = hk_cl_layout(job, operand);
        hk_cl_reads(builder, operands[i].name, operand);
        multiples |= operand->shape.dims[WIDTH] | layout->offset | (layout->strides[WIDTH] != 1);
        for (int axis = BATCH; axis <= WIDTH; axis++) {
            int64_t step = operand->shape.dims[axis] > 1 ? layout->strides[axis] : 0;
            hk_cl_index(builder, operands[i].steps[axis], step);
            if (axis != WIDTH) multiples |= step;
        }
    }
    hk_cl_define(builder, "LOAD_WIDTH", multiples & -multiples);
}

static void declare_mask(hk_cl_builder *builder, const husk_tensor *mask) {
    static const char *const steps[] = {"MASK_SAMPLE", "MASK_HEAD", "MASK_QUERY", "MASK_KEY"};
    hk_cl_define(builder, "HAS_MASK", mask->shape.rank > 0);
    if (mask->shape.rank > 0) hk_cl_reads(builder, "mask", mask);
    for (int axis = 0; axis < mask->shape.rank; axis++)
        hk_cl_index(builder, steps[axis],
                    mask->shape.dims[axis] == 1 ? 0 : hk_shape_product(mask->shape, axis + 1, 4));
}

/* Declares all that kernels/ops/attention.cl lists. */
static hk_cl_builder *begin(const hk_cl_job *job, const char *name, const char *source, int widest_load) {
    const husk_tensor *node = job->node;
    const hk_attention_attrs *attrs = node->attrs;
    problem p = problem_of(node);
    hk_cl_builder *builder = hk_cl_begin(job, name, source);
    hk_cl_define(builder, "GRADIENT", p.is_gradient);
    hk_cl_define(builder, "CAUSAL", attrs->causal != 0);
    hk_cl_define(builder, "ZERO_MASKED_ROWS", attrs->zero_masked_rows != 0);
    hk_cl_define(builder, "KEY_WIDTH", p.key_width);
    hk_cl_define(builder, "VALUE_WIDTH", p.value_width);
    hk_cl_index(builder, "HEADS", node->shape.dims[HEADS]);
    hk_cl_index(builder, "QUERIES", p.queries);
    hk_cl_index(builder, "KEYS", p.keys);
    hk_cl_float(builder, "scale", (float)attrs->scale);
    declare_mask(builder, node->inputs[HK_ATTENTION_MASK]);
    declare_operands(job, builder, widest_load);
    hk_cl_writes(builder, "result", node);
    if (!p.is_gradient) {
        hk_cl_writes_if_used(job, builder, "KEEPS_STATISTICS", "statistics", &hk_op_attention_statistics);
        return builder;
    }
    hk_cl_reads(builder, "statistics", node->inputs[HK_ATTENTION_STATISTICS]);
    hk_cl_reads(builder, "offsets", node->inputs[HK_ATTENTION_OFFSETS]);
    hk_cl_writes_if_used(job, builder, "KEEPS_DK", "dk", &hk_op_attention_key_grad);
    hk_cl_writes_if_used(job, builder, "KEEPS_DV", "dv", &hk_op_attention_value_grad);
    return builder;
}

/* --- The cpu family, which also stands in on a GPU that is too small for its own --------------------- */

#define TILE_VECTORS 2
#define TILES_IN_BLOCK 16

static husk_status emit_for_cpu(const hk_cl_job *job) {
    const hk_cl_hardware *hardware = job->target->hardware;
    problem p = problem_of(job->node);
    int64_t tile_rows = hardware->vector_registers >= 32 ? 8 : 6,
            panel = (int64_t)TILE_VECTORS * hardware->vector_width;
    int64_t block = TILES_IN_BLOCK * tile_rows,
            pitch = hk_round_up(hk_max(p.key_width, p.value_width), panel);
    /* The gradients of the keys sum over all queries, so there a task is a whole head. */
    int64_t wanted = hk_cpu_tasks_wanted(hardware, job->node->op->flops(job->node), 4);
    int64_t span = hk_round_up(
        p.is_gradient ? p.queries : hk_ceil_div(p.queries, hk_ceil_div(wanted, p.all_heads)), panel);

    hk_cl_builder *builder = begin(job, job->node->op->name, kernel_cpu_attention, hardware->vector_width);
    hk_cl_define(builder, "WIDTH", hardware->vector_width);
    hk_cl_define(builder, "TILE_ROWS", tile_rows);
    hk_cl_define(builder, "TILE_VECTORS", TILE_VECTORS);
    hk_cl_define(builder, "BLOCK", block);
    hk_cl_define(builder, "PITCH", pitch);
    hk_cl_index(builder, "SPAN", span);
    int64_t of_keys = (hk_round_up(p.keys, tile_rows) + tile_rows) * pitch,
            of_queries = (pitch + tile_rows) * panel;
    hk_cl_index(builder, "KEY_FLOATS", of_keys);
    return hk_cpu_launch(job, builder, p.all_heads * hk_ceil_div(p.queries, span),
                         (p.is_gradient ? 4 : 2) * of_keys + 5 * of_queries + 2 * block * panel);
}

/* --- The gpu family ------------------------------------------------------------------------------------ */

#define WARP 32
#define WARP_ROWS 16
/* More needs an opt-in on some devices, and leaves room for too few work-groups. */
#define MOST_LOCAL_BYTES (47 << 10)

typedef struct tiling {
    int warps, tile;
} tiling;

static bool uses_tensor_cores(const hk_cl_target *target) {
    return target->precision != HUSK_PRECISION_FP32;
}

/* The largest that fits, or no warps. On tensor cores a shorter tile leaves registers for more groups. */
static tiling tiling_for(const hk_cl_target *target, problem p) {
    static const tiling choices[] = {{4, 32}, {4, 16}, {2, 32}, {2, 16}, {1, 16}, {1, 8}};
    int64_t key_pitch = hk_round_up(p.key_width, 8) + 4, value_pitch = hk_round_up(p.value_width, 8) + 4;
    for (int i = uses_tensor_cores(target); i < HK_COUNT(choices); i++) {
        tiling t = choices[i];
        int64_t own = key_pitch + (p.is_gradient ? value_pitch : 0) + t.tile + 4;
        int64_t for_warp = WARP + (uses_tensor_cores(target) ? 6 * WARP : WARP_ROWS * own);
        int64_t bytes = 4 * (t.tile * (key_pitch + value_pitch + 4) + t.warps * for_warp);
        if (bytes <= hk_min(target->hardware->local_bytes - 1024, MOST_LOCAL_BYTES) &&
            t.warps * WARP <= target->hardware->max_group_size)
            return t;
    }
    return (tiling){0};
}

static bool fits_gpu(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    (void)traits;
    return tiling_for(target, problem_of(node)).warps > 0;
}

static husk_status launch_pass(const hk_cl_job *job, const char *name, bool owns_keys) {
    problem p = problem_of(job->node);
    tiling t = tiling_for(job->target, p);
    hk_cl_builder *builder = begin(job, name, kernel_gpu_attention, 4);
    hk_cl_define(builder, "OWNS_KEYS", owns_keys);
    hk_cl_define(builder, "TILE", t.tile);
    hk_cl_define(builder, "TENSOR_CORES", uses_tensor_cores(job->target));
    if (p.is_gradient)
        hk_cl_cost(builder, job->node->op->flops(job->node) * (owns_keys ? 0.6 : 0.4),
                   2.0 * (double)hk_tensor_bytes(job->node));
    int64_t groups = p.all_heads * hk_ceil_div(owns_keys ? p.keys : p.queries, (int64_t)t.warps * WARP_ROWS);
    return hk_cl_launch(builder, (hk_cl_grid){{groups}, {t.warps * WARP}});
}

static husk_status emit_for_gpu(const hk_cl_job *job) {
    HK_TRY(launch_pass(job, job->node->op->name, false));
    bool wants_more =
        job->node->op == &hk_op_attention_grad && (hk_cl_extra_output(job, &hk_op_attention_key_grad) ||
                                                   hk_cl_extra_output(job, &hk_op_attention_value_grad));
    return wants_more ? launch_pass(job, "attention_key_grad", true) : HUSK_OK;
}

#define OPERANDS .traits = {.inputs = {HK_STRIDED, HK_STRIDED, HK_STRIDED, HK_ROW_MAJOR, HK_STRIDED}}
#define FOR_GPU .family = HK_CL_GPU, .tuned = true, .accepts = fits_gpu, .emit = emit_for_gpu

static const hk_cl_kernel kernels[] = {
    {.name = "attention_gpu", .op = &hk_op_attention, OPERANDS, FOR_GPU},
    {.name = "attention_grad_gpu", .op = &hk_op_attention_grad, OPERANDS, FOR_GPU},
    {.name = "attention", .op = &hk_op_attention, OPERANDS, .emit = emit_for_cpu},
    {.name = "attention_grad", .op = &hk_op_attention_grad, OPERANDS, .emit = emit_for_cpu},
    {0},
};

const hk_cl_kernel_group hk_cl_attention_group = {.kernels = kernels};
