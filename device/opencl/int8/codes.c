/* From the QDQ form to ops on codes.
 *
 * Nodes arrive in order. A dequantizing moves down past reshapes and max pooling, until it meets a product,
 * which becomes an integer one, or a quantizing that it cancels. A quantizing moves up into the parts of a
 * concatenation. What remains are maps, which fuse into the integer kernels' epilogues. */
#include "core/ops/elementwise.h"
#include "core/ops/join.h"
#include "core/ops/leaf.h"
#include "core/ops/matmul.h"
#include "core/ops/pool.h"
#include "core/ops/view.h"
#include "device/opencl/int8/int8.h"
#include "husk/math.h"
#include "husk/shape.h"

enum { CODES, SCALE, ZERO };

static bool is_dequantized(const husk_tensor *x) {
    return x->op == &hk_op_dequantize_linear && hk_is_byte(x->inputs[CODES]->dtype);
}

static bool has_one_scale(const husk_tensor *node) {
    return node->inputs[SCALE]->shape.rank == 0 && node->inputs[ZERO]->shape.rank == 0;
}

static bool is_activation(const husk_tensor *x) {
    return is_dequantized(x) && has_one_scale(x);
}

/* Whether the scale is known to be an ordinary positive number, so that larger codes stand for more. */
static bool has_plain_scale(const husk_tensor *node) {
    const husk_tensor *scale = node->inputs[SCALE];
    if (!has_one_scale(node) || scale->op != &hk_op_fill) return false;
    double value = ((const hk_fill_attrs *)scale->attrs)->value.f;
    return value >= HK_INT8_LEAST_SCALE && value <= 1 / HK_INT8_LEAST_SCALE;
}

static husk_tensor *on_other_input(const husk_tensor *node, husk_tensor *input) {
    hk_node_spec spec = hk_spec_of(node);
    spec.inputs = &input;
    return hk_node_new(&spec);
}

/* Dequantizes other u8 codes as `like` does its own. */
static husk_tensor *dequantize_like(const husk_tensor *like, husk_tensor *codes) {
    return hk_dequantize_linear(codes, like->inputs[SCALE], hk_unsigned_codes(like->inputs[ZERO]), 0);
}

/* --- Products ----------------------------------------------------------------------------------------- */

/* The dequantizing behind weights, and their codes with the outputs first. */
typedef struct weights {
    const husk_tensor *dequantized;
    husk_tensor *codes;
} weights;

static bool has_scales_along(const husk_tensor *x, int axis) {
    return is_dequantized(x) && (has_one_scale(x) || ((const hk_code_attrs *)x->attrs)->axis == axis);
}

/* The filters of a one-dimensional convolution have been given a height. */
static weights filters_of(const husk_tensor *x) {
    const husk_tensor *stored = x->op == &hk_op_reshape ? x->inputs[0] : x;
    if (!has_scales_along(stored, 0) || stored->shape.rank == 0 || stored->shape.dims[0] != x->shape.dims[0])
        return (weights){0};
    return (weights){stored, husk_reshape(stored->inputs[CODES], x->shape)};
}

static weights columns_of(const husk_tensor *x) {
    if (hk_is_transposed(x)) return filters_of(x->inputs[0]);
    return has_scales_along(x, 1) ? (weights){x, husk_transpose(x->inputs[CODES], 0, 1)} : (weights){0};
}

static husk_tensor *for_each_output(husk_tensor *values, const husk_tensor *product) {
    if (values->shape.rank == 0 || product->shape.rank == 2) return values;
    return husk_reshape(values, HUSK_SHAPE(hk_count(values), 1, 1));
}

/* A filter that reads one channel can take that channel's own scale out of its sum. */
static bool has_scales_for_depthwise(const husk_tensor *x, const husk_tensor *conv) {
    int64_t channels = x->shape.dims[1];
    return has_scales_along(x, 1) && x->inputs[ZERO]->shape.rank == 0 && conv->shape.dims[1] == channels &&
           ((const hk_conv_attrs *)conv->attrs)->groups == channels;
}

static husk_tensor *integer_product(husk_tensor *node) {
    const husk_tensor *x = node->inputs[0];
    bool convolves = node->op == &hk_op_conv;
    if (!convolves && node->shape.rank != 2) return node;
    if (!is_activation(x) && !(convolves && has_scales_for_depthwise(x, node))) return node;
    weights w = convolves ? filters_of(node->inputs[1]) : columns_of(node->inputs[1]);
    if (!w.codes || hk_count(w.codes) / node->shape.dims[1] > HK_INT8_MAX_DEPTH) return node;
    husk_tensor *sums = hk_node(&hk_op_integer_conv, convolves ? node->attrs : NULL, x->inputs[CODES],
                                w.codes, x->inputs[ZERO], for_each_output(w.dequantized->inputs[ZERO], node));
    husk_tensor *weight_scales = for_each_output(w.dequantized->inputs[SCALE], node);
    husk_tensor *scales = husk_mul(weight_scales, for_each_output(x->inputs[SCALE], node));
    return husk_mul(husk_cast(sums, HUSK_F32), scales);
}

/* --- Ops that pass codes on --------------------------------------------------------------------------- */

static husk_tensor *pool_codes(const husk_tensor *pooling, husk_tensor *codes) {
    return hk_node_new(&(hk_node_spec){.op = &hk_cl_op_max_pool_codes,
                                       .attrs = pooling->attrs,
                                       .input_count = 1,
                                       .inputs = (husk_tensor *[]){hk_unsigned_codes(codes)},
                                       .dtype = HUSK_U8,
                                       .shape = pooling->shape,
                                       .open_dims = pooling->open_dims});
}

static bool is_widened_bytes(const husk_tensor *x) {
    return x->op == &hk_op_cast && x->dtype == HUSK_F32 && hk_is_byte(x->inputs[0]->dtype);
}

static husk_tensor *max_pool(husk_tensor *node) {
    const husk_tensor *x = node->inputs[0];
    if (is_widened_bytes(x))
        return husk_cast(hk_codes_as(pool_codes(node, x->inputs[0]), x->inputs[0]->dtype), HUSK_F32);
    if (!is_dequantized(x) || !has_plain_scale(x)) return node;
    return dequantize_like(x, pool_codes(node, x->inputs[CODES]));
}

/* Stored codes keep their type, since changing it would be a pass over them in every run. */
static husk_tensor *view(husk_tensor *node) {
    const husk_tensor *x = node->inputs[0];
    if (!is_activation(x)) return node;
    return hk_dequantize_linear(on_other_input(node, x->inputs[CODES]), x->inputs[SCALE], x->inputs[ZERO], 0);
}

/* Signed codes that have only just been made from unsigned ones are never stored. */
static husk_tensor *dequantize(husk_tensor *node) {
    if (!is_activation(node) || node->inputs[CODES]->op != &hk_op_cast) return node;
    return dequantize_like(node, hk_unsigned_codes(node->inputs[CODES]));
}

/* --- Quantizing --------------------------------------------------------------------------------------- */

/* Past an integer sum, the last bit differs from the float form's anyway, so no division is needed. */
static husk_tensor *in_steps(husk_tensor *x, husk_tensor *scale) {
    if (!scale) return NULL;
    for (int id = x->id; id >= 0; id--) {
        if (x->graph->nodes[id]->op == &hk_op_int8_conv) return husk_mul(x, husk_reciprocal(scale));
    }
    return husk_div(x, scale);
}

/* The u8 codes that the quantizing `node` gives for `x`. */
static husk_tensor *quantize(const husk_tensor *node, husk_tensor *x) {
    husk_tensor *scale = node->inputs[SCALE], *zero = hk_unsigned_codes(node->inputs[ZERO]);
    if (!zero) return NULL;
    if (is_dequantized(x) && x->inputs[SCALE] == scale && hk_unsigned_codes(x->inputs[ZERO]) == zero)
        return hk_unsigned_codes(x->inputs[CODES]);
    if (x->op == &hk_op_relu && hk_is_fill(zero, 0)) x = x->inputs[0];
    return hk_node(&hk_op_to_code, NULL, in_steps(x, scale), husk_cast(zero, HUSK_F32));
}

static husk_tensor *quantize_parts(const husk_tensor *node, const husk_tensor *joined) {
    husk_tensor **parts = hk_pool_alloc(&node->graph->pool, (size_t)joined->input_count, sizeof *parts);
    if (!parts) return hk_graph_failed(node->graph);
    for (int i = 0; i < joined->input_count; i++) parts[i] = quantize(node, joined->inputs[i]);
    hk_node_spec spec = hk_spec_of(joined);
    spec.inputs = parts;
    return hk_node_new(&spec);
}

static bool is_weight(const husk_tensor *x) {
    while (x->op->op_class == HK_VIEW) x = x->inputs[0];
    return x->variable && x->op != &hk_op_input && x->shape.rank >= 2;
}

/* Frameworks that train with simulated rounding export their weights as floats. A map would quantize them in
 * every run. */
static husk_tensor *quantize_weights(const husk_tensor *node) {
    hk_node_spec spec = hk_spec_of(node);
    spec.op = &hk_cl_op_quantize_weights;
    spec.dtype = node->dtype;
    spec.shape = node->shape;
    return hk_node_new(&spec);
}

static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    const hk_op *op = node->op;
    if (op == &hk_op_conv || op == &hk_op_matmul) return integer_product(node);
    if (op == &hk_op_reshape || op == &hk_op_permute || op == &hk_op_slice) return view(node);
    if (op == &hk_op_dequantize_linear) return dequantize(node);
    /* The winners' positions are an extra output of the float kernel. */
    if (op == &hk_op_max_pool && !hk_rewriter_user(rewriter, original->inputs[0], &hk_op_max_pool_tap))
        return max_pool(node);
    if (op == &hk_op_cast && is_widened_bytes(node->inputs[0]) &&
        node->inputs[0]->inputs[0]->dtype == node->dtype)
        return node->inputs[0]->inputs[0];
    if (op != &hk_op_quantize_linear) return node;
    husk_tensor *x = node->inputs[0];
    if (is_weight(x) && x->shape.rank > 0) return quantize_weights(node);
    if (!has_one_scale(node))
        return hk_codes_from_steps(node, in_steps(x, hk_along_code_axis(node, node->inputs[SCALE])));
    if (!has_plain_scale(node)) return node;
    bool joins = x->op == &hk_op_concat && hk_rewriter_uses(rewriter, original->inputs[0]) == 1;
    return hk_codes_as(joins ? quantize_parts(node, x) : quantize(node, x), node->dtype);
}

const hk_cl_kernel_group hk_cl_int8_codes_group = {
    .kernels = hk_cl_int8_code_kernels, .rewrite = rewrite, .rewrites_only_with = &hk_op_dequantize_linear};
