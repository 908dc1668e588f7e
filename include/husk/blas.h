/* Linear algebra. Like every op these return a new tensor, where BLAS would overwrite an operand.
 * Matrices are the last two axes, and any axes before them are batches, which broadcast. */
#ifndef HUSK_BLAS_H
#define HUSK_BLAS_H

#include "graph.h"

/* NumPy's matmul: a vector on the left is a row and on the right a column, and that axis is dropped again.
 * Types promote; floats are multiplied in fp32, and integers exactly, wrapping. */
HUSK_API husk_tensor *husk_matmul(husk_tensor *a, husk_tensor *b);

typedef enum husk_transposition { HUSK_AS_IS = 0, HUSK_TRANSPOSED = 1 } husk_transposition;

/* alpha * op(a) op(b) + beta * c, where `c` broadcasts to the product. With a beta of 0 the values of `c` are
 * not read, so a NaN there does no harm; husk_scalar(a, 0) will do for it. */
HUSK_API husk_tensor *husk_gemm(husk_transposition op_a, husk_transposition op_b, float alpha, husk_tensor *a,
                                husk_tensor *b, float beta, husk_tensor *c);
/* alpha * op(a) x + beta * y for a vector `x`, with the same rule for a beta of 0. */
HUSK_API husk_tensor *husk_gemv(husk_transposition op_a, float alpha, husk_tensor *a, husk_tensor *x,
                                float beta, husk_tensor *y);

/* alpha * x + y, and alpha * x. */
HUSK_API husk_tensor *husk_axpy(float alpha, husk_tensor *x, husk_tensor *y);
HUSK_API husk_tensor *husk_scale(float alpha, husk_tensor *x);

/* --- Scalars from all elements of a tensor, in row-major order ----------------------------------------- */

/* The sum of products of two tensors of one shape. */
HUSK_API husk_tensor *husk_dot(husk_tensor *x, husk_tensor *y);
/* The Euclidean norm, scaled so that large and tiny values neither overflow nor vanish. */
HUSK_API husk_tensor *husk_nrm2(husk_tensor *x);
/* The sum of absolute values. */
HUSK_API husk_tensor *husk_asum(husk_tensor *x);
/* The i64 index, from 0, of the first element with the largest or smallest absolute value. */
HUSK_API husk_tensor *husk_amax(husk_tensor *x);
HUSK_API husk_tensor *husk_amin(husk_tensor *x);

/* --- Matrices from vectors ----------------------------------------------------------------------------- */

/* [..., m] and [..., n] to [..., m, n]. */
HUSK_API husk_tensor *husk_outer(husk_tensor *x, husk_tensor *y);
/* [..., n] to [..., n, n], with zeros off the diagonal. */
HUSK_API husk_tensor *husk_diag(husk_tensor *d);
/* diag(d) a, and a diag(d), without making the diagonal matrix. */
HUSK_API husk_tensor *husk_scale_rows(husk_tensor *a, husk_tensor *d);
HUSK_API husk_tensor *husk_scale_columns(husk_tensor *a, husk_tensor *d);

/* --- Kronecker products, of single matrices ------------------------------------------------------------ */

/* [m, n] and [p, q] to [m * p, n * q]. */
HUSK_API husk_tensor *husk_kron(husk_tensor *a, husk_tensor *b);
/* The same for complex matrices, whose third and last axis holds the real and the imaginary part. */
HUSK_API husk_tensor *husk_kron_complex(husk_tensor *a, husk_tensor *b);

#endif
