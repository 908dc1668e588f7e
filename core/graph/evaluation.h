/* What a run gives its ops and what they report, and the computing of one node on the host. */
#ifndef HK_EVALUATION_H
#define HK_EVALUATION_H

#include "core/base/dtype.h"
#include "core/base/shape.h"

/* With g = gradient * gradient scale, plus decay * w for all but AdamW and Muon, and r = rate * rate scale:
 */
typedef enum hk_optimizer_kind {
    HK_SGD,     /* s0 = beta1 s0 + g, if there is an s0; w -= r (nesterov ? g + beta1 s0 : s0, or just g) */
    HK_ADAGRAD, /* s0 += g^2; w -= r g / (sqrt(s0) + epsilon) */
    HK_RMSPROP, /* s0 = beta2 s0 + (1 - beta2) g^2; d = g / (sqrt(s0) + epsilon); if there is an s1,
                 * d = s1 = beta1 s1 + d; w -= r d */
    HK_ADAM,    /* s0 = beta1 s0 + (1 - beta1) g; s1 = beta2 s1 + (1 - beta2) g^2;
                 * w -= r (s0 / (1 - beta1^t)) / (sqrt(s1 / (1 - beta2^t)) + epsilon) */
    HK_ADAMW,   /* w *= 1 - r decay, then Adam */
    HK_MUON     /* s0 = beta1 s0 + g; w = (1 - r decay) factor w - r direction, with hk_update's two */
} hk_optimizer_kind;

typedef struct hk_optimizer_step {
    hk_optimizer_kind kind;
    bool nesterov;
    double rate, beta1, beta2, epsilon;
    int64_t t; /* counts updates from 1 */
} hk_optimizer_step;

/* The elements of a loss scale's variable, and of its limits. kernels/codegen/update.cl has the same. */
enum { HK_SCALE_NOW, HK_SCALE_BEFORE, HK_SCALE_GOOD_RUNS, HK_SCALE_SKIPPED_RUNS, HK_SCALE_ELEMENTS };
enum { HK_SCALE_LEAST, HK_SCALE_MOST, HK_SCALE_RUNS_TO_GROW };

#define HK_RUN_SCALARS 2

/* All that changes from one run of a plan to the next. It reaches kernels as arguments, by value. */
typedef struct hk_run_args {
    uint64_t seed, random_counter; /* hk_plan_run() fills these in from the graph */
    int32_t first_row;             /* of this process's share of the global batch, for random tensors */
    int32_t step;                  /* named when a fault is reported; 0 outside training */
    int32_t scalars[HK_RUN_SCALARS];
    const hk_optimizer_step *optimizers; /* by hk_update.optimizer */
    double average_share;                /* of the new value in each hk_update.average */
    /* Whether a device must look at all gradients before it changes anything, even if that costs a launch. */
    bool checks_gradients;
    bool is_probe; /* the run belongs to a check, so debug mode leaves it alone */

    /* Optional. Called for each output with a destination as soon as the work that writes it has been asked
     * for, so that its transfer can overlap the rest of the run. */
    husk_status (*output_ready)(void *context, int output);
    void *context;
} hk_run_args;

/* kernels/codegen/fault.cl has the same numbers. */
typedef enum hk_fault_kind {
    HK_FAULT_NONE = 0,
    HK_FAULT_INDEX = 1,
    HK_FAULT_LABEL = 2,
    HK_FAULT_LOSS = 3,
    HK_FAULT_DIVISION = 4,
    HK_FAULT_GRADIENT = 5, /* one is not finite, and the run has changed nothing */
    HK_FAULT_WEIGHT = 6,   /* the run made its updates, but left out weights that would not be finite */
    HK_FAULT_OVERFLOW = 7  /* the run skipped its optimizers, and the loss scale can go no lower */
} hk_fault_kind;

/* A device may use the other bits of hk_fault.kind for itself. */
#define HK_FAULT_KIND_MASK 0xff

/* The first fault since the last report. One lies in device memory for each graph. */
typedef struct hk_fault {
    int32_t kind, step;
    int32_t value, limit; /* of an index or a label, clamped to 32 bits */
} hk_fault;

/* Evaluation of one primitive node on the host, over row-major scalars. */
typedef struct hk_evaluation {
    const husk_tensor *node;
    const hk_scalar *const *inputs;
    hk_scalar *result; /* arrives zeroed; the caller rounds it to the node's type */
    const hk_run_args *args;
    hk_fault *fault;
    bool wide; /* results stay in double, for gradient checks */
} hk_evaluation;

typedef husk_status (*hk_evaluator)(const hk_evaluation *evaluation);

/* Records a fault unless one is there already. The op skips the access and goes on. */
void hk_raise_fault(const hk_evaluation *evaluation, hk_fault_kind kind, int64_t value, int64_t limit);

#endif
