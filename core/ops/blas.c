/* BLAS, from maps, reductions and the matrix product, so that it fuses with what is around it. */
#include "core/ops/blas.h"

#include <float.h>

#include "core/ops/axes.h"
#include "core/ops/leaf.h"
#include "core/ops/promote.h"
#include "husk/blas.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"

/* --- Shapes that must match although a map would broadcast them ---------------------------------------- */

static husk_status infer_matched(husk_tensor *node) {
    const hk_matched_attrs *attrs = node->attrs;
    husk_shape like = node->inputs[1]->shape;
    if (attrs->axes < 0 || attrs->axes > hk_min(node->shape.rank, like.rank))
        return hk_fail(HUSK_ERR_SHAPE, "an operand has too few dimensions");
    for (int back = 1; back <= attrs->axes; back++) {
        int64_t *dim = &node->shape.dims[node->shape.rank - back], other = like.dims[like.rank - back];
        if (!hk_dims_agree(*dim, other) && !(attrs->may_be_one && *dim == 1))
            return hk_fail(HUSK_ERR_SHAPE, "the sizes do not match");
    }
    return HUSK_OK;
}

static husk_tensor *lower_matched(husk_tensor *node) {
    return node->inputs[0];
}

const hk_op hk_op_matched = {.name = "matched",
                             .op_class = HK_COMPOSITE,
                             .input_count = 2,
                             .attr_bytes = sizeof(hk_matched_attrs),
                             .infer = infer_matched,
                             .lower = lower_matched};

/* `x`, after checking its last axes against those of `like`: at once if they are known, or else at planning.
 */
static husk_tensor *matched(const char *what, husk_tensor *x, husk_tensor *like, hk_matched_attrs attrs) {
    if (!x || !like) return hk_no_tensor();
    husk_tensor draft = {.inputs = (husk_tensor *[]){x, like}, .attrs = &attrs, .shape = x->shape};
    if (infer_matched(&draft) != HUSK_OK) {
        hk_add_context("%s of %s and %s", what, hk_shape_text(like->shape).chars,
                       hk_shape_text(x->shape).chars);
        return hk_graph_failed(x->graph);
    }
    for (int back = 1; back <= attrs.axes; back++) {
        int64_t dim = x->shape.dims[x->shape.rank - back];
        bool settled = dim != HUSK_UNKNOWN && dim == like->shape.dims[like->shape.rank - back];
        if (!settled && !(attrs.may_be_one && dim == 1)) return hk_node(&hk_op_matched, &attrs, x, like);
    }
    return x;
}

/* --- Vectors ------------------------------------------------------------------------------------------ */

husk_tensor *husk_scale(float alpha, husk_tensor *x) {
    return husk_mul(x, husk_scalar(x, alpha));
}

husk_tensor *husk_axpy(float alpha, husk_tensor *x, husk_tensor *y) {
    return husk_add(husk_scale(alpha, x), y);
}

/* Multiplies in the type of the sum, so that narrow types do not overflow or round on the way. */
static husk_tensor *sum_of_products(husk_tensor *x, husk_tensor *y, husk_axes axes) {
    husk_dtype dtype = hk_promote(x, y);
    husk_tensor *left = husk_cast(x, hk_sum_type(dtype));
    husk_tensor *sum = husk_sum(husk_mul(left, husk_cast(y, hk_sum_type(dtype))), axes);
    return hk_is_float(dtype) ? husk_cast(sum, dtype) : sum;
}

husk_tensor *husk_dot(husk_tensor *x, husk_tensor *y) {
    if (!x || !y) return hk_no_tensor();
    y = matched("dot", y, x, (hk_matched_attrs){.axes = hk_max(x->shape.rank, y->shape.rank)});
    return sum_of_products(x, y, HUSK_ALL_AXES);
}

/* One pass sums the squares three times: as they are, and scaled by powers of two for when that sum has
 * overflowed or lost its low bits. */
husk_tensor *husk_nrm2(husk_tensor *x) {
    const double scale = 0x1p70, too_small = 0x1p-36;
    husk_tensor *wide = husk_cast(x, HUSK_F32);
    husk_tensor *plain = husk_l2_norm(wide, HUSK_ALL_AXES);
    husk_tensor *shrunk = husk_l2_norm(husk_mul(wide, husk_scalar(wide, 1 / scale)), HUSK_ALL_AXES);
    husk_tensor *grown = husk_l2_norm(husk_scale((float)scale, husk_clamp(wide, -1, 1)), HUSK_ALL_AXES);
    husk_tensor *norm =
        husk_where(husk_gt(plain, husk_scalar(plain, FLT_MAX)), husk_scale((float)scale, shrunk), plain);
    norm = husk_where(husk_lt(plain, husk_scalar(plain, too_small)), husk_scale((float)(1 / scale), grown),
                      norm);
    return husk_cast(norm, hk_real_type(husk_tensor_dtype(x)));
}

husk_tensor *husk_asum(husk_tensor *x) {
    return husk_l1_norm(x, HUSK_ALL_AXES);
}

static husk_tensor *magnitudes(husk_tensor *x) {
    husk_tensor *flat = husk_reshape(x, HUSK_SHAPE(HUSK_UNKNOWN));
    return husk_abs(husk_cast(flat, hk_sum_type(husk_tensor_dtype(x))));
}

husk_tensor *husk_amax(husk_tensor *x) {
    return husk_argmax(magnitudes(x), 0);
}

husk_tensor *husk_amin(husk_tensor *x) {
    return husk_argmin(magnitudes(x), 0);
}

/* --- Matrices ----------------------------------------------------------------------------------------- */

static husk_tensor *as_row(husk_tensor *x) {
    return husk_unsqueeze(x, HUSK_AXES(-2));
}

static husk_tensor *as_column(husk_tensor *x) {
    return husk_unsqueeze(x, HUSK_AXES(-1));
}

static husk_tensor *applied(husk_transposition op, husk_tensor *matrix) {
    if (!matrix) return hk_no_tensor();
    if (matrix->shape.rank < 2)
        hk_set_error(HUSK_ERR_SHAPE, "a matrix has at least 2 dimensions");
    else if (op != HUSK_AS_IS && op != HUSK_TRANSPOSED)
        hk_set_error(HUSK_ERR_ARGUMENT, "%d is not a transposition", (int)op);
    else
        return op == HUSK_TRANSPOSED ? husk_transpose(matrix, -2, -1) : matrix;
    return hk_refused(matrix, "product");
}

static husk_tensor *accumulate(const char *what, float alpha, husk_tensor *product, float beta,
                               husk_tensor *c) {
    if (!c) return hk_no_tensor();
    if (alpha != 1) product = husk_scale(alpha, product);
    if (beta == 0) return product;
    c = matched(what, c, product, (hk_matched_attrs){.axes = c->shape.rank, .may_be_one = 1});
    return husk_add(product, beta == 1 ? c : husk_scale(beta, c));
}

husk_tensor *husk_gemm(husk_transposition op_a, husk_transposition op_b, float alpha, husk_tensor *a,
                       husk_tensor *b, float beta, husk_tensor *c) {
    husk_tensor *left = applied(op_a, a);
    husk_tensor *right = left ? applied(op_b, b) : NULL;
    return accumulate("gemm", alpha, husk_matmul(left, right), beta, c);
}

/* Each element of `a` is used once, so this is a reduction, bound by memory, rather than a matrix product. */
husk_tensor *husk_gemv(husk_transposition op_a, float alpha, husk_tensor *a, husk_tensor *x, float beta,
                       husk_tensor *y) {
    husk_tensor *matrix = applied(op_a, a);
    husk_tensor *row = as_row(matched("gemv", x, matrix, (hk_matched_attrs){.axes = 1}));
    return accumulate("gemv", alpha, sum_of_products(matrix, row, HUSK_AXES(-1)), beta, y);
}

husk_tensor *husk_outer(husk_tensor *x, husk_tensor *y) {
    if (x && x->shape.rank == 0) {
        hk_set_error(HUSK_ERR_SHAPE, "a scalar is not a vector");
        return hk_refused(x, "outer");
    }
    husk_tensor *column = as_column(x);
    return husk_mul(column, as_row(y));
}

husk_tensor *husk_scale_rows(husk_tensor *a, husk_tensor *d) {
    d = matched("scale_rows", d, applied(HUSK_TRANSPOSED, a), (hk_matched_attrs){.axes = 1});
    return husk_mul(a, as_column(d));
}

husk_tensor *husk_scale_columns(husk_tensor *a, husk_tensor *d) {
    d = matched("scale_columns", d, applied(HUSK_AS_IS, a), (hk_matched_attrs){.axes = 1});
    return husk_mul(a, as_row(d));
}

static husk_status infer_diag(husk_tensor *node) {
    husk_shape *shape = &node->shape;
    if (shape->rank == 0) return hk_fail(HUSK_ERR_SHAPE, "a scalar is not a vector");
    return hk_shape_splice(shape, shape->rank, 0, HUSK_SHAPE(shape->dims[shape->rank - 1]));
}

static husk_tensor *lower_diag(husk_tensor *node) {
    int64_t size = node->shape.dims[node->shape.rank - 1];
    husk_tensor *row = hk_iota(node->graph, HUSK_I32, HUSK_SHAPE(size, size), 0);
    husk_tensor *column = hk_iota(node->graph, HUSK_I32, HUSK_SHAPE(size, size), 1);
    husk_tensor *on_diagonal = husk_eq(row, column), *values = as_row(node->inputs[0]);
    return husk_where(on_diagonal, values, husk_scalar(values, 0));
}

const hk_op hk_op_diag = {
    .name = "diag", .op_class = HK_COMPOSITE, .input_count = 1, .infer = infer_diag, .lower = lower_diag};

husk_tensor *husk_diag(husk_tensor *d) {
    return hk_node(&hk_op_diag, NULL, d);
}

hk_op_list hk_blas_ops = {&hk_op_matched, &hk_op_diag, NULL};
