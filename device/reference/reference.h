/* The reference device: every primitive op as plain loops over doubles. */
#ifndef HK_REFERENCE_H
#define HK_REFERENCE_H

#include "core/graph.h"

typedef struct hk_reference_kernel {
    const hk_op *op;
    hk_evaluator evaluate;
} hk_reference_kernel;

/* Each topic's kernels, ended by a NULL op. kernel_table.c lists the topics. */
extern const hk_reference_kernel hk_reference_leaf[];

extern const hk_reference_kernel hk_reference_elementwise[];

extern const hk_reference_kernel hk_reference_view[];

extern const hk_reference_kernel hk_reference_reduce[];

extern const hk_reference_kernel hk_reference_random[];

extern const hk_reference_kernel hk_reference_matmul[];

extern const hk_reference_kernel hk_reference_conv[];

extern const hk_reference_kernel hk_reference_pool[];

/* Finds the node's kernel and runs it. */
husk_status hk_reference_evaluate(const hk_evaluation *evaluation);

void hk_reference_describe(husk_device_info *info);
husk_device *hk_reference_open(void);

#endif
