/* The reference kernels of the tensor ops, by topic. */
#ifndef HK_REFERENCE_TENSOR_TOPICS_H
#define HK_REFERENCE_TENSOR_TOPICS_H

#include "device/reference/reference.h"

extern const hk_reference_kernel hk_reference_elementwise[];
extern const hk_reference_kernel hk_reference_movement[];
extern const hk_reference_kernel hk_reference_reduce[];
extern const hk_reference_kernel hk_reference_products[];
extern const hk_reference_kernel hk_reference_random[];
extern const hk_reference_kernel hk_reference_gather[];
extern const hk_reference_kernel hk_reference_scan[];
extern const hk_reference_kernel hk_reference_batch[];
extern const hk_reference_kernel hk_reference_quantize[];
extern const hk_reference_kernel hk_reference_experts[];

#endif
