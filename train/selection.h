/* Which of a graph's variables a trainer changes, and at what rate and decay. */
#ifndef HK_TRAIN_SELECTION_H
#define HK_TRAIN_SELECTION_H

#include "core/graph/graph.h"
#include "husk/train.h"

typedef struct hk_trained {
    const char *name;
    husk_tensor *parameter;
    float rate_scale, weight_decay;
} hk_trained;

typedef struct hk_selection {
    hk_trained *trained; /* in the graph's order; at least one */
    int trained_count;
    husk_tensor **unfrozen; /* the parameters that `freeze` leaves out, trained or not */
    int unfrozen_count;
    /* The batch is the symbol HUSK_ANY if the loss depends on it; else the first axis of this input, if any.
     */
    bool has_batch_symbol;
    const husk_tensor *first_input;
} hk_selection;

/* `opts` holds a completed optimizer. The arrays come from `pool`. */
husk_status hk_select(hk_selection *selection, hk_pool *pool, husk_tensor *loss,
                      const husk_trainer_opts *opts);

#endif
