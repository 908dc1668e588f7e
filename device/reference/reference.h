/* The reference device: every primitive op as plain loops over doubles. */
#ifndef HK_REFERENCE_H
#define HK_REFERENCE_H

#include "core/program.h"

typedef struct hk_reference_kernel {
    const hk_op *op;
    hk_evaluator evaluate;
} hk_reference_kernel;

/* Lists of topics, ended by NULL. A topic is an array of kernels, ended by a NULL op. */
extern const hk_reference_kernel *const hk_reference_tensor_topics[];
extern const hk_reference_kernel *const hk_reference_layer_topics[];

/* Finds the node's kernel and runs it. */
husk_status hk_reference_evaluate(const hk_evaluation *evaluation);

/* Applies one update. `scratch` holds four cells for each element. */
husk_status hk_reference_update(const hk_update *update, const hk_cell *value, double gradient_scale,
                                const hk_optimizer_step *step, hk_cell *scratch);

void hk_reference_describe(husk_device_info *info);
husk_device *hk_reference_open(void);

#endif
