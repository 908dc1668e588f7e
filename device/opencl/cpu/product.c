#include "device/opencl/cpu/product.h"

#include "core/base/blocks.h"

/* The most that one task takes. Only a sum of one depth block lets a worker keep its panels. */
#define DEPTH_BLOCK 256
#define LONGEST_KEPT_DEPTH 1024
#define BLOCK_ROWS 256
/* The steps of a tile between two requests for memory, and the least work that repays them. */
#define SECTION 32
#define LEAST_REQUESTING_FLOPS 16e6
#define LEAST_REQUESTING_DEPTH 96
#define LINE_FLOATS 16

static double flops_of(hk_cpu_product p) {
    return 2.0 * (double)(p.matrices * p.rows * p.columns) * (double)p.depth;
}

/* Processors with wider vectors have larger second-level caches. */
static int64_t kept_floats(const hk_cl_hardware *hardware) {
    return (int64_t)hardware->vector_width * 10 * 1024;
}

/* For many rows: a worker packs a wide strip of panels once, and takes short blocks of rows along it. */
static hk_cpu_blocking along_kept_panels(const hk_cl_hardware *hardware, hk_cpu_product p, hk_cpu_tile tile) {
    int64_t panels = hk_cpu_panels(tile, p.columns);
    hk_cpu_blocking b = {
        .tile = tile,
        .panels = hk_cpu_block(panels, kept_floats(hardware) / (p.depth * hk_cpu_panel_floats(tile)), 1),
        .depth = hk_round_up(p.depth, p.quantized ? HK_BLOCK_ELEMENTS : 1)};
    int64_t cuts = hk_ceil_div(hk_cpu_tasks_wanted(hardware, flops_of(p), 16), hk_ceil_div(panels, b.panels));
    b.rows = hk_round_up(hk_ceil_div(p.rows, cuts), tile.rows);
    return b;
}

/* Blocks as large as the cache allows, cut until every core has its share. A task packs its own columns, so
 * rows are cut last. */
hk_cpu_blocking hk_cpu_blocking_for(const hk_cl_hardware *hardware, hk_cpu_product p, hk_cpu_tile tile) {
    if (!p.copies_rows && p.matrices == 1 && p.run_rows == 0 && p.depth <= LONGEST_KEPT_DEPTH &&
        p.rows >= (int64_t)hardware->compute_units * BLOCK_ROWS)
        return along_kept_panels(hardware, p, tile);
    /* Where both operands are copied, smaller blocks cost more. */
    int64_t wanted = hk_cpu_tasks_wanted(hardware, flops_of(p), p.copies_rows ? 2 : 4),
            panels = hk_cpu_panels(tile, p.columns);
    int64_t panel_floats = hk_cpu_panel_floats(tile);
    /* Copied rows share the first-level cache with the panel. */
    int64_t depth = hk_cpu_block(p.depth, p.copies_rows ? DEPTH_BLOCK / 2 : DEPTH_BLOCK,
                                 p.quantized ? HK_BLOCK_ELEMENTS : tile.width);
    hk_cpu_blocking b = {
        .tile = tile,
        .rows = hk_cpu_block(p.rows, BLOCK_ROWS, tile.rows),
        .panels =
            hk_cpu_block(panels, HK_CPU_BLOCK_FLOATS / (hk_max(depth, DEPTH_BLOCK / 2) * panel_floats), 1),
        .depth = depth};
    for (;;) {
        int64_t row_blocks = hk_ceil_div(p.rows, b.rows);
        int64_t tasks = p.matrices * row_blocks * hk_ceil_div(panels, b.panels);
        if (tasks >= wanted && (wanted < hardware->compute_units || hk_cpu_is_balanced(hardware, tasks)))
            return b;
        if (b.panels > 1 && ((p.copies_rows ? 1 : 2) * b.panels * panel_floats >= b.rows || p.run_rows > 0))
            b.panels = hk_cpu_block(panels, b.panels - 1, 1);
        else if (b.rows > 4 * tile.rows)
            b.rows = hk_cpu_block(p.rows, b.rows - tile.rows, tile.rows);
        else
            return b;
    }
}

/* Spreads the lines of the next rows and of the next panels over the sections that come before them. */
static void declare_requests(hk_cl_builder *builder, hk_cpu_product p, hk_cpu_blocking b) {
    int64_t sections = hk_ceil_div(b.depth, SECTION);
    int64_t row_tiles = hk_ceil_div(p.run_rows > 0 ? hk_min(p.run_rows, b.rows) : b.rows, b.tile.rows);
    int64_t row_lines = hk_ceil_div(b.depth, LINE_FLOATS),
            column_lines = p.quantized ? row_lines / 3 + 1 : row_lines;
    hk_cl_define(builder, "SECTION", SECTION);
    hk_cl_index(builder, "A_LINES", hk_ceil_div(b.tile.rows * row_lines, b.panels * sections));
    hk_cl_index(builder, "B_LINES",
                hk_ceil_div(hk_cpu_panel_floats(b.tile) * column_lines, row_tiles * sections));
}

hk_cl_builder *hk_cpu_begin_product(const hk_cl_job *job, const char *source, hk_cpu_product p,
                                    hk_cpu_blocking b) {
    int rank = job->node->shape.rank;
    hk_cl_coordinates coordinates = {3, {rank - 2, 1, 1}, {{0}, {rank - 2}, {rank - 1}}};
    for (int i = 0; i < rank - 2; i++) coordinates.axes[0][i] = i;
    bool requests = flops_of(p) >= LEAST_REQUESTING_FLOPS && b.depth >= LEAST_REQUESTING_DEPTH;

    hk_cl_builder *builder = hk_cpu_begin(job, job->kernel->name, source, b.tile);
    hk_cl_tracks_open_sizes(builder);
    hk_cl_take_any_strides(builder);
    hk_cl_define(builder, "COPIES_ROWS", p.copies_rows);
    hk_cl_define(builder, "REQUESTS", requests);
    hk_cl_define(builder, "QUANTIZED", p.quantized);
    hk_cl_define(builder, "Q4", job->node->inputs[1]->dtype == HUSK_Q4_0);
    hk_cl_index(builder, "COLUMNS", job->node->shape.dims[rank - 1]);
    hk_cl_index(builder, "DEPTH_BLOCK", b.depth);
    hk_cl_index(builder, "BLOCK_ROWS", b.rows);
    hk_cl_index(builder, "BLOCK_PANELS", b.panels);
    hk_cl_reads(builder, "a", job->node->inputs[0]);
    hk_cl_reads(builder, "b", job->node->inputs[1]);
    hk_cl_epilogue(builder, "epilogue", &coordinates, (int)b.tile.width);
    if (requests) {
        declare_requests(builder, p, b);
        hk_cl_epilogue_prefetch(builder, "request_result", &coordinates);
    }
    return builder;
}

/* A stride of 0 or 1 spares whole loops. Any other is an argument, so that layers share programs. */
void hk_cpu_declare_stride(const hk_cl_job *job, hk_cl_builder *builder, const char *name,
                           const husk_tensor *operand, int64_t stride) {
    if (!hk_is_open(hk_stride_size(job->schedule, operand, stride)) && (stride == 0 || stride == 1))
        hk_cl_size(builder, name, stride);
    else
        hk_cl_index(builder, name, stride);
}

void hk_cpu_declare_columns(hk_cl_builder *builder, int64_t step, int64_t column) {
    hk_cl_define(builder, "B_PIECES", column == 1 ? 1 : step == 1 ? 2 : 0);
    hk_cl_index(builder, "B_STEP", step);
    hk_cl_index(builder, "B_COLUMN", column);
}

void hk_cpu_declare_transposed_weights(const hk_cl_job *job, hk_cl_builder *builder) {
    const husk_tensor *weights = job->node->inputs[1];
    int last = weights->shape.rank - 1;
    if (weights->dtype != HUSK_F32) {
        hk_cl_index(builder, "B_COLUMN",
                    (int64_t)husk_bytes_of(weights->dtype, HUSK_SHAPE(weights->shape.dims[last])));
        return;
    }
    const int64_t *strides = hk_cl_layout(job, weights)->strides;
    hk_cpu_declare_columns(builder, strides[last], strides[last - 1]);
}

husk_status hk_cpu_launch_product(const hk_cl_job *job, hk_cl_builder *builder, hk_cpu_blocking b,
                                  int64_t row_blocks, int64_t depth) {
    int64_t block_columns = b.panels * hk_cpu_panel_floats(b.tile),
            total_rows = depth > b.depth ? b.rows : b.tile.rows;
    int64_t tasks = row_blocks * hk_ceil_div(job->node->shape.dims[job->node->shape.rank - 1], block_columns);
    return hk_cpu_launch(job, builder, tasks,
                         (b.depth + 1 + total_rows) * block_columns + b.tile.rows * b.tile.width * b.depth);
}
