/* Launches for fusion groups with reductions: how the work is split, and the generated accumulators.
 *
 * If the innermost dimension is kept, vectors hold neighbouring results and the coordinates are (outer kept,
 * reduced, inner kept). If it is reduced, they hold neighbouring terms, the coordinates are (kept, outer
 * reduced, inner reduced), and the lanes are folded at the end. A long reduction is cut into splits, which a
 * second phase merges in order. */
#include <stdio.h>

#include "core/ops/reduce.h"
#include "device/opencl/codegen/accumulator.h"
#include "device/opencl/codegen/tile_states.h"
#include "kernels/codegen/reduce.cl.h"
#include "kernels/codegen/reduce_cpu.cl.h"
#include "kernels/codegen/reduce_gpu.cl.h"

#define CPU_SPLIT_ELEMENTS 32768
#define CPU_TARGET_ITEMS 64
#define CPU_MAX_VECTORS 64
#define CPU_INTERLEAVE 4
/* Shorter pieces end before the processor follows them, and smaller tensors are in its cache. */
#define CPU_PIECE_ELEMENTS 2048
#define CPU_INTERLEAVED_ELEMENTS (1 << 18)
#define GPU_WIDTH 4
/* Of local memory, for the kernel's other variables and for the driver. */
#define GPU_RESERVED_BYTES 256
#define GPU_STEPS_PER_WORKER 4
/* A worker adds this many terms in less time than a second phase takes. */
#define GPU_MIN_SPLIT_STEPS 24
/* With more maps than this, arithmetic sets the pace, and more groups are needed to keep it busy. */
#define GPU_FEW_MAPS 8
#define GPU_LINE_FLOATS 32
/* The steps of a row that is too short to be worth sharing a cache line for. */
#define GPU_SHORT_ROW 16
/* Terms whose loads are in flight together. A block's first term is apart, so 8, 64 and the like come out
 * even. */
#define GPU_BATCH 7

typedef struct reduction_plan {
    const hk_cl_job *job;
    hk_cl_coordinates terms, results;
    bool along_lanes; /* the innermost dimension is reduced */
    hk_size extents[3];
    int width;
    int64_t splits;
    hk_cl_scratch partials;
    const hk_cl_tile_states *tiles; /* if the terms are the states that a kernel's tiles have left */

    int64_t vectors_per_item, outputs_per_item; /* cpu */
    int interleave;
    int group_size, workers; /* gpu: `workers` share one result */
    int64_t groups;          /* for one split */
} reduction_plan;

static void add_axis(hk_cl_coordinates *coordinates, int coordinate, int axis) {
    coordinates->axes[coordinate][coordinates->lengths[coordinate]++] = axis;
}

static void choose_coordinates(reduction_plan *plan) {
    const hk_fusion_group *fusion = plan->job->fusion;
    const hk_reduce_attrs *attrs = fusion->reductions.nodes[0]->attrs;
    int axes[HUSK_MAX_RANK], count = 0;
    for (int i = 0; i < fusion->domain.rank; i++) {
        if (!hk_is_unit(hk_dim(fusion->guide, fusion->order.axes[i]))) axes[count++] = fusion->order.axes[i];
    }
    plan->along_lanes = count > 0 && (attrs->axes >> axes[count - 1] & 1);
    int alike = 0;
    while (alike < count && (attrs->axes >> axes[count - 1 - alike] & 1) == plan->along_lanes) alike++;
    int inner = hk_cl_common_run(plan->job, axes + count - alike, alike);

    plan->terms = (hk_cl_coordinates){.count = 3};
    plan->results = (hk_cl_coordinates){.count = 2};
    bool keeps_dims = fusion->reductions.nodes[0]->shape.rank == fusion->domain.rank;
    for (int i = 0; i < count; i++) {
        bool reduced = attrs->axes >> axes[i] & 1, is_inner = i >= count - inner;
        add_axis(&plan->terms, is_inner ? 2 : reduced, axes[i]);
        int dropped = keeps_dims ? 0 : __builtin_popcountll((uint64_t)attrs->axes & ((1u << axes[i]) - 1));
        if (!reduced) add_axis(&plan->results, is_inner, axes[i] - dropped);
    }
    for (int c = 0; c < 3; c++) plan->extents[c] = hk_cl_extent(fusion->guide, &plan->terms, c);
}

static int result_width(const reduction_plan *plan) {
    return plan->along_lanes ? 1 : plan->width;
}

static int64_t state_bytes(const reduction_plan *plan) {
    return hk_cl_state_bytes(plan->job->fusion, result_width(plan));
}

static int64_t cpu_groups(const reduction_plan *plan, int64_t outer, int64_t inner) {
    int64_t across = plan->along_lanes ? 1 : hk_ceil_div(inner, plan->vectors_per_item * plan->width);
    return hk_ceil_div(outer, plan->outputs_per_item) * across;
}

/* Where vectors hold results, each vector counts as one. */
static int64_t output_count(const reduction_plan *plan, int64_t outer, int64_t inner) {
    return outer * (plan->along_lanes ? 1 : hk_ceil_div(inner, plan->width));
}

static int64_t real_output_count(const reduction_plan *plan) {
    return output_count(plan, plan->extents[0].real, plan->extents[2].real);
}

static void split_for_cpu(reduction_plan *plan) {
    int64_t outer = plan->extents[0].nominal, steps = plan->extents[1].nominal,
            inner = plan->extents[2].nominal;
    int native = plan->job->target->hardware->vector_width;
    int64_t item_elements;
    if (plan->along_lanes) {
        /* Two registers hide an addition's latency; a short row is not worth folding many lanes for. */
        plan->width = inner >= 256 ? 16 : inner >= 4 * native ? native : 1;
        item_elements = steps * inner;
        plan->outputs_per_item = hk_max(CPU_SPLIT_ELEMENTS / item_elements, 1);
    } else {
        plan->width = hk_cl_power_of_two(hk_min(plan->extents[2].grain, native));
        plan->vectors_per_item = hk_min(hk_ceil_div(inner, plan->width), CPU_MAX_VECTORS);
        item_elements = steps * plan->vectors_per_item * plan->width;
        plan->outputs_per_item = hk_max(CPU_SPLIT_ELEMENTS / item_elements, 1);
    }
    plan->splits = hk_max(
        hk_min(item_elements / CPU_SPLIT_ELEMENTS, CPU_TARGET_ITEMS / cpu_groups(plan, outer, inner)), 1);
    plan->group_size = 1;
    plan->groups = cpu_groups(plan, plan->extents[0].real, plan->extents[2].real);
    int64_t run =
        plan->along_lanes ? hk_min(inner, item_elements / plan->splits) : item_elements / plan->splits;
    bool is_long =
        run >= CPU_INTERLEAVE * CPU_PIECE_ELEMENTS && outer * steps * inner >= CPU_INTERLEAVED_ELEMENTS;
    plan->interleave = is_long ? CPU_INTERLEAVE : 1;
}

static void split_for_gpu(reduction_plan *plan) {
    const hk_cl_hardware *hardware = plan->job->target->hardware;
    plan->width = plan->tiles ? plan->tiles->width : plan->extents[2].grain % GPU_WIDTH == 0 ? GPU_WIDTH : 1;
    int64_t outputs = output_count(plan, plan->extents[0].nominal, plan->extents[2].nominal);
    int64_t steps =
        plan->extents[1].nominal * (plan->along_lanes ? plan->extents[2].nominal / plan->width : 1);
    plan->group_size = hk_cl_power_of_two(
        hk_min(hk_cl_group_size(hardware), (hardware->local_bytes - GPU_RESERVED_BYTES) / state_bytes(plan)));

    /* Neighbouring work-items read neighbouring memory: at least a cache line of results, or of terms. A
     * tile's state nearly fills one by itself. */
    int64_t line = plan->tiles ? 1 : GPU_LINE_FLOATS / plan->width,
            groups_a_unit = plan->job->fusion->maps.count > GPU_FEW_MAPS ? 6 : 2;
    int64_t target_groups = hk_max(groups_a_unit * hk_cl_cores(hardware), 256);
    int64_t workers = plan->along_lanes
                          ? hk_max(steps / 4, hk_min(steps, line))
                          : hk_min(plan->group_size / hk_cl_power_of_two(hk_min(2 * outputs - 1, line)),
                                   hk_max(steps / 2, 1));
    int64_t enough = hk_ceil_div(target_groups * plan->group_size, outputs);
    /* Where the results alone fill the device, more workers would only add merges. */
    int64_t for_row = steps <= GPU_SHORT_ROW ? hk_max(steps / 8, 1) : hk_max(steps / 8, hk_min(steps, line));
    workers = hk_min(workers, plan->along_lanes ? hk_max(for_row, 4 * enough) : 2 * enough - 1);
    plan->workers = hk_cl_power_of_two(hk_min(workers, plan->group_size));
    plan->groups = hk_ceil_div(real_output_count(plan) * plan->workers, plan->group_size);
    int64_t nominal_groups = hk_ceil_div(outputs * plan->workers, plan->group_size);
    plan->splits =
        hk_min(steps / ((int64_t)plan->workers * GPU_STEPS_PER_WORKER), target_groups / nominal_groups);
    if (plan->splits < 4 || steps < (int64_t)plan->workers * GPU_MIN_SPLIT_STEPS) plan->splits = 1;
}

/* `<action><width>(ARGS, c0, c1, c2, s)` computes the maps at one place, and starts or continues a block. */
static void emit_step(hk_cl_builder *builder, const reduction_plan *plan, int width, const char *action) {
    const hk_fusion_group *fusion = plan->job->fusion;
    char name[24], state[32];
    snprintf(name, sizeof name, "%s%d", action, width);
    snprintf(state, sizeof state, ", state%d *s", width);
    bool aligned = plan->job->target->hardware->family == HK_CL_GPU;
    hk_cl_function function;
    hk_cl_function_begin(&function, (hk_cl_walk){builder, fusion->guide, plan->terms, width, aligned}, "void",
                         name, state);
    hk_cl_function_compute(&function, &fusion->maps);
    hk_cl_emit_terms(&function, action);
    hk_cl_function_end(&function);
}

static void emit_accumulator(hk_cl_builder *builder, const reduction_plan *plan, int width) {
    hk_cl_emit_state(builder, width);
    emit_step(builder, plan, width, "start");
    emit_step(builder, plan, width, "add");
}

/* Whether the last group to end the first phase can see the others' splits, and so go on to the second. */
static bool last_group_merges(const hk_cl_hardware *hardware) {
    return hardware->family == HK_CL_CPU ? hardware->is_cpu : hardware->nvidia_sm > 0;
}

/* Both phases are one program. */
static husk_status launch_phase(const reduction_plan *plan, int phase) {
    const hk_cl_hardware *hardware = plan->job->target->hardware;
    bool cpu = hardware->family == HK_CL_CPU;
    hk_cl_builder *builder =
        hk_cl_begin(plan->job, "reduce", cpu ? kernel_codegen_reduce_cpu : kernel_codegen_reduce_gpu);
    if (!builder) return HUSK_ERR_MEMORY;
    /* Memory bounds these, so the batch norms and biases of all layers can share a program. */
    if (cpu && !plan->along_lanes && hk_reduces_to_channels(plan->job->fusion->reductions.nodes[0]))
        hk_cl_specialize(builder, false);
    hk_cl_tracks_open_sizes(builder);
    if (!cpu) hk_cl_promise_aligned(builder);
    hk_cl_define(builder, "WIDTH", plan->width);
    hk_cl_define(builder, "ALONG_LANES", plan->along_lanes);
    hk_cl_define(builder, "IN_SPLITS", plan->splits > 1);
    hk_text_printf(&builder->macros, "%s\n", kernel_codegen_reduce);
    hk_cl_open_size(builder, "OUTER", plan->extents[0]);
    hk_cl_open_size(builder, "STEPS", plan->extents[1]);
    hk_cl_open_size(builder, "INNER", plan->extents[2]);
    hk_cl_size(builder, "SPLITS", plan->splits);
    if (cpu) {
        hk_cl_define(builder, "LAST_MERGES", plan->splits > 1 && last_group_merges(hardware));
        hk_cl_define(builder, "INTERLEAVE", plan->interleave);
        hk_cl_size(builder, "OUTPUT_RUN", plan->outputs_per_item);
        hk_cl_size(builder, "VECTOR_RUN", plan->vectors_per_item);
        hk_cl_define(builder, "MAX_VECTOR_RUN",
                     builder->specialized ? hk_max(plan->vectors_per_item, 1) : CPU_MAX_VECTORS);
    } else {
        hk_cl_size(builder, "WORKERS", plan->workers);
        hk_cl_define(builder, "BATCH", hardware->is_cpu ? 1 : GPU_BATCH);
    }
    if (plan->splits > 1) {
        hk_cl_long(builder, "phase", phase);
        hk_cl_uses(builder, "partial_memory", plan->partials);
        if (last_group_merges(hardware)) hk_cl_counters(builder, "arrivals", (int)plan->groups);
    }
    if (!cpu) hk_cl_define(builder, "OF_STATES", plan->tiles != NULL);
    if (plan->tiles) {
        hk_cl_uses(builder, "tile_memory", plan->tiles->memory);
        hk_cl_emit_state(builder, plan->width);
    } else {
        emit_accumulator(builder, plan, plan->width);
    }
    if (plan->along_lanes && plan->width > 1) {
        if (cpu)
            emit_accumulator(builder, plan, 1);
        else
            hk_cl_emit_state(builder, 1);
    }
    if (plan->along_lanes) hk_cl_emit_lane_of(builder, plan->width);
    hk_cl_emit_finish(builder, &plan->results, result_width(plan));
    return hk_cl_launch(builder,
                        (hk_cl_grid){{plan->groups * (phase == 0 ? plan->splits : 1)}, {plan->group_size}});
}

static husk_status launch_phases(reduction_plan *plan) {
    const hk_cl_hardware *hardware = plan->job->target->hardware;
    if (hardware->family == HK_CL_CPU)
        split_for_cpu(plan);
    else
        split_for_gpu(plan);
    if (plan->splits == 1) return launch_phase(plan, 0);

    plan->partials =
        hk_cl_scratch_new(plan->job, HUSK_U8, real_output_count(plan) * plan->splits * state_bytes(plan));
    HK_TRY(launch_phase(plan, 0));
    return last_group_merges(hardware) ? HUSK_OK : launch_phase(plan, 1);
}

husk_status hk_cl_emit_reduce(const hk_cl_job *job) {
    reduction_plan plan = {.job = job};
    choose_coordinates(&plan);
    return launch_phases(&plan);
}

husk_status hk_cl_merge_tile_states(const hk_cl_job *job, const hk_cl_tile_states *tiles) {
    if (job->fusion->reductions.count == 0 || tiles->are_merged_by_kernel) return HUSK_OK;
    reduction_plan plan = {.job = job,
                           .results = hk_cl_channel_coordinates(job),
                           .extents = {hk_fixed_size(1), tiles->count, hk_dim(job->node, 1)},
                           .tiles = tiles};
    return launch_phases(&plan);
}
