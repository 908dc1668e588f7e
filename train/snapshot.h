/* A trainer in a checkpoint. All ranks make these calls together; only rank 0 touches the file. */
#ifndef HK_TRAIN_SNAPSHOT_H
#define HK_TRAIN_SNAPSHOT_H

#include "train/trainer.h"

/* What goes into the file with the trainer. */
typedef struct hk_companions {
    husk_graph *model; /* the trainer's graph, or the one whose variables that shares */
    const hk_state *state;
    int state_count;
} hk_companions;

/* `run` is husk_fit's record; its `data` may be NULL. */
husk_status hk_snapshot_save(husk_trainer *trainer, const char *path, const hk_companions *companions,
                             hk_record run);

/* A checkpoint that is open for resuming. */
typedef struct hk_snapshot {
    const char *path;
    bool exists;
    hk_checkpoint *checkpoint; /* on rank 0 */
    hk_record trainer, run;    /* on every rank; `bytes` is 0 for one that is not there */
    hk_pool pool;
} hk_snapshot;

/* A missing file is no failure if it is `optional`. Close the snapshot after a failure too. */
husk_status hk_snapshot_open(hk_snapshot *snapshot, const husk_collective *ranks, const char *path,
                             bool optional);
void hk_snapshot_close(hk_snapshot *snapshot);

/* Sets the trainer and its companions. A notice says if the run cannot go on bit for bit. */
husk_status hk_snapshot_restore(const hk_snapshot *snapshot, husk_trainer *trainer,
                                const hk_companions *companions);

/* Fails, naming it, if a parameter or variable of the graph is not finite. */
husk_status hk_check_weights(const husk_graph *graph);

#endif
