/* The host's side of kernels/cpu/product.cl, which the products of matrices and of experts share. */
#ifndef HK_CPU_PRODUCT_H
#define HK_CPU_PRODUCT_H

#include "device/opencl/cpu/tile.h"

/* At the nominal sizes. */
typedef struct hk_cpu_product {
    int64_t matrices, rows, columns, depth;
    int64_t run_rows; /* about how many rows have the same right operand; 0 if all of a matrix do */
    bool copies_rows, quantized;
} hk_cpu_product;

/* The most that one block takes. */
typedef struct hk_cpu_blocking {
    hk_cpu_tile tile;
    int64_t rows, panels, depth;
} hk_cpu_blocking;

hk_cpu_blocking hk_cpu_blocking_for(const hk_cl_hardware *hardware, hk_cpu_product p, hk_cpu_tile tile);

/* Begins a kernel whose `a` and `b` are the node's first inputs, and whose columns are its last dimension. */
hk_cl_builder *hk_cpu_begin_product(const hk_cl_job *job, const char *source, hk_cpu_product p,
                                    hk_cpu_blocking b);

/* Declares a stride of `operand`. */
void hk_cpu_declare_stride(const hk_cl_job *job, hk_cl_builder *builder, const char *name,
                           const husk_tensor *operand, int64_t stride);
/* B_STEP, B_COLUMN and B_PIECES. */
void hk_cpu_declare_columns(hk_cl_builder *builder, int64_t step, int64_t column);
/* The same for weights [..., columns, depth] that are floats or blocks. */
void hk_cpu_declare_transposed_weights(const hk_cl_job *job, hk_cl_builder *builder);

/* With a task for each of `row_blocks` in each block of panels. No sum is longer than `depth`. */
husk_status hk_cpu_launch_product(const hk_cl_job *job, hk_cl_builder *builder, hk_cpu_blocking b,
                                  int64_t row_blocks, int64_t depth);

#endif
