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

static hk_gemm_operand conv_operand(const hk_gemm_problem *problem, int side, int64_t bytes) {
    int64_t channels = problem->conv.c / problem->conv.groups,
            filters = problem->conv.k / problem->conv.groups;
    bool few = hk_gemm_has_few_channels(problem);
    if (problem->kind == HK_GEMM_CONV)
        return side == 0 ? operand_with(bytes, !few, few ? 1 : channels)
                         : operand_with(bytes, true, few ? problem->depth : channels);
    if (side == 0) return operand_with(bytes, problem->kind == HK_GEMM_DATA_GRAD, filters);
    return operand_with(bytes, few, few ? 1 : channels);
}

static hk_gemm_operand matmul_operand(const husk_tensor *node, const hk_gemm_sizes *sizes, int side,
                                      int64_t bytes) {
    bool along_k = hk_is_transposed(node->inputs[side]) == (side == 1);
    hk_size contiguous = along_k ? sizes->depth : side == 0 ? sizes->rows : sizes->columns;
    return operand_with(bytes, along_k, contiguous.grain);
}

/* Without tensor cores, what one access fetches is widened into a vector of four floats. */
static hk_gemm_operand within_reach(const hk_gemm_problem *problem, hk_gemm_operand operand) {
    if (problem->precision == HUSK_PRECISION_FP32) operand.width = hk_gcd(operand.width, 4);
    return operand;
}

hk_gemm_operand hk_gemm_strided_operand(const hk_gemm_problem *problem, const hk_schedule *schedule,
                                        const husk_tensor *operand, int side) {
    const hk_layout *layout = &hk_value_of(schedule, operand)->layout;
    int rank = operand->shape.rank, k_axis = rank - 1 - side, index_axis = rank - 2 + side;
    bool along_k = hk_is_unit(hk_dim(operand, index_axis)) ||
                   (!hk_is_unit(hk_dim(operand, k_axis)) && layout->strides[index_axis] != 1);
    int inner = along_k ? k_axis : index_axis;
    int64_t grain = layout->strides[inner] == 1 ? hk_gcd(hk_dim(operand, inner).grain, layout->offset) : 1;
    for (int axis = 0; axis < rank; axis++) {
        if (axis != inner && !hk_is_unit(hk_dim(operand, axis)))
            grain = hk_gcd(grain, hk_stride_size(schedule, operand, layout->strides[axis]).grain);
    }
    return within_reach(problem, operand_with((int64_t)husk_dtype_size(operand->dtype), along_k, grain));
}

/* --- Sizes ---------------------------------------------------------------------------------------------- */

static hk_gemm_sizes matmul_sizes(const husk_tensor *node) {
    const husk_tensor *a = node->inputs[0], *b = node->inputs[1];
    int rank = node->shape.rank;
    return (hk_gemm_sizes){.batches = hk_dims(node, 0, rank - 2),
                           .rows = hk_either_size(hk_dim(a, rank - 2), hk_dim(node, rank - 2)),
                           .columns = hk_either_size(hk_dim(b, rank - 1), hk_dim(node, rank - 1)),
                           .depth = hk_either_size(hk_dim(a, rank - 1), hk_dim(b, rank - 2))};
}

/* (size + extra) / divisor, rounded down. */
static hk_size quotient(hk_size size, int64_t extra, int64_t divisor) {
    int64_t real = (size.real + extra) / divisor;
    return hk_is_open(size) ? hk_irregular_size(real, (size.nominal + extra) / divisor) : hk_fixed_size(real);
}

static hk_gemm_sizes conv_sizes(const husk_tensor *node, bool pooled) {
    hk_conv_geometry g = hk_conv_geometry_of(node);
    const hk_window *w = &g.window;
    hk_conv_sizes conv = hk_conv_sizes_of(node);
    bool of_inputs = node->op == &hk_op_conv_data_grad;
    hk_size pixels = hk_size_times(conv.images, hk_fixed_size(pooled ? 4 : 1));
    for (int i = 0; i < 2; i++)
        pixels = hk_size_times(pixels, of_inputs ? quotient(conv.in[i], w->stride[i] - 1, w->stride[i])
                                                 : quotient(conv.out[i], 0, pooled ? 2 : 1));

    hk_size groups = hk_fixed_size(g.groups), filters = hk_fixed_size(g.k / g.groups);
    hk_size window = hk_fixed_size(g.c / g.groups * w->kernel[0] * w->kernel[1]);
    if (node->op == &hk_op_conv) return (hk_gemm_sizes){groups, pixels, filters, window, conv};
    if (!of_inputs) return (hk_gemm_sizes){groups, filters, window, pixels, conv};
    /* Each phase of the stride is a GEMM of its own, over the taps that reach it. */
    int64_t taps =
        hk_ceil_div(w->kernel[0], hk_gemm_tap_step(w, 0)) * hk_ceil_div(w->kernel[1], hk_gemm_tap_step(w, 1));
    return (hk_gemm_sizes){hk_fixed_size(g.groups * w->stride[0] * w->stride[1]), pixels,
                           hk_fixed_size(g.c / g.groups), hk_fixed_size(filters.real * taps), conv};
}

hk_gemm_sizes hk_gemm_sizes_of(const husk_tensor *node, bool pooled) {
    return node->op == &hk_op_matmul ? matmul_sizes(node) : conv_sizes(node, pooled);
}

hk_gemm_sizes hk_gemm_fixed_sizes(const hk_gemm_problem *problem) {
    const hk_conv_geometry *g = &problem->conv;
    return (hk_gemm_sizes){hk_fixed_size(problem->batches),
                           hk_fixed_size(problem->rows),
                           hk_fixed_size(problem->columns),
                           hk_fixed_size(problem->depth),
                           {hk_fixed_size(g->n),
                            {hk_fixed_size(g->h), hk_fixed_size(g->w)},
                            {hk_fixed_size(g->p), hk_fixed_size(g->q)}}};
}

bool hk_gemm_has_open_pixels(const hk_gemm_sizes *sizes) {
    return hk_is_open(sizes->conv.in[0]) || hk_is_open(sizes->conv.in[1]);
}

double hk_gemm_flops(const hk_gemm_problem *problem) {
    const hk_conv_geometry *g = &problem->conv;
    if (problem->kind == HK_GEMM_MATMUL)
        return 2.0 * (double)(problem->batches * problem->rows * problem->columns) * (double)problem->depth;
    int64_t window = g->c / g->groups * g->window.kernel[0] * g->window.kernel[1];
    return 2.0 * (double)(g->n * g->k * g->p * g->q) * (double)window;
}

/* --- The description ------------------------------------------------------------------------------------ */

/* Whether the tensor, and the memory that it is a view of, can be addressed. */
static bool addressable(const husk_tensor *tensor) {
    while (hk_nominal_count(tensor) < HK_GEMM_LARGEST && tensor->op->op_class == HK_VIEW)
        tensor = tensor->inputs[0];
    return hk_nominal_count(tensor) < HK_GEMM_LARGEST;
}

static bool window_is_addressable(const hk_gemm_problem *problem) {
    const hk_conv_geometry *g = &problem->conv;
    const hk_window *w = &g->window;
    if (problem->kind == HK_GEMM_DATA_GRAD &&
        w->stride[0] * w->stride[1] > HK_GEMM_LARGEST / (g->n * g->c * g->h * g->w))
        return false;
    return g->h + w->pad_before[0] + w->pad_after[0] < HK_GEMM_LARGEST &&
           g->w + w->pad_before[1] + w->pad_after[1] < HK_GEMM_LARGEST;
}

bool hk_gemm_describe(const husk_tensor *node, hk_gemm_form form, hk_gemm_problem *problem) {
    static const hk_op *const ops[] = {[HK_GEMM_MATMUL] = &hk_op_matmul,
                                       [HK_GEMM_CONV] = &hk_op_conv,
                                       [HK_GEMM_DATA_GRAD] = &hk_op_conv_data_grad,
                                       [HK_GEMM_WEIGHT_GRAD] = &hk_op_conv_weight_grad};
    int kind = 0;
    while (kind < HK_COUNT(ops) && ops[kind] != node->op) kind++;
    if (kind == HK_COUNT(ops) || hk_count(node) == 0) return false;
    if (!addressable(node) || !addressable(node->inputs[0]) || !addressable(node->inputs[1])) return false;
    *problem = (hk_gemm_problem){.kind = kind, .precision = form.precision, .pooled = form.pooled};
    if (kind != HK_GEMM_MATMUL) problem->conv = hk_nominal_conv_geometry(node);
    if (kind != HK_GEMM_MATMUL && !window_is_addressable(problem)) return false;

    hk_gemm_sizes sizes = hk_gemm_sizes_of(node, form.pooled);
    problem->batches = sizes.batches.nominal;
    problem->rows = sizes.rows.nominal;
    problem->columns = sizes.columns.nominal;
    problem->depth = sizes.depth.nominal;
    for (int side = 0; side < 2; side++) {
        int64_t bytes = form.narrow[side] ? 2 : 4;
        problem->operands[side] =
            within_reach(problem, kind == HK_GEMM_MATMUL ? matmul_operand(node, &sizes, side, bytes)
                                                         : conv_operand(problem, side, bytes));
    }
    problem->result_width =
        hk_gcd(4, kind == HK_GEMM_WEIGHT_GRAD ? problem->conv.c / problem->conv.groups : sizes.columns.grain);
    return true;
}
