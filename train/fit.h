/* A run of husk_fit: its loop is in fit.c, the model's schema in fit_schema.c, its checkpoints in
 * fit_checkpoint.c and its callbacks in progress.c. */
#ifndef HK_TRAIN_FIT_H
#define HK_TRAIN_FIT_H

#include "train/snapshot.h"
#include "train/task.h"
#include "train/trainer.h"

/* Where a run stands. Checkpoints hold all of it. */
typedef struct hk_run_place {
    husk_epoch *history;
    int history_count, history_capacity;
    int64_t position;       /* samples done of the epoch under way */
    uint64_t epoch_counter; /* the random counter at its start, which decides its order */
    double epoch_seconds;
    int64_t best_epoch; /* from 1 */
    bool holds_best;    /* `state` has that epoch's values */
} hk_run_place;

/* Paces the waits for the device, and measures speed between them. */
typedef struct hk_meter {
    double start;
    int64_t stride; /* steps between waits */
    double look_time, look_build_seconds;
    int64_t look_step, look_position;
    bool warm;               /* the first steps, which plan and fill the caches, are over */
    double samples, seconds; /* recent ones weigh more */
    double event_time;
    husk_metrics event_metrics;
} hk_meter;

typedef struct hk_run {
    husk_graph *model;
    hk_augment_list augment;
    husk_fit_opts opts;
    husk_collective ranks;
    hk_task training, validation; /* the second has no graph without validation data */
    int monitored;                /* the index of the metric that chooses the best epoch */
    husk_trainer *trainer;
    hk_run_place place;
    hk_meter meter;
    int64_t programs_at_start;
    hk_stop_reasons stop_reasons; /* of all ranks */
    bool callback_is_done;        /* it returned false */

    /* What checkpoints hold besides the model and the trainer: variables that the loss function made, and
     * from `first_best` on a copy of each of the model's. */
    hk_pool pool;
    hk_state *state;
    int first_best, state_count;
    uint64_t data_fingerprint, data_identity;
    hk_snapshot resumed;   /* open until the run has been restored from it */
    const char *save_path; /* the checkpoint, or a file beside it while that holds an earlier model */
} hk_run;

/* A hash of the options that decide which batches an epoch has. */
uint64_t hk_run_batching(const hk_run *run);

/* Whether the run has had all its epochs, or has run out of patience. */
bool hk_run_is_complete(const hk_run *run);

/* Gives the model the schema of the checkpoint that is resumed. Fails if the options contradict that. */
husk_status hk_run_restore_schema(hk_run *run, const husk_dataset *data);
/* Completes the model's schema from the training data, and gives that data as the model sees it. */
husk_dataset *hk_run_learn_schema(hk_run *run, husk_dataset *data, const hk_task_opts *opts);

/* Where a run is saved until it ends, if `checkpoint` holds an earlier model; in `pool`. NULL on failure. */
char *hk_unfinished_path(const char *checkpoint, hk_pool *pool);
/* Which of those two files a run goes on from. It need not exist. NULL on failure. */
const char *hk_path_to_resume(const char *checkpoint, hk_pool *pool);

/* Decides where the run is saved, and opens the file to resume, if there is one. */
husk_status hk_run_find_checkpoint(hk_run *run);
/* Makes `state`, checks that the checkpoint can be written, and resumes. */
husk_status hk_run_open_checkpoint(hk_run *run);
/* At the end of a run, puts it in the place of the earlier model. */
husk_status hk_run_publish(hk_run *run);
/* Does nothing for a run without a checkpoint. */
husk_status hk_run_save(hk_run *run);
void hk_run_free_state(hk_run *run);

/* Copies the model's variables aside as the best so far, and back. */
husk_status hk_run_store_best(hk_run *run);
husk_status hk_run_recall_best(hk_run *run);

/* Starts the meter for a stretch of steps. */
void hk_meter_resume(hk_run *run);
/* After each step: now and then waits for the device, and reports progress. */
husk_status hk_meter_step(hk_run *run);
/* Whether this step is one of those that `progress_steps` names. */
bool hk_meter_is_fixed_step(const hk_run *run);
/* Waits, and brings the epoch's metrics and time up to date. */
husk_status hk_meter_look(hk_run *run, husk_metrics *metrics);
/* Calls the callback, on rank 0. */
void hk_run_report(hk_run *run, husk_fit_event event, husk_metrics metrics);

#endif
