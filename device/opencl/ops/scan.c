/* Kernels that walk a whole axis: sorting, running sums, softmax and L2 normalization. */
#include "core/ops/scan.h"

#include "core/ops/axes.h"
#include "device/opencl/codegen/builder.h"
#include "device/opencl/codegen/kernel.h"
#include "device/opencl/ops/spans.h"
#include "kernels/ops/cumsum.cl.h"
#include "kernels/ops/softmax.cl.h"
#include "kernels/ops/top_k.cl.h"

static bool is_cpu_family(const hk_cl_target *target) {
    return target->hardware->family == HK_CL_CPU;
}

/* --- Top k -------------------------------------------------------------------------------------------- */

#define COUNTED_RUN 16
/* The largest k that a work-item keeps in registers, and the runs that it selects from. */
#define MOST_KEPT 16
#define CPU_SELECTED_RUN 16384
#define GPU_SELECTED_RUN 512

/* Sorted runs that each cover `span` elements of a lane. */
typedef struct sorted_runs {
    int64_t span, entries, capacity;
    hk_cl_scratch keys, positions;
} sorted_runs;

/* Takes over the memory of `spare` if that is large enough. The last pass writes the result instead. */
static sorted_runs new_runs(const hk_cl_job *job, hk_lanes lanes, int64_t span, sorted_runs spare) {
    int64_t kept = hk_min(span, ((const hk_top_k_attrs *)job->node->attrs)->k);
    int64_t full_runs = lanes.length / span;
    int64_t lane_entries = full_runs * kept + hk_min(kept, lanes.length % span);
    sorted_runs runs = spare;
    runs.span = span;
    runs.entries = span >= lanes.length ? 1 : lanes.outer * lanes.inner * lane_entries;
    if (runs.entries <= runs.capacity) return runs;
    runs.capacity = runs.entries;
    runs.keys = hk_cl_scratch_new(job, HUSK_I64, runs.capacity);
    runs.positions = hk_cl_scratch_new(job, HUSK_I64, runs.capacity);
    return runs;
}

static hk_cl_builder *begin_pass(const hk_cl_job *job, hk_lanes lanes, bool first, sorted_runs to) {
    hk_cl_builder *builder = hk_cl_begin(job, first ? "top_k_runs" : "top_k_merge", kernel_ops_top_k);
    if (!first) hk_cl_specialize(builder, false);
    hk_cl_define(builder, "FIRST_PASS", first);
    hk_cl_size(builder, "LENGTH", lanes.length);
    hk_cl_size(builder, "INNER", lanes.inner);
    hk_cl_size(builder, "K", ((const hk_top_k_attrs *)job->node->attrs)->k);
    hk_cl_uses(builder, "new_keys", to.keys);
    hk_cl_uses(builder, "new_positions", to.positions);
    hk_cl_writes(builder, "result", job->node);
    return builder;
}

static husk_status emit_top_k(const hk_cl_job *job) {
    const hk_top_k_attrs *attrs = job->node->attrs;
    const husk_tensor *x = job->node->inputs[0];
    hk_lanes lanes = hk_lanes_of(x->shape, attrs->axis);
    hk_cl_coordinates coordinates = hk_cl_coordinates_around(x->shape.rank, attrs->axis, 1);

    bool selects = attrs->k <= MOST_KEPT;
    int64_t span = !selects ? COUNTED_RUN : is_cpu_family(job->target) ? CPU_SELECTED_RUN : GPU_SELECTED_RUN;
    sorted_runs spare = {0}, runs = new_runs(job, lanes, span, spare);
    hk_cl_builder *builder = begin_pass(job, lanes, true, runs);
    hk_cl_define(builder, "SPAN", span);
    hk_cl_define(builder, "KEPT", selects ? attrs->k : 0);
    hk_cl_define(builder, "IS_FLOAT", hk_is_float(x->dtype));
    hk_cl_size(builder, "SMALLEST", attrs->smallest != 0);
    hk_cl_loader(builder, "get", x, &coordinates, 1);
    int64_t items = selects ? lanes.outer * lanes.inner * hk_ceil_div(lanes.length, span) : hk_count(x);
    HK_TRY(hk_cl_launch_items(builder, items, 4 * hk_min(span, lanes.length)));

    /* Merging more runs at once saves launches, and costs searches. */
    int64_t ways = is_cpu_family(job->target) ? 2 : 8;
    while (runs.span < lanes.length) {
        sorted_runs merged = new_runs(job, lanes, runs.span * ways, spare);
        builder = begin_pass(job, lanes, false, merged);
        hk_cl_define(builder, "WAYS", ways);
        hk_cl_size(builder, "SPAN", runs.span);
        hk_cl_size(builder, "COVERED", hk_min(merged.span, lanes.length));
        hk_cl_uses(builder, "keys", runs.keys);
        hk_cl_uses(builder, "positions", runs.positions);
        HK_TRY(hk_cl_launch_items(builder, runs.entries, 32 * ways));
        spare = runs;
        runs = merged;
    }
    return HUSK_OK;
}

/* --- Running sums ------------------------------------------------------------------------------------- */

#define CHUNK 128
/* Neighbouring work-items of a GPU must read neighbouring memory, which repays further launches from this
 * size on.
 */
#define SHORT_CHUNK 4
#define SHORT_CHUNK_ELEMENTS (1 << 20)
#define MAX_LEVELS 24 /* SHORT_CHUNK to this power reaches HK_MAX_ELEMENTS */

/* Level 0 is the tensor itself, and each further one holds the totals of the chunks below it. */
typedef struct level {
    hk_lanes lanes;
    hk_cl_scratch terms, sums;
} level;

static int64_t chunk_of(const hk_cl_job *job, hk_lanes lanes) {
    bool is_short =
        !is_cpu_family(job->target) && lanes.inner == 1 && lanes.outer * lanes.length >= SHORT_CHUNK_ELEMENTS;
    return is_short ? SHORT_CHUNK : CHUNK;
}

static husk_status launch_level(const hk_cl_job *job, const level *levels, int index, bool totals) {
    hk_lanes lanes = levels[index].lanes;
    int64_t chunk = chunk_of(job, lanes);
    hk_cl_builder *builder = hk_cl_begin(job, totals ? "cumsum_totals" : "cumsum", kernel_ops_cumsum);
    if (index > 0) hk_cl_specialize(builder, false);
    hk_cl_define(builder, "TOTALS", totals);
    hk_cl_define(builder, "IS_FLOAT", hk_is_float(job->node->dtype));
    hk_cl_define(builder, "CHUNK", chunk);
    hk_cl_size(builder, "LENGTH", lanes.length);
    hk_cl_size(builder, "INNER", lanes.inner);
    if (index == 0)
        hk_cl_reads(builder, "x", job->node->inputs[0]);
    else
        hk_cl_uses(builder, "x", levels[index].terms);
    if (index == 0 && !totals)
        hk_cl_writes(builder, "y", job->node);
    else
        hk_cl_uses(builder, "y", totals ? levels[index + 1].terms : levels[index].sums);
    if (!totals) hk_cl_uses(builder, "before", levels[index + 1].sums);
    int64_t items = lanes.outer * hk_ceil_div(lanes.length, chunk) * lanes.inner;
    return hk_cl_launch_items(builder, items, 4 * hk_min(lanes.length, chunk));
}

static husk_status emit_cumsum(const hk_cl_job *job) {
    const husk_tensor *node = job->node;
    level levels[MAX_LEVELS + 1] = {
        {.lanes = hk_lanes_of(node->shape, ((const hk_cumsum_attrs *)node->attrs)->axis)}};
    int top = 0;
    for (;; top++) {
        level *above = &levels[top + 1];
        above->lanes = levels[top].lanes;
        above->lanes.length = hk_ceil_div(above->lanes.length, chunk_of(job, above->lanes));
        /* A single chunk starts from zero, and reads nothing of the level above. */
        int64_t count =
            above->lanes.length == 1 ? 1 : above->lanes.outer * above->lanes.length * above->lanes.inner;
        above->sums = hk_cl_scratch_new(job, node->dtype, count);
        if (above->lanes.length == 1) break;
        above->terms = hk_cl_scratch_new(job, node->dtype, count);
        HK_TRY(launch_level(job, levels, top, true));
    }
    for (; top >= 0; top--) HK_TRY(launch_level(job, levels, top, false));
    return HUSK_OK;
}

/* --- Softmax and L2 normalization --------------------------------------------------------------------- */

/* Longer rows leave the caches between passes, and may be too few to fill the device. */
#define MAX_COLUMNS 16384

static bool has_softmax_rows(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    (void)target, (void)traits;
    hk_lanes lanes = hk_lanes_of(node->shape, ((const hk_softmax_attrs *)node->attrs)->axis);
    return lanes.inner == 1 && lanes.length <= MAX_COLUMNS;
}

static husk_status emit_softmax(const hk_cl_job *job) {
    static const char *const names[] = {
        [HK_SOFTMAX] = "softmax", [HK_LOG_SOFTMAX] = "log_softmax", [HK_L2_NORMALIZE] = "l2_normalize"};
    const husk_tensor *node = job->node;
    const hk_softmax_attrs *attrs = node->attrs;
    hk_cl_builder *builder = hk_cl_begin(job, names[attrs->kind], kernel_ops_softmax);
    hk_cl_define(builder, "KIND", attrs->kind);
    hk_cl_float(builder, "epsilon", (float)attrs->epsilon);
    return hk_cl_launch_rows(job, builder, (int)attrs->axis);
}

static husk_tensor *unfuse_other_axes(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    (void)original;
    if (node->op != &hk_op_softmax || hk_cl_has_kernel(hk_rewriter_context(rewriter), node)) return node;
    return hk_softmax_unfused(node);
}

static const hk_cl_kernel kernels[] = {
    {.name = "top_k", .op = &hk_op_top_k, .traits = {.inputs = {HK_STRIDED}}, .emit = emit_top_k},
    {.name = "cumsum", .op = &hk_op_cumsum, .emit = emit_cumsum},
    {.name = "softmax_rows",
     .op = &hk_op_softmax,
     .tuned = true,
     .traits = {.inputs = {HK_STRIDED}, .epilogue = true},
     .accepts = has_softmax_rows,
     .emit = emit_softmax},
    {0},
};

const hk_cl_kernel_group hk_cl_scan_group = {.kernels = kernels, .rewrite = unfuse_other_axes};
