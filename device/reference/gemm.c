/* Products of matrices. */
#include "core/ops/kron.h"
#include "core/ops/matmul.h"
#include "device/reference/reference.h"

static void add_scaled_row(hk_scalar *restrict sums, double factor, const hk_scalar *restrict row,
                           int64_t count) {
    for (int64_t i = 0; i < count; i++) sums[i].f += factor * row[i].f;
}

static husk_status matmul(const hk_evaluation *e) {
    husk_shape left = e->node->inputs[0]->shape;
    int64_t m = left.dims[left.rank - 2], k = left.dims[left.rank - 1];
    int64_t n = e->node->shape.dims[left.rank - 1];
    for (int64_t row = 0, rows = hk_shape_product(left, 0, left.rank - 1); row < rows; row++) {
        const hk_scalar *a = e->inputs[0] + row * k, *b = e->inputs[1] + row / m * k * n;
        for (int64_t i = 0; i < k; i++) add_scaled_row(e->result + row * n, a[i].f, b + i * n, n);
    }
    return HUSK_OK;
}

static husk_status kron(const hk_evaluation *e) {
    const int64_t *left = e->node->inputs[0]->shape.dims, *right = e->node->inputs[1]->shape.dims;
    int64_t rows = e->node->shape.dims[0], columns = e->node->shape.dims[1];
    int parts = e->node->shape.rank == 3 ? 2 : 1;
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column++) {
            const hk_scalar *a = e->inputs[0] + (row / right[0] * left[1] + column / right[1]) * parts;
            const hk_scalar *b = e->inputs[1] + (row % right[0] * right[1] + column % right[1]) * parts;
            hk_scalar *y = e->result + (row * columns + column) * parts;
            y[0].f = a[0].f * b[0].f;
            if (parts == 1) continue;
            y[0].f -= a[1].f * b[1].f;
            y[1].f = a[0].f * b[1].f + a[1].f * b[0].f;
        }
    }
    return HUSK_OK;
}

const hk_reference_kernel hk_reference_gemm[] = {{&hk_op_kron, kron}, {&hk_op_matmul, matmul}, {NULL, NULL}};
