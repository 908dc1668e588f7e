/* The cpu family's attention, which also stands in on a GPU that is too small for its own. */
#include "device/opencl/codegen/workers.h"
#include "device/opencl/ops/attention.h"
#include "kernels/cpu/attention.cl.h"

#define TILE_VECTORS 2
#define TILES_IN_BLOCK 16

static husk_status emit(const hk_cl_job *job) {
    const hk_cl_hardware *hardware = job->target->hardware;
    hk_cl_attention p = hk_cl_attention_of(job->node);
    int64_t tile_rows = hardware->vector_registers >= 32 ? 8 : 6,
            panel = (int64_t)TILE_VECTORS * hardware->vector_width;
    int64_t block = TILES_IN_BLOCK * tile_rows,
            pitch = hk_round_up(hk_max(p.key_width, p.value_width), panel);
    /* The gradients of the keys sum over all queries, so there a task is a whole head. */
    int64_t wanted = hk_cpu_tasks_wanted(hardware, job->node->op->flops(job->node), 4);
    int64_t span = hk_round_up(
        p.is_gradient ? p.queries : hk_ceil_div(p.queries, hk_ceil_div(wanted, p.all_heads)), panel);

    hk_cl_builder *builder =
        hk_cl_begin_attention(job, job->kernel->name, kernel_cpu_attention, hardware->vector_width);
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

static const hk_cl_kernel kernels[] = {
    {.name = "attention", .op = &hk_op_attention, .traits = HK_CL_ATTENTION_TRAITS, .emit = emit},
    {.name = "attention_grad", .op = &hk_op_attention_grad, .traits = HK_CL_ATTENTION_TRAITS, .emit = emit},
    {.name = "attention_grad",
     .op = &hk_cl_op_joined_attention_grad,
     .traits = HK_CL_ATTENTION_TRAITS,
     .emit = emit},
    {0},
};

const hk_cl_kernel_group hk_cl_attention_group = {.kernels = kernels};
