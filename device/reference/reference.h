/* The reference device: every primitive op as plain loops over doubles. */
#ifndef HK_REFERENCE_H
#define HK_REFERENCE_H

#include "core/compiler/interpreter.h"
#include "core/compiler/program.h"

typedef struct hk_reference_kernel {
    const hk_op *op;
    hk_evaluator evaluate;
} hk_reference_kernel;

/* Each file of this folder defines an array of kernels that ends with a NULL op. The build lists those arrays
 * here, and then NULL. */
extern const hk_reference_kernel *const hk_reference_groups[];

/* Finds the node's kernel and runs it. */
husk_status hk_reference_evaluate(const hk_evaluation *evaluation);

/* Makes the program's updates from the values that the interpreter has computed. `scratch` holds
 * HK_UPDATE_SCRATCH scalars for each element of the largest. */
#define HK_UPDATE_SCRATCH 5
husk_status hk_reference_update(const hk_program *program, hk_interpreter *values, const hk_run_args *args,
                                hk_scalar *scratch, hk_fault *fault);

void hk_reference_describe(husk_device_info *info);
husk_device *hk_reference_open(void);

#endif
