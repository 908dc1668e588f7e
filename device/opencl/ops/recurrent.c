/* The time loop of a recurrent layer, forwards and backwards: one launch packs the weight, and one runs all
 * steps. */
#include "core/ops/recurrent.h"

#include "device/opencl/codegen/builder.h"
#include "device/opencl/codegen/workers.h"
#include "device/opencl/ops/spans.h"
#include "kernels/cpu/recurrent.cl.h"
#include "kernels/gpu/recurrent.cl.h"
#include "kernels/ops/recurrent_pack.cl.h"

static bool is_backward(const husk_tensor *node) {
    return node->op == &hk_op_time_loop_grad;
}

static int64_t units_of(const husk_tensor *node) {
    return node->inputs[HK_RECURRENT_HIDDEN_WEIGHT]->shape.dims[1];
}

static int64_t sums_of(const husk_tensor *node) {
    return node->inputs[HK_RECURRENT_HIDDEN_WEIGHT]->shape.dims[0];
}

/* As kernels/ops/recurrent_pack.cl describes it. */
typedef struct packing {
    int64_t terms, columns, panel;
} packing;

static husk_status pack_weight(const hk_cl_job *job, packing p, hk_cl_scratch *packed) {
    int64_t count = p.terms * hk_round_up(p.columns, p.panel);
    *packed = hk_cl_scratch_new(job, HUSK_F32, count);
    hk_cl_builder *builder = hk_cl_begin(job, "recurrent_pack", kernel_ops_recurrent_pack);
    hk_cl_reads(builder, "weight", job->node->inputs[HK_RECURRENT_HIDDEN_WEIGHT]);
    hk_cl_uses(builder, "packed", *packed);
    hk_cl_define(builder, "BACKWARD", is_backward(job->node));
    hk_cl_define(builder, "UNITS", units_of(job->node));
    hk_cl_define(builder, "SUMS", sums_of(job->node));
    hk_cl_define(builder, "TERMS", p.terms);
    hk_cl_define(builder, "COLUMNS", p.columns);
    hk_cl_define(builder, "PANEL", p.panel);
    hk_cl_cost(builder, (double)count, 8.0 * (double)count);
    return hk_cl_launch_items(builder, count, 8);
}

/* Declares all that kernels/ops/recurrent_cell.cl lists. */
static hk_cl_builder *begin(const hk_cl_job *job, const char *source, hk_cl_scratch packed,
                            int64_t cell_width) {
    static const char *const names[][2] = {
        {"rnn", "rnn_grad"}, {"rnn", "rnn_grad"}, {"lstm", "lstm_grad"}, {"gru", "gru_grad"}};
    const husk_tensor *node = job->node;
    husk_tensor *const *in = node->inputs;
    const hk_recurrent_attrs *attrs = node->attrs;
    bool backward = is_backward(node);
    hk_cl_builder *builder = hk_cl_begin(job, names[attrs->cell][backward], source);
    hk_cl_define(builder, "CELL", attrs->cell);
    hk_cl_define(builder, "BACKWARD", backward);
    hk_cl_define(builder, "UNITS", units_of(node));
    hk_cl_define(builder, "CELL_WIDTH", cell_width);
    hk_cl_index(builder, "STEPS", node->shape.dims[1]);
    hk_cl_int(builder, "descends", (attrs->reverse != 0) != backward);
    hk_cl_uses(builder, "packed", packed);
    hk_cl_reads(builder, "x", in[0]);
    hk_cl_reads(builder, backward ? "previous" : "bias",
                in[backward ? HK_BACKWARD_PREVIOUS : HK_RECURRENT_HIDDEN_BIAS]);
    hk_cl_reads(builder, "first_hidden", in[HK_RECURRENT_HIDDEN]);
    hk_cl_reads(builder, "first_cell", in[HK_RECURRENT_CELL]);
    hk_cl_int(builder, "has_hidden", in[HK_RECURRENT_HIDDEN]->shape.rank > 0);
    hk_cl_int(builder, "has_cell", in[HK_RECURRENT_CELL]->shape.rank > 0);
    hk_cl_define(builder, "HAS_LENGTHS", in[HK_RECURRENT_LENGTHS]->shape.rank > 0);
    if (in[HK_RECURRENT_LENGTHS]->shape.rank > 0) {
        hk_cl_reads(builder, "lengths", in[HK_RECURRENT_LENGTHS]);
        hk_cl_faults(builder);
    }
    hk_cl_writes(builder, "result", node);
    hk_cl_writes_if_used(job, builder, "KEEPS_HIDDEN", "last_hidden",
                         backward ? &hk_op_first_hidden_grad : &hk_op_last_hidden);
    hk_cl_writes_if_used(job, builder, "KEEPS_CELL", "last_cell",
                         backward ? &hk_op_first_cell_grad : &hk_op_last_cell);
    if (backward) {
        hk_cl_reads(builder, "dy", in[HK_BACKWARD_DY]);
        hk_cl_int(builder, "has_dy", in[HK_BACKWARD_DY]->shape.rank > 0);
        hk_cl_writes_if_used(job, builder, "KEEPS_SUMS", "hidden_sums", &hk_op_hidden_sums_grad);
    } else {
        hk_cl_writes_if_used(job, builder, "KEEPS_PREVIOUS", "previous", &hk_op_previous_hidden);
        hk_cl_writes_if_used(job, builder, "KEEPS_SAVED", "saved", &hk_op_saved_gates);
    }
    hk_cl_cost(builder, node->op->flops(node), (double)(hk_tensor_bytes(in[0]) + hk_tensor_bytes(node)));
    return builder;
}

/* --- The cpu family, which also stands in where a GPU's local memory is too small ---------------------- */

static husk_status emit_for_cpu(const hk_cl_job *job) {
    const hk_cl_hardware *hardware = job->target->hardware;
    const husk_tensor *node = job->node;
    int64_t units = units_of(node), sums = sums_of(node), columns = is_backward(node) ? units : sums;
    /* More sequences in a task share more loads of the weight, but every core must get some. */
    int64_t rows = hk_min(hk_ceil_div(hk_dim(node, 0).nominal, hardware->compute_units),
                          hardware->vector_registers >= 32 ? 6 : 4);
    int64_t vectors = hk_min(hk_min((hardware->vector_registers - 1) / (rows + 1), 8),
                             hk_ceil_div(columns, hardware->vector_width));
    packing p = {is_backward(node) ? sums : units, columns, vectors * hardware->vector_width};
    hk_cl_scratch packed;
    HK_TRY(pack_weight(job, p, &packed));

    int64_t widths = units | hardware->vector_width, pitch = hk_cpu_spread_stride(hk_round_up(sums, p.panel));
    hk_cl_builder *builder = begin(job, kernel_cpu_recurrent, packed, widths & -widths);
    hk_cl_define(builder, "WIDTH", hardware->vector_width);
    hk_cl_define(builder, "TILE_ROWS", rows);
    hk_cl_define(builder, "TILE_VECTORS", vectors);
    hk_cl_define(builder, "PITCH", pitch);
    hk_cl_index(builder, "SEQUENCES", node->shape.dims[0]);
    return hk_cpu_launch(job, builder, hk_ceil_div(node->shape.dims[0], rows), 4 * rows * pitch);
}

/* --- The gpu family ------------------------------------------------------------------------------------ */

/* What a work-item needs beside the weights that it keeps. */
#define OTHER_REGISTERS 79

static bool fits_local_memory(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    (void)traits;
    int64_t gates = sums_of(node) / units_of(node), operands = is_backward(node) ? gates : 1;
    return 4 * (gates + operands) * hk_round_up(units_of(node), 4) + 1024 <=
           hk_min(target->hardware->local_bytes, 48 << 10);
}

static husk_status emit_for_gpu(const hk_cl_job *job) {
    const hk_cl_hardware *hardware = job->target->hardware;
    int64_t sums = sums_of(job->node), group_size = hk_min(hk_round_up(sums, 32), hk_cl_group_size(hardware));
    packing p = {hk_round_up(units_of(job->node), 4), sums, hk_round_up(sums, group_size)};
    hk_cl_scratch packed;
    HK_TRY(pack_weight(job, p, &packed));
    hk_cl_builder *builder = begin(job, kernel_gpu_recurrent, packed, 1);
    /* A CPU only tests this kernel, and is slow to build a long one. */
    int64_t registers =
        hardware->is_cpu ? 32 : hk_max(hk_cl_architecture_of(hardware)->registers - OTHER_REGISTERS, 16);
    hk_cl_define(builder, "KEPT", hk_min(p.terms, registers / (p.panel / group_size) / 4 * 4));
    return hk_cl_launch(builder, (hk_cl_grid){{job->node->shape.dims[0]}, {(int)group_size}});
}

#define FOR_GPU .family = HK_CL_GPU, .tuned = true, .accepts = fits_local_memory, .emit = emit_for_gpu

static const hk_cl_kernel kernels[] = {
    {.name = "time_loop_gpu", .op = &hk_op_time_loop, FOR_GPU},
    {.name = "time_loop_grad_gpu", .op = &hk_op_time_loop_grad, FOR_GPU},
    {.name = "time_loop", .op = &hk_op_time_loop, .emit = emit_for_cpu},
    {.name = "time_loop_grad", .op = &hk_op_time_loop_grad, .emit = emit_for_cpu},
    {0},
};

const hk_cl_kernel_group hk_cl_recurrent_group = {.kernels = kernels};
