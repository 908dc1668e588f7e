#include "quantize/weight_uses.h"

#include <math.h>

#include "core/ops/conv.h"
#include "core/ops/elementwise.h"
#include "core/ops/experts.h"
#include "core/ops/gather.h"
#include "core/ops/int8.h"
#include "core/ops/leaf.h"
#include "core/ops/matmul.h"
#include "core/ops/norm.h"
#include "core/ops/view.h"
#include "io/checkpoint/stored.h"

enum { NORM_WEIGHT = 1, NORM_BIAS, NORM_MEAN, NORM_VARIANCE, NORM_INPUTS };

static bool is_named_floats(const husk_tensor *node) {
    return (node->op == &hk_op_parameter || node->op == &hk_op_variable) && node->dtype == HUSK_F32 &&
           node->name && hk_count(node) > 0;
}

static bool is_fixed(const husk_tensor *node) {
    return node->dtype == HUSK_F32 &&
           (node->op == &hk_op_fill || (node->variable && node->op != &hk_op_input));
}

static const husk_tensor *unrounded(const husk_tensor *weight) {
    return weight->op == &hk_op_simulate_int8_weights ? weight->inputs[0] : weight;
}

const husk_tensor *hk_weight_of(const husk_tensor *node, hk_weight_kind *kind) {
    const husk_tensor *weight = NULL;
    *kind = HK_OUTPUTS_FIRST;
    if (node->op == &hk_op_conv) {
        weight = node->inputs[1];
        if (weight->op == &hk_op_unsqueeze && ((const hk_axes_attrs *)weight->attrs)->axes == 1 << 2)
            weight = weight->inputs[0];
        return is_named_floats(unrounded(weight)) ? unrounded(weight) : NULL;
    }
    if (node->op == &hk_op_grouped_linear) {
        *kind = HK_OUTPUTS_BY_EXPERT;
        return is_named_floats(node->inputs[1]) ? node->inputs[1] : NULL;
    }
    if (node->op == &hk_op_matmul) {
        weight = node->inputs[1];
        if (hk_is_transposed(weight))
            weight = weight->inputs[0];
        else
            *kind = HK_OUTPUTS_LAST;
    } else if (node->op == &hk_op_gather && ((const hk_gather_attrs *)node->attrs)->axis == 0) {
        weight = node->inputs[0];
    }
    if (weight) weight = unrounded(weight);
    return weight && weight->shape.rank == 2 && is_named_floats(weight) ? weight : NULL;
}

/* The leaf behind `addend`, if that adds one fixed value to each channel of `sum`. */
static const husk_tensor *channel_bias(const husk_tensor *addend, const husk_tensor *sum) {
    int axis = 1 - (sum->shape.rank - addend->shape.rank);
    if (axis < 0 || addend->shape.dims[axis] != sum->shape.dims[1] || hk_count(addend) != sum->shape.dims[1])
        return NULL;
    const husk_tensor *leaf = addend->op == &hk_op_reshape ? addend->inputs[0] : addend;
    return is_fixed(leaf) ? leaf : NULL;
}

/* The weight behind `product`, if its outputs are the channels and nothing else sees what it gives. */
static const husk_tensor *sole_weight(const hk_weight_use *nodes, const husk_tensor *product) {
    if (nodes[product->id].uses != 1) return NULL;
    if (product->op == &hk_op_squeeze && ((const hk_axes_attrs *)product->attrs)->axes == 1 << 2 &&
        product->inputs[0]->op == &hk_op_conv)
        product = product->inputs[0];
    if (product->op != &hk_op_conv && (product->op != &hk_op_matmul || product->shape.rank != 2)) return NULL;
    hk_weight_kind kind;
    const husk_tensor *weight = hk_weight_of(product, &kind);
    bool alone = weight && nodes[product->id].uses == 1 && nodes[product->inputs[1]->id].uses == 1 &&
                 nodes[weight->id].uses == 1;
    return alone ? weight : NULL;
}

/* A fixed scalar or vector as `count` floats; NULL is zeros. */
static float *per_channel(const husk_tensor *tensor, int64_t count, hk_pool *pool) {
    float *values = hk_pool_alloc(pool, (size_t)count, sizeof *values);
    if (!values || !tensor) return values;
    if (!tensor->variable)
        values[0] = (float)((const hk_fill_attrs *)tensor->attrs)->value.f;
    else if (hk_variable_read(tensor->variable, values) != HUSK_OK)
        return NULL;
    for (int64_t i = tensor->variable ? hk_count(tensor) : 1; i < count; i++) values[i] = values[0];
    return values;
}

static husk_status compute_fold(hk_fold *fold, const husk_tensor *norm, const husk_tensor *bias,
                                hk_pool *pool) {
    int64_t channels = norm->shape.dims[1];
    float *values[NORM_INPUTS];
    for (int i = 0; i < NORM_INPUTS; i++) {
        values[i] = per_channel(i == 0 ? bias : norm->inputs[i], channels, pool);
        if (!values[i]) return hk_failure();
    }
    double epsilon = ((const hk_batch_norm_attrs *)norm->attrs)->epsilon;
    fold->scale = values[NORM_WEIGHT];
    fold->shift = values[NORM_BIAS];
    for (int64_t c = 0; c < channels; c++) {
        double scale = fold->scale[c] / sqrt(values[NORM_VARIANCE][c] + epsilon);
        fold->shift[c] = (float)(fold->shift[c] + ((double)values[0][c] - values[NORM_MEAN][c]) * scale);
        fold->scale[c] = (float)scale;
    }
    return HUSK_OK;
}

static husk_status try_folding(hk_weight_use *nodes, const husk_tensor *norm, hk_pool *pool) {
    for (int i = NORM_WEIGHT; i < NORM_INPUTS; i++) {
        if (!is_fixed(norm->inputs[i])) return HUSK_OK;
    }
    const husk_tensor *product = norm->inputs[0], *bias = NULL;
    if (product->op == &hk_op_add && nodes[product->id].uses == 1) {
        bias = channel_bias(product->inputs[1], product);
        product = product->inputs[0];
        if (!bias || !hk_shape_equal(product->shape, norm->shape)) return HUSK_OK;
    }
    const husk_tensor *weight = sole_weight(nodes, product);
    if (!weight) return HUSK_OK;

    hk_fold *fold = hk_pool_alloc(pool, 1, sizeof *fold);
    if (!fold) return HUSK_ERR_MEMORY;
    HK_TRY(compute_fold(fold, norm, bias, pool));
    fold->product = product;
    fold->bias = bias ? bias : norm->inputs[NORM_BIAS];
    nodes[norm->id].fold = nodes[weight->id].fold = fold;
    for (const husk_tensor *node = product; node != weight; node = node->inputs[node->input_count - 1])
        nodes[node->id].altered = true;
    return HUSK_OK;
}

static void find_weights(const husk_graph *model, const bool *in_model, hk_weight_use *nodes) {
    for (int id = 0; id < model->node_count; id++) {
        const husk_tensor *node = model->nodes[id];
        if (!in_model[id]) continue;
        nodes[id].needed = node->op == &hk_op_input;
        for (int i = 0; i < node->input_count; i++) nodes[node->inputs[i]->id].uses++;
        hk_weight_kind kind;
        const husk_tensor *weight = hk_weight_of(node, &kind);
        if (weight && nodes[weight->id].kind == HK_NO_WEIGHT) nodes[weight->id].kind = kind;
    }
    for (int i = 0; i < model->roles[HUSK_OUTPUTS].count; i++) {
        hk_weight_use *output = &nodes[model->roles[HUSK_OUTPUTS].items[i].tensor->id];
        output->needed = true;
        output->uses++;
    }
}

hk_weight_use *hk_find_weight_uses(const husk_graph *model, hk_pool *pool) {
    const bool *in_model = hk_model_nodes(model, pool);
    hk_weight_use *nodes = hk_pool_alloc(pool, (size_t)model->node_count, sizeof *nodes);
    if (!in_model || !nodes) return NULL;
    find_weights(model, in_model, nodes);
    for (int id = model->node_count - 1; id >= 0; id--) {
        const husk_tensor *node = model->nodes[id];
        if (!nodes[id].needed || node->input_count == 0) continue;
        if (node->op == &hk_op_batch_norm && try_folding(nodes, node, pool) != HUSK_OK) return NULL;
        if (nodes[id].fold)
            nodes[nodes[id].fold->product->id].needed = true;
        else
            for (int i = 0; i < node->input_count; i++) nodes[node->inputs[i]->id].needed = true;
    }
    return nodes;
}
