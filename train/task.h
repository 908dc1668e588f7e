/* A model applied to a dataset: batches, preprocessing, a copy of the model's ops and a loss. They lie in a
 * private graph that shares the model's variables, so the model itself gains nothing. */
#ifndef HK_TRAIN_TASK_H
#define HK_TRAIN_TASK_H

#include "train/augment.h"
#include "train/feed.h"
#include "train/tasks/type.h"

#define HK_DEFAULT_BATCH 128

typedef struct hk_task_opts {
    hk_feed_opts feed;
    const char *output;
    husk_loss_fn loss;
    void *loss_user;
    int own_loss; /* without `loss`: the index of one of the type's losses */
    double label_smoothing;
    const float *class_weights;
    int class_weight_count;
    hk_augment augment;
    int64_t tile[2];   /* as in hk_recipe */
    bool without_loss; /* only the batch and the model are recorded */
} hk_task_opts;

/* A zeroed struct can be freed. */
typedef struct hk_task {
    const hk_task_type *type;
    const husk_graph *model;
    husk_graph *graph;
    husk_dataset *data; /* with the model's labels */
    hk_feed *feed;
    int64_t batch;
    int64_t nominal_rows; /* the most that one rank gets of a batch; kernels are chosen for it */
    int64_t sample_count;
    int64_t batch_symbol; /* what the model's input calls the batch, in `graph` */
    hk_moves moves;       /* what augmentation does to each batch */

    /* What the type records. */
    husk_tensor *loss;
    husk_tensor *measured[HK_MOST_MEASURED]; /* what its metrics read; each starts with the batch */
    int measured_count;
    husk_tensor *scores,
        *labels; /* for the accuracy of training steps, as in husk_trainer_opts; may be NULL */
    bool scores_are_independent; /* each is the logit of a sigmoid */
} hk_task;

/* The tensor of that name, or for NULL the model's first output. NULL on failure. */
husk_tensor *hk_task_output(const husk_graph *model, const char *name);

/* Checks that a batch `x` of such samples fits a model's input, and gives the input's symbols their sizes in
 * the graph of the batch. If the input has a symbol for the batch, `batch_symbol` gets that. `x` may be NULL.
 */
husk_status hk_bind_input(const husk_tensor *input, const husk_tensor *x, husk_shape sample,
                          int64_t *batch_symbol);

/* Fails if label smoothing or class weights are set, for a loss on which they would have no effect. */
husk_status hk_refuse_cross_entropy_opts(const hk_task_opts *opts);

/* Free the task after a failure too. */
husk_status hk_task_init(hk_task *task, husk_graph *model, husk_dataset *data, const hk_task_opts *opts);
/* The same for those samples of test data that the model was not trained on, as hk_dataset_unseen_by() says.
 */
husk_status hk_task_init_unseen(hk_task *task, husk_graph *model, husk_dataset *data,
                                const hk_task_opts *opts, bool *flatters);
void hk_task_free(hk_task *task);

/* A hash of which samples the data has, in which order and with which targets, however they are fitted. */
uint64_t hk_task_identity(const hk_task *task);

/* Fails on all ranks unless their data, their batches and their `options` are the same. */
husk_status hk_task_compare(const hk_task *task, const husk_collective *ranks, uint64_t options);

/* Moves the task's tensors to the next batch. `batch` is filled in after a failure too. */
husk_status hk_task_next(hk_task *task, hk_batch *batch);

#endif
