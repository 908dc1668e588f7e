#ifndef HK_CL_MATRIX_ROWS_H
#define HK_CL_MATRIX_ROWS_H

#include "device/opencl/codegen/kernel.h"

/* Only a rewrite. It must come before those that replace products. */
extern const hk_cl_kernel_group hk_cl_matrix_rows_group;

#endif
