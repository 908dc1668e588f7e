/* Which of a graph's variables a trainer changes, and at what rate and decay. */
#ifndef HK_TRAIN_SELECTION_H
#define HK_TRAIN_SELECTION_H

#include "core/ops/norm.h"
#include "train/groups.h"

typedef struct hk_selection {
    hk_trained *trained; /* in the graph's order; at least one */
    int trained_count;
    hk_methods methods;

    hk_norm_role
        *norm_roles; /* by node id; HK_NORM_LEARNS for all that keep the role they were recorded with */
    hk_variable **running_means; /* of the batch norms that the trainer trains */
    int running_mean_count;
    const hk_variable **running_variances; /* as many */

    bool has_risky_gradients; /* see hk_is_risky() */

    /* The batch is the symbol HUSK_ANY if the loss depends on it; else the first axis of this input, if any.
     */
    bool has_batch_symbol;
    const husk_tensor *first_input;
} hk_selection;

/* `opts` holds a completed optimizer and schedule. The arrays come from `pool`. */
husk_status hk_select(hk_selection *selection, hk_pool *pool, husk_tensor *loss,
                      const husk_trainer_opts *opts);

#endif
