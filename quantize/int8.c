/* Rebuilding a model in the QDQ form of core/ops/int8.h, or with simulated rounding. */
#include "core/ops/int8.h"

#include <math.h>

#include "core/ops/leaf.h"
#include "husk/quantize.h"
#include "quantize/calibrate.h"
#include "quantize/rounding.h"

#define DEFAULT_SAMPLES 256
#define DEFAULT_TOLERANCE 0.05
/* From here on, a classifier's accuracy usually falls by more than a point. */
#define WORRYING_ERROR 0.15

typedef struct quantizer {
    husk_int8_opts opts;
    hk_int8_plan plan;
} quantizer;

/* A simulated model starts from the rounded weights. Training has then fitted them to the nearest codes. */
static husk_tensor *round_weight(const hk_rebuilder *rebuilder, const husk_tensor *leaf,
                                 const hk_weight_rows *weight, husk_quantized_weight *report, hk_pool *pool) {
    const quantizer *q = rebuilder->context;
    husk_graph *into = rebuilder->into;
    int axis = rebuilder->nodes[leaf->id].kind == HK_OUTPUTS_LAST;
    hk_rounded_weights rounded;
    if (hk_round_weights(leaf, weight, !q->plan.is_simulated, pool, &rounded) != HUSK_OK)
        return hk_graph_failed(into);
    report->dtype = HUSK_I8;
    report->relative_error = rounded.relative_error;
    report->largest_error = rounded.largest_error;
    if (q->opts.simulate)
        return hk_node(&hk_op_simulate_int8_weights, &(hk_code_attrs){axis},
                       hk_leaf_with(into, leaf->op, leaf->name, HUSK_F32, leaf->shape, weight->values));
    size_t scale_bytes = (size_t)weight->rows * sizeof *rounded.scales;
    report->bytes = (size_t)hk_count(leaf) + scale_bytes;
    husk_tensor *codes = hk_leaf_with(into, &hk_op_variable, leaf->name, HUSK_I8, leaf->shape, rounded.codes);
    husk_tensor *scales =
        husk_constant(into, HUSK_F32, HUSK_SHAPE(weight->rows), rounded.scales, scale_bytes);
    return hk_dequantize_linear(codes, scales, husk_full(into, HUSK_I8, HUSK_SCALAR, 0), axis);
}

static husk_tensor *convert_weight(hk_rebuilder *rebuilder, const husk_tensor *leaf,
                                   const hk_weight_rows *weight, hk_pool *pool) {
    const quantizer *q = rebuilder->context;
    const hk_int8_layer *layer = q->plan.layer_of[leaf->id];
    husk_quantized_weight report = {.name = leaf->name,
                                    .shape = leaf->shape,
                                    .dtype = HUSK_F32,
                                    .folded = rebuilder->nodes[leaf->id].fold != NULL,
                                    .float_bytes = hk_tensor_bytes(leaf),
                                    .bytes = hk_tensor_bytes(leaf),
                                    .output_error =
                                        layer && !isnan(layer->output_error) ? layer->output_error : 0};
    husk_tensor *twin = layer && layer->in_int8 ? round_weight(rebuilder, leaf, weight, &report, pool)
                                                : hk_leaf_with(rebuilder->into, leaf->op, leaf->name,
                                                               HUSK_F32, leaf->shape, weight->values);
    if (twin && q->opts.on_weight) q->opts.on_weight(&report, q->opts.user);
    return twin;
}

/* Other runtimes expect a pair of ops right before a layer, so one that reads a pooled or reshaped activation
 * gets a second pair, which changes nothing. */
static husk_tensor *pass_as_codes(hk_rebuilder *rebuilder, const husk_tensor *node, husk_tensor *twin) {
    const quantizer *q = rebuilder->context;
    const hk_int8_activation *activation = q->plan.activation_of[node->id];
    if (!activation || !activation->in_int8 || (q->opts.simulate && activation->source != node)) return twin;
    husk_tensor *scale =
        activation->channels > 0
            ? husk_constant(rebuilder->into, HUSK_F32, HUSK_SHAPE(activation->channels),
                            activation->channel_scales, (size_t)activation->channels * sizeof(float))
            : husk_full(rebuilder->into, HUSK_F32, HUSK_SCALAR, activation->coding.scale);
    husk_tensor *zero = husk_full(rebuilder->into, q->opts.simulate ? HUSK_F32 : HUSK_U8, HUSK_SCALAR,
                                  activation->coding.zero);
    if (q->opts.simulate) return hk_node(&hk_op_simulate_int8, &(hk_code_attrs){1}, twin, scale, zero);
    return hk_dequantize_linear(hk_quantize_linear(twin, scale, zero, 1), scale, zero, 1);
}

static husk_status choose(quantizer *q, husk_dataset *data, double *error) {
    const husk_int8_opts *opts = &q->opts;
    if (opts->samples < 0 || !(opts->tolerance >= 0))
        return hk_fail(HUSK_ERR_ARGUMENT, "the samples and the tolerance cannot be negative");
    if (q->plan.layer_count == 0)
        return hk_fail(HUSK_ERR_ARGUMENT, "the model has no convolution or dense layer with f32 weights");
    if (q->plan.is_simulated) return HUSK_OK;
    if (!data) return hk_fail(HUSK_ERR_ARGUMENT, "int8 needs data, to find the ranges of the activations");
    HK_TRY(hk_int8_calibrate(&q->plan, data, opts->samples ? opts->samples : DEFAULT_SAMPLES,
                             opts->tolerance > 0 ? opts->tolerance : DEFAULT_TOLERANCE, error));
    if (*error > WORRYING_ERROR && !opts->simulate)
        hk_notice(
            "int8 changes this model's outputs by %.0f%%, so check its accuracy. A lower tolerance keeps "
            "more layers in floats, and fine-tuning with simulated rounding wins accuracy back",
            100 * *error);
    return HUSK_OK;
}

husk_graph *husk_quantize_int8_sized(husk_graph *model, husk_dataset *data, const husk_int8_opts *opts,
                                     size_t size) {
    quantizer q;
    if (hk_check_model_to_quantize(model) != HUSK_OK ||
        hk_read_opts(&q.opts, sizeof q.opts, opts, size) != HUSK_OK)
        return NULL;
    hk_pool pool = {0};
    husk_graph *quantized = NULL;
    double error = NAN;
    if (hk_int8_plan_for(model, &pool, &q.plan) == HUSK_OK && choose(&q, data, &error) == HUSK_OK)
        quantized = hk_rebuild(&(hk_rebuilder){.model = model,
                                               .nodes = q.plan.nodes,
                                               .convert_weight = convert_weight,
                                               .pass_on = pass_as_codes,
                                               .context = &q});
    hk_pool_free(&pool);
    if (q.opts.output_error) *q.opts.output_error = error;
    return quantized;
}
