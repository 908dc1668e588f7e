/* The matmul. */
#include "core/ops/matmul.h"
#include "device/opencl/cpu/groups.h"
#include "device/opencl/cpu/product.h"
#include "kernels/cpu/matmul.cl.h"

/* The kernel follows the strides of this many batch dimensions. */
#define STRIDED_BATCH_RANK 2

static bool accepts(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    if (hk_cpu_is_baseline(hk_cpu_tuned(target, node))) return false;
    if (node->shape.rank - 2 > STRIDED_BATCH_RANK) traits->inputs[0] = traits->inputs[1] = HK_ROW_MAJOR;
    return true;
}

/* Matrix i of an operand starts at i / INNER_BATCH * outer + i % INNER_BATCH * inner. */
static void declare_batch(const hk_cl_job *job, hk_cl_builder *builder, int index,
                          const char *const names[2]) {
    const husk_tensor *operand = job->node->inputs[index];
    const int64_t *strides = hk_cl_layout(job, operand)->strides;
    int rank = operand->shape.rank;
    int64_t inner = rank > 2 ? strides[rank - 3] : 0, outer = rank > 3 ? strides[rank - 4] : 0;
    if (rank - 2 > STRIDED_BATCH_RANK) {
        inner = hk_shape_product(operand->shape, rank - 2, rank);
        outer = hk_shape_product(operand->shape, rank - 3, rank);
    }
    hk_cpu_declare_stride(job, builder, names[0], operand, outer);
    hk_cpu_declare_stride(job, builder, names[1], operand, inner);
}

static husk_status emit(const hk_cl_job *job) {
    const hk_cl_hardware *hardware = job->target->hardware;
    int rank = job->node->shape.rank;
    const husk_tensor *a = job->node->inputs[0];
    const int64_t *a_strides = hk_cl_layout(job, a)->strides,
                  *b_strides = hk_cl_layout(job, job->node->inputs[1])->strides;
    hk_gemm_sizes sizes = hk_gemm_sizes_of(job->node, false);
    hk_cpu_product p = {sizes.batches.nominal, sizes.rows.nominal, sizes.columns.nominal, sizes.depth.nominal,
                        .copies_rows = a_strides[rank - 1] != 1};
    /* A vector cannot be wider than the real row. */
    hk_cpu_extent extent = {p.rows, p.columns, hk_cpu_width(hardware, sizes.columns.real)};
    hk_cpu_blocking b = hk_cpu_blocking_for(
        hardware, p, hk_cpu_tile_for(hardware, extent, hk_cpu_tuned(job->target, job->node)));

    hk_cl_builder *builder = hk_cpu_begin_product(job, kernel_cpu_matmul, p, b);
    hk_cl_index(builder, "ROWS", sizes.rows.real);
    hk_cl_index(builder, "DEPTH", sizes.depth.real);
    hk_size inner = rank > 2 ? hk_dim(job->node, rank - 3) : hk_fixed_size(1);
    (hk_is_unit(inner) ? hk_cl_size : hk_cl_index)(builder, "INNER_BATCH", inner.real);
    declare_batch(job, builder, 0, (const char *const[]){"A_OUTER", "A_INNER"});
    declare_batch(job, builder, 1, (const char *const[]){"B_OUTER", "B_INNER"});
    hk_cpu_declare_stride(job, builder, "A_ROW", a, a_strides[rank - 2]);
    hk_cpu_declare_stride(job, builder, "A_STEP", a, a_strides[rank - 1]);
    hk_cpu_declare_columns(builder, b_strides[rank - 2], b_strides[rank - 1]);
    return hk_cpu_launch_product(job, builder, b, sizes.batches.real * hk_ceil_div(sizes.rows.real, b.rows),
                                 sizes.depth.real);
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
