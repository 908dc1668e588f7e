#include "core/ops/experts.h"

#include "core/ops/promote.h"
#include "husk/math.h"
#include "husk/quantize.h"
#include "husk/reduce.h"
#include "husk/shape.h"

/* These keep every slot within an i32. */
#define MAX_EXPERTS 65536
#define MAX_CHOICES (1 << 29)

enum { SLOTS, TOKENS, TILES };

husk_tensor *husk_route(husk_tensor *logits, int64_t k, bool normalize, husk_tensor **choices) {
    if (choices) *choices = NULL;
    husk_tensor *chosen = NULL, *largest = husk_top_k(logits, k, -1, &chosen);
    if (!largest) return NULL;
    if (choices) *choices = chosen;
    return normalize ? husk_softmax(largest, -1) : husk_take_along(husk_softmax(logits, -1), chosen, -1);
}

/* --- Sorting ------------------------------------------------------------------------------------------ */

static husk_status infer_order(husk_tensor *node) {
    const hk_expert_attrs *attrs = node->attrs;
    int64_t count = hk_count(node);
    if (hk_is_float(node->dtype) || node->dtype == HUSK_BOOL || node->shape.rank < 1)
        return hk_fail(HUSK_ERR_ARGUMENT, "choices are integers [..., k]");
    if (attrs->experts < 1 || attrs->experts > MAX_EXPERTS || count > MAX_CHOICES)
        return hk_fail(HUSK_ERR_ARGUMENT, "it takes 1 to %d experts, and up to %d choices", MAX_EXPERTS,
                       MAX_CHOICES);
    if (attrs->part < SLOTS || attrs->part > TILES)
        return hk_fail(HUSK_ERR_ARGUMENT, "there is no such part");

    int64_t tiles = hk_expert_tiles(count, attrs->experts);
    node->dtype = HUSK_I32;
    if (node->op == &hk_op_expert_sort)
        node->shape = HUSK_SHAPE(count + tiles * (HUSK_EXPERT_TILE + 1));
    else if (attrs->part != SLOTS)
        node->shape = HUSK_SHAPE(count < 0              ? HUSK_UNKNOWN
                                 : attrs->part == TILES ? tiles
                                                        : tiles * HUSK_EXPERT_TILE);
    return HUSK_OK;
}

static husk_tensor *lower_order(husk_tensor *node) {
    const hk_expert_attrs *attrs = node->attrs;
    int64_t count = hk_count(node->inputs[0]);
    const int64_t starts[] = {0, count, count + hk_expert_tiles(count, attrs->experts) * HUSK_EXPERT_TILE};
    int64_t start = starts[attrs->part];
    husk_tensor *sorted =
        hk_node(&hk_op_expert_sort, &(hk_expert_attrs){.experts = attrs->experts}, node->inputs[0]);
    return husk_reshape(husk_slice(sorted, 0, start, start + hk_count(node), 1), node->shape);
}

const hk_op hk_op_expert_order = {.name = "expert_order",
                                  .op_class = HK_COMPOSITE,
                                  .input_count = 1,
                                  .attr_bytes = sizeof(hk_expert_attrs),
                                  .infer = infer_order,
                                  .lower = lower_order};

const hk_op hk_op_expert_sort = {.name = "expert_sort",
                                 .op_class = HK_KERNEL,
                                 .input_count = 1,
                                 .attr_bytes = sizeof(hk_expert_attrs),
                                 .infer = infer_order};

husk_expert_order husk_sort_by_expert(husk_tensor *choices, int64_t experts) {
    husk_tensor *parts[TILES + 1];
    for (int part = SLOTS; part <= TILES; part++) {
        parts[part] = hk_node(&hk_op_expert_order, (&(hk_expert_attrs){experts, part}), choices);
        if (!parts[part]) return (husk_expert_order){0};
    }
    return (husk_expert_order){parts[SLOTS], parts[TOKENS], parts[TILES]};
}

/* --- To the slots and back ---------------------------------------------------------------------------- */

/* Whether `x` has the tokens of the choices, and one more dimension. */
static bool has_same_tokens(const husk_tensor *x, const husk_tensor *slots) {
    bool same = x->shape.rank == slots->shape.rank && x->shape.rank > 0;
    for (int axis = 0; same && axis < x->shape.rank - 1; axis++)
        same = hk_dims_agree(x->shape.dims[axis], slots->shape.dims[axis]);
    if (!same)
        hk_set_error(HUSK_ERR_SHAPE, "the choices %s are of other tokens", hk_shape_text(slots->shape).chars);
    return same;
}

husk_tensor *husk_dispatch_tokens(husk_tensor *x, husk_expert_order order) {
    if (!x || !order.slots) return hk_no_tensor();
    if (!has_same_tokens(x, order.slots)) return hk_refused(x, "dispatch");
    husk_tensor *tokens = x->shape.rank == 1 ? husk_unsqueeze(x, HUSK_AXES(0)) : husk_flatten_axes(x, 0, -2);
    /* The sentinel selects the last token, which the mask then drops. */
    husk_tensor *rows = husk_gather(tokens, order.tokens, 0);
    husk_tensor *used = husk_ge(order.tokens, husk_scalar(order.tokens, 0));
    return husk_where(husk_unsqueeze(used, HUSK_AXES(1)), rows, husk_scalar(rows, 0));
}

husk_tensor *husk_combine_tokens(husk_tensor *rows, husk_tensor *weights, husk_expert_order order) {
    if (!rows || !weights || !order.slots) return hk_no_tensor();
    if (!has_same_tokens(weights, order.slots)) return hk_refused(weights, "combine");
    if (rows->shape.rank != 2) {
        hk_set_error(HUSK_ERR_SHAPE, "the rows must be a matrix");
        return hk_refused(rows, "combine");
    }
    husk_tensor *terms =
        husk_mul(husk_gather_rows(rows, order.slots), husk_unsqueeze(weights, HUSK_AXES(-1)));
    return husk_sum(terms, HUSK_AXES(-2));
}

/* --- Grouped products --------------------------------------------------------------------------------- */

static husk_status check_tiled_rows(const husk_tensor *rows, const husk_tensor *tiles) {
    if (rows->dtype != HUSK_F32 || tiles->dtype != HUSK_I32)
        return hk_fail(HUSK_ERR_ARGUMENT, "it takes rows of floats, and tiles of i32");
    if (rows->shape.rank != 2 || tiles->shape.rank != 1 ||
        (hk_count(tiles) >= 0 && !hk_dims_agree(rows->shape.dims[0], hk_count(tiles) * HUSK_EXPERT_TILE)))
        return hk_fail(HUSK_ERR_SHAPE, "it needs a matrix with %d rows for each tile", HUSK_EXPERT_TILE);
    return HUSK_OK;
}

static husk_status infer_linear(husk_tensor *node) {
    const husk_tensor *weights = node->inputs[1];
    HK_TRY(check_tiled_rows(node->inputs[0], node->inputs[2]));
    if (weights->dtype != HUSK_F32) return hk_fail(HUSK_ERR_ARGUMENT, "the weights must be floats or blocks");
    if (weights->shape.rank != 3 || !hk_dims_agree(weights->shape.dims[2], node->shape.dims[1]))
        return hk_fail(HUSK_ERR_SHAPE, "rows [slots, in] need weights [experts, out, in]");
    node->shape.dims[1] = weights->shape.dims[1];
    return hk_shape_check(node->shape);
}

static husk_status infer_outer(husk_tensor *node) {
    for (int i = 0; i < 2; i++) HK_TRY(check_tiled_rows(node->inputs[i], node->inputs[2]));
    node->shape = HUSK_SHAPE(hk_experts_of(node), node->shape.dims[1], node->inputs[1]->shape.dims[1]);
    return hk_shape_check(node->shape);
}

static husk_tensor *linear(husk_tensor *rows, husk_tensor *weights, husk_tensor *tiles) {
    return hk_node(&hk_op_grouped_linear, NULL, rows, weights, tiles);
}

static husk_tensor *linear_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    husk_tensor *weights = node->inputs[1], *tiles = node->inputs[2];
    if (index == 0) return linear(dy, husk_transpose(weights, 1, 2), tiles);
    return hk_node(&hk_op_grouped_outer, &(hk_expert_attrs){.experts = weights->shape.dims[0]}, dy,
                   node->inputs[0], tiles);
}

static husk_tensor *outer_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    return linear(node->inputs[1 - index], index == 0 ? dy : husk_transpose(dy, 1, 2), node->inputs[2]);
}

double hk_grouped_linear_flops(const husk_tensor *node) {
    return 2.0 * (double)hk_count(node) * (double)node->inputs[0]->shape.dims[1];
}

static double outer_flops(const husk_tensor *node) {
    return 2.0 * (double)hk_count(node->inputs[0]) * (double)node->shape.dims[2];
}

const hk_op hk_op_grouped_linear = {.name = "grouped_linear",
                                    .op_class = HK_KERNEL,
                                    .input_count = 3,
                                    .infer = infer_linear,
                                    .gradient = linear_gradient,
                                    .flops = hk_grouped_linear_flops};

const hk_op hk_op_grouped_outer = {.name = "grouped_outer",
                                   .op_class = HK_KERNEL,
                                   .input_count = 3,
                                   .attr_bytes = sizeof(hk_expert_attrs),
                                   .infer = infer_outer,
                                   .gradient = outer_gradient,
                                   .flops = outer_flops};

static husk_tensor *widened(husk_tensor *x) {
    return hk_is_float(x->dtype) ? husk_cast(x, HUSK_F32) : x;
}

husk_tensor *husk_grouped_linear(husk_tensor *rows, husk_tensor *weights, husk_expert_order order) {
    if (!rows || !weights) return hk_no_tensor();
    if (!hk_is_quantized(weights->dtype)) return linear(widened(rows), widened(weights), order.tiles);
    /* The rows tell how much of the blocks is padding. */
    husk_shape shape = weights->shape;
    if (rows->shape.rank == 2 && rows->shape.dims[1] >= 0) shape.dims[shape.rank - 1] = rows->shape.dims[1];
    return linear(widened(rows), husk_dequantize_as(weights, shape), order.tiles);
}

hk_op_list hk_expert_ops = {&hk_op_expert_order, &hk_op_grouped_linear, NULL};
