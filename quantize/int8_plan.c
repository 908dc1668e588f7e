#include "quantize/int8_plan.h"

#include <math.h>

#include "core/ops/dropout.h"
#include "core/ops/dynamic.h"
#include "core/ops/elementwise.h"
#include "core/ops/gather.h"
#include "core/ops/integer_conv.h"
#include "core/ops/leaf.h"
#include "core/ops/matmul.h"
#include "core/ops/norm.h"
#include "core/ops/pool.h"
#include "core/ops/reduce.h"
#include "core/ops/view.h"

typedef struct hk_int8_want {
    const hk_int8_layer *layer;
    hk_int8_activation *activation;
} hk_int8_want;

/* --- Activations -------------------------------------------------------------------------------------- */

/* Whether each of its values is one of its first input's. */
static bool keeps_codes(const husk_tensor *node) {
    static const hk_op *const ops[] = {&hk_op_reshape,   &hk_op_reshape_by, &hk_op_flatten,  &hk_op_squeeze,
                                       &hk_op_unsqueeze, &hk_op_permute,    &hk_op_max_pool, &hk_op_dropout};
    for (int i = 0; i < HK_COUNT(ops); i++) {
        if (node->op == ops[i]) return true;
    }
    return false;
}

static hk_int8_activation *activation_at(hk_int8_plan *plan, const husk_tensor *x) {
    const husk_tensor *source = x;
    while (keeps_codes(source)) source = source->inputs[0];
    hk_int8_activation **own = &plan->activation_of[source->id];
    if (!*own) {
        *own = &plan->activations[plan->activation_count++];
        (*own)->source = source;
    }
    return plan->activation_of[x->id] = *own;
}

static void want(hk_int8_plan *plan, const hk_int8_layer *layer, const husk_tensor *x) {
    plan->wants[plan->want_count++] = (hk_int8_want){layer, activation_at(plan, x)};
}

static bool is_product(const husk_tensor *node) {
    return node->op == &hk_op_conv || node->op == &hk_op_matmul;
}

static hk_int8_layer *layer_using(const hk_int8_plan *plan, const husk_tensor *node) {
    hk_weight_kind kind;
    const husk_tensor *weight = is_product(node) ? hk_weight_of(node, &kind) : NULL;
    return weight ? plan->layer_of[weight->id] : NULL;
}

/* The layer whose launch computes `x`, as far as its first operands tell; or NULL. */
static const hk_int8_layer *layer_before(const hk_int8_plan *plan, const husk_tensor *x) {
    while ((x->op->op_class == HK_MAP || x->op == &hk_op_batch_norm) && x->input_count > 0) {
        x = x->inputs[0];
        if (plan->activation_of[x->id]) return NULL;
    }
    return layer_using(plan, x);
}

/* Images that would be stored as floats only for a pooling, or to wait for the other term of a sum. */
static void want_images(hk_int8_plan *plan, const husk_tensor *node) {
    bool pools = node->op == &hk_op_mean || node->op == &hk_op_reduce_by || node->op == &hk_op_avg_pool ||
                 node->op == &hk_op_max_pool;
    if (!pools && node->op != &hk_op_add) return;
    const husk_tensor *x = node->inputs[0];
    if (x->shape.rank != 4 || x->dtype != HUSK_F32 || plan->activation_of[x->id]) return;
    const hk_int8_layer *layer = layer_before(plan, x);
    if (!pools) {
        const husk_tensor *other = node->inputs[1];
        if (plan->activation_of[other->id] || !layer_before(plan, other)) return;
        if (layer && other->id < x->id) layer = layer_before(plan, x = other);
    }
    if (layer) want(plan, layer, x);
}

void hk_int8_follow_layers(hk_int8_plan *plan) {
    for (int i = 0; i < plan->activation_count; i++) plan->activations[i].in_int8 = false;
    for (int i = 0; i < plan->want_count; i++)
        plan->wants[i].activation->in_int8 |= plan->wants[i].layer->in_int8;
}

/* --- Layers ------------------------------------------------------------------------------------------- */

/* A table that is looked up as well would be dequantized as a whole in every run. */
static bool is_looked_up(const hk_int8_plan *plan, const husk_tensor *weight) {
    for (int id = weight->id; id < plan->model->node_count; id++) {
        const husk_tensor *node = plan->model->nodes[id];
        if (plan->nodes[id].needed && node->op == &hk_op_gather && node->inputs[0] == weight) return true;
    }
    return false;
}

static bool is_depthwise(const husk_tensor *product) {
    if (product->op != &hk_op_conv) return false;
    int64_t groups = ((const hk_conv_attrs *)product->attrs)->groups;
    return groups > 1 && groups == product->inputs[0]->shape.dims[1] && groups == product->shape.dims[1];
}

static void add_layer(hk_int8_plan *plan, const husk_tensor *product) {
    hk_weight_kind kind;
    const husk_tensor *weight = hk_weight_of(product, &kind);
    if (!weight || product->dtype != HUSK_F32 || is_looked_up(plan, weight) ||
        hk_count(weight) / weight->shape.dims[kind == HK_OUTPUTS_LAST] > HK_INT8_MAX_DEPTH)
        return;
    hk_int8_layer **layer = &plan->layer_of[weight->id];
    if (!*layer) {
        *layer = &plan->layers[plan->layer_count++];
        **layer = (hk_int8_layer){.weight = weight, .in_int8 = true, .output_error = NAN};
    }
    const husk_tensor *x = product->inputs[0];
    int known = plan->activation_count;
    want(plan, *layer, x);
    hk_int8_activation *input = plan->activation_of[x->id];
    if (!is_depthwise(product) || input->source != x)
        input->channels = 0;
    else if (plan->activation_count > known)
        input->channels = x->shape.dims[1];
}

/* --- Simulated models --------------------------------------------------------------------------------- */

static double value_of(const husk_tensor *fill) {
    return fill->op == &hk_op_fill ? ((const hk_fill_attrs *)fill->attrs)->value.f : NAN;
}

static husk_status adopt_coding(hk_int8_activation *activation, hk_pool *pool) {
    const husk_tensor *node = activation->source, *scale = node->inputs[1];
    bool by_channel = scale->op == &hk_op_constant && scale->shape.rank == 1 &&
                      ((const hk_code_attrs *)node->attrs)->axis == 1;
    double zero = value_of(node->inputs[2]);
    if (!((by_channel || value_of(scale) > 0) && zero >= 0 && zero <= UINT8_MAX))
        return hk_fail(HUSK_ERR_FORMAT, "the model simulates int8 with a scale that is not fixed");
    *activation =
        (hk_int8_activation){.source = node, .coding = {(float)value_of(scale), (int)zero}, .in_int8 = true};
    if (!by_channel) return HUSK_OK;
    activation->channels = hk_count(scale);
    activation->channel_scales = hk_pool_alloc(pool, hk_tensor_bytes(scale), 1);
    return activation->channel_scales ? hk_variable_read(scale->variable, activation->channel_scales)
                                      : hk_failure();
}

static husk_status adopt_simulation(hk_int8_plan *plan, hk_pool *pool) {
    for (int i = 0; i < plan->layer_count; i++) plan->layers[i].in_int8 = false;
    for (int id = 0; id < plan->model->node_count; id++) {
        const husk_tensor *node = plan->model->nodes[id];
        if (!plan->nodes[id].needed) continue;
        if (node->op == &hk_op_simulate_int8_weights && plan->layer_of[node->inputs[0]->id])
            plan->layer_of[node->inputs[0]->id]->in_int8 = true;
        if (node->op != &hk_op_simulate_int8) continue;
        HK_TRY(adopt_coding(activation_at(plan, node), pool));
    }
    return HUSK_OK;
}

husk_status hk_int8_plan_for(const husk_graph *model, hk_pool *pool, hk_int8_plan *plan) {
    size_t count = (size_t)model->node_count;
    *plan = (hk_int8_plan){.model = model,
                           .nodes = hk_find_weight_uses(model, pool),
                           .layers = hk_pool_alloc(pool, count, sizeof *plan->layers),
                           .activations = hk_pool_alloc(pool, count, sizeof *plan->activations),
                           .wants = hk_pool_alloc(pool, count, sizeof *plan->wants),
                           .layer_of = hk_pool_alloc(pool, count, sizeof *plan->layer_of),
                           .activation_of = hk_pool_alloc(pool, count, sizeof *plan->activation_of)};
    if (!plan->nodes || !plan->layers || !plan->activations || !plan->wants || !plan->layer_of ||
        !plan->activation_of)
        return hk_failure();
    for (int id = 0; id < model->node_count; id++) {
        const husk_tensor *node = model->nodes[id];
        if (plan->nodes[id].needed && is_product(node)) add_layer(plan, node);
        plan->is_simulated |= plan->nodes[id].needed && node->op == &hk_op_simulate_int8_weights;
    }
    if (plan->is_simulated) return adopt_simulation(plan, pool);
    for (int id = 0; id < model->node_count; id++) {
        if (plan->nodes[id].needed) want_images(plan, model->nodes[id]);
    }
    for (hk_int8_activation *own = plan->activations; own < plan->activations + plan->activation_count;
         own++) {
        own->channel_scales = hk_pool_alloc(pool, (size_t)own->channels, sizeof *own->channel_scales);
        if (!own->channel_scales) return hk_failure();
    }
    hk_int8_follow_layers(plan);
    return HUSK_OK;
}
