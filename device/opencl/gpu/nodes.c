/* The gpu family's ops for GEMMs, and the nodes that add up a split-K one. */
#include "core/ops/experts.h"
#include "core/ops/reduce.h"
#include "device/opencl/gpu/gemm.h"
#include "husk/shape.h"

static double real_flops(const husk_tensor *node) {
    const hk_gpu_attrs *attrs = node->attrs;
    if (attrs->grouping == HK_GPU_GROUPED_ROWS) return hk_grouped_linear_flops(node);
    const hk_size sizes[] = {attrs->sizes.batches, attrs->sizes.rows, attrs->sizes.columns,
                             attrs->sizes.depth};
    double flops = hk_gemm_flops(&attrs->problem);
    for (int i = 0; i < HK_COUNT(sizes); i++) flops *= (double)sizes[i].real / (double)sizes[i].nominal;
    return flops;
}

#define GEMM_OP(name_)                                                                                       \
    {                                                                                                        \
        .name = (name_), .op_class = HK_KERNEL, .input_count = HK_ANY_INPUTS,                                \
        .attr_bytes = sizeof(hk_gpu_attrs), .given_type = true, .flops = real_flops                          \
    }

const hk_op hk_gpu_op_gemm = GEMM_OP("gpu_gemm");
const hk_op hk_gpu_op_depthwise = GEMM_OP("gpu_depthwise");
const hk_op hk_gpu_op_pool_tap = {.name = "gpu_pool_tap",
                                  .op_class = HK_EXTRA_OUTPUT,
                                  .output_index = 1,
                                  .input_count = 3,
                                  .given_type = true};

const hk_op hk_gpu_op_operand_sums = {.name = "gpu_operand_sums",
                                      .op_class = HK_EXTRA_OUTPUT,
                                      .output_index = 2,
                                      .input_count = 3,
                                      .attr_bytes = sizeof(int64_t),
                                      .given_type = true};

husk_tensor *hk_gpu_multiply(const hk_op *op, const hk_gpu_attrs *attrs, husk_tensor *const *inputs,
                             const husk_tensor *result) {
    hk_node_spec spec = {.op = op,
                         .input_count = attrs->grouping ? 3 : 2,
                         .inputs = inputs,
                         .attrs = attrs,
                         .dtype = HUSK_F32,
                         .shape = result->shape,
                         .open_dims = result->open_dims};
    if (attrs->tiling.splits == 1) return hk_node_new(&spec);

    /* Each split's result is a matrix, or images with the channels last. */
    bool is_matmul = attrs->problem.kind == HK_GEMM_MATMUL;
    hk_size dims[HUSK_MAX_RANK] = {hk_fixed_size(attrs->tiling.splits)};
    if (is_matmul) {
        dims[1] = hk_size_times(attrs->sizes.batches, attrs->sizes.rows);
        dims[2] = attrs->sizes.columns;
    } else {
        for (int i = 0; i < 4; i++) dims[1 + i] = hk_dim(result, hk_order_channels_last(4).axes[i]);
    }
    spec.shape.rank = is_matmul ? 3 : 5;
    for (int i = 0; i < spec.shape.rank; i++) spec.shape.dims[i] = dims[i].real;
    spec.open_dims = dims;
    husk_tensor *splits = hk_node_new(&spec);
    if (!is_matmul) splits = husk_permute(splits, HUSK_AXES(0, 1, 4, 2, 3));
    return husk_reshape(hk_reduce(splits, HK_REDUCE_SUM, 1, false), result->shape);
}
