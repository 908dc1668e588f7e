/* The matrix product. */
#include "core/ops/matmul.h"
#include "device/opencl/cpu/groups.h"
#include "device/opencl/cpu/tile.h"
#include "kernels/cpu/matmul.cl.h"

#define DEPTH_BLOCK 256
#define BLOCK_ROWS 256
#define BLOCK_COLUMNS 128
/* The kernel follows the strides of this many batch dimensions. */
#define STRIDED_BATCH_RANK 2

typedef struct product {
    int64_t matrices, rows, columns, depth;
} product;

typedef struct block {
    int64_t rows, panels, count;
} block;

static bool accepts(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    if (hk_cpu_is_baseline(hk_cpu_tuned(target, node))) return false;
    if (node->shape.rank - 2 > STRIDED_BATCH_RANK) traits->inputs[0] = traits->inputs[1] = HK_ROW_MAJOR;
    return true;
}

/* Blocks as large as the cache allows, halved until every core has work. A task packs its own columns, so
 * rows are cut last. */
static block block_for(const hk_cl_hardware *hardware, product p, hk_cpu_tile tile) {
    double flops = 2.0 * (double)(p.matrices * p.rows * p.columns) * (double)p.depth;
    int64_t wanted = hk_cpu_tasks_wanted(hardware, flops, 4), panels = hk_cpu_panels(tile, p.columns);
    int64_t panel_floats = hk_cpu_panel_floats(tile);
    block b = {
        .rows = hk_cpu_block(p.rows, BLOCK_ROWS, tile.rows),
        .panels = hk_cpu_block(
            panels, (p.depth <= DEPTH_BLOCK / 2 ? 2 * BLOCK_COLUMNS : BLOCK_COLUMNS) / panel_floats, 1)};
    for (;;) {
        b.count = p.matrices * hk_ceil_div(p.rows, b.rows) * hk_ceil_div(panels, b.panels);
        if (b.count >= wanted) return b;
        if (b.panels > 1 && 2 * b.panels * panel_floats >= b.rows)
            b.panels = hk_ceil_div(b.panels, 2);
        else if (b.rows > 4 * tile.rows)
            b.rows = hk_round_up(b.rows / 2, tile.rows);
        else
            return b;
    }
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
    hk_cl_size(builder, names[1], outer);
    hk_cl_size(builder, names[2], inner);
    hk_cl_size(builder, names[3], strides[rank - 2]);
    hk_cl_size(builder, names[4], strides[rank - 1]);
}

static husk_status emit(const hk_cl_job *job) {
    const hk_cl_hardware *hardware = job->target->hardware;
    husk_shape shape = job->node->shape;
    int rank = shape.rank;
    product p = {hk_shape_product(shape, 0, rank - 2), shape.dims[rank - 2], shape.dims[rank - 1],
                 job->node->inputs[0]->shape.dims[rank - 1]};
    hk_cpu_tile tile = hk_cpu_tile_for(hardware, hk_cpu_extent_of(hardware, p.rows, p.columns),
                                       hk_cpu_tuned(job->target, job->node));
    block b = block_for(hardware, p, tile);

    hk_cl_coordinates coordinates = {3, {rank - 2, 1, 1}, {{0}, {rank - 2}, {rank - 1}}};
    for (int i = 0; i < rank - 2; i++) coordinates.axes[0][i] = i;

    hk_cl_builder *builder = hk_cpu_begin(job, job->kernel->name, kernel_cpu_matmul, tile);
    hk_cl_define(builder, "DEPTH_BLOCK", DEPTH_BLOCK);
    hk_cl_size(builder, "ROWS", p.rows);
    hk_cl_size(builder, "COLUMNS", p.columns);
    hk_cl_size(builder, "DEPTH", p.depth);
    hk_cl_size(builder, "INNER_BATCH", rank > 2 ? shape.dims[rank - 3] : 1);
    hk_cl_size(builder, "BLOCK_ROWS", b.rows);
    hk_cl_size(builder, "BLOCK_PANELS", b.panels);
    declare_operand(job, builder, 0, (const char *const[]){"a", "A_OUTER", "A_INNER", "A_ROW", "A_STEP"});
    declare_operand(job, builder, 1, (const char *const[]){"b", "B_OUTER", "B_INNER", "B_STEP", "B_COLUMN"});
    hk_cl_epilogue(builder, "epilogue", &coordinates, (int)tile.width);
    int64_t block_columns = b.panels * hk_cpu_panel_floats(tile);
    return hk_cpu_launch(job, builder, b.count,
                         (DEPTH_BLOCK + 1 + b.rows) * block_columns + tile.rows * tile.width * DEPTH_BLOCK);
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
