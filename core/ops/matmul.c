#include "core/ops/matmul.h"

#include <inttypes.h>

#include "core/ops/attention.h"
#include "core/ops/leaf.h"
#include "core/ops/promote.h"
#include "core/ops/reduce.h"
#include "core/ops/view.h"
#include "husk/blas.h"
#include "husk/math.h"
#include "husk/shape.h"

static int64_t rows_of(const husk_tensor *matrix) {
    return matrix->shape.dims[matrix->shape.rank - 2];
}

static int64_t columns_of(const husk_tensor *matrix) {
    return matrix->shape.dims[matrix->shape.rank - 1];
}

static husk_shape batch_of(const husk_tensor *matrix) {
    return husk_shape_of(matrix->shape.rank - 2, matrix->shape.dims);
}

static husk_shape matrices(husk_shape batch, int64_t rows, int64_t columns) {
    batch.dims[batch.rank++] = rows;
    batch.dims[batch.rank++] = columns;
    return batch;
}

static husk_status infer_matmul(husk_tensor *node) {
    const husk_tensor *a = node->inputs[0], *b = node->inputs[1];
    if (a->shape.rank < 2 || b->shape.rank < 2) return hk_fail(HUSK_ERR_SHAPE, "a scalar is not a matrix");
    if (a->dtype != b->dtype || a->dtype == HUSK_BOOL)
        return hk_fail(HUSK_ERR_ARGUMENT, "the operands are not numbers of one type");
    if (!hk_dims_agree(columns_of(a), rows_of(b)))
        return hk_fail(HUSK_ERR_SHAPE, "%" PRId64 " columns do not match %" PRId64 " rows", columns_of(a),
                       rows_of(b));

    husk_shape batch;
    HK_TRY(hk_shape_broadcast(batch_of(a), batch_of(b), &batch));
    node->shape = matrices(batch, rows_of(a), columns_of(b));
    return hk_shape_check(node->shape);
}

static husk_tensor *with_batch(husk_tensor *matrix, husk_shape batch) {
    return husk_expand(matrix, matrices(batch, rows_of(matrix), columns_of(matrix)));
}

/* A sum of products, since fp32 would lose the low bits. */
static husk_tensor *integer_product(const husk_tensor *node) {
    husk_tensor *a = node->inputs[0], *b = node->inputs[1];
    int64_t count = husk_shape_count(batch_of(node)), m = rows_of(a), k = rows_of(b), n = columns_of(b);
    husk_tensor *left = husk_reshape(a, HUSK_SHAPE(count, m, k, 1));
    husk_tensor *right = husk_reshape(b, HUSK_SHAPE(count, 1, k, n));
    return husk_reshape(hk_reduce(husk_mul(left, right), HK_REDUCE_SUM, 1 << 2, false), node->shape);
}

static husk_tensor *lower_matmul(husk_tensor *node) {
    husk_tensor *a = node->inputs[0], *b = node->inputs[1];
    husk_shape batch = batch_of(node);
    if (hk_count(node) == 0 || rows_of(b) == 0) return hk_full_like(node, 0);

    if (batch.rank > 0 && husk_shape_count(batch_of(b)) == 1) {
        /* One matrix on the right: the batch is just more rows. */
        husk_tensor *left = husk_reshape(a, HUSK_SHAPE(HUSK_UNKNOWN, rows_of(b)));
        husk_tensor *right = husk_reshape(b, HUSK_SHAPE(rows_of(b), columns_of(b)));
        return husk_reshape(husk_matmul(left, right), node->shape);
    }
    if (!hk_shape_equal(batch_of(a), batch_of(b))) {
        husk_tensor *left = with_batch(a, batch);
        return husk_matmul(left, with_batch(b, batch));
    }
    if (node->dtype == HUSK_F32) return hk_fuse_attention(node);
    if (!hk_is_float(node->dtype)) return integer_product(node);
    husk_tensor *left = husk_cast(a, HUSK_F32);
    return husk_cast(husk_matmul(left, husk_cast(b, HUSK_F32)), node->dtype);
}

static husk_tensor *transposed(husk_tensor *matrix) {
    return husk_transpose(matrix, -2, -1);
}

/* The gradient of a transposed operand, such as a dense layer's weight, is computed as (q' p')' instead of
 * p q. The transposes cancel, and it comes out in the order in which the operand lies in memory. */
static husk_tensor *matmul_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    husk_tensor *p = index == 0 ? dy : transposed(node->inputs[0]);
    husk_tensor *q = index == 0 ? transposed(node->inputs[1]) : dy;
    if (!hk_is_transposed(node->inputs[index])) return husk_matmul(p, q);
    husk_tensor *left = transposed(q);
    return transposed(husk_matmul(left, transposed(p)));
}

static double matmul_flops(const husk_tensor *node) {
    return 2.0 * (double)hk_count(node) * (double)columns_of(node->inputs[0]);
}

const hk_op hk_op_matmul = {.name = "matmul",
                            .op_class = HK_KERNEL,
                            .input_count = 2,
                            .infer = infer_matmul,
                            .lower = lower_matmul,
                            .gradient = matmul_gradient,
                            .flops = matmul_flops};

hk_op_list hk_matmul_ops = {&hk_op_matmul, NULL};

husk_tensor *husk_matmul(husk_tensor *a, husk_tensor *b) {
    if (!a || !b) return hk_no_tensor();
    husk_dtype dtype = hk_number_type(hk_promote(a, b));
    bool is_row = a->shape.rank == 1, is_column = b->shape.rank == 1;
    husk_tensor *left = husk_cast(is_row ? husk_unsqueeze(a, HUSK_AXES(0)) : a, dtype);
    husk_tensor *right = husk_cast(is_column ? husk_unsqueeze(b, HUSK_AXES(1)) : b, dtype);
    husk_tensor *y = hk_node(&hk_op_matmul, NULL, left, right);
    if (is_row) y = husk_squeeze(y, HUSK_AXES(-2));
    return is_column ? husk_squeeze(y, HUSK_AXES(-1)) : y;
}
