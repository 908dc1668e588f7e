/* A trainer is a few requests on its graph, and the variables that they write. trainer.c checks its options,
 * trainer_variables.c makes the variables, trainer_build.c records the requests, and step.c runs them. */
#ifndef HK_TRAIN_TRAINER_H
#define HK_TRAIN_TRAINER_H

#include "core/graph/history.h"
#include "core/ops/batch.h"
#include "core/runtime/plan.h"
#include "io/checkpoint/checkpoint.h"
#include "train/ema.h"
#include "train/exchange.h"
#include "train/loss_scale.h"
#include "train/profile.h"
#include "train/selection.h"
#include "train/update_log.h"

/* The run scalar with the rows of a step, or in an update those of all the steps and ranks behind it. */
#define HK_ROWS_SLOT 1

/* Sums over samples, which the metrics are means of. A loss with class weights is a mean over the weight, and
 * any other over the rows. */
enum { HK_TOTAL_LOSS, HK_TOTAL_CORRECT, HK_TOTAL_ROWS, HK_TOTAL_WEIGHT, HK_TOTAL_COUNT };

/* What a trainer remembers on the host. Checkpoints hold all of it. */
typedef struct hk_trainer_counters {
    int64_t steps, updates;
    int64_t pending_steps, pending_rows; /* since the last update; without rows the sums hold nothing */
    double rate;                         /* from husk_trainer_set_rate(), or negative */
    /* The device adds in fp32. Its totals move here at steps that these two decide, never the clock. */
    double totals[HK_TOTAL_COUNT];
    int64_t recent_steps, recent_rows;
} hk_trainer_counters;

struct husk_trainer {
    husk_graph *graph;
    hk_pool pool;
    hk_own_nodes nodes; /* all that it has recorded in the graph */
    husk_optimizer optimizer;
    husk_schedule schedule;
    int accumulate;
    double clip_norm;
    husk_collective ranks;
    hk_selection selection;
    hk_trainer_counters counters;
    hk_profile_order profile_order;

    hk_request step;     /* the whole step, or with sums the one that overwrites them */
    hk_request add_step; /* adds to the sums */
    hk_request apply;    /* updates from the sums */

    /* NULL for a trainer whose step is whole. Otherwise the gradient of the loss's sum for each trained
     * parameter, and after them `weight_sum` if there is one. */
    hk_variable **sums;
    int sum_count;
    hk_variable *weight_sum; /* the weight of the steps behind the sums; NULL if that is their rows */
    hk_variable **flat_sums; /* the gradients' memory as a few vectors, for clipping */
    int flat_sum_count;
    hk_exchange *exchange; /* NULL for a lone process */

    hk_update *optimizer_updates;       /* for each trained parameter */
    hk_optimizer_step *optimizer_steps; /* of the run under way, for each method */
    hk_ema ema;
    hk_loss_scale loss_scale;
    hk_update_log log;
    uint64_t known_faults; /* of graph->reported_faults, those that the counters allow for */
    bool sums_are_spoilt;  /* a rank had a fault since the last update, and the others do not know yet */

    hk_variable *totals[HK_TOTAL_COUNT]; /* NULL for those that it does not measure */
    hk_output *kept;                     /* the program's tensors, then the loss if it is kept */
    const husk_tensor **kept_as_given;
    int kept_count;
    bool keeps_loss, has_stepped;
    int64_t applied_rows; /* behind the last update from sums */

    /* The optimizer's state, and after it the sums. */
    hk_state *state;
    int optimizer_state_count, state_count;

    hk_variable **owned; /* every variable above */
    int owned_count, owned_capacity;
};

/* husk_trainer_new() on options that have been read. Not keeping the loss can save a launch. */
husk_trainer *hk_trainer_new(husk_tensor *loss, const husk_trainer_opts *opts, bool keep_loss);

/* Has the kernels of every step chosen for this many rows, so that a short last batch builds none. */
static inline void hk_trainer_set_nominal_batch(husk_trainer *trainer, int64_t rows) {
    trainer->step.nominal_batch = trainer->add_step.nominal_batch = rows;
}

/* Makes the variables and requests of a trainer whose settings and selection are in place. */
husk_status hk_trainer_build(husk_trainer *trainer, husk_tensor *loss, const husk_trainer_opts *opts);

/* For hk_trainer_build(). Each new variable belongs to the trainer. */
hk_variable *hk_trainer_new_scalar(husk_trainer *trainer, husk_dtype dtype);
/* Fills in `optimizer_updates` with all but their gradients. */
husk_status hk_trainer_make_optimizer_state(husk_trainer *trainer);
husk_status hk_trainer_make_sums(husk_trainer *trainer, bool with_weight);

/* Reasons to end a run that any rank may have. */
typedef struct hk_stop_reasons {
    bool stop, finish;
} hk_stop_reasons;

typedef struct hk_step {
    int64_t rows, first_row; /* this rank's share of the batch, which may be empty */
    int64_t position;        /* for hk_op_batch */
    bool ends_update;        /* whatever has accumulated */
    husk_status failure;     /* of this rank, in getting the batch: the step then only tells the others */
    hk_stop_reasons stop_reasons; /* an update replaces them by those of all ranks */
} hk_step;

husk_status hk_trainer_advance(husk_trainer *trainer, hk_step *step);

/* If a fault has been reported since the last call, takes back the steps after the last update that was made.
 */
husk_status hk_trainer_take_back_lost_steps(husk_trainer *trainer);
/* For counters that were set from outside: starts the log of updates from them. */
husk_status hk_trainer_restart_log(husk_trainer *trainer);

/* Waits, reports a fault, and gives the totals that are still on the device. */
husk_status hk_trainer_device_totals(husk_trainer *trainer, float totals[HK_TOTAL_COUNT]);
husk_status hk_trainer_set_device_totals(husk_trainer *trainer, const float totals[HK_TOTAL_COUNT]);

/* Right after an update: waits, and gives the 2-norm of the gradient for a trained parameter, before
 * clipping and without the loss scale. It is NaN if that has overflowed. */
husk_status hk_trainer_gradient_norm(const husk_trainer *trainer, int parameter, double *norm);

/* A hash of the settings that decide what an update does. */
uint64_t hk_trainer_recipe(const husk_trainer *trainer);

/* The learning rate before the schedule, and that of the update that follows `done` others. */
double hk_trainer_peak_rate(const husk_trainer *trainer);
double hk_trainer_rate_at(const husk_trainer *trainer, int64_t done);

/* Gives every rank rank 0's values of the graph's tensors with a role. */
husk_status hk_trainer_share_role(husk_trainer *trainer, const husk_graph *graph, husk_role role);

#endif
