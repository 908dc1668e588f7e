/* Writers of elementwise ops, reductions, products and random tensors. */
#include "io/onnx/export/export.h"

#include "core/ops/autodiff.h"
#include "core/ops/blas.h"
#include "core/ops/cut.h"
#include "core/ops/dynamic.h"
#include "core/ops/elementwise.h"
#include "core/ops/kron.h"
#include "core/ops/loss.h"
#include "core/ops/matmul.h"
#include "core/ops/random.h"
#include "core/ops/reduce.h"
#include "core/ops/scan.h"
#include "husk/reduce.h"

static const char *write_first_input(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    (void)e, (void)node;
    return in[0];
}

static const char *write_in_mode(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    bool trains = ((const hk_mode_attrs *)node->attrs)->mode == HUSK_MODE_TRAIN;
    return trains ? hk_onnx_inexpressible(e, "a tensor that is pinned to training mode") : in[0];
}

static const char *write_cast(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    return hk_emit_cast(e, in[0], node->inputs[0]->dtype, node->dtype);
}

static const char *write_relu(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    if (hk_is_float(node->dtype)) return hk_emit(e, "Relu", in[0]);
    return hk_emit(e, "Max", in[0], hk_emit_scalar(e, hk_onnx_wide_type(node->dtype), 0));
}

static const char *write_fmod(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    (void)node;
    hk_emit(e, "Mod", in[0], in[1]);
    return hk_with_int(e, "fmod", 1);
}

static const char *write_ne(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    (void)node;
    return hk_emit(e, "Not", hk_emit(e, "Equal", in[0], in[1]));
}

static const char *write_rsqrt(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    (void)node;
    return hk_emit(e, "Reciprocal", hk_emit(e, "Sqrt", in[0]));
}

static const char *write_expm1(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    (void)node;
    const char *one = hk_emit_scalar(e, HUSK_F32, 1);
    return hk_emit(e, "Sub", hk_emit(e, "Exp", in[0]), one);
}

static const char *write_log1p(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    (void)node;
    return hk_emit(e, "Log", hk_emit(e, "Add", in[0], hk_emit_scalar(e, HUSK_F32, 1)));
}

/* --- Reductions -------------------------------------------------------------------------------------- */

static const char *emit_reduce(hk_onnx_exporter *e, const char *op_type, const char *x, const char *axes,
                               int64_t keep_dims) {
    hk_emit(e, op_type, x, axes);
    hk_with_int(e, "noop_with_empty_axes", 1);
    return hk_with_int(e, "keepdims", keep_dims != 0);
}

static const char *write_mean_or_product(hk_onnx_exporter *e, const husk_tensor *node,
                                         const char *const *in) {
    const hk_reduce_attrs *attrs = node->attrs;
    return emit_reduce(e, node->op == &hk_op_mean ? "ReduceMean" : "ReduceProd", in[0],
                       hk_emit_axes(e, attrs->axes), attrs->keep_dims);
}

static const char *write_reduce(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    static const char *const names[] = {
        [HK_REDUCE_SUM] = "ReduceSum",       [HK_REDUCE_MAX] = "ReduceMax", [HK_REDUCE_MIN] = "ReduceMin",
        [HK_REDUCE_VARIANCE] = "ReduceMean", [HK_REDUCE_ARGMAX] = "ArgMax", [HK_REDUCE_ARGMIN] = "ArgMin"};
    const hk_reduce_attrs *attrs = node->attrs;
    const char *x = in[0];
    if (attrs->kind == HK_REDUCE_ARGMAX || attrs->kind == HK_REDUCE_ARGMIN) {
        if (attrs->axes == 0) return hk_onnx_inexpressible(e, "the position of an extreme along no axis");
        hk_emit(e, names[attrs->kind], x);
        hk_with_int(e, "axis", __builtin_ctzll((uint64_t)attrs->axes));
        return hk_with_int(e, "keepdims", attrs->keep_dims != 0);
    }
    const char *axes = hk_emit_axes(e, attrs->axes);
    if (attrs->kind == HK_REDUCE_VARIANCE) {
        x = hk_emit(e, "Sub", x, emit_reduce(e, "ReduceMean", x, axes, true));
        x = hk_emit(e, "Mul", x, x);
    }
    return emit_reduce(e, names[attrs->kind], x, axes, attrs->keep_dims);
}

static const char *write_reduce_by(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    static const char *const names[] = {[HUSK_SUM] = "ReduceSum",
                                        [HUSK_MEAN] = "ReduceMean",
                                        [HUSK_MAX] = "ReduceMax",
                                        [HUSK_MIN] = "ReduceMin",
                                        [HUSK_L1_NORM] = "ReduceL1",
                                        [HUSK_L2_NORM] = "ReduceL2",
                                        [HUSK_LOGSUMEXP] = "ReduceLogSumExp",
                                        [HUSK_PRODUCT] = "ReduceProd"};
    const hk_dynamic_attrs *attrs = node->attrs;
    if ((uint64_t)attrs->kind >= HK_COUNT(names) || !names[attrs->kind])
        return hk_onnx_inexpressible(e, "this reduction");
    return emit_reduce(e, names[attrs->kind], in[0], in[1], attrs->flag);
}

static const char *emit_top_k(hk_onnx_exporter *e, const char *x, const char *k, int64_t axis,
                              int64_t smallest) {
    hk_emit(e, "TopK", x, k);
    hk_with_int(e, "axis", axis);
    hk_with_int(e, "largest", !smallest);
    return hk_with_output(e);
}

static const char *write_top_k(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    const hk_top_k_attrs *attrs = node->attrs;
    return emit_top_k(e, in[0], hk_emit_list(e, attrs->k), attrs->axis, attrs->smallest);
}

static const char *write_top_k_by(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    const hk_dynamic_attrs *attrs = node->attrs;
    return emit_top_k(e, in[0], in[1], attrs->axis, attrs->flag);
}

static const char *write_cumsum(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    return hk_emit(e, "CumSum", in[0],
                   hk_emit_scalar(e, HUSK_I64, (double)((const hk_cumsum_attrs *)node->attrs)->axis));
}

static const char *write_softmax(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    const hk_softmax_attrs *attrs = node->attrs;
    if (attrs->kind == HK_L2_NORMALIZE) {
        const char *norm = emit_reduce(e, "ReduceL2", in[0], hk_emit_list(e, attrs->axis), true);
        return hk_emit(e, "Div", in[0], hk_emit(e, "Max", norm, hk_emit_scalar(e, HUSK_F32, attrs->epsilon)));
    }
    hk_emit(e, attrs->kind == HK_SOFTMAX ? "Softmax" : "LogSoftmax", in[0]);
    return hk_with_int(e, "axis", attrs->axis);
}

/* --- Matrices and random tensors --------------------------------------------------------------------- */

static const char *write_diag(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    const char *columns = hk_emit_counting(e, hk_emit_size(e, in[0], node->inputs[0]->shape.rank - 1));
    const char *last = hk_emit_list(e, -1), *zero = hk_emit_scalar(e, hk_onnx_wide_type(node->dtype), 0);
    const char *on_diagonal = hk_emit(e, "Equal", hk_emit(e, "Unsqueeze", columns, last), columns);
    return hk_emit(e, "Where", on_diagonal, hk_emit(e, "Unsqueeze", in[0], last), zero);
}

static const char *write_kron(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    if (node->shape.rank != 2) return hk_onnx_inexpressible(e, "a complex Kronecker product");
    const char *a = hk_emit(e, "Unsqueeze", in[0], hk_emit_list(e, 1, 3));
    const char *b = hk_emit(e, "Unsqueeze", in[1], hk_emit_list(e, 0, 2));
    hk_emit(e, "Flatten", hk_emit(e, "Mul", a, b));
    return hk_with_int(e, "axis", 2);
}

/* The distribution is kept; the values are the runtime's. */
static const char *write_random(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in) {
    (void)in;
    int64_t distribution = ((const hk_random_attrs *)node->attrs)->distribution;
    if (distribution != HK_RANDOM_UNIFORM && distribution != HK_RANDOM_NORMAL)
        return hk_onnx_inexpressible(e, "random integers");
    const char *zeros = hk_emit(e, "ConstantOfShape", hk_emit_shape(e, node->shape));
    return hk_emit(e, distribution == HK_RANDOM_UNIFORM ? "RandomUniformLike" : "RandomNormalLike", zeros);
}

const hk_onnx_writer hk_onnx_math_writers[] = {
    {&hk_op_add, NULL, "Add", true},
    {&hk_op_sub, NULL, "Sub", true},
    {&hk_op_mul, NULL, "Mul", true},
    {&hk_op_div, NULL, "Div", true},
    {&hk_op_weighted_mean, NULL, "Div", true},
    {&hk_op_pow, NULL, "Pow", true},
    {&hk_op_fmod, write_fmod, NULL, true},
    {&hk_op_minimum, NULL, "Min", true},
    {&hk_op_maximum, NULL, "Max", true},
    {&hk_op_abs, NULL, "Abs", true},
    {&hk_op_neg, NULL, "Neg", true},
    {&hk_op_sign, NULL, "Sign", true},
    {&hk_op_relu, write_relu, NULL, true},

    {&hk_op_eq, NULL, "Equal", true},
    {&hk_op_ne, write_ne, NULL, true},
    {&hk_op_lt, NULL, "Less", true},
    {&hk_op_le, NULL, "LessOrEqual", true},
    {&hk_op_gt, NULL, "Greater", true},
    {&hk_op_ge, NULL, "GreaterOrEqual", true},
    {&hk_op_and, NULL, "And", false},
    {&hk_op_or, NULL, "Or", false},
    {&hk_op_not, NULL, "Not", false},
    {&hk_op_where, NULL, "Where", true},
    {&hk_op_cast, write_cast, NULL, false},

    {&hk_op_sqrt, NULL, "Sqrt", true},
    {&hk_op_rsqrt, write_rsqrt, NULL, true},
    {&hk_op_exp, NULL, "Exp", true},
    {&hk_op_expm1, write_expm1, NULL, true},
    {&hk_op_log, NULL, "Log", true},
    {&hk_op_log1p, write_log1p, NULL, true},
    {&hk_op_erf, NULL, "Erf", true},
    {&hk_op_floor, NULL, "Floor", true},
    {&hk_op_ceil, NULL, "Ceil", true},
    {&hk_op_round, NULL, "Round", true},
    {&hk_op_sigmoid, NULL, "Sigmoid", true},
    {&hk_op_softplus, NULL, "Softplus", true},
    {&hk_op_sin, NULL, "Sin", true},
    {&hk_op_cos, NULL, "Cos", true},
    {&hk_op_tan, NULL, "Tan", true},
    {&hk_op_asin, NULL, "Asin", true},
    {&hk_op_acos, NULL, "Acos", true},
    {&hk_op_atan, NULL, "Atan", true},
    {&hk_op_sinh, NULL, "Sinh", true},
    {&hk_op_cosh, NULL, "Cosh", true},
    {&hk_op_tanh, NULL, "Tanh", true},
    {&hk_op_asinh, NULL, "Asinh", true},
    {&hk_op_acosh, NULL, "Acosh", true},
    {&hk_op_atanh, NULL, "Atanh", true},

    {&hk_op_reduce, write_reduce, NULL, true},
    {&hk_op_mean, write_mean_or_product, NULL, true},
    {&hk_op_product, write_mean_or_product, NULL, true},
    {&hk_op_reduce_by, write_reduce_by, NULL, false},
    {&hk_op_top_k, write_top_k, NULL, true},
    {&hk_op_top_k_by, write_top_k_by, NULL, true},
    {&hk_op_cumsum, write_cumsum, NULL, false},
    {&hk_op_softmax, write_softmax, NULL, false},

    {&hk_op_matmul, NULL, "MatMul", true},
    {&hk_op_diag, write_diag, NULL, true},
    {&hk_op_kron, write_kron, NULL, true},
    {&hk_op_random, write_random, NULL, false},

    {&hk_op_matched, write_first_input, NULL, false},
    {&hk_op_cut, write_first_input, NULL, false},
    {&hk_op_stop_gradient, write_first_input, NULL, false},
    {&hk_op_in_mode, write_in_mode, NULL, false},
    {0},
};
