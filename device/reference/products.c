/* Products of matrices. */
#include "core/ops/matmul.h"
#include "device/reference/tensor_topics.h"

static void add_scaled_row(hk_cell *restrict sums, double factor, const hk_cell *restrict row,
                           int64_t count) {
    for (int64_t i = 0; i < count; i++) sums[i].f += factor * row[i].f;
}

static husk_status matmul(const hk_evaluation *e) {
    husk_shape left = e->node->inputs[0]->shape;
    int64_t m = left.dims[left.rank - 2], k = left.dims[left.rank - 1];
    int64_t n = e->node->shape.dims[left.rank - 1];
    for (int64_t row = 0, rows = hk_shape_product(left, 0, left.rank - 1); row < rows; row++) {
        const hk_cell *a = e->inputs[0] + row * k, *b = e->inputs[1] + row / m * k * n;
        for (int64_t i = 0; i < k; i++) add_scaled_row(e->result + row * n, a[i].f, b + i * n, n);
    }
    return HUSK_OK;
}

const hk_reference_kernel hk_reference_products[] = {{&hk_op_matmul, matmul}, {NULL, NULL}};
