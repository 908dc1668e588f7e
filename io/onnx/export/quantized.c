/* Writers of the ops on 8-bit codes. */
#include "io/onnx/export/export.h"

#include "core/ops/integer_conv.h"
#include "core/ops/leaf.h"

/* Runtimes recognise quantized layers only by constants. */
static const char *spread(hk_onnx_exporter *e, const husk_tensor *scalar, const char *name,
                          husk_shape shape) {
    int64_t count = husk_shape_count(shape);
    if (scalar->op != &hk_op_fill || count < 0) return hk_emit(e, "Expand", name, hk_emit_shape(e, shape));
    hk_scalar *values = hk_onnx_export_alloc(e, (size_t)count, sizeof *values);
    for (int64_t i = 0; values && i < count; i++) values[i] = ((const hk_fill_attrs *)scalar->attrs)->value;
    return hk_emit_scalars(e, scalar->dtype, shape, values);
}

/* In ONNX a scale and its zero point have one shape. */
static const char *write_linear(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    const char *scale = in[1], *zero = in[2];
    int scale_rank = node->inputs[1]->shape.rank, zero_rank = node->inputs[2]->shape.rank;
    if (scale_rank > zero_rank) zero = spread(e, node->inputs[2], zero, node->inputs[1]->shape);
    if (scale_rank < zero_rank) scale = spread(e, node->inputs[1], scale, node->inputs[2]->shape);
    bool quantizes = node->op == &hk_op_quantize_linear;
    const char *name = hk_emit(e, quantizes ? "QuantizeLinear" : "DequantizeLinear", in[0], scale, zero);
    return scale_rank + zero_rank > 0 ? hk_with_int(e, "axis", ((const hk_code_attrs *)node->attrs)->axis)
                                      : name;
}

static const char *write_integer_conv(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    const char *zero =
        node->inputs[3]->shape.rank > 1 ? hk_emit(e, "Reshape", in[3], hk_emit_list(e, -1)) : in[3];
    if (node->shape.rank == 2)
        return hk_emit(e, "MatMulInteger", in[0], hk_emit(e, "Transpose", in[1]), in[2], zero);
    hk_emit(e, "ConvInteger", in[0], in[1], in[2], zero);
    return hk_with_conv(e, node);
}

static const char *refuse_simulation(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    (void)node, (void)in;
    return hk_onnx_inexpressible(e, "simulated int8; quantize the model to int8 first");
}

const hk_onnx_writer hk_onnx_quantized_writers[] = {
    {&hk_op_quantize_linear, write_linear, NULL, false},
    {&hk_op_dequantize_linear, write_linear, NULL, false},
    {&hk_op_integer_conv, write_integer_conv, NULL, false},
    {&hk_op_simulate_int8, refuse_simulation, NULL, false},
    {&hk_op_simulate_int8_weights, refuse_simulation, NULL, false},
    {0},
};
