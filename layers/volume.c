#include "husk/volume.h"

#include <string.h>

#include "core/ops/volume.h"
#include "layers/layer.h"

/* The options point to triples. */
static husk_status read_windows(hk_window_opts given, hk_volume_attrs *attrs) {
    const int64_t **triples[] = {&given.kernel,  &given.stride,     &given.dilation,
                                 &given.padding, &given.pad_before, &given.pad_after};
    int64_t depths[HK_COUNT(triples)][2];
    for (int i = 0; i < HK_COUNT(triples); i++) {
        const int64_t *triple = *triples[i];
        bool is_padding = i >= 3;
        if (!is_padding && !triple[0] != !triple[1])
            return hk_fail(HUSK_ERR_ARGUMENT, "give all three kernel sizes, strides or dilations, or none");
        depths[i][0] = triple[0];
        depths[i][1] = !is_padding && triple[0] != 0;
        *triples[i] = triple + 1;
    }
    HK_TRY(hk_window_from_opts(given, 4, &attrs->plane));
    for (int i = 0; i < HK_COUNT(triples); i++) *triples[i] = depths[i];
    return hk_window_from_opts(given, 4, &attrs->depth);
}

static husk_tensor *convolve(const hk_op *op, husk_tensor *x, husk_tensor *weight,
                             const husk_volume_conv_opts *opts, size_t size) {
    static const int64_t none[3] = {0};
    husk_volume_conv_opts o;
    if (!weight || !HK_READ_OPTS(x, &o, opts, size)) return NULL;
    if (op == &hk_op_conv3d &&
        (memcmp(o.output_padding, none, sizeof none) != 0 || memcmp(o.output_size, none, sizeof none) != 0))
        return hk_graph_fail(x->graph, HUSK_ERR_ARGUMENT,
                             "only a transposed convolution takes an output padding or size");
    hk_volume_attrs attrs = {.groups = o.groups ? o.groups : 1};
    memcpy(attrs.output_padding, o.output_padding, sizeof none);
    memcpy(attrs.output_size, o.output_size, sizeof none);
    if (!hk_accepts(x, read_windows(HK_WINDOW_OPTS(o, none), &attrs))) return NULL;
    husk_tensor *volumes = hk_widen(x);
    return hk_narrow_like(hk_node(op, &attrs, volumes, hk_widen(weight)), x);
}

husk_tensor *husk_volume_conv_sized(husk_tensor *x, husk_tensor *weight, const husk_volume_conv_opts *opts,
                                    size_t size) {
    return convolve(&hk_op_conv3d, x, weight, opts, size);
}

husk_tensor *husk_volume_conv_transpose_sized(husk_tensor *x, husk_tensor *weight,
                                              const husk_volume_conv_opts *opts, size_t size) {
    return convolve(&hk_op_conv_transpose3d, x, weight, opts, size);
}

static husk_status weight_shape(const hk_op *op, const husk_tensor *x, const husk_conv3d_opts *opts,
                                husk_shape *shape) {
    husk_shape in = {0};
    int64_t groups = opts->groups ? opts->groups : 1;
    HK_TRY(hk_known_dims(x, 1, 1, &in));
    HK_TRY(hk_check_positive("filters", opts->filters));
    HK_TRY(hk_check_positive("groups", groups));
    for (int i = 0; i < 3; i++) HK_TRY(hk_check_positive("kernel", opts->kernel[i]));
    if (in.dims[0] % groups != 0 || opts->filters % groups != 0)
        return hk_fail(HUSK_ERR_SHAPE, "the channels and the filters must split into the groups");
    bool transposed = op == &hk_op_conv_transpose3d;
    *shape = HUSK_SHAPE(transposed ? in.dims[0] : opts->filters,
                        (transposed ? opts->filters : in.dims[0]) / groups, opts->kernel[0], opts->kernel[1],
                        opts->kernel[2]);
    return HUSK_OK;
}

static husk_tensor *conv_layer(const hk_op *op, husk_tensor *x, const husk_conv3d_opts *opts, size_t size) {
    husk_conv3d_opts o;
    husk_shape shape = {0};
    if (!HK_READ_OPTS(x, &o, opts, size)) return NULL;
    hk_layer self = hk_layer_enter(x, o.name, "conv");
    if (!hk_accepts(x, weight_shape(op, x, &o, &shape))) return hk_layer_leave(&self, NULL);
    husk_volume_conv_opts conv = {.pad = o.pad, .groups = o.groups};
    for (int i = 0; i < 3; i++) {
        conv.stride[i] = o.stride[i];
        conv.dilation[i] = o.dilation[i];
        conv.padding[i] = o.padding[i];
        conv.pad_before[i] = o.pad_before[i];
        conv.pad_after[i] = o.pad_after[i];
        conv.output_padding[i] = o.output_padding[i];
    }
    husk_init usual = hk_within_fan_in(shape);
    husk_tensor *y =
        convolve(op, x, hk_layer_parameter(&self, "weight", shape, o.weight_init, usual), &conv, sizeof conv);
    if (y && !o.no_bias)
        y = husk_add_bias(y, hk_layer_parameter(&self, "bias", HUSK_SHAPE(o.filters), o.bias_init, usual));
    return hk_layer_leave(&self, y);
}

husk_tensor *husk_conv3d_sized(husk_tensor *x, const husk_conv3d_opts *opts, size_t size) {
    return conv_layer(&hk_op_conv3d, x, opts, size);
}

husk_tensor *husk_conv_transpose3d_sized(husk_tensor *x, const husk_conv3d_opts *opts, size_t size) {
    return conv_layer(&hk_op_conv_transpose3d, x, opts, size);
}

static husk_tensor *pool(const hk_op *op, husk_tensor *x, const husk_pool3d_opts *opts, size_t size) {
    husk_pool3d_opts o;
    if (!HK_READ_OPTS(x, &o, opts, size)) return NULL;
    hk_window_opts given = HK_WINDOW_OPTS(o, o.kernel);
    if (!o.stride[0] && !o.stride[1] && !o.stride[2]) given.stride = o.kernel;
    hk_volume_attrs attrs = {.count_padding = op == &hk_op_avg_pool3d && !o.exclude_padding};
    if (!hk_accepts(x, read_windows(given, &attrs))) return NULL;
    attrs.depth.ceil_mode = attrs.plane.ceil_mode = o.ceil_mode;
    bool selects_bytes = op == &hk_op_max_pool3d && (x->dtype == HUSK_U8 || x->dtype == HUSK_I8);
    return hk_narrow_like(hk_node(op, &attrs, selects_bytes ? hk_as_f32(x) : hk_widen(x)), x);
}

husk_tensor *husk_max_pool3d_sized(husk_tensor *x, const husk_pool3d_opts *opts, size_t size) {
    return pool(&hk_op_max_pool3d, x, opts, size);
}

husk_tensor *husk_avg_pool3d_sized(husk_tensor *x, const husk_pool3d_opts *opts, size_t size) {
    return pool(&hk_op_avg_pool3d, x, opts, size);
}
