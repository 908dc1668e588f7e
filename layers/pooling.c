/* The functions of nn.h that pool and resize. */
#include "core/ops/pool.h"
#include "core/ops/resize.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"
#include "layers/common.h"

/* `rank` is as for hk_check_spatial(). */
static husk_tensor *pool(const hk_op *op, int rank, husk_tensor *x, const husk_pool2d_opts *opts,
                         size_t size) {
    husk_pool2d_opts o;
    if (!HK_READ_OPTS(x, &o, opts, size) || !hk_accepts(x, hk_check_spatial(x, rank, op->name))) return NULL;
    hk_window_opts given = HK_WINDOW_OPTS(o, o.kernel);
    if (!o.stride[0] && !o.stride[1]) given.stride = o.kernel;
    hk_pool_attrs attrs = {.count_padding = op == &hk_op_avg_pool && !o.exclude_padding};
    if (!hk_accepts(x, hk_window_from_opts(given, x->shape.rank, &attrs.window))) return NULL;
    attrs.window.ceil_mode = o.ceil_mode;

    husk_tensor *images = hk_as_images(x);
    bool selects = op == &hk_op_max_pool || op == &hk_op_max_pool_indices;
    if (selects && (x->dtype == HUSK_U8 || x->dtype == HUSK_I8)) images = husk_cast(images, HUSK_F32);
    husk_tensor *y = hk_node_new(&(hk_node_spec){.op = op,
                                                 .input_count = 1,
                                                 .inputs = &images,
                                                 .attrs = &attrs,
                                                 .stream = op->random ? hk_new_stream(x->graph) : 0});
    if (op != &hk_op_max_pool_indices) return hk_from_images(y, x);
    return x->shape.rank == 3 ? husk_squeeze(y, HUSK_AXES(2)) : y;
}

husk_tensor *husk_max_pool2d_sized(husk_tensor *x, const husk_pool2d_opts *opts, size_t size) {
    return pool(&hk_op_max_pool, 4, x, opts, size);
}

husk_tensor *husk_max_pool1d_sized(husk_tensor *x, const husk_pool1d_opts *opts, size_t size) {
    return pool(&hk_op_max_pool, 3, x, opts, size);
}

husk_tensor *husk_max_pool_indices_sized(husk_tensor *x, const husk_pool2d_opts *opts, size_t size) {
    return pool(&hk_op_max_pool_indices, 0, x, opts, size);
}

husk_tensor *husk_avg_pool2d_sized(husk_tensor *x, const husk_pool2d_opts *opts, size_t size) {
    return pool(&hk_op_avg_pool, 4, x, opts, size);
}

husk_tensor *husk_avg_pool1d_sized(husk_tensor *x, const husk_pool1d_opts *opts, size_t size) {
    return pool(&hk_op_avg_pool, 3, x, opts, size);
}

husk_tensor *husk_stochastic_pool2d_sized(husk_tensor *x, const husk_pool2d_opts *opts, size_t size) {
    return pool(&hk_op_stochastic_pool, 4, x, opts, size);
}

static husk_tensor *global_pool(husk_tensor *x, husk_reducer reducer) {
    husk_axes axes;
    if (!x || !hk_accepts(x, hk_spatial_axes(x, "global pooling", &axes))) return NULL;
    return husk_reduce(x, reducer, axes, true);
}

husk_tensor *husk_global_avg_pool(husk_tensor *x) {
    return global_pool(x, HUSK_MEAN);
}

husk_tensor *husk_global_max_pool(husk_tensor *x) {
    return global_pool(x, HUSK_MAX);
}

husk_tensor *husk_resize_sized(husk_tensor *x, const husk_resize_opts *opts, size_t size) {
    husk_resize_opts o;
    if (!HK_READ_OPTS(x, &o, opts, size) || !hk_accepts(x, hk_check_spatial(x, 0, "resize"))) return NULL;
    hk_resize_attrs attrs = {.scale = {o.scale[0], o.scale[1]},
                             .method = o.method,
                             .coordinates = o.coordinates,
                             .nearest = o.nearest,
                             .filter = {.cubic_a = o.antialias ? -0.5 : -0.75,
                                        .antialias = o.antialias,
                                        .exclude_outside = o.antialias}};
    if (o.method != HUSK_RESIZE_CUBIC) attrs.filter.cubic_a = 0;
    if (o.coordinates == HUSK_COORDINATES_DEFAULT) attrs.coordinates = hk_default_coordinates(o.method);
    if (!hk_accepts(x, hk_pair_from_opts("size", o.size, x->shape.rank, 1, attrs.size))) return NULL;
    if (x->shape.rank == 3) {
        if (o.scale[1] != 0)
            return hk_graph_fail(x->graph, HUSK_ERR_ARGUMENT, "a sequence takes one scale, not two");
        attrs.scale[0] = 0;
        attrs.scale[1] = o.scale[0];
    }
    return hk_from_images(hk_node(&hk_op_resize, &attrs, hk_as_images(x)), x);
}
