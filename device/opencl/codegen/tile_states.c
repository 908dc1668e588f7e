#include "device/opencl/codegen/tile_states.h"

#include "device/opencl/codegen/accumulator.h"
#include "kernels/codegen/reduce.cl.h"

#define MOST_REDUCTIONS 4
/* A work-item merges this many states in less time than a launch takes. */
#define MOST_MERGES 16
/* Each group waits for its stores before it counts itself in, which delays any group that waits for its
 * place. */
#define MOST_GROUPS_A_UNIT 4

int hk_cl_room_for_reductions(const husk_tensor *node, int64_t local_bytes, int64_t group_size) {
    if (node->shape.rank != 4 || hk_is_open(hk_dim(node, 1))) return 0;
    int64_t vectors = local_bytes / group_size / (int64_t)sizeof(float[4]);
    return (int)hk_max(hk_min((vectors - 2) / 3, MOST_REDUCTIONS), 0);
}

hk_cl_coordinates hk_cl_channel_coordinates(const hk_cl_job *job) {
    bool keeps_dims = job->fusion->reductions.nodes[0]->shape.rank == 4;
    return (hk_cl_coordinates){2, {0, 1}, {{0}, {keeps_dims}}};
}

/* Only some devices are known to show one group's stores to another, and such a launch cannot be sliced. */
static bool last_group_can_merge(const hk_cl_job *job, const hk_cl_tile_states *tiles) {
    const hk_cl_hardware *hardware = job->target->hardware;
    double flops =
        job->node->op->flops(job->node) / (double)hk_count(job->node) * (double)hk_nominal_count(job->node);
    return (hardware->nvidia_sm > 0 || hardware->is_cpu) &&
           flops < hardware->unit_work * hardware->compute_units &&
           tiles->count.nominal * tiles->channel_tiles <= MOST_GROUPS_A_UNIT * hardware->compute_units &&
           tiles->count.nominal <= (int64_t)MOST_MERGES * (tiles->group_size / tiles->lanes);
}

static void declare_states(hk_cl_builder *builder, hk_cl_tile_states *tiles) {
    const hk_cl_job *job = builder->job;
    int64_t vectors = job->node->shape.dims[1] / tiles->width;
    tiles->memory = hk_cl_scratch_new(
        job, HUSK_U8, tiles->count.real * vectors * hk_cl_state_bytes(job->fusion, tiles->width));
    tiles->are_merged_by_kernel = last_group_can_merge(job, tiles);
    hk_cl_define(builder, "STATE_WIDTH", tiles->width);
    hk_cl_define(builder, "STATE_LANES", tiles->lanes);
    hk_cl_define(builder, "STATE_VECTORS", vectors);
    hk_cl_define(builder, "MERGES_STATES", tiles->are_merged_by_kernel);
    hk_cl_uses(builder, "tile_memory", tiles->memory);
    hk_text_printf(&builder->macros, "%s\n", kernel_codegen_reduce);
    if (tiles->are_merged_by_kernel) {
        hk_cl_open_size(builder, "STATE_TILES", tiles->count);
        hk_cl_counters(builder, "arrivals", (int)tiles->channel_tiles);
    }
    hk_cl_emit_state(builder, tiles->width);
    hk_text_printf(&builder->functions, "typedef state%d tile_state;\n", tiles->width);
    hk_cl_coordinates results = hk_cl_channel_coordinates(job);
    if (tiles->are_merged_by_kernel) hk_cl_emit_finish(builder, &results, tiles->width);
}

void hk_cl_reducing_epilogue(hk_cl_builder *builder, const hk_cl_coordinates *coordinates,
                             hk_cl_tile_states *tiles) {
    if (!builder) return;
    const hk_node_list *reductions = &builder->job->fusion->reductions;
    hk_text *out = &builder->functions;
    hk_cl_define(builder, "REDUCES", reductions->count > 0);
    if (reductions->count > 0)
        declare_states(builder, tiles);
    else
        hk_text_printf(out, "typedef struct {\n    float count;\n} tile_state;\n");

    hk_cl_function function;
    hk_cl_begin_epilogue(&function, builder, "epilogue", coordinates, tiles->width, ", tile_state *s");
    hk_cl_emit_terms(&function, "take");
    if (reductions->count > 0) hk_text_printf(out, "    s->count += 1.0f;\n");
    hk_cl_function_end(&function);
}
