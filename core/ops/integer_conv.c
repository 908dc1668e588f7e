#include "core/ops/integer_conv.h"

#include "core/ops/leaf.h"
#include "husk/math.h"

/* The float convolution that has the node's shapes. */
typedef struct float_twin {
    husk_tensor conv, operands[2], *inputs[2];
} float_twin;

static void make_float_twin(const husk_tensor *node, float_twin *twin) {
    static const hk_conv_attrs one_pixel = {
        .window = {.kernel = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}}, .groups = 1};
    bool is_matrix = node->inputs[0]->shape.rank == 2 && node->inputs[1]->shape.rank == 2;
    twin->conv = *node;
    twin->conv.op = &hk_op_conv;
    twin->conv.inputs = twin->inputs;
    if (is_matrix) twin->conv.attrs = &one_pixel;
    for (int i = 0; i < 2; i++) {
        husk_tensor *operand = twin->inputs[i] = &twin->operands[i];
        *operand = *node->inputs[i];
        operand->dtype = HUSK_F32;
        if (is_matrix) operand->shape = HUSK_SHAPE(operand->shape.dims[0], operand->shape.dims[1], 1, 1);
    }
    if (is_matrix) twin->conv.shape = HUSK_SHAPE(node->shape.dims[0], node->shape.dims[1], 1, 1);
}

hk_conv_geometry hk_int8_conv_geometry(const husk_tensor *node) {
    float_twin twin;
    make_float_twin(node, &twin);
    return hk_conv_geometry_of(&twin.conv);
}

static husk_status infer_sums(husk_tensor *node) {
    if (!hk_is_byte(node->inputs[0]->dtype) || !hk_is_byte(node->inputs[1]->dtype))
        return hk_fail(HUSK_ERR_ARGUMENT, "it takes u8 or i8");
    float_twin twin;
    make_float_twin(node, &twin);
    HK_TRY(hk_op_conv.infer(&twin.conv));
    node->dtype = HUSK_I32;
    node->shape = husk_shape_of(node->shape.rank, twin.conv.shape.dims);
    return HUSK_OK;
}

/* A zero point must not change along a sum: that of x may follow axis 0, and that of the weights axis 1. */
static husk_status check_zero(const husk_tensor *node, int operand) {
    const husk_tensor *zero = node->inputs[2 + operand];
    bool fits = zero->dtype == node->inputs[operand]->dtype && zero->shape.rank <= node->shape.rank;
    for (int i = 0; fits && i < zero->shape.rank; i++) {
        int axis = i + node->shape.rank - zero->shape.rank;
        fits = zero->shape.dims[i] == 1 ||
               (axis == operand && hk_dims_agree(zero->shape.dims[i], node->shape.dims[axis]));
    }
    return fits ? HUSK_OK
                : hk_fail(HUSK_ERR_SHAPE, "a zero point of %s %s does not fit its codes",
                          husk_dtype_name(zero->dtype), hk_shape_text(zero->shape).chars);
}

static husk_status infer_integer_conv(husk_tensor *node) {
    HK_TRY(infer_sums(node));
    HK_TRY(check_zero(node, 0));
    return check_zero(node, 1);
}

/* Ones in the shape of `like`, but with `count` of its first dimension. */
static husk_tensor *ones(husk_dtype dtype, const husk_tensor *like, int64_t count) {
    husk_shape shape = like->shape;
    shape.dims[0] = count;
    return hk_fill(like->graph, dtype, shape, (hk_scalar){.i = 1});
}

/* The sums of (x - its zero point) * weights. A zero point that only a run knows is taken out afterwards. */
static husk_tensor *centred_sums(const husk_tensor *node, husk_tensor *weights) {
    husk_tensor *x = hk_unsigned_codes(node->inputs[0]), *zero = hk_unsigned_codes(node->inputs[2]);
    if (!x || !zero) return NULL;
    hk_conv_geometry geometry = hk_int8_conv_geometry(node);
    hk_int8_conv_attrs attrs = {.conv = {.window = geometry.window, .groups = geometry.groups}};
    if (zero->op == &hk_op_fill) attrs.zero = (uint8_t)((const hk_fill_attrs *)zero->attrs)->value.i;
    husk_tensor *sums = hk_node(&hk_op_int8_conv, &attrs, x, weights);
    if (zero->op == &hk_op_fill) return sums;
    husk_tensor *weight_sums = hk_node(&hk_op_int8_conv, &attrs, ones(HUSK_U8, x, 1), weights);
    return husk_sub(sums, husk_mul(weight_sums, husk_cast(zero, HUSK_I32)));
}

/* A zero point of the weights takes a multiple of each window's sum away, which filters of ones give. */
static husk_tensor *lower_integer_conv(husk_tensor *node) {
    husk_tensor *weights = node->inputs[1];
    if (hk_count(node) == 0 || hk_count(node->inputs[0]) == 0 || hk_count(weights) == 0)
        return hk_full_like(node, 0);
    husk_tensor *sums = centred_sums(node, weights), *zero = husk_cast(node->inputs[3], HUSK_I32);
    if (weights->dtype == HUSK_U8) zero = husk_sub(zero, husk_scalar(zero, HK_INT8_SHIFT));
    if (!sums || !zero) return NULL;
    if (hk_is_fill(zero, 0)) return sums;
    int64_t filters = hk_int8_conv_geometry(node).groups == 1 ? 1 : weights->shape.dims[0];
    husk_tensor *window_sums = centred_sums(node, ones(HUSK_I8, weights, filters));
    return husk_sub(sums, husk_mul(window_sums, zero));
}

static double flops(const husk_tensor *node) {
    husk_shape weights = node->inputs[1]->shape;
    return 2.0 * (double)hk_count(node) * (double)hk_shape_product(weights, 1, weights.rank);
}

const hk_op hk_op_integer_conv = {.name = "integer_conv",
                                  .op_class = HK_COMPOSITE,
                                  .input_count = 4,
                                  .attr_bytes = sizeof(hk_conv_attrs),
                                  .infer = infer_integer_conv,
                                  .lower = lower_integer_conv};

const hk_op hk_op_int8_conv = {.name = "int8_conv",
                               .op_class = HK_KERNEL,
                               .input_count = 2,
                               .attr_bytes = sizeof(hk_int8_conv_attrs),
                               .infer = infer_sums,
                               .flops = flops};

hk_op_list hk_integer_conv_ops = {&hk_op_integer_conv, NULL};
