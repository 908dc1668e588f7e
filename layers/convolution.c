/* The functions of nn.h that multiply by a weight, and im2col. */
#include "core/ops/conv.h"
#include "core/ops/im2col.h"
#include "husk/blas.h"
#include "husk/math.h"
#include "husk/shape.h"
#include "layers/common.h"

static husk_status conv_window(const husk_tensor *x, const husk_tensor *weight, const husk_conv_opts *opts,
                               hk_window *window) {
    static const int64_t from_weight[2] = {0};
    HK_TRY(hk_check_spatial(x, 0, "a convolution"));
    if (weight->shape.rank != x->shape.rank)
        return hk_fail(HUSK_ERR_SHAPE, "a convolution of %s needs a weight of rank %d, not %s",
                       hk_shape_text(x->shape).chars, x->shape.rank, hk_shape_text(weight->shape).chars);
    HK_TRY(hk_window_from_opts(HK_WINDOW_OPTS(*opts, from_weight), x->shape.rank, window));
    window->kernel[0] = 0;
    return HUSK_OK;
}

husk_tensor *husk_conv_sized(husk_tensor *x, husk_tensor *weight, const husk_conv_opts *opts, size_t size) {
    husk_conv_opts o;
    if (!weight || !HK_READ_OPTS(x, &o, opts, size)) return NULL;
    if (o.output_padding[0] || o.output_padding[1] || o.output_size[0] || o.output_size[1])
        return hk_graph_fail(x->graph, HUSK_ERR_ARGUMENT,
                             "only a transposed convolution takes an output padding or size");
    hk_conv_attrs attrs = {.groups = o.groups ? o.groups : 1};
    if (!hk_accepts(x, conv_window(x, weight, &o, &attrs.window))) return NULL;
    husk_tensor *images = hk_as_images(x), *filters = hk_as_images(weight);
    return hk_from_images(hk_node(&hk_op_conv, &attrs, images, filters), x);
}

husk_tensor *husk_conv_transpose_sized(husk_tensor *x, husk_tensor *weight, const husk_conv_opts *opts,
                                       size_t size) {
    husk_conv_opts o;
    if (!weight || !HK_READ_OPTS(x, &o, opts, size)) return NULL;
    hk_conv_transpose_attrs attrs = {.groups = o.groups ? o.groups : 1};
    int rank = x->shape.rank;
    if (!hk_accepts(x, conv_window(x, weight, &o, &attrs.window)) ||
        !hk_accepts(x,
                    hk_pair_from_opts("output padding", o.output_padding, rank, 0, attrs.output_padding)) ||
        !hk_accepts(x, hk_pair_from_opts("output size", o.output_size, rank, 0, attrs.output_size)))
        return NULL;
    husk_tensor *images = hk_as_images(x), *filters = hk_as_images(weight);
    return hk_from_images(hk_node(&hk_op_conv_transpose, &attrs, images, filters), x);
}

husk_tensor *husk_linear(husk_tensor *x, husk_tensor *weight) {
    if (!x || !weight) return NULL;
    if (x->shape.rank < 1 || weight->shape.rank != 2 ||
        !hk_dims_agree(x->shape.dims[x->shape.rank - 1], weight->shape.dims[1]))
        return hk_graph_fail(x->graph, HUSK_ERR_SHAPE,
                             "an input [..., in] needs a weight [out, in], but they are %s and %s",
                             hk_shape_text(x->shape).chars, hk_shape_text(weight->shape).chars);
    return husk_matmul(x, husk_transpose(weight, 0, 1));
}

husk_tensor *husk_add_bias(husk_tensor *x, husk_tensor *bias) {
    return husk_add(x, hk_per_channel(bias, x, "bias"));
}

husk_tensor *husk_im2col_sized(husk_tensor *x, const husk_im2col_opts *opts, size_t size) {
    husk_im2col_opts o;
    hk_window window;
    if (!HK_READ_OPTS(x, &o, opts, size) ||
        !hk_accepts(x, hk_window_from_opts(HK_WINDOW_OPTS(o, o.kernel), 4, &window)))
        return NULL;
    return hk_narrow_like(hk_im2col(hk_widen(x), &window), x);
}

husk_tensor *husk_col2im_sized(husk_tensor *columns, int64_t height, int64_t width,
                               const husk_im2col_opts *opts, size_t size) {
    husk_im2col_opts o;
    hk_window window;
    if (!HK_READ_OPTS(columns, &o, opts, size) ||
        !hk_accepts(columns, hk_window_from_opts(HK_WINDOW_OPTS(o, o.kernel), 4, &window)))
        return NULL;
    return hk_narrow_like(hk_col2im(hk_widen(columns), &window, height, width), columns);
}
