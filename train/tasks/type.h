/* What sets one task apart from the others. Each file in this folder fills in one descriptor, and types.c
 * lists them. Training, evaluation, prediction and the report know no task by name. */
#ifndef HK_TASKS_TYPE_H
#define HK_TASKS_TYPE_H

#include "core/base/text.h"
#include "husk/report.h"
#include "io/model_info.h"

#define HK_MOST_METRICS 8 /* of a task, with the loss */
#define HK_MOST_MEASURED 6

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
    void *tally; /* the task's own */
} hk_scoring;

typedef struct hk_task_type {
    husk_task id;
    const char *name;
    const hk_metric_type *metrics; /* without the loss, which all tasks have */
    int metric_count;
    const char *guess; /* what a useless model does as well as: "guessing the mean" */

    /* Adds what the training data says about the targets to a schema that is being learned. May be NULL. */
    husk_status (*learn)(hk_model_info *schema, const husk_dataset *data, const husk_tensor *output,
                         const struct hk_task_opts *opts);
    /* Makes a batch's targets follow its cropped and mirrored pictures. NULL if they do not depend on that.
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

extern const hk_task_type hk_classify_task, hk_regress_task;

/* NULL, with a cause, if there is no such task. */
const hk_task_type *hk_task_type_of(husk_task task);

/* Metric `index` of an evaluation of this task, in which the loss is the first. */
const hk_metric_type *hk_metric_at(const hk_task_type *type, int index);
/* The index of the metric of that name, in any case. -1, with a cause that lists the names, if there is none.
 */
int hk_find_metric(const hk_task_type *type, const char *name);

#endif
