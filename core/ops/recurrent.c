#include "core/ops/recurrent.h"

#include "core/ops/leaf.h"
#include "core/ops/reduce.h"
#include "husk/blas.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"

static const hk_recurrent_attrs *attrs_of(const husk_tensor *node) {
    return node->attrs;
}

static int64_t units_of(const husk_tensor *node) {
    return node->inputs[HK_RECURRENT_HIDDEN_WEIGHT]->shape.dims[1];
}

static husk_tensor *further(husk_tensor *kernel, const hk_op *op) {
    return kernel ? hk_extra_output(kernel, (hk_node_spec){.op = op, .attrs = kernel->attrs}) : NULL;
}

/* --- The layer ----------------------------------------------------------------------------------------- */

static husk_status check_operand(const husk_tensor *node, int input, const char *what, husk_shape wanted) {
    const husk_tensor *operand = node->inputs[input];
    bool is_optional = input >= HK_RECURRENT_HIDDEN && input <= HK_RECURRENT_LENGTHS;
    bool fits = operand->shape.rank == wanted.rank || (is_optional && operand->shape.rank == 0);
    for (int axis = 0; fits && axis < operand->shape.rank; axis++)
        fits = hk_dims_agree(operand->shape.dims[axis], wanted.dims[axis]);
    if (operand->dtype != (input == HK_RECURRENT_LENGTHS ? HUSK_I32 : HUSK_F32))
        return hk_fail(HUSK_ERR_ARGUMENT, "the %s cannot be %s", what, husk_dtype_name(operand->dtype));
    return fits ? HUSK_OK : hk_fail(HUSK_ERR_SHAPE, "the %s must be %s", what, hk_shape_text(wanted).chars);
}

static husk_status infer_layer(husk_tensor *node) {
    const hk_recurrent_attrs *attrs = attrs_of(node);
    if ((uint64_t)attrs->cell > HK_CELL_GRU || (uint64_t)attrs->result > HK_LAST_CELL)
        return hk_fail(HUSK_ERR_ARGUMENT, "there is no such cell or result");
    if (node->shape.rank != 3 || node->inputs[HK_RECURRENT_HIDDEN_WEIGHT]->shape.rank != 2 ||
        units_of(node) < 1)
        return hk_fail(HUSK_ERR_SHAPE, "it takes sequences [n, steps, features], and at least one unit");
    int64_t n = node->shape.dims[0], units = units_of(node), sums = hk_gate_count(attrs->cell) * units;
    HK_TRY(check_operand(node, HK_RECURRENT_X, "input", node->shape));
    HK_TRY(check_operand(node, HK_RECURRENT_HIDDEN_WEIGHT, "hidden weight", HUSK_SHAPE(sums, units)));
    HK_TRY(check_operand(node, HK_RECURRENT_HIDDEN_BIAS, "hidden bias", HUSK_SHAPE(sums)));
    HK_TRY(check_operand(node, HK_RECURRENT_HIDDEN, "hidden state", HUSK_SHAPE(n, units)));
    HK_TRY(check_operand(node, HK_RECURRENT_CELL, "cell state", HUSK_SHAPE(n, units)));
    HK_TRY(check_operand(node, HK_RECURRENT_LENGTHS, "lengths", HUSK_SHAPE(n)));
    HK_TRY(check_operand(node, HK_RECURRENT_INPUT_WEIGHT, "input weight",
                         HUSK_SHAPE(sums, node->shape.dims[2])));
    HK_TRY(check_operand(node, HK_RECURRENT_INPUT_BIAS, "input bias", HUSK_SHAPE(sums)));
    node->shape =
        attrs->result == HK_ALL_HIDDEN ? HUSK_SHAPE(n, node->shape.dims[1], units) : HUSK_SHAPE(n, units);
    return hk_shape_check(node->shape);
}

static husk_tensor *lower_layer(husk_tensor *node) {
    husk_tensor *const *in = node->inputs;
    hk_recurrent_attrs attrs = *attrs_of(node);
    int64_t result = attrs.result;
    if (hk_count(node) == 0) return hk_full_like(node, 0);
    if (in[0]->shape.dims[1] == 0 || (result == HK_LAST_CELL && attrs.cell != HK_CELL_LSTM))
        return husk_expand(in[result == HK_LAST_CELL ? HK_RECURRENT_CELL : HK_RECURRENT_HIDDEN], node->shape);
    husk_tensor *sums = husk_add(husk_matmul(in[0], husk_transpose(in[HK_RECURRENT_INPUT_WEIGHT], 0, 1)),
                                 in[HK_RECURRENT_INPUT_BIAS]);
    attrs.result = 0;
    husk_tensor *loop = hk_node(&hk_op_time_loop, &attrs, sums, in[1], in[2], in[3], in[4], in[5]);
    return result == HK_ALL_HIDDEN
               ? loop
               : further(loop, result == HK_LAST_HIDDEN ? &hk_op_last_hidden : &hk_op_last_cell);
}

#define RECURRENT_OP(name_, class_, inputs, infer_)                                                          \
    .name = (name_), .op_class = (class_), .input_count = (inputs),                                          \
    .attr_bytes = sizeof(hk_recurrent_attrs), .infer = (infer_)

const hk_op hk_op_recurrent = {RECURRENT_OP("recurrent", HK_COMPOSITE, HK_RECURRENT_INPUTS, infer_layer),
                               .lower = lower_layer};

hk_op_list hk_recurrent_ops = {&hk_op_recurrent, NULL};

void hk_recurrent(hk_cell cell, bool reverse, husk_tensor *const inputs[HK_RECURRENT_INPUTS],
                  husk_tensor *results[HK_RECURRENT_RESULTS]) {
    husk_tensor *operands[HK_RECURRENT_INPUTS];
    for (int i = 0; i < HK_RECURRENT_INPUTS; i++) {
        bool is_left_out = !inputs[i] && i >= HK_RECURRENT_HIDDEN && i <= HK_RECURRENT_LENGTHS;
        husk_dtype dtype = i == HK_RECURRENT_LENGTHS ? HUSK_I32 : HUSK_F32;
        operands[i] = is_left_out && inputs[0] ? husk_full(inputs[0]->graph, dtype, HUSK_SCALAR, 0)
                                               : husk_cast(inputs[i], dtype);
    }
    for (int result = 0; result < HK_RECURRENT_RESULTS; result++) {
        hk_recurrent_attrs attrs = {cell, reverse, result};
        results[result] = hk_node_new(&(hk_node_spec){
            .op = &hk_op_recurrent, .attrs = &attrs, .input_count = HK_RECURRENT_INPUTS, .inputs = operands});
    }
}

/* --- The loop ------------------------------------------------------------------------------------------ */

static husk_status infer_steps(husk_tensor *node) {
    int64_t cell = attrs_of(node)->cell;
    bool has_gates = node->op == &hk_op_time_loop_grad || node->op == &hk_op_hidden_sums_grad;
    node->shape.dims[2] = units_of(node) * (node->op == &hk_op_saved_gates ? hk_saved_count(cell)
                                            : has_gates                    ? hk_gate_count(cell)
                                                                           : 1);
    return hk_shape_check(node->shape);
}

static husk_status infer_state(husk_tensor *node) {
    node->shape = HUSK_SHAPE(node->shape.dims[0], units_of(node));
    return HUSK_OK;
}

static husk_tensor *loop_gradient(husk_tensor *node, husk_tensor *const dy[HK_MAX_OUTPUTS], int index) {
    husk_tensor *const *in = node->inputs, *zero = husk_scalar(node, 0);
    int64_t cell = attrs_of(node)->cell;
    if (index == HK_RECURRENT_CELL && cell != HK_CELL_LSTM) return hk_full_like(in[index], 0);
    husk_tensor *saved = further(node, &hk_op_saved_gates), *previous = further(node, &hk_op_previous_hidden);
    husk_tensor *backward =
        hk_node(&hk_op_time_loop_grad, node->attrs, saved, in[HK_RECURRENT_HIDDEN_WEIGHT], previous,
                dy[HK_LAST_HIDDEN] ? dy[HK_LAST_HIDDEN] : zero, dy[HK_LAST_CELL] ? dy[HK_LAST_CELL] : zero,
                in[HK_RECURRENT_LENGTHS], dy[HK_ALL_HIDDEN] ? dy[HK_ALL_HIDDEN] : zero);
    if (index == HK_RECURRENT_X) return backward;
    if (index >= HK_RECURRENT_HIDDEN)
        return hk_sum_to(
            further(backward, index == HK_RECURRENT_CELL ? &hk_op_first_cell_grad : &hk_op_first_hidden_grad),
            in[index]);
    husk_tensor *sums = cell == HK_CELL_GRU ? further(backward, &hk_op_hidden_sums_grad) : backward;
    if (index == HK_RECURRENT_HIDDEN_BIAS) return hk_sum_to(sums, in[index]);
    sums = husk_transpose(husk_flatten_axes(sums, 0, 1), 0, 1);
    return husk_matmul(sums, husk_flatten_axes(previous, 0, 1));
}

static double loop_flops(const husk_tensor *node) {
    return 2.0 * (double)hk_shape_product(node->shape, 0, 2) *
           (double)hk_count(node->inputs[HK_RECURRENT_HIDDEN_WEIGHT]);
}

#define EXTRA(name, inputs, infer, index)                                                                    \
    RECURRENT_OP(name, HK_EXTRA_OUTPUT, (inputs) + 1, infer), .output_index = (index)

const hk_op hk_op_time_loop = {RECURRENT_OP("time_loop", HK_KERNEL, 6, infer_steps),
                               .joint_gradient = loop_gradient, .flops = loop_flops};
const hk_op hk_op_last_hidden = {EXTRA("last_hidden", 6, infer_state, HK_LAST_HIDDEN)};
const hk_op hk_op_last_cell = {EXTRA("last_cell", 6, infer_state, HK_LAST_CELL)};
const hk_op hk_op_previous_hidden = {EXTRA("previous_hidden", 6, infer_steps, 3)};
const hk_op hk_op_saved_gates = {EXTRA("saved_gates", 6, infer_steps, 4)};

const hk_op hk_op_time_loop_grad = {RECURRENT_OP("time_loop_grad", HK_KERNEL, 7, infer_steps),
                                    .flops = loop_flops};
const hk_op hk_op_first_hidden_grad = {EXTRA("first_hidden_grad", 7, infer_state, 1)};
const hk_op hk_op_first_cell_grad = {EXTRA("first_cell_grad", 7, infer_state, 2)};
const hk_op hk_op_hidden_sums_grad = {EXTRA("hidden_sums_grad", 7, infer_steps, 3)};
