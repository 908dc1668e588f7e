/* Optimizers, schedules, trainers that a program steps itself, husk_fit and husk_evaluate.
 *
 * Patterns choose parameters by name. A pattern is a list of globs (`*` and `?`) with commas between them.
 * A glob matches a whole name or its start up to a dot, so "layer1" covers "layer1.0.conv1.weight". A glob
 * that starts with `!` takes names out again: "*,!fc", or just "!fc", is all but the layer fc. A glob that
 * matches nothing is an error. */
#ifndef HUSK_TRAIN_H
#define HUSK_TRAIN_H

#include "data.h"
#include "graph.h"

/* --- Optimizers, with PyTorch's formulas ------------------------------------------------------------- */

typedef enum husk_optimizer_kind {
    HUSK_OPTIMIZER_DEFAULT = 0, /* husk_adamw(3e-3); the other fields must be zero */
    HUSK_OPTIMIZER_SGD = 1,
    HUSK_OPTIMIZER_ADAGRAD = 2,
    HUSK_OPTIMIZER_RMSPROP = 3,
    HUSK_OPTIMIZER_ADAM = 4,
    HUSK_OPTIMIZER_ADAMW = 5,
    /* Each weight, as a matrix with a row for each filter or unit, moves along its momentum made orthogonal.
     * Parameters that are only a vector get AdamW, at the same rate and without decay. */
    HUSK_OPTIMIZER_MUON = 6
} husk_optimizer_kind;

/* Start from a constructor below and change what differs. */
typedef struct husk_optimizer {
    husk_optimizer_kind kind;
    bool nesterov;       /* SGD and Muon, with momentum only */
    double rate;         /* the learning rate; under a schedule, its peak */
    double momentum;     /* of SGD, RMSProp and Muon, and Adam's beta1; zero means zero */
    double beta2;        /* how slowly squared gradients are forgotten: Adam's 0.999, RMSProp's 0.99 */
    double epsilon;      /* 1e-8; for AdaGrad 1e-10 */
    double weight_decay; /* zero means zero; AdamW and Muon shrink the weights, others add to the gradient */
    int newton_schulz_steps; /* of Muon; 5 */
    /* Muon rescales each weight to a norm of sqrt(rows) before its update, which suits filters that a batch
     * norm follows. Without this it scales each update to the size of AdamW's, so that the same rates suit
     * both. */
    bool fixed_norm;
    uint64_t reserved[3];
} husk_optimizer;

static inline husk_optimizer husk_optimizer_of(husk_optimizer_kind kind, double rate, double momentum,
                                               double weight_decay) {
    husk_optimizer optimizer = {kind, false, rate, momentum, 0, 0, weight_decay, 0, false, {0}};
    return optimizer;
}

static inline husk_optimizer husk_sgd(double rate, double momentum) {
    return husk_optimizer_of(HUSK_OPTIMIZER_SGD, rate, momentum, 0);
}

static inline husk_optimizer husk_adagrad(double rate) {
    return husk_optimizer_of(HUSK_OPTIMIZER_ADAGRAD, rate, 0, 0);
}

static inline husk_optimizer husk_rmsprop(double rate) {
    return husk_optimizer_of(HUSK_OPTIMIZER_RMSPROP, rate, 0, 0);
}

static inline husk_optimizer husk_adam(double rate) {
    return husk_optimizer_of(HUSK_OPTIMIZER_ADAM, rate, 0.9, 0);
}

static inline husk_optimizer husk_adamw(double rate) {
    return husk_optimizer_of(HUSK_OPTIMIZER_ADAMW, rate, 0.9, 0.01);
}

static inline husk_optimizer husk_muon(double rate) {
    husk_optimizer optimizer = husk_optimizer_of(HUSK_OPTIMIZER_MUON, rate, 0.95, 0.01);
    optimizer.nesterov = true;
    return optimizer;
}

/* Other settings for some parameters. A parameter belongs to the first group that matches it. */
typedef struct husk_group {
    const char *pattern;
    double rate;         /* instead of the optimizer's; a schedule scales it in proportion */
    double weight_decay; /* instead of the optimizer's */
    bool no_decay;
    const husk_optimizer *optimizer;      /* instead of the trainer's; the three above then change this one */
    const struct husk_schedule *schedule; /* instead of the trainer's, whose length it has by default */
    uint64_t reserved[2];
} husk_group;

/* --- Schedules: the factor on the rate at update t, counted from 0 ----------------------------------- */

typedef enum husk_schedule_kind {
    HUSK_SCHEDULE_DEFAULT = 0, /* one-cycle in husk_fit, constant in a trainer */
    HUSK_SCHEDULE_CONSTANT = 1,
    HUSK_SCHEDULE_STEP = 2,        /* gamma ^ floor(t / period) */
    HUSK_SCHEDULE_EXPONENTIAL = 3, /* gamma ^ (t / period) */
    HUSK_SCHEDULE_COSINE = 4,      /* a straight rise over the warm-up, then half a cosine down to `end` */
    HUSK_SCHEDULE_ONE_CYCLE = 5,   /* half a cosine up from 1/25, and one down; momentum stays as it is */
    HUSK_SCHEDULE_LINEAR = 6       /* a straight rise over the warm-up, then a straight fall to `end` */
} husk_schedule_kind;

typedef struct husk_schedule {
    husk_schedule_kind kind;
    int64_t updates; /* its length; husk_fit fills in that of the run */
    int64_t period;  /* in updates; a third of the length */
    double gamma;    /* 0.1 */
    double warmup;   /* the share of the length spent rising: for one-cycle 0.3, for the others none */
    double end;      /* the last factor: for one-cycle 1/250000, for the others 0 */
    uint64_t reserved[4];
} husk_schedule;

/* The factor at `update`, or NaN, with a cause, if the schedule is not valid. */
HUSK_API double husk_schedule_factor(husk_schedule schedule, int64_t update);

/* --- Several processes ------------------------------------------------------------------------------- */

/* How the ranks of a data-parallel job add up arrays; husk/mpi.h has one. Every rank makes the same calls in
 * the same order, from the thread that trains. Each returns NULL, or a message that says why it failed and
 * stays valid until the next call. After a failure no pending sum touches its array again. */
typedef struct husk_collective {
    int rank, size;
    void *context;
    /* Starts to replace `count` values (f32, i32 or i64) by their sums over the ranks, which must come out
     * the same on all. Several sums may be pending. */
    const char *(*start_sum)(void *context, void *values, size_t count, husk_dtype dtype);
    /* Lets pending sums advance without waiting, and says whether all are complete. May be NULL. */
    const char *(*advance)(void *context, bool *complete);
    /* Returns when all pending sums are complete. */
    const char *(*wait)(void *context);
    uint64_t reserved[4];
} husk_collective;

/* --- Whitening ---------------------------------------------------------------------------------------- */

/* Sets the filters [k, c, r, s] of a convolution so that they whiten the r x s patches of `images` [n, c, h,
 * w], which it computes from the inputs as last written. The first c r s filters are the eigenvectors of the
 * patches' second moments, largest first and scaled to give a mean square of 1; the next are their negatives.
 * Further filters keep their values, and so do those of a direction in which no patch has anything. */
HUSK_API husk_status husk_whiten(husk_tensor *filters, husk_tensor *images);

/* --- Trainers ---------------------------------------------------------------------------------------- */

typedef struct husk_trainer husk_trainer;

typedef struct husk_trainer_opts {
    husk_optimizer optimizer;
    husk_schedule schedule;

    const char *only;   /* a pattern: update just these parameters; the default is all that the loss uses */
    const char *freeze; /* a pattern: leave these alone; a frozen batch norm also keeps its statistics */
    const husk_group *groups;
    int group_count;

    int accumulate;   /* steps to an update; together they act as one large batch */
    double clip_norm; /* scales the gradients down so that their joint 2-norm is at most this */

    /* For the accuracy in husk_trainer_metrics(): scores [batch, classes, ...] and labels [batch, ...]. */
    husk_tensor *scores, *labels;

    /* Tensors whose values each step keeps for husk_trainer_read(). */
    husk_tensor *const *keep;
    int keep_count;

    /* Makes this one rank of a job. All ranks start from rank 0's variables, and each steps on its own share
     * of the batch. The struct is copied; its context must outlive the trainer. */
    const husk_collective *collective;

    /* The decay, such as 0.999, of a moving average of the trained weights and running statistics. Update t,
     * counted from 0, takes at most (1 + t) / (10 + t), so that the first weights are soon forgotten. */
    double ema;
    /* The first factor on the loss, which keeps small gradients from vanishing in half precision. It adapts
     * by itself. The default is 65536 for HUSK_PRECISION_FP16, and no scaling otherwise. */
    double loss_scale;
} husk_trainer_opts;

/* A trainer that lowers `loss`, an f32 tensor of one element. It keeps the loss's graph alive. */
HUSK_API husk_trainer *husk_trainer_new_sized(husk_tensor *loss, const husk_trainer_opts *opts, size_t size);
static inline husk_trainer *husk_trainer_new(husk_tensor *loss, const husk_trainer_opts *opts) {
    return husk_trainer_new_sized(loss, opts, sizeof *opts);
}

/* NULL is ignored. */
HUSK_API void husk_trainer_free(husk_trainer *trainer);

/* Starts a step, in training mode, on the inputs as last written, and advances the graph's random tensors.
 * It waits for the device only once or twice in 1024 steps, and with several ranks at each update. A bad
 * label, or a loss or gradient that is not finite, stops all updates from that step on, until a call that
 * waits has reported it as HUSK_ERR_FAULT. The trainer then stands at its last update again: the steps since
 * then count neither in husk_trainer_steps() nor for the schedule. */
HUSK_API husk_status husk_trainer_step(husk_trainer *trainer);

/* Updates now from the gradients accumulated so far, if there are any. */
HUSK_API husk_status husk_trainer_flush(husk_trainer *trainer);

/* Waits, and gives the latest step's loss, or its value of a tensor in `keep`. Neither computes anything. */
HUSK_API husk_status husk_trainer_loss(husk_trainer *trainer, float *loss);
HUSK_API husk_status husk_trainer_read(husk_trainer *trainer, const husk_tensor *kept, void *data,
                                       size_t bytes);

/* Means over samples. What was not measured is NaN. */
typedef struct husk_metrics {
    int64_t samples;
    double loss, accuracy;
    uint64_t reserved[4];
} husk_metrics;

/* Waits, and gives the means over the steps since the last reset, on all ranks together. */
HUSK_API husk_status husk_trainer_metrics(husk_trainer *trainer, husk_metrics *metrics);
HUSK_API husk_status husk_trainer_reset_metrics(husk_trainer *trainer);

/* The number of steps so far, and the learning rate of the next update. 0 for NULL. */
HUSK_API int64_t husk_trainer_steps(const husk_trainer *trainer);
HUSK_API double husk_trainer_rate(const husk_trainer *trainer);
/* Replaces the optimizer's rate; the schedule still applies, and groups follow in proportion. */
HUSK_API husk_status husk_trainer_set_rate(husk_trainer *trainer, double rate);

/* Puts the averages of a trainer with `ema` into the graph, or the trained values back. The next step or
 * flush does the latter by itself. */
HUSK_API husk_status husk_trainer_use_ema(husk_trainer *trainer, bool averaged);

/* Waits, and gives the factor on the next loss (1 without loss scaling), and how many updates were skipped
 * for a gradient that overflowed. Either may be NULL. */
HUSK_API husk_status husk_trainer_loss_scale(husk_trainer *trainer, double *scale, int64_t *skipped);

/* Writes the graph and the trainer's state as a .husk file, which replaces `path` atomically. With `ema`, the
 * file's model is the average. It refuses weights that are not finite. All ranks call it, between two
 * updates, and rank 0 writes. */
HUSK_API husk_status husk_trainer_save(husk_trainer *trainer, const char *path);
/* Takes the variables and the trainer's state from such a file, to go on exactly where it was saved. */
HUSK_API husk_status husk_trainer_load(husk_trainer *trainer, const char *path);

/* --- Evaluation -------------------------------------------------------------------------------------- */

/* Records a batch's mean loss, from the model's output and the dataset's targets. These lie in a private
 * graph that shares the model's variables under their names. Data without targets is its own target. */
typedef husk_tensor *(*husk_loss_fn)(husk_tensor *output, husk_tensor *target, void *user);

typedef struct husk_evaluate_opts {
    int batch;          /* 128 */
    int top_k;          /* 5 */
    const char *output; /* the name of the tensor to judge; the graph's first output */
    husk_loss_fn loss;  /* cross-entropy for class labels, the mean squared error for other targets */
    void *loss_user;
    const husk_collective *collective; /* the ranks share the work, and all get the whole result */
    bool per_sample;
} husk_evaluate_opts;

typedef struct husk_prediction {
    int32_t label, predicted;                       /* classes of the model */
    float label_probability, predicted_probability; /* after softmax */
} husk_prediction;

typedef struct husk_metric {
    const char *name;
    double value;
} husk_metric;

/* Made by the library only, so later releases may append fields. */
typedef struct husk_evaluation {
    int64_t samples;
    double loss, seconds;

    /* Without class labels, the accuracies are NaN, `classes` is 0 and the arrays are NULL. */
    double accuracy, top_k_accuracy;
    int top_k, classes;
    const int64_t *confusion;           /* [label * classes + predicted]; NULL above 4096 classes */
    const husk_prediction *predictions; /* with `per_sample`, in the dataset's order */

    /* "loss", and then the task's own. Classification: "accuracy", and "f1", the mean over the classes that
     * occur. Regression: "rmse" and "mae", in the targets' own units, and "r2". */
    husk_task task;
    int metric_count;
    const husk_metric *metrics;
    bool on_training_data;        /* it was opened as test data, but the model has trained on it */
    bool no_better_than_guessing; /* than always giving the commonest class, or the mean */

    /* Regression with `per_sample`: `target_count` numbers for each sample, in their own units. */
    int64_t target_count;
    const float *predicted, *actual;

    /* Segmentation has the metrics "miou", "dice" and "pixel_accuracy", and a confusion matrix of pixels.
     * Detection has "map50" and "map". For each of `classes` this is the IoU, or the average precision at an
     * IoU of 0.5; NaN for a class that does not occur. */
    const double *class_scores;
} husk_evaluation;

/* The metric of that name; NaN if the evaluation has none, or is NULL. */
HUSK_API double husk_evaluation_metric(const husk_evaluation *evaluation, const char *name);

/* Runs a model over a dataset, with the model's stored preprocessing. NULL on failure. */
HUSK_API husk_evaluation *husk_evaluate_sized(husk_graph *model, husk_dataset *data,
                                              const husk_evaluate_opts *opts, size_t size);
static inline husk_evaluation *husk_evaluate(husk_graph *model, husk_dataset *data,
                                             const husk_evaluate_opts *opts) {
    return husk_evaluate_sized(model, data, opts, sizeof *opts);
}

/* NULL is ignored. */
HUSK_API void husk_evaluation_free(husk_evaluation *evaluation);

/* Test-time augmentation: a new model that shares the weights and has the schema of `model`, and averages its
 * first output over several views of each picture. `views` is "flip" (2 views), "shift" (3, by a pixel along
 * the diagonal) or "flip,shift" (6). Evaluate, run or save it like any model. NULL on failure. */
HUSK_API husk_graph *husk_average_views(husk_graph *model, const char *views);

/* --- husk_fit ---------------------------------------------------------------------------------------- */

typedef struct husk_epoch {
    husk_metrics train, validation; /* without validation data, validation.samples is 0 */
    int64_t step;                   /* steps of the run at its end */
    double rate, seconds;           /* its last learning rate, and its time without validation and saving */
    double monitored;               /* the validation data's figure by which the best epoch is chosen */
    uint64_t reserved[3];
} husk_epoch;

typedef enum husk_fit_event {
    HUSK_FIT_BEGIN = 0,    /* before the first step; after resuming, `step` is above 0 */
    HUSK_FIT_PROGRESS = 1, /* within an epoch */
    HUSK_FIT_EPOCH = 2,    /* an epoch is validated and saved; it is the last of `history` */
    HUSK_FIT_END = 3       /* the run is complete or was ended early, but has not failed */
} husk_fit_event;

/* Valid during the callback. Made by the library only, so later releases may append fields. */
typedef struct husk_progress {
    husk_fit_event event;
    int epoch, epochs;        /* `epoch` counts from 1 */
    int64_t step, steps;      /* done, and in all, over the whole run */
    int64_t epoch_samples;    /* the size of an epoch; train.samples of them are done */
    husk_metrics train;       /* over this epoch so far */
    double recent_loss, rate; /* the mean loss since the previous event, and the latest learning rate */
    double seconds;           /* since husk_fit was called */
    double samples_per_second, seconds_left; /* 0 until they are known */
    husk_precision precision;                /* of the steps; never automatic */
    const husk_epoch *history;               /* the finished epochs, those before a resume too */
    int history_count;
    int best_epoch;              /* by `monitor`, from 1; 0 before the first has finished */
    const husk_trainer *trainer; /* for husk_log_layers() */
} husk_progress;

/* Returns true to go on. False saves the checkpoint and ends the run with HUSK_OK. Only rank 0 is called. */
typedef bool (*husk_fit_callback)(const husk_progress *progress, void *user);

/* A callback that prints a line for each epoch to `user`, a FILE *, or for NULL to standard error. */
HUSK_API bool husk_print_epochs(const husk_progress *progress, void *user);

/* What makes an epoch the best, on the validation data. */
typedef enum husk_monitor { HUSK_MONITOR_LOSS = 0, HUSK_MONITOR_ACCURACY = 1 } husk_monitor;

typedef struct husk_fit_opts {
    int epochs; /* 1 */
    int batch;  /* 128, over all ranks together; a shorter last batch counts */
    husk_optimizer optimizer;
    husk_schedule schedule;

    /* As in husk_trainer_opts. An epoch ends with an update, whatever has accumulated. */
    const char *freeze;
    const husk_group *groups;
    int group_count;
    int accumulate;
    double clip_norm;

    /* As in husk_evaluate_opts. */
    const char *output;
    husk_loss_fn loss;
    void *loss_user;
    double label_smoothing; /* of the default cross-entropy, in training only */

    uint64_t seed; /* of shuffling, augmentation and dropout; the graph's */
    bool no_shuffle;
    bool flip;               /* mirrors half of the training images, left to right */
    int crop_padding;        /* shifts each by up to this many pixels each way, filling with black */
    uint64_t resident_bytes; /* larger data streams to the device; a quarter of the device's memory */

    /* Evaluated after each epoch. For `patience` and `keep_best` a tenth of the training data takes its
     * place, if there is none or it also serves as the test split. */
    husk_dataset *validation;
    husk_monitor monitor;
    int patience;     /* ends the run after this many epochs in a row that were not the best; 0: never */
    double min_delta; /* by how much an epoch must beat the best */
    bool keep_best;   /* the graph at the end, and the checkpoint's model, are those of the best epoch */

    bool resume; /* goes on from `checkpoint` if that file exists, with its preprocessing and the same data */
    /* A .husk file, written atomically after each epoch and on a stop. An earlier model there stays until the
     * run has ended, and until then the run is saved beside it, as NAME.unfinished.husk. */
    const char *checkpoint;
    int64_t checkpoint_steps; /* also after every so many steps */

    husk_fit_callback callback;
    void *user;
    int64_t progress_steps; /* HUSK_FIT_PROGRESS after every so many steps; otherwise a few times a second */

    const husk_collective *collective; /* every rank passes the same model, data and options */

    const char *monitor_metric; /* instead of `monitor`: the name of any metric of husk_evaluation */
    const float *class_weights; /* of the default cross-entropy, in training only */
    int class_weight_count;
    bool resume_anyway; /* `resume` goes on even with other data or other preprocessing */

    /* Such as "flip,rotate=10", or "none"; see docs/augmentation.md. Sounds, masks and boxes have a default,
     * and there the defaults of `epochs`, `batch` and the learning rate follow the data too. */
    const char *augment;
    /* Instead of `loss`, one of the task's own. Classes: "cross-entropy" or "bce". Numbers: "mse", "l1",
     * "huber", or "bce" for several labels of 0 or 1. Masks: "cross-entropy+dice", or either. The first is
     * the default, and "bce" needs a model that ends in a sigmoid. */
    const char *loss_name;

    /* Instead of `monitor`: a metric of the program's own, of which higher is better. It gets the evaluation
     * of the validation data, with `per_sample`, and `metric_user`. */
    double (*metric)(const husk_evaluation *evaluation, void *user);
    void *metric_user;

    /* As in husk_trainer_opts. The average is what is validated, saved, and left in the graph. */
    double ema, loss_scale;
    /* A model's first training gives it the mean and deviation of each channel, unless it has some. */
    bool standardize_pixels;
} husk_fit_opts;

/* Trains a model. The defaults are AdamW under a one-cycle schedule that peaks at 3e-3.
 * The graph gains no tensors, but learns its schema from the data: see docs/data.md.
 * After husk_request_stop() it saves and returns HUSK_STOPPED. A loss that is not finite ends it with
 * HUSK_ERR_FAULT, and the last checkpoint stays. A resumed run ends with the same bits as an unbroken one. */
HUSK_API husk_status husk_fit_sized(husk_graph *model, husk_dataset *data, const husk_fit_opts *opts,
                                    size_t size);
static inline husk_status husk_fit(husk_graph *model, husk_dataset *data, const husk_fit_opts *opts) {
    return husk_fit_sized(model, data, opts, sizeof *opts);
}

/* Completes `opts` to the recipe of the network "speedrun", for these pictures with class labels; see
 * docs/speedrun.md. It keeps `epochs`, `batch` and `augment` where they are set. `opts` then points to
 * `groups`. */
#define HUSK_SPEEDRUN_GROUPS 2
HUSK_API husk_status husk_speedrun_recipe_sized(const husk_dataset *data,
                                                husk_group groups[HUSK_SPEEDRUN_GROUPS], husk_fit_opts *opts,
                                                size_t size);
static inline husk_status husk_speedrun_recipe(const husk_dataset *data,
                                               husk_group groups[HUSK_SPEEDRUN_GROUPS], husk_fit_opts *opts) {
    return husk_speedrun_recipe_sized(data, groups, opts, sizeof *opts);
}

#endif
