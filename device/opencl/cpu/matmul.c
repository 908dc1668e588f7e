/* The matmul. */
#include "core/ops/matmul.h"
#include "device/opencl/cpu/groups.h"
#include "device/opencl/cpu/tile.h"
#include "kernels/cpu/matmul.cl.h"

/* The most that one task takes. Only a sum of one depth block lets a worker keep its panels. */
#define DEPTH_BLOCK 256
#define LONGEST_KEPT_DEPTH 1024
#define BLOCK_ROWS 256
/* The steps of a tile between two requests for memory, and the least work that repays them. */
#define SECTION 32
#define LEAST_REQUESTING_FLOPS 16e6
#define LINE_FLOATS 16
/* The kernel follows the strides of this many batch dimensions. */
#define STRIDED_BATCH_RANK 2

typedef struct matmul_shape {
    int64_t matrices, rows, columns, depth;
} matmul_shape;

typedef struct block {
    int64_t rows, panels, depth;
} block;

static bool accepts(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    if (hk_cpu_is_baseline(hk_cpu_tuned(target, node))) return false;
    if (node->shape.rank - 2 > STRIDED_BATCH_RANK) traits->inputs[0] = traits->inputs[1] = HK_ROW_MAJOR;
    return true;
}

static double flops_of(matmul_shape p) {
    return 2.0 * (double)(p.matrices * p.rows * p.columns) * (double)p.depth;
}

/* Processors with wider vectors have larger second-level caches. */
static int64_t kept_floats(const hk_cl_hardware *hardware) {
    return (int64_t)hardware->vector_width * 10 * 1024;
}

/* For many rows: a worker packs a wide strip of panels once, and takes short blocks of rows along it. */
static block along_kept_panels(const hk_cl_hardware *hardware, matmul_shape p, hk_cpu_tile tile) {
    int64_t panels = hk_cpu_panels(tile, p.columns);
    block b = {.panels =
                   hk_cpu_block(panels, kept_floats(hardware) / (p.depth * hk_cpu_panel_floats(tile)), 1),
               .depth = p.depth};
    int64_t cuts = hk_ceil_div(hk_cpu_tasks_wanted(hardware, flops_of(p), 16), hk_ceil_div(panels, b.panels));
    b.rows = hk_round_up(hk_ceil_div(p.rows, cuts), tile.rows);
    return b;
}

/* Blocks as large as the cache allows, cut until every core has its share. A task packs its own columns, so
 * rows are cut last. */
static block block_for(const hk_cl_hardware *hardware, matmul_shape p, hk_cpu_tile tile, bool copies_rows) {
    if (!copies_rows && p.matrices == 1 && p.depth <= LONGEST_KEPT_DEPTH &&
        p.rows >= (int64_t)hardware->compute_units * BLOCK_ROWS)
        return along_kept_panels(hardware, p, tile);
    int64_t wanted = hk_cpu_tasks_wanted(hardware, flops_of(p), 2), panels = hk_cpu_panels(tile, p.columns);
    int64_t panel_floats = hk_cpu_panel_floats(tile);
    /* Copied rows share the first-level cache with the panel. */
    int64_t depth = hk_cpu_block(p.depth, copies_rows ? DEPTH_BLOCK / 2 : DEPTH_BLOCK, tile.width);
    block b = {.rows = hk_cpu_block(p.rows, BLOCK_ROWS, tile.rows),
               .panels = hk_cpu_block(
                   panels, HK_CPU_BLOCK_FLOATS / (hk_max(depth, DEPTH_BLOCK / 2) * panel_floats), 1),
               .depth = depth};
    for (;;) {
        int64_t row_blocks = hk_ceil_div(p.rows, b.rows);
        int64_t tasks = p.matrices * row_blocks * hk_ceil_div(panels, b.panels);
        if (tasks >= wanted && (wanted < hardware->compute_units || hk_cpu_is_balanced(hardware, tasks)))
            return b;
        if (b.panels > 1 && (copies_rows ? 1 : 2) * b.panels * panel_floats >= b.rows)
            b.panels = hk_cpu_block(panels, b.panels - 1, 1);
        else if (b.rows > 4 * tile.rows)
            b.rows = hk_cpu_block(p.rows, b.rows - tile.rows, tile.rows);
        else
            return b;
    }
}

/* Spreads the lines of the next rows and of the next panels over the sections that come before them. */
static void declare_requests(hk_cl_builder *builder, hk_cpu_tile tile, block b,
                             const hk_cl_coordinates *coordinates) {
    int64_t sections = hk_ceil_div(b.depth, SECTION), row_tiles = b.rows / tile.rows;
    hk_cl_define(builder, "SECTION", SECTION);
    hk_cl_index(builder, "A_LINES",
                hk_ceil_div(tile.rows * hk_ceil_div(b.depth, LINE_FLOATS), b.panels * sections));
    hk_cl_index(builder, "B_LINES",
                hk_ceil_div(b.depth * hk_cpu_panel_floats(tile), LINE_FLOATS * row_tiles * sections));
    hk_cl_epilogue_prefetch(builder, "request_result", coordinates);
}

/* A stride or count of 0 or 1 spares whole loops. Any other is an argument, so that layers share programs. */
static void declare_size(hk_cl_builder *builder, const char *name, hk_size size) {
    if (!hk_is_open(size) && (size.real == 0 || size.real == 1))
        hk_cl_size(builder, name, size.real);
    else
        hk_cl_index(builder, name, size.real);
}

/* Matrix i of an operand starts at i / INNER_BATCH * outer + i % INNER_BATCH * inner. */
static void declare_operand(const hk_cl_job *job, hk_cl_builder *builder, int index,
                            const char *const names[5]) {
    const husk_tensor *operand = job->node->inputs[index];
    const int64_t *strides = hk_cl_layout(job, operand)->strides;
    int rank = operand->shape.rank;
    int64_t inner = rank > 2 ? strides[rank - 3] : 0, outer = rank > 3 ? strides[rank - 4] : 0;
    if (rank - 2 > STRIDED_BATCH_RANK) {
        inner = hk_shape_product(operand->shape, rank - 2, rank);
        outer = hk_shape_product(operand->shape, rank - 3, rank);
    }
    hk_cl_reads(builder, names[0], operand);
    const int64_t values[] = {outer, inner, strides[rank - 2], strides[rank - 1]};
    for (int i = 0; i < HK_COUNT(values); i++)
        declare_size(builder, names[1 + i], hk_stride_size(job->schedule, operand, values[i]));
}

static husk_status emit(const hk_cl_job *job) {
    const hk_cl_hardware *hardware = job->target->hardware;
    int rank = job->node->shape.rank;
    hk_gemm_sizes sizes = hk_gemm_sizes_of(job->node, false);
    matmul_shape p = {sizes.batches.nominal, sizes.rows.nominal, sizes.columns.nominal, sizes.depth.nominal};
    /* A vector cannot be wider than the real row. */
    hk_cpu_extent extent = {p.rows, p.columns, hk_cpu_width(hardware, sizes.columns.real)};
    hk_cpu_tile tile = hk_cpu_tile_for(hardware, extent, hk_cpu_tuned(job->target, job->node));
    bool copies_rows = hk_cl_layout(job, job->node->inputs[0])->strides[rank - 1] != 1;
    bool requests = flops_of(p) >= LEAST_REQUESTING_FLOPS;
    block b = block_for(hardware, p, tile, copies_rows);

    hk_cl_coordinates coordinates = {3, {rank - 2, 1, 1}, {{0}, {rank - 2}, {rank - 1}}};
    for (int i = 0; i < rank - 2; i++) coordinates.axes[0][i] = i;

    hk_cl_builder *builder = hk_cpu_begin(job, job->kernel->name, kernel_cpu_matmul, tile);
    hk_cl_tracks_open_sizes(builder);
    hk_cl_take_any_strides(builder);
    hk_cl_define(builder, "COPIES_ROWS", copies_rows);
    hk_cl_define(builder, "REQUESTS", requests);
    hk_cl_index(builder, "DEPTH_BLOCK", b.depth);
    hk_cl_index(builder, "ROWS", sizes.rows.real);
    hk_cl_index(builder, "COLUMNS", sizes.columns.real);
    hk_cl_index(builder, "DEPTH", sizes.depth.real);
    declare_size(builder, "INNER_BATCH", rank > 2 ? hk_dim(job->node, rank - 3) : hk_fixed_size(1));
    hk_cl_index(builder, "BLOCK_ROWS", b.rows);
    hk_cl_index(builder, "BLOCK_PANELS", b.panels);
    declare_operand(job, builder, 0, (const char *const[]){"a", "A_OUTER", "A_INNER", "A_ROW", "A_STEP"});
    declare_operand(job, builder, 1, (const char *const[]){"b", "B_OUTER", "B_INNER", "B_STEP", "B_COLUMN"});
    hk_cl_epilogue(builder, "epilogue", &coordinates, (int)tile.width);
    if (requests) declare_requests(builder, tile, b, &coordinates);
    int64_t block_columns = b.panels * hk_cpu_panel_floats(tile);
    int64_t tasks = sizes.batches.real * hk_ceil_div(sizes.rows.real, b.rows) *
                    hk_ceil_div(sizes.columns.real, block_columns);
    int64_t total_rows = sizes.depth.real > b.depth ? b.rows : tile.rows;
    return hk_cpu_launch(job, builder, tasks,
                         (b.depth + 1 + total_rows) * block_columns + tile.rows * tile.width * b.depth);
}

static const hk_cl_kernel kernels[] = {
    {"cpu_matmul",
     &hk_op_matmul,
     HK_CL_CPU,
     true,
     {.inputs = {HK_STRIDED, HK_STRIDED}, .epilogue = true},
     accepts,
     emit},
    {0},
};

const hk_cl_kernel_group hk_cpu_matmul_group = {.kernels = kernels};
