#include "device/opencl/gemm/problem.h"

#include "core/ops/matmul.h"
#include "core/ops/view.h"

/* Fetching, in accesses of up to 16 bytes, runs of elements that all start and end at multiples of `grain`.
 */
static hk_gemm_operand operand_with(int64_t bytes, bool along_k, int64_t grain) {
    return (hk_gemm_operand){bytes, along_k, hk_gcd(16 / bytes, grain)};
}

int64_t hk_gemm_tap_step(const hk_window *window, int axis) {
    return window->stride[axis] / hk_gcd(window->stride[axis], window->dilation[axis]);
}

bool hk_gemm_has_few_channels(const hk_gemm_problem *problem) {
    bool reads_x = problem->kind == HK_GEMM_CONV || problem->kind == HK_GEMM_WEIGHT_GRAD;
    return reads_x && problem->conv.c < 4;
}

husk_tensor *hk_gemm_operand_of(const husk_tensor *node, int side) {
    return node->inputs[node->op == &hk_op_conv_weight_grad ? 1 - side : side];
}

static hk_gemm_operand dense_operand(const hk_gemm_problem *problem, int side, int64_t bytes) {
    if (problem->kind == HK_GEMM_MATMUL) {
        bool along_k = problem->operands[side].along_k;
        return operand_with(bytes, along_k,
                            along_k     ? problem->depth
                            : side == 0 ? problem->rows
                                        : problem->columns);
    }
    int64_t channels = problem->conv.c / problem->conv.groups,
            filters = problem->conv.k / problem->conv.groups;
    bool few = hk_gemm_has_few_channels(problem);
    if (problem->kind == HK_GEMM_CONV)
        return side == 0 ? operand_with(bytes, !few, few ? 1 : channels)
                         : operand_with(bytes, true, few ? problem->depth : channels);
    if (side == 0) return operand_with(bytes, problem->kind == HK_GEMM_DATA_GRAD, filters);
    return operand_with(bytes, few, few ? 1 : channels);
}

hk_gemm_operand hk_gemm_strided_operand(const husk_tensor *operand, const hk_layout *layout, int side) {
    const int64_t *dims = operand->shape.dims;
    int rank = operand->shape.rank, k_axis = rank - 1 - side, index_axis = rank - 2 + side;
    bool along_k = dims[index_axis] == 1 || (dims[k_axis] > 1 && layout->strides[index_axis] != 1);
    int inner = along_k ? k_axis : index_axis;
    int64_t grain = layout->strides[inner] == 1 ? hk_gcd(dims[inner], layout->offset) : 1;
    for (int axis = 0; axis < rank; axis++)
        if (axis != inner && dims[axis] > 1) grain = hk_gcd(grain, layout->strides[axis]);
    return operand_with((int64_t)husk_dtype_size(operand->dtype), along_k, grain);
}

static void describe_matmul(const husk_tensor *node, hk_gemm_problem *problem) {
    int rank = node->shape.rank;
    problem->batches = hk_shape_product(node->shape, 0, rank - 2);
    problem->rows = node->shape.dims[rank - 2];
    problem->columns = node->shape.dims[rank - 1];
    problem->depth = node->inputs[0]->shape.dims[rank - 1];
    problem->operands[0].along_k = !hk_is_transposed(node->inputs[0]);
    problem->operands[1].along_k = hk_is_transposed(node->inputs[1]);
}

static bool describe_conv(const husk_tensor *node, hk_gemm_problem *problem) {
    hk_conv_geometry g = problem->conv = hk_conv_geometry_of(node);
    const hk_window *w = &g.window;
    int64_t window = g.c / g.groups * w->kernel[0] * w->kernel[1], filters = g.k / g.groups;
    problem->batches = g.groups;
    if (node->op == &hk_op_conv_data_grad) {
        problem->kind = HK_GEMM_DATA_GRAD;
        if (w->stride[0] * w->stride[1] > HK_GEMM_LARGEST / (g.n * g.c * g.h * g.w)) return false;
        problem->batches *= w->stride[0] * w->stride[1];
        problem->rows = g.n * hk_ceil_div(g.h, w->stride[0]) * hk_ceil_div(g.w, w->stride[1]);
        problem->columns = g.c / g.groups;
        problem->depth = filters * hk_ceil_div(w->kernel[0], hk_gemm_tap_step(w, 0)) *
                         hk_ceil_div(w->kernel[1], hk_gemm_tap_step(w, 1));
    } else {
        bool forward = node->op == &hk_op_conv;
        problem->kind = forward ? HK_GEMM_CONV : HK_GEMM_WEIGHT_GRAD;
        problem->rows = forward ? g.n * g.p * g.q : filters;
        problem->columns = forward ? filters : window;
        problem->depth = forward ? window : g.n * g.p * g.q;
    }
    return g.h + w->pad_before[0] + w->pad_after[0] < HK_GEMM_LARGEST &&
           g.w + w->pad_before[1] + w->pad_after[1] < HK_GEMM_LARGEST;
}

/* Whether the tensor, and the memory that it is a view of, can be addressed. */
static bool addressable(const husk_tensor *tensor) {
    while (hk_count(tensor) < HK_GEMM_LARGEST && tensor->op->op_class == HK_VIEW) tensor = tensor->inputs[0];
    return hk_count(tensor) < HK_GEMM_LARGEST;
}

bool hk_gemm_describe(const husk_tensor *node, husk_precision precision, hk_gemm_problem *problem) {
    const hk_op *op = node->op;
    if (op != &hk_op_matmul && op != &hk_op_conv && op != &hk_op_conv_data_grad &&
        op != &hk_op_conv_weight_grad)
        return false;
    if (hk_count(node) == 0 || !addressable(node) || !addressable(node->inputs[0]) ||
        !addressable(node->inputs[1]))
        return false;
    *problem = (hk_gemm_problem){.kind = HK_GEMM_MATMUL, .precision = precision};
    if (op == &hk_op_matmul)
        describe_matmul(node, problem);
    else if (!describe_conv(node, problem))
        return false;
    for (int side = 0; side < 2; side++) problem->operands[side] = dense_operand(problem, side, 4);
    bool by_channels = problem->kind == HK_GEMM_WEIGHT_GRAD;
    problem->result_width =
        hk_gcd(4, by_channels ? problem->conv.c / problem->conv.groups : problem->columns);
    return true;
}

void hk_gemm_pool(hk_gemm_problem *problem) {
    problem->pooled = true;
    problem->rows = problem->conv.n * (problem->conv.p / 2) * (problem->conv.q / 2) * 4;
}

void hk_gemm_narrow(hk_gemm_problem *problem, int side) {
    problem->operands[side] = dense_operand(problem, side, 2);
}
