#include "core/ops/random.h"

#include <math.h>

#include "core/graph/lowering_context.h"
#include "core/ops/leaf.h"
#include "core/ops/scan.h"
#include "husk/math.h"
#include "husk/random.h"

static husk_status infer_random(husk_tensor *node) {
    static const husk_dtype types[] = {[HK_RANDOM_BITS] = HUSK_I32,
                                       [HK_RANDOM_UNIFORM] = HUSK_F32,
                                       [HK_RANDOM_NORMAL] = HUSK_F32,
                                       [HK_RANDOM_BELOW] = HUSK_I64};
    const hk_random_attrs *attrs = node->attrs;
    if (attrs->distribution < 0 || attrs->distribution >= HK_COUNT(types))
        return hk_fail(HUSK_ERR_ARGUMENT, "the distribution is unknown");
    if (attrs->distribution == HK_RANDOM_BELOW && attrs->range == 0)
        return hk_fail(HUSK_ERR_ARGUMENT, "the range is empty");
    HK_TRY(hk_shape_check(node->shape));
    if (attrs->batched && node->shape.rank == 0) return hk_fail(HUSK_ERR_SHAPE, "a scalar has no batch");
    for (int axis = 0; axis < node->shape.rank; axis++) {
        if (node->shape.dims[axis] == HUSK_UNKNOWN)
            return hk_fail(HUSK_ERR_SHAPE, "dimension %d is unknown", axis);
    }
    node->dtype = types[attrs->distribution];
    return HUSK_OK;
}

static husk_tensor *lower_random(husk_tensor *node) {
    hk_random_attrs attrs = *(const hk_random_attrs *)node->attrs;
    if (attrs.batched || node->shape.rank == 0 || !hk_lowering_has_batch(node)) return node;
    attrs.batched = 1;
    hk_node_spec spec = hk_spec_of(node);
    spec.attrs = &attrs;
    return hk_node_new(&spec);
}

const hk_op hk_op_random = {.name = "random",
                            .op_class = HK_SOURCE,
                            .attr_bytes = sizeof(hk_random_attrs),
                            .given_type = true,
                            .random = true,
                            .infer = infer_random,
                            .lower = lower_random};

hk_op_list hk_random_ops = {&hk_op_random, NULL};

husk_tensor *hk_uniform_like(const husk_tensor *like, uint32_t stream) {
    hk_random_attrs attrs = {.distribution = HK_RANDOM_UNIFORM};
    return hk_node_new(&(hk_node_spec){.op = &hk_op_random,
                                       .graph = like->graph,
                                       .attrs = &attrs,
                                       .shape = like->shape,
                                       .open_dims = like->open_dims,
                                       .stream = stream});
}

/* `complaint` says what is wrong with the caller's arguments, or is NULL. */
static husk_tensor *draw(husk_graph *graph, husk_shape shape, hk_distribution distribution, uint64_t range,
                         const char *complaint) {
    if (!graph) {
        (void)hk_null_handle("graph");
        return NULL;
    }
    if (complaint) return hk_graph_fail(graph, HUSK_ERR_ARGUMENT, "%s", complaint);
    hk_random_attrs attrs = {.distribution = distribution, .range = (int64_t)range};
    return hk_node_new(&(hk_node_spec){.op = &hk_op_random,
                                       .graph = graph,
                                       .attrs = &attrs,
                                       .shape = shape,
                                       .stream = hk_new_stream(graph)});
}

static husk_tensor *scale_and_shift(husk_tensor *x, float scale, float shift) {
    husk_tensor *scaled = scale == 1 ? x : husk_mul(x, husk_scalar(x, scale));
    return shift == 0 ? scaled : husk_add(scaled, husk_scalar(x, shift));
}

husk_tensor *husk_uniform(husk_graph *graph, husk_shape shape, float low, float high) {
    bool valid = low <= high && isfinite(high - low);
    husk_tensor *unit = draw(graph, shape, HK_RANDOM_UNIFORM, 0,
                             valid ? NULL : "uniform: the range must be finite, with low <= high");
    husk_tensor *y = scale_and_shift(unit, high - low, low);
    /* Only the shift can round a value up to `high`. */
    return low == 0 ? y : husk_minimum(y, husk_scalar(y, nextafterf(high, low)));
}

husk_tensor *husk_normal(husk_graph *graph, husk_shape shape, float mean, float std) {
    bool valid = isfinite(mean) && isfinite(std) && std >= 0;
    const char *complaint =
        "normal: the mean and the deviation must be finite, and the deviation not negative";
    return scale_and_shift(draw(graph, shape, HK_RANDOM_NORMAL, 0, valid ? NULL : complaint), std, mean);
}

husk_tensor *husk_bernoulli(husk_graph *graph, husk_shape shape, float probability) {
    bool valid = probability >= 0 && probability <= 1;
    husk_tensor *unit = draw(graph, shape, HK_RANDOM_UNIFORM, 0,
                             valid ? NULL : "bernoulli: the probability must be from 0 to 1");
    return husk_lt(unit, husk_scalar(unit, probability));
}

husk_tensor *husk_random_int(husk_graph *graph, husk_shape shape, int64_t low, int64_t high) {
    husk_tensor *offset = draw(graph, shape, HK_RANDOM_BELOW, (uint64_t)high - (uint64_t)low,
                               low < high ? NULL : "random_int: low must be below high");
    if (!offset || low == 0) return offset;
    return husk_add(offset, hk_fill(graph, HUSK_I64, HUSK_SCALAR, (hk_scalar){.i = low}));
}

husk_tensor *husk_random_bits(husk_graph *graph, husk_shape shape) {
    return draw(graph, shape, HK_RANDOM_BITS, 0, NULL);
}

/* The order of 63-bit random keys, among which a tie is too rare to bias it. */
husk_tensor *husk_permutation(husk_graph *graph, int64_t count) {
    husk_tensor *keys = draw(graph, HUSK_SHAPE(count), HK_RANDOM_BELOW, (uint64_t)1 << 63,
                             count >= 0 ? NULL : "permutation: the count is negative");
    return hk_node(&hk_op_top_k, &(hk_top_k_attrs){.k = count}, keys);
}
