#include "core/ops/scatter.h"

#include "core/ops/leaf.h"
#include "core/ops/promote.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"

static hk_scatter_kind kind_of(const husk_tensor *node) {
    return (hk_scatter_kind)((const hk_scatter_attrs *)node->attrs)->kind;
}

static husk_status infer(husk_tensor *node) {
    const husk_tensor *updates = node->inputs[1], *indices = node->inputs[2];
    if ((uint64_t)((const hk_scatter_attrs *)node->attrs)->kind > HK_SCATTER_MIN)
        return hk_fail(HUSK_ERR_ARGUMENT, "there is no such way to scatter");
    if (node->dtype != hk_sum_type(node->dtype) || updates->dtype != node->dtype ||
        indices->dtype != HUSK_I64)
        return hk_fail(HUSK_ERR_ARGUMENT, "it takes a table and updates of f32 or i64, and i64 indices");
    if (node->shape.rank != 2 || updates->shape.rank != 2 || indices->shape.rank != 1 ||
        !hk_dims_agree(node->shape.dims[1], updates->shape.dims[1]) ||
        !hk_dims_agree(updates->shape.dims[0], indices->shape.dims[0]))
        return hk_fail(HUSK_ERR_SHAPE, "each index needs one update with the shape of a row");
    return HUSK_OK;
}

static husk_tensor *lower(husk_tensor *node) {
    return hk_count(node) == 0 || hk_count(node->inputs[1]) == 0 ? node->inputs[0] : node;
}

static husk_tensor *only_where(husk_tensor *condition, husk_tensor *dy) {
    return husk_where(condition, dy, husk_scalar(dy, 0));
}

/* A row's gradient goes to the last update that it got, or to the table if it got none. */
static husk_tensor *replacing_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    husk_tensor *indices = node->inputs[2];
    husk_tensor *numbers = hk_iota(node->graph, HUSK_I64, HUSK_SHAPE(hk_count(indices), 1), 0);
    husk_tensor *none = husk_full(node->graph, HUSK_I64, HUSK_SHAPE(node->shape.dims[0], 1), -1);
    husk_tensor *last = hk_scatter(none, numbers, indices, HK_SCATTER_REPLACE);
    if (index == 0) return only_where(husk_eq(last, none), dy);
    husk_tensor *wins = husk_eq(husk_gather_rows(last, indices), numbers);
    return only_where(wins, husk_gather_rows(dy, indices));
}

/* Equal extremes share the gradient evenly. */
static husk_tensor *extreme_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    husk_tensor *indices = node->inputs[2], *table_wins = husk_eq(node->inputs[0], node);
    husk_tensor *update_wins = husk_eq(node->inputs[1], husk_gather_rows(node, indices));
    husk_tensor *own = husk_cast(table_wins, HUSK_F32);
    husk_tensor *share =
        husk_div(dy, hk_scatter(own, husk_cast(update_wins, HUSK_F32), indices, HK_SCATTER_ADD));
    return index == 0 ? only_where(table_wins, share)
                      : only_where(update_wins, husk_gather_rows(share, indices));
}

/* The product of the other factors: of those that are not zero, unless one of them is zero. */
static husk_tensor *product_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    husk_tensor *indices = node->inputs[2], *zeros[2], *factors[2];
    for (int i = 0; i < 2; i++) {
        zeros[i] = husk_cast(husk_not(node->inputs[i]), HUSK_F32);
        factors[i] = husk_add(node->inputs[i], zeros[i]);
    }
    husk_tensor *all_zeros = hk_scatter(zeros[0], zeros[1], indices, HK_SCATTER_ADD);
    husk_tensor *product = husk_mul(hk_scatter(factors[0], factors[1], indices, HK_SCATTER_MULTIPLY), dy);
    if (index == 1) {
        all_zeros = husk_gather_rows(all_zeros, indices);
        product = husk_gather_rows(product, indices);
    }
    husk_tensor *others = husk_div(product, factors[index]);
    return only_where(husk_eq(all_zeros, zeros[index]), others);
}

static husk_tensor *gradient(husk_tensor *node, husk_tensor *dy, int index) {
    switch (kind_of(node)) {
    case HK_SCATTER_REPLACE: return replacing_gradient(node, dy, index);
    case HK_SCATTER_ADD: return index == 0 ? dy : husk_gather_rows(dy, node->inputs[2]);
    case HK_SCATTER_MULTIPLY: return product_gradient(node, dy, index);
    default: return extreme_gradient(node, dy, index);
    }
}

static husk_tensor *decompose(husk_tensor *node) {
    husk_tensor *positions = NULL;
    husk_tensor *sorted = husk_bottom_k(node->inputs[2], hk_count(node->inputs[2]), 0, &positions);
    return hk_node(&hk_op_scatter_sorted, node->attrs, node->inputs[0], node->inputs[1], sorted, positions);
}

const hk_op hk_op_scatter = {.name = "scatter",
                             .op_class = HK_COMPOSITE,
                             .input_count = 3,
                             .attr_bytes = sizeof(hk_scatter_attrs),
                             .infer = infer,
                             .lower = lower,
                             .gradient = gradient,
                             .decompose = decompose};
const hk_op hk_op_scatter_sorted = {.name = "scatter_sorted",
                                    .op_class = HK_KERNEL,
                                    .input_count = 4,
                                    .attr_bytes = sizeof(hk_scatter_attrs),
                                    .infer = infer};

/* Files cannot name the sorted form: its kernels trust the positions. */
hk_op_list hk_scatter_ops = {&hk_op_scatter, NULL};

husk_tensor *hk_scatter(husk_tensor *table, husk_tensor *updates, husk_tensor *indices,
                        hk_scatter_kind kind) {
    if (!table) return hk_no_tensor();
    husk_tensor *wide = husk_cast(table, hk_sum_type(table->dtype));
    updates = husk_cast(updates, hk_sum_type(table->dtype));
    return husk_cast(hk_node(&hk_op_scatter, &(hk_scatter_attrs){kind}, wide, updates, indices),
                     table->dtype);
}
