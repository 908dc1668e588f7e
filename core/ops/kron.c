/* The Kronecker product. */
#include "core/ops/kron.h"

#include "core/ops/leaf.h"
#include "core/ops/promote.h"
#include "core/ops/reduce.h"
#include "husk/blas.h"
#include "husk/math.h"
#include "husk/shape.h"

static bool is_complex(const husk_tensor *x) {
    return x->shape.rank == 3;
}

static husk_status infer_kron(husk_tensor *node) {
    husk_shape a = node->inputs[0]->shape, b = node->inputs[1]->shape;
    if (a.rank != b.rank || a.rank < 2 || a.rank > 3) return hk_fail(HUSK_ERR_SHAPE, "it takes two matrices");
    if (a.rank == 3 && !(hk_dims_agree(a.dims[2], 2) && hk_dims_agree(b.dims[2], 2)))
        return hk_fail(HUSK_ERR_SHAPE, "the last axis of a complex matrix has 2 elements");
    if (node->dtype != node->inputs[1]->dtype || node->dtype == HUSK_BOOL)
        return hk_fail(HUSK_ERR_ARGUMENT, "the operands are not numbers of one type");
    for (int axis = 0; axis < 2; axis++) {
        int64_t *dim = &node->shape.dims[axis];
        if (a.dims[axis] < 0 || b.dims[axis] < 0)
            *dim = HUSK_UNKNOWN;
        else if (__builtin_mul_overflow(a.dims[axis], b.dims[axis], dim))
            return hk_fail(HUSK_ERR_SHAPE, "the product is too large");
    }
    if (a.rank == 3) node->shape.dims[2] = 2;
    return HUSK_OK;
}

/* Element (i p + k, j q + l) of the product is a(i, j) b(k, l). So seen as [m, p, n, q, parts], it is an
 * elementwise product of broadcast factors. */
static husk_tensor *spread_factor(const husk_tensor *node, int index) {
    husk_tensor *x = node->inputs[index];
    int64_t rows = x->shape.dims[0], columns = x->shape.dims[1], parts = is_complex(x) ? 2 : 1;
    return husk_reshape(x, index == 0 ? HUSK_SHAPE(rows, 1, columns, 1, parts)
                                      : HUSK_SHAPE(1, rows, 1, columns, parts));
}

/* x y = x re(y) + i x im(y), where multiplying by i swaps the parts of x and negates the first. */
static husk_tensor *complex_product(husk_tensor *x, husk_tensor *y, bool conjugate_y) {
    if (!x) return NULL;
    husk_tensor *part = hk_iota(x->graph, HUSK_I32, HUSK_SHAPE(2), 0);
    husk_tensor *along = husk_mul(x, husk_slice(y, -1, 0, 1, 1));
    husk_tensor *swapped = husk_flip(x, HUSK_AXES(-1));
    husk_tensor *across = husk_mul(swapped, husk_slice(y, -1, 1, 2, 1));
    husk_tensor *negated = husk_eq(part, husk_scalar(part, conjugate_y));
    return husk_add(along, husk_where(negated, husk_neg(across), across));
}

static husk_tensor *lower_kron(husk_tensor *node) {
    husk_tensor *a = node->inputs[0], *b = node->inputs[1];
    if (hk_count(node) == 0) return hk_full_like(node, 0);
    if (hk_is_float(node->dtype) && node->dtype != HUSK_F32) {
        husk_tensor *wide_a = husk_cast(a, HUSK_F32), *wide_b = husk_cast(b, HUSK_F32);
        return husk_cast(hk_node(&hk_op_kron, NULL, wide_a, wide_b), node->dtype);
    }
    if (node->dtype == HUSK_F32 && b->shape.dims[0] == 2 && b->shape.dims[1] == 2) return node;
    husk_tensor *left = spread_factor(node, 0), *right = spread_factor(node, 1);
    return husk_reshape(is_complex(node) ? complex_product(left, right, false) : husk_mul(left, right),
                        node->shape);
}

static husk_tensor *kron_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    const int64_t *a = node->inputs[0]->shape.dims, *b = node->inputs[1]->shape.dims;
    husk_tensor *blocks = husk_reshape(dy, HUSK_SHAPE(a[0], b[0], a[1], b[1], is_complex(node) ? 2 : 1));
    husk_tensor *other = spread_factor(node, 1 - index);
    husk_tensor *terms = is_complex(node) ? complex_product(blocks, other, true) : husk_mul(blocks, other);
    int64_t others_axes = index == 0 ? 1 << 1 | 1 << 3 : 1 << 0 | 1 << 2;
    return husk_reshape(hk_reduce(terms, HK_REDUCE_SUM, others_axes, false), node->inputs[index]->shape);
}

/* Takes real matrices, or complex ones of rank 3 with a last axis of 2. What reaches a device is f32, and has
 * a right factor of 2 by 2; lowering turns every other case into maps. */
const hk_op hk_op_kron = {.name = "kron",
                          .op_class = HK_KERNEL,
                          .input_count = 2,
                          .infer = infer_kron,
                          .lower = lower_kron,
                          .gradient = kron_gradient};

hk_op_list hk_kron_ops = {&hk_op_kron, NULL};

static husk_tensor *kron_of_rank(int rank, husk_tensor *a, husk_tensor *b) {
    if (!a || !b) return hk_no_tensor();
    if (a->shape.rank != rank) {
        hk_set_error(HUSK_ERR_SHAPE, "a %s matrix has %d dimensions", rank == 2 ? "real" : "complex", rank);
        return hk_refused(a, "kron");
    }
    husk_dtype dtype = hk_number_type(hk_promote(a, b));
    husk_tensor *left = husk_cast(a, dtype), *right = husk_cast(b, dtype);
    return hk_node(&hk_op_kron, NULL, left, right);
}

husk_tensor *husk_kron(husk_tensor *a, husk_tensor *b) {
    return kron_of_rank(2, a, b);
}

husk_tensor *husk_kron_complex(husk_tensor *a, husk_tensor *b) {
    return kron_of_rank(3, a, b);
}
