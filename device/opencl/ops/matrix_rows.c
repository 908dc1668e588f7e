/* A dense layer over [n, length, width] is a product of matrices between two reshapes, and a reshape ends an
 * epilogue. This moves what follows it onto the matrix, so that biases, activations and residuals are fused.
 */
#include "device/opencl/ops/matrix_rows.h"

#include "core/ops/normalize.h"
#include "core/ops/reduce.h"
#include "core/ops/view.h"
#include "husk/shape.h"

#define MAX_OPERANDS 3

static hk_size columns_of(const husk_tensor *x) {
    return hk_dim(x, x->shape.rank - 1);
}

/* Whether `x` is a matrix whose rows have been split over several axes. */
static bool splits_rows(const husk_tensor *x) {
    return x->op == &hk_op_reshape && x->shape.rank > 2 && x->inputs[0]->shape.rank == 2 && hk_count(x) > 0 &&
           columns_of(x).real == columns_of(x->inputs[0]).real && !hk_is_open(columns_of(x)) &&
           !hk_is_open(columns_of(x->inputs[0])) && columns_of(x).real > 1;
}

/* Whether the operand has one value for each column of the node, or one for all. */
static bool is_row(const husk_tensor *operand) {
    return operand->shape.rank == 0 || hk_nominal_count(operand) == columns_of(operand).nominal;
}

/* Other views and sources would have to be stored to be reshaped. */
static bool is_whole(const husk_tensor *operand, const husk_tensor *node) {
    bool lies_densely = operand->op->op_class != HK_SOURCE &&
                        (operand->op->op_class != HK_VIEW || operand->op == &hk_op_reshape);
    return lies_densely && hk_shapes_always_equal(operand, node);
}

static husk_tensor *on_matrix(husk_tensor *node) {
    const husk_tensor *matrix = NULL;
    for (int i = 0; i < node->input_count; i++) {
        const husk_tensor *operand = node->inputs[i];
        if (!is_row(operand) && !is_whole(operand, node)) return node;
        if (!is_row(operand) && splits_rows(operand)) matrix = operand->inputs[0];
    }
    if (!matrix) return node;
    husk_tensor *operands[MAX_OPERANDS];
    for (int i = 0; i < node->input_count; i++) {
        husk_tensor *operand = node->inputs[i];
        operands[i] = !is_row(operand)          ? husk_reshape(operand, matrix->shape)
                      : operand->shape.rank > 2 ? husk_reshape(operand, HUSK_SHAPE(hk_count(operand)))
                                                : operand;
    }
    hk_node_spec spec = {
        .op = node->op, .attrs = node->attrs, .input_count = node->input_count, .inputs = operands};
    return husk_reshape(hk_node_new(&spec), node->shape);
}

/* The gradient of a bias. */
static husk_tensor *sum_on_matrix(husk_tensor *node) {
    const hk_reduce_attrs *attrs = node->attrs;
    const husk_tensor *x = node->inputs[0];
    if (!splits_rows(x) || attrs->kind != HK_REDUCE_SUM || attrs->axes != (1 << (x->shape.rank - 1)) - 1)
        return node;
    return husk_reshape(hk_reduce(x->inputs[0], HK_REDUCE_SUM, 1, false), node->shape);
}

static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    (void)original;
    if (!((const hk_cl_target *)hk_rewriter_context(rewriter))->fuse) return node;
    if (node->op == &hk_op_reduce) return sum_on_matrix(node);
    bool works_by_row = node->op == &hk_op_normalize || node->op == &hk_op_normalize_grad ||
                        (node->op->op_class == HK_MAP && !node->op->custom);
    return works_by_row && node->input_count <= MAX_OPERANDS ? on_matrix(node) : node;
}

const hk_cl_kernel_group hk_cl_matrix_rows_group = {.rewrite = rewrite};
