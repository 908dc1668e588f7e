/* Convolutions and matmuls in the terms of a tiled product. */
#include "core/ops/matmul.h"
#include "core/ops/reduce.h"
#include "core/ops/view.h"
#include "device/opencl/gpu/product.h"
#include "husk/shape.h"

/* Kernels compute offsets in 32 bits, and tiles overhang. */
#define LARGEST ((int64_t)INT32_MAX - 65536)

static int64_t gcd(int64_t a, int64_t b) {
    while (b != 0) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a < 0 ? -a : a;
}

/* Fetching, in accesses of up to 16 bytes, runs of elements that all start and end at multiples of `grain`.
 */
static hk_gpu_operand operand_with(int64_t bytes, bool along_k, int64_t grain) {
    return (hk_gpu_operand){bytes, along_k, gcd(16 / bytes, grain)};
}

int64_t hk_gpu_tap_step(const hk_window *window, int axis) {
    return window->stride[axis] / gcd(window->stride[axis], window->dilation[axis]);
}

bool hk_gpu_has_few_channels(const hk_gpu_problem *problem) {
    bool reads_x = problem->kind == HK_GPU_CONV || problem->kind == HK_GPU_WEIGHT_GRAD;
    return reads_x && problem->conv.c < 4;
}

husk_tensor *hk_gpu_operand_of(const husk_tensor *node, int side) {
    return node->inputs[node->op == &hk_op_conv_weight_grad ? 1 - side : side];
}

static hk_gpu_operand dense_operand(const hk_gpu_problem *problem, int side, int64_t bytes) {
    if (problem->kind == HK_GPU_MATMUL) {
        bool along_k = problem->operands[side].along_k;
        return operand_with(bytes, along_k,
                            along_k     ? problem->depth
                            : side == 0 ? problem->rows
                                        : problem->columns);
    }
    int64_t channels = problem->conv.c / problem->conv.groups,
            filters = problem->conv.k / problem->conv.groups;
    bool few = hk_gpu_has_few_channels(problem);
    if (problem->kind == HK_GPU_CONV)
        return side == 0 ? operand_with(bytes, !few, few ? 1 : channels)
                         : operand_with(bytes, true, few ? problem->depth : channels);
    if (side == 0) return operand_with(bytes, problem->kind == HK_GPU_DATA_GRAD, filters);
    return operand_with(bytes, few, few ? 1 : channels);
}

hk_gpu_operand hk_gpu_strided_operand(const husk_tensor *operand, const hk_layout *layout, int side) {
    const int64_t *dims = operand->shape.dims;
    int rank = operand->shape.rank, k_axis = rank - 1 - side, index_axis = rank - 2 + side;
    bool along_k = dims[index_axis] == 1 || (dims[k_axis] > 1 && layout->strides[index_axis] != 1);
    int inner = along_k ? k_axis : index_axis;
    int64_t grain = layout->strides[inner] == 1 ? gcd(dims[inner], layout->offset) : 1;
    for (int axis = 0; axis < rank; axis++)
        if (axis != inner && dims[axis] > 1) grain = gcd(grain, layout->strides[axis]);
    return operand_with((int64_t)husk_dtype_size(operand->dtype), along_k, grain);
}

static void describe_matmul(const husk_tensor *node, hk_gpu_problem *problem) {
    int rank = node->shape.rank;
    problem->batches = hk_shape_product(node->shape, 0, rank - 2);
    problem->rows = node->shape.dims[rank - 2];
    problem->columns = node->shape.dims[rank - 1];
    problem->depth = node->inputs[0]->shape.dims[rank - 1];
    problem->operands[0].along_k = !hk_is_transposed(node->inputs[0]);
    problem->operands[1].along_k = hk_is_transposed(node->inputs[1]);
}

static bool describe_conv(const husk_tensor *node, hk_gpu_problem *problem) {
    hk_conv_geometry g = problem->conv = hk_conv_geometry_of(node);
    const hk_window *w = &g.window;
    int64_t window = g.c / g.groups * w->kernel[0] * w->kernel[1], filters = g.k / g.groups;
    problem->batches = g.groups;
    if (node->op == &hk_op_conv_data_grad) {
        problem->kind = HK_GPU_DATA_GRAD;
        if (w->stride[0] * w->stride[1] > LARGEST / (g.n * g.c * g.h * g.w)) return false;
        problem->batches *= w->stride[0] * w->stride[1];
        problem->rows = g.n * hk_ceil_div(g.h, w->stride[0]) * hk_ceil_div(g.w, w->stride[1]);
        problem->columns = g.c / g.groups;
        problem->depth = filters * hk_ceil_div(w->kernel[0], hk_gpu_tap_step(w, 0)) *
                         hk_ceil_div(w->kernel[1], hk_gpu_tap_step(w, 1));
    } else {
        bool forward = node->op == &hk_op_conv;
        problem->kind = forward ? HK_GPU_CONV : HK_GPU_WEIGHT_GRAD;
        problem->rows = forward ? g.n * g.p * g.q : filters;
        problem->columns = forward ? filters : window;
        problem->depth = forward ? window : g.n * g.p * g.q;
    }
    return g.h + w->pad_before[0] + w->pad_after[0] < LARGEST &&
           g.w + w->pad_before[1] + w->pad_after[1] < LARGEST;
}

/* Whether the tensor, and the memory that it is a view of, can be addressed. */
static bool addressable(const husk_tensor *tensor) {
    while (hk_count(tensor) < LARGEST && tensor->op->op_class == HK_VIEW) tensor = tensor->inputs[0];
    return hk_count(tensor) < LARGEST;
}

bool hk_gpu_describe(const husk_tensor *node, husk_precision precision, hk_gpu_problem *problem) {
    const hk_op *op = node->op;
    if (op != &hk_op_matmul && op != &hk_op_conv && op != &hk_op_conv_data_grad &&
        op != &hk_op_conv_weight_grad)
        return false;
    if (hk_count(node) == 0 || !addressable(node) || !addressable(node->inputs[0]) ||
        !addressable(node->inputs[1]))
        return false;
    *problem = (hk_gpu_problem){.kind = HK_GPU_MATMUL, .precision = precision};
    if (op == &hk_op_matmul)
        describe_matmul(node, problem);
    else if (!describe_conv(node, problem))
        return false;
    for (int side = 0; side < 2; side++) problem->operands[side] = dense_operand(problem, side, 4);
    bool by_channels = problem->kind == HK_GPU_WEIGHT_GRAD;
    problem->result_width = gcd(4, by_channels ? problem->conv.c / problem->conv.groups : problem->columns);
    return true;
}

void hk_gpu_pool(hk_gpu_problem *problem) {
    problem->pooled = true;
    problem->rows = problem->conv.n * (problem->conv.p / 2) * (problem->conv.q / 2) * 4;
}

void hk_gpu_narrow(hk_gpu_problem *problem, int side) {
    problem->operands[side] = dense_operand(problem, side, 2);
}

/* --- Patches ------------------------------------------------------------------------------------------ */

bool hk_gpu_canvas_of(const hk_gpu_problem *problem, hk_gpu_canvas *canvas) {
    const hk_conv_geometry *g = &problem->conv;
    const hk_window *w = &g->window;
    if (problem->kind == HK_GPU_MATMUL || problem->precision == HUSK_PRECISION_FP32) return false;
    if (hk_gpu_has_few_channels(problem) || w->kernel[0] * w->kernel[1] == 1) return false;
    bool backward = problem->kind == HK_GPU_DATA_GRAD;
    int64_t in[2] = {g->h, g->w}, out[2] = {g->p, g->q};
    canvas->channels = (backward ? g->k : g->c) / g->groups;
    for (int axis = 0; axis < 2; axis++) {
        int64_t reach = (w->kernel[axis] - 1) * w->dilation[axis];
        int64_t before = backward ? reach - w->pad_before[axis] : w->pad_before[axis];
        if (before < 0 || (backward && w->stride[axis] > 1)) return false;
        canvas->source[axis] = backward ? out[axis] : in[axis];
        canvas->windows[axis] = backward ? in[axis] : out[axis];
        canvas->pad_before[axis] = before;
        int64_t last_corner = (canvas->windows[axis] - 1) * w->stride[axis];
        canvas->size[axis] =
            hk_max(canvas->source[axis] + before, last_corner + 1 + hk_max(reach - before, 0));
    }
    return canvas->size[0] < LARGEST / canvas->size[1] / (g->n + 1);
}

/* corner_position() in kernels/gpu/patch.cl. */
static int64_t corner_position(const hk_gpu_problem *problem, const hk_gpu_canvas *canvas, int64_t window) {
    int64_t side = problem->pooled ? 2 : 1, cell = window / (side * side);
    int64_t height = canvas->windows[0] / side, width = canvas->windows[1] / side;
    int64_t y = cell / width % height * side + window / side % side, x = cell % width * side + window % side;
    const int64_t *stride = problem->conv.window.stride;
    return (cell / (height * width) * canvas->size[0] + y * stride[0]) * canvas->size[1] + x * stride[1];
}

int64_t hk_gpu_patch_pixels(const hk_gpu_problem *problem, const hk_gpu_canvas *canvas, int64_t run) {
    const hk_window *w = &problem->conv.window;
    int64_t windows = problem->kind == HK_GPU_WEIGHT_GRAD ? problem->depth : problem->rows;
    int64_t per_image = windows / problem->conv.n, period = per_image / gcd(per_image, run) * run,
            longest = 0;
    for (int64_t first = 0; first < hk_min(windows, period); first += run) {
        int64_t last = hk_min(first + run, windows) - 1;
        longest =
            hk_max(longest, corner_position(problem, canvas, last) - corner_position(problem, canvas, first));
    }
    return longest + (w->kernel[0] - 1) * w->dilation[0] * canvas->size[1] +
           (w->kernel[1] - 1) * w->dilation[1] + 1;
}

/* --- The ops ------------------------------------------------------------------------------------------ */

static double product_flops(const husk_tensor *node) {
    const hk_gpu_problem *p = &((const hk_gpu_attrs *)node->attrs)->problem;
    const hk_conv_geometry *g = &p->conv;
    if (p->kind == HK_GPU_MATMUL) return 2.0 * (double)(p->batches * p->rows * p->columns) * (double)p->depth;
    int64_t window = g->c / g->groups * g->window.kernel[0] * g->window.kernel[1];
    return 2.0 * (double)(g->n * g->k * g->p * g->q) * (double)window;
}

#define PRODUCT_OP(name_)                                                                                    \
    {                                                                                                        \
        .name = (name_), .op_class = HK_KERNEL, .input_count = 2, .attr_bytes = sizeof(hk_gpu_attrs),        \
        .given_type = true, .flops = product_flops                                                           \
    }

const hk_op hk_gpu_op_product = PRODUCT_OP("gpu_product");
const hk_op hk_gpu_op_depthwise = PRODUCT_OP("gpu_depthwise");
const hk_op hk_gpu_op_pool_tap = {
    .name = "gpu_pool_tap", .op_class = HK_SIBLING, .input_count = 3, .given_type = true};

husk_tensor *hk_gpu_multiply(const hk_op *op, const hk_gpu_attrs *attrs, husk_tensor *a, husk_tensor *b,
                             husk_shape shape) {
    hk_node_spec spec = {.op = op,
                         .input_count = 2,
                         .inputs = (husk_tensor *[]){a, b},
                         .attrs = attrs,
                         .dtype = HUSK_F32,
                         .shape = shape};
    int64_t parts = attrs->tiling.parts;
    if (parts == 1) return hk_node_new(&spec);
    const hk_gpu_problem *p = &attrs->problem;
    if (p->kind != HK_GPU_MATMUL) {
        spec.shape = HUSK_SHAPE(parts, shape.dims[0], shape.dims[2], shape.dims[3], shape.dims[1]);
        return hk_reduce(husk_permute(hk_node_new(&spec), HUSK_AXES(0, 1, 4, 2, 3)), HK_REDUCE_SUM, 1, false);
    }
    spec.shape = HUSK_SHAPE(parts, p->batches * p->rows, p->columns);
    return husk_reshape(hk_reduce(hk_node_new(&spec), HK_REDUCE_SUM, 1, false), shape);
}

husk_tensor *hk_gpu_sibling(const hk_op *op, husk_tensor *kernel, husk_dtype dtype, husk_shape shape) {
    husk_tensor *inputs[] = {kernel->inputs[0], kernel->inputs[1], kernel};
    return hk_node_new(
        &(hk_node_spec){.op = op, .input_count = 3, .inputs = inputs, .dtype = dtype, .shape = shape});
}
