#include "core/ops/im2col.h"

#include <inttypes.h>

husk_tensor *hk_im2col(husk_tensor *x, const hk_window *window) {
    hk_im2col_attrs attrs = {.window = *window};
    return hk_node(&hk_op_im2col, &attrs, x);
}

husk_tensor *hk_col2im(husk_tensor *columns, const hk_window *window, int64_t height, int64_t width) {
    hk_im2col_attrs attrs = {*window, {height, width}};
    return hk_node(&hk_op_col2im, &attrs, columns);
}

/* The product of two dimensions. One too large for any tensor stays too large, without overflow. */
static int64_t times(int64_t a, int64_t b) {
    if (a < 0 || b < 0) return HUSK_UNKNOWN;
    return b != 0 && a > HK_MAX_ELEMENTS / b ? HK_MAX_ELEMENTS + 1 : a * b;
}

static husk_status infer_im2col(husk_tensor *node) {
    const hk_window *window = &((const hk_im2col_attrs *)node->attrs)->window;
    HK_TRY(hk_check_images(node->inputs[0], "input"));
    const int64_t *x = node->inputs[0]->shape.dims;
    int64_t output[2];
    HK_TRY(hk_window_output(window, x + 2, output));
    node->shape =
        HUSK_SHAPE(x[0], times(x[1], window->kernel[0] * window->kernel[1]), times(output[0], output[1]));
    return HUSK_OK;
}

static husk_status infer_col2im(husk_tensor *node) {
    const hk_im2col_attrs *attrs = node->attrs;
    const husk_tensor *columns = node->inputs[0];
    const int64_t *size = attrs->input_size, *dims = columns->shape.dims;
    if (columns->dtype != HUSK_F32 || columns->shape.rank != 3)
        return hk_fail(HUSK_ERR_SHAPE, "the columns must be floating-point [n, c * taps, patches]");
    if (size[0] < 1 || size[1] < 1 || times(size[0], size[1]) > HK_MAX_ELEMENTS)
        return hk_fail(HUSK_ERR_SHAPE, "images cannot be %" PRId64 " x %" PRId64, size[0], size[1]);
    int64_t output[2];
    HK_TRY(hk_window_output(&attrs->window, size, output));
    int64_t taps = attrs->window.kernel[0] * attrs->window.kernel[1];
    if ((dims[1] >= 0 && dims[1] % taps != 0) || !hk_dims_agree(dims[2], times(output[0], output[1])))
        return hk_fail(HUSK_ERR_SHAPE, "the columns must be [n, c * %" PRId64 ", %" PRId64 "]", taps,
                       times(output[0], output[1]));
    node->shape = HUSK_SHAPE(dims[0], dims[1] < 0 ? HUSK_UNKNOWN : dims[1] / taps, size[0], size[1]);
    return HUSK_OK;
}

hk_im2col_geometry hk_im2col_geometry_of(const husk_tensor *node) {
    const hk_im2col_attrs *attrs = node->attrs;
    const int64_t *x = (node->op == &hk_op_im2col ? node->inputs[0] : node)->shape.dims;
    int64_t output[2] = {0};
    (void)hk_window_output(&attrs->window, x + 2, output); /* it passed when the node was made */
    return (hk_im2col_geometry){
        x[0], x[1], x[2], x[3], output[0], output[1], hk_window_explicit(attrs->window, x + 2)};
}

static husk_tensor *gradient(husk_tensor *node, husk_tensor *dy, int index) {
    (void)index;
    hk_im2col_geometry g = hk_im2col_geometry_of(node);
    return node->op == &hk_op_im2col ? hk_col2im(dy, &g.window, g.h, g.w) : hk_im2col(dy, &g.window);
}

const hk_op hk_op_im2col = {.name = "im2col",
                            .op_class = HK_KERNEL,
                            .input_count = 1,
                            .attr_bytes = sizeof(hk_im2col_attrs),
                            .infer = infer_im2col,
                            .gradient = gradient};

const hk_op hk_op_col2im = {.name = "col2im",
                            .op_class = HK_KERNEL,
                            .input_count = 1,
                            .attr_bytes = sizeof(hk_im2col_attrs),
                            .infer = infer_col2im,
                            .gradient = gradient};

hk_op_list hk_im2col_ops = {&hk_op_im2col, &hk_op_col2im, NULL};
