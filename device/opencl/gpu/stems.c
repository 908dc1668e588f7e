/* A first layer reads colour pictures, whose three channels cannot be fetched as a vector. Large ones are
 * first rearranged, in one of three ways, by maps that write the layout and the type that the GEMM wants. */
#include "core/ops/copy.h"
#include "core/ops/elementwise.h"
#include "core/ops/leaf.h"
#include "device/opencl/gpu/gemm.h"
#include "device/opencl/gpu/narrow.h"
#include "husk/blas.h"
#include "husk/math.h"
#include "husk/shape.h"

/* From here on, the launches that do so pay for themselves. */
#define LEAST_FLOPS 5e8
#define LEAST_PIXELS 5e5
/* A fourth channel alone gains less. */
#define LEAST_TAPS 25
#define LEAST_FLOPS_FOR_CHANNEL 4e9
#define MOST_MAPS 8
#define MOST_MAP_INPUTS 3

/* --- Windows that tile the picture, as a transformer's do, are the rows of a plain product ----------------
 */

static bool takes_patches(const husk_tensor *node, const hk_conv_geometry *g) {
    const hk_window *w = &g->window;
    for (int axis = 0; axis < 2; axis++) {
        hk_size side = hk_dim(node->inputs[0], 2 + axis);
        if (hk_is_open(side) || w->stride[axis] != w->kernel[axis] || w->dilation[axis] != 1 ||
            w->pad_before[axis] != 0 || side.real != (axis == 0 ? g->p : g->q) * w->kernel[axis])
            return false;
    }
    return g->groups == 1 && w->kernel[1] % 4 == 0;
}

/* The copy is a map, which can write its result in the type that the GEMM wants. */
static husk_tensor *as_matrix(husk_tensor *x, husk_axes order, int64_t columns) {
    return husk_reshape(hk_node(&hk_op_copy, NULL, husk_permute(x, order)),
                        HUSK_SHAPE(HUSK_UNKNOWN, columns));
}

static husk_tensor *product_of_patches(const husk_tensor *node, const hk_gemm_problem *p) {
    const hk_conv_geometry *g = &p->conv;
    const int64_t *kernel = g->window.kernel;
    int64_t images = node->inputs[0]->shape.dims[0], patch = g->c * kernel[0] * kernel[1];
    husk_tensor *x =
        husk_reshape(node->inputs[0], HUSK_SHAPE(images, g->c, g->p, kernel[0], g->q, kernel[1]));
    husk_tensor *patches = as_matrix(x, HUSK_AXES(0, 2, 4, 1, 3, 5), patch);
    if (p->kind == HK_GEMM_WEIGHT_GRAD) {
        husk_tensor *dy = as_matrix(node->inputs[1], HUSK_AXES(0, 2, 3, 1), g->k);
        return husk_reshape(husk_matmul(husk_transpose(dy, 0, 1), patches), node->shape);
    }
    husk_tensor *filters = as_matrix(node->inputs[1], HUSK_AXES(0, 1, 2, 3), patch);
    husk_tensor *y = husk_matmul(patches, husk_transpose(filters, 0, 1));
    return husk_permute(husk_reshape(y, HUSK_SHAPE(images, g->p, g->q, g->k)), HUSK_AXES(0, 3, 1, 2));
}

/* --- Large windows get a fourth channel of zeros -------------------------------------------------------- */

static husk_tensor *with_fourth_channel(husk_tensor *x, int axis) {
    if (!x) return NULL;
    husk_shape along = x->shape;
    for (int i = 0; i < along.rank; i++) along.dims[i] = i == axis ? 4 : 1;
    husk_tensor *channel = hk_iota(x->graph, HUSK_I32, along, axis), *padded = husk_scalar(x, 0);
    for (int i = 0; i < 3; i++)
        padded =
            husk_where(husk_eq(channel, husk_scalar(channel, i)), husk_slice(x, axis, i, i + 1, 1), padded);
    return padded;
}

static husk_tensor *on_four_channels(const husk_tensor *node) {
    husk_tensor *x = with_fourth_channel(node->inputs[0], 1);
    if (node->op == &hk_op_conv)
        return hk_node(node->op, node->attrs, x, with_fourth_channel(node->inputs[1], 1));
    return husk_slice(hk_node(node->op, node->attrs, x, node->inputs[1]), 1, 0, 3, 1);
}

/* --- With a stride of 2, each square of 2 x 2 pixels becomes one pixel of 16 channels --------------------
 */

/* The window over those. It starts `shift` taps early, so as to start with a square. */
static bool window_over_squares(const husk_tensor *node, const hk_conv_geometry *g, hk_window *squares,
                                int64_t shift[2]) {
    const hk_window *w = &g->window;
    *squares = (hk_window){.stride = {1, 1}, .dilation = {1, 1}};
    for (int axis = 0; axis < 2; axis++) {
        hk_size side = hk_dim(node->inputs[0], 2 + axis);
        if (hk_is_open(side) || side.real % 2 != 0 || w->stride[axis] != 2 || w->dilation[axis] != 1)
            return false;
        shift[axis] = w->pad_before[axis] % 2;
        squares->kernel[axis] = hk_ceil_div(w->kernel[axis] + shift[axis], 2);
        squares->pad_before[axis] = hk_ceil_div(w->pad_before[axis], 2);
        squares->pad_after[axis] =
            (axis == 0 ? g->p : g->q) - 1 + squares->kernel[axis] - squares->pad_before[axis] - side.real / 2;
        if (squares->pad_after[axis] < 0) return false;
    }
    return true;
}

/* The one input of a map whose others are single numbers, or NULL. */
static const husk_tensor *only_large_input(const husk_tensor *x) {
    /* A zero in the added channel must raise no fault. */
    bool can_fault = x->op == &hk_op_check_finite || (x->op == &hk_op_div && !hk_is_float(x->dtype));
    if (x->op->op_class != HK_MAP || x->op->custom || can_fault) return NULL;
    const husk_tensor *found = NULL;
    for (int i = 0; i < x->input_count; i++) {
        if (hk_nominal_count(x->inputs[i]) == 1) continue;
        if (found || !hk_shapes_always_equal(x->inputs[i], x)) return NULL;
        found = x->inputs[i];
    }
    return found;
}

/* [n, y, x, 2, 2, 4], with anything in the last channel. Maps that scale the picture follow the rearranging,
 * and so join its launch. */
static husk_tensor *in_squares(husk_tensor *x, int most_maps) {
    const husk_tensor *large = most_maps > 0 ? only_large_input(x) : NULL;
    if (!large) {
        husk_shape split = HUSK_SHAPE(x->shape.dims[0], 3, x->shape.dims[2] / 2, 2, x->shape.dims[3] / 2, 2);
        return with_fourth_channel(husk_permute(husk_reshape(x, split), HUSK_AXES(0, 2, 4, 3, 5, 1)), 5);
    }
    husk_tensor *inputs[MOST_MAP_INPUTS];
    for (int i = 0; i < x->input_count; i++)
        inputs[i] = x->inputs[i] == large ? in_squares(x->inputs[i], most_maps - 1) : x->inputs[i];
    hk_node_spec spec = hk_spec_of(x);
    spec.inputs = inputs;
    spec.open_dims = NULL;
    return hk_node_new(&spec);
}

static husk_tensor *as_squares(husk_tensor *x) {
    if (!x) return NULL;
    husk_tensor *channel = hk_iota(x->graph, HUSK_I32, HUSK_SHAPE(4), 0);
    husk_tensor *squares =
        husk_where(husk_eq(channel, husk_scalar(channel, 3)), husk_scalar(x, 0), in_squares(x, MOST_MAPS));
    squares =
        husk_reshape(squares, HUSK_SHAPE(x->shape.dims[0], x->shape.dims[2] / 2, x->shape.dims[3] / 2, 16));
    return husk_permute(squares, HUSK_AXES(0, 3, 1, 2));
}

static husk_tensor *on_squares(const husk_tensor *node, const hk_conv_geometry *g, hk_window squares,
                               const int64_t shift[2]) {
    hk_conv_attrs attrs = {.window = squares, .groups = 1};
    const int64_t *taps = g->window.kernel, *kernel = squares.kernel;
    husk_tensor *x = as_squares(node->inputs[0]);
    if (node->op == &hk_op_conv) {
        husk_pad_opts frame = {
            .before = {0, 0, shift[0], shift[1]},
            .after = {0, 0, 2 * kernel[0] - shift[0] - taps[0], 2 * kernel[1] - shift[1] - taps[1]}};
        return hk_node(node->op, &attrs, x, as_squares(husk_pad(node->inputs[1], &frame)));
    }
    husk_tensor *all = husk_reshape(hk_node(node->op, &attrs, x, node->inputs[1]),
                                    HUSK_SHAPE(g->k, 2, 2, 4, kernel[0], kernel[1]));
    all = husk_reshape(husk_permute(all, HUSK_AXES(0, 3, 4, 1, 5, 2)),
                       HUSK_SHAPE(g->k, 4, 2 * kernel[0], 2 * kernel[1]));
    for (int axis = 0; axis < 2; axis++)
        all = husk_slice(all, 2 + axis, shift[axis], shift[axis] + taps[axis], 1);
    return husk_slice(all, 1, 0, 3, 1);
}

husk_tensor *hk_gpu_rearrange_stem(const hk_cl_target *target, husk_tensor *node) {
    hk_gemm_problem p;
    if (!target->fuse || hk_gpu_arithmetic(target) == HUSK_PRECISION_FP32 ||
        !hk_gemm_describe(node, (hk_gemm_form){.precision = target->precision}, &p) ||
        !hk_gemm_has_few_channels(&p))
        return node;
    const hk_conv_geometry *g = &p.conv;
    double flops = hk_gemm_flops(&p);
    if (!hk_gpu_is_large(target, flops, LEAST_FLOPS)) return node;
    if (takes_patches(node, g)) return product_of_patches(node, &p);
    if (g->c != 3 || g->groups != 1) return node;
    hk_window squares;
    int64_t shift[2];
    if (hk_gpu_is_large(target, (double)(g->n * g->h * g->w), LEAST_PIXELS) &&
        window_over_squares(node, g, &squares, shift))
        return on_squares(node, g, squares, shift);
    bool is_large = g->window.kernel[0] * g->window.kernel[1] >= LEAST_TAPS &&
                    hk_gpu_is_large(target, flops, LEAST_FLOPS_FOR_CHANNEL);
    return is_large ? on_four_channels(node) : node;
}

husk_tensor *hk_gpu_rewrite_stems(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    (void)original;
    return hk_gpu_rearrange_stem(hk_rewriter_context(rewriter), node);
}
