/* What sets one task apart from the others. Each file in this folder fills in one descriptor, and types.c
 * lists them. Training, evaluation, prediction and the report know no task by name. */
#ifndef HK_TASKS_TYPE_H
#define HK_TASKS_TYPE_H

#include "core/base/text.h"
#include "husk/report.h"
#include "io/model_info.h"

#define HK_MOST_METRICS 8 /* of a task, with the loss */
#define HK_MOST_MEASURED 6
#define HK_MOST_SHOWN 8 /* pictures in a report, with their masks or boxes */

struct hk_task;
struct hk_task_opts;
struct hk_batch;

typedef struct hk_metric_type {
    const char *name;  /* in JSON, and for early stopping */
    const char *title; /* for people */
    bool higher_is_better;
    bool is_share; /* shown in per cent */
} hk_metric_type;

typedef struct hk_evaluate_detail {
    int top_k;
    bool confusion, per_sample;
} hk_evaluate_detail;

/* An evaluation under way. Each rank fills in its own part of an array and leaves zeros elsewhere, so that
 * integer sums join the parts bit for bit. */
typedef struct hk_scoring {
    husk_evaluation result; /* first: the program holds its address */
    hk_pool pool;           /* for all that the result and the tally point to */
    const husk_collective *ranks;
    hk_evaluate_detail detail;
    husk_metric metrics[HK_MOST_METRICS];
    void *tally;       /* the task's own */
    const void *shown; /* the predictions of the first `shown_count` samples, for the report */
    int64_t shown_count;
} hk_scoring;

/* How to train where the caller does not say. A zeroed struct says nothing. */
typedef struct hk_recipe {
    int batch;
    int updates, least_epochs, most_epochs; /* the epochs give that many updates, within those limits */
    double rate;
    const char *augment;
    int64_t tile[2]; /* the height and width that training cuts out of each picture; 0 for all of it */
    bool is_advice;  /* husk_fit() has defaults of its own for such data, so only the command follows this */
} hk_recipe;

typedef struct hk_task_type {
    husk_task id;
    const char *name;
    const hk_metric_type *metrics; /* without the loss, which all tasks have */
    int metric_count;
    const char *guess; /* what a useless model does as well as: "guessing the mean" */

    const char *losses[4]; /* the names of its own losses, of which the first is the default */
    bool has_places;       /* its targets lie at places in the picture, and move with it */

    /* May be NULL. */
    hk_recipe (*recipe)(const husk_dataset *data);
    /* Adds what the training data says about the targets to a schema that is being learned. May be NULL. */
    husk_status (*learn)(hk_model_info *schema, const husk_dataset *data, const husk_tensor *output,
                         const struct hk_task_opts *opts);
    /* Makes a batch's targets follow what task->moves has done to its samples. NULL if they do not depend on
     * that.
     */
    husk_status (*move_targets)(struct hk_task *task, husk_tensor **target);
    /* Records the task's loss, the caller's or its default, and the tensors that its metrics need. */
    husk_status (*record)(struct hk_task *task, husk_tensor *output, husk_tensor *target,
                          const struct hk_task_opts *opts);

    /* Metrics, for a task with measured tensors. `count` gets this rank's rows of those on the host. `finish`
     * joins the ranks' tallies, and gives a value for each metric. */
    husk_status (*start)(hk_scoring *scoring, const struct hk_task *task);
    husk_status (*count)(hk_scoring *scoring, const struct hk_batch *batch, void *const *measured);
    husk_status (*finish)(hk_scoring *scoring, double *values);

    /* Records the predictions that a batch of the model's outputs stands for, as f32 [batch, n]. */
    husk_tensor *(*decode)(husk_tensor *output, const husk_graph *model);
    /* Appends the task's own sections to the report. */
    husk_status (*report)(hk_text *page, const husk_report_opts *opts);
} hk_task_type;

extern const hk_task_type hk_classify_task, hk_regress_task, hk_segment_task, hk_detect_task;

hk_recipe hk_recipe_for(const husk_dataset *data);
int hk_recipe_epochs(const hk_recipe *recipe, const husk_dataset *data);
/* Whether the classes look like digits, letters or directions, which a mirror would spoil. */
bool hk_names_forbid_mirrors(const husk_dataset *data);

/* The logits [n, classes, h, w] that a segmenting model's output stands for. A `class_count` of 0 allows any.
 */
husk_tensor *hk_pixel_logits(husk_tensor *output, int class_count);
husk_status hk_check_detector(const husk_tensor *output, int class_count);

/* NULL, with a cause, if there is no such task. */
const hk_task_type *hk_task_type_of(husk_task task);

/* Metric `index` of an evaluation of this task, in which the loss is the first. */
const hk_metric_type *hk_metric_at(const hk_task_type *type, int index);
/* The index of the metric of that name, in any case. -1, with a cause that lists the names, if there is none.
 */
int hk_find_metric(const hk_task_type *type, const char *name);
/* The index of the task's loss of that name, or for NULL of its default. -1, with such a cause, if there is
 * none. */
int hk_find_loss(const hk_task_type *type, const char *name);

#endif
