#include "train/evaluate.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/clock.h"
#include "core/ops/batch.h"
#include "core/runtime/plan.h"
#include "io/data/dataset.h"

#define DEFAULT_TOP_K 5
#define MOST_CONFUSION_CLASSES 4096

enum { OUTPUT_LOSS, OUTPUT_SCORES, OUTPUT_LABELS, OUTPUT_COUNT };
enum { COUNT_CORRECT, COUNT_IN_TOP_K, COUNT_KINDS };

typedef struct evaluation {
    husk_evaluation result; /* first: the program holds its address */
    hk_pool pool;

    /* Each rank fills in its own part and leaves zeros elsewhere, so integer sums join them bit for bit. */
    int64_t counts[COUNT_KINDS];
    double *loss_sums; /* by rank */
    int64_t *confusion;
    husk_prediction *predictions;

    /* One batch. */
    float *scores;
    int32_t *labels;
} evaluation;

static husk_status allocate(evaluation *own, const hk_task *task, int rank_count, hk_evaluate_detail detail) {
    husk_evaluation *result = &own->result;
    *result = (husk_evaluation){.samples = task->sample_count, .accuracy = NAN, .top_k_accuracy = NAN};
    own->loss_sums = hk_pool_alloc(&own->pool, rank_count, sizeof *own->loss_sums);
    if (!own->loss_sums) return hk_failure();
    if (!task->scores) return HUSK_OK;

    size_t classes = task->scores->shape.dims[1];
    result->classes = (int)classes;
    result->top_k = detail.top_k;
    if (detail.confusion && classes <= MOST_CONFUSION_CLASSES) {
        result->confusion = own->confusion =
            hk_pool_alloc(&own->pool, classes * classes, sizeof *own->confusion);
        if (!own->confusion) return hk_failure();
    }
    if (detail.per_sample) {
        result->predictions = own->predictions =
            hk_pool_alloc(&own->pool, result->samples, sizeof *own->predictions);
        if (!own->predictions) return hk_failure();
    }
    return HUSK_OK;
}

static husk_prediction predict(const float *scores, int classes, int label, int best) {
    double sum = 0;
    for (int c = 0; c < classes; c++) sum += exp((double)scores[c] - scores[best]);
    return (husk_prediction){label, best, (float)(exp((double)scores[label] - scores[best]) / sum),
                             (float)(1 / sum)};
}

/* Of equal scores the first counts as the larger, as in husk_argmax(). */
static void count_sample(evaluation *own, int64_t sample, const float *scores, int label) {
    int classes = own->result.classes, best = 0, ahead_of_label = 0;
    for (int c = 0; c < classes; c++) {
        if (scores[c] > scores[best]) best = c;
        ahead_of_label +=
            c < label ? !(scores[c] < scores[label]) : c > label && !(scores[c] <= scores[label]);
    }
    own->counts[COUNT_CORRECT] += ahead_of_label == 0;
    own->counts[COUNT_IN_TOP_K] += ahead_of_label < own->result.top_k;
    if (own->confusion) own->confusion[(int64_t)label * classes + best]++;
    if (own->predictions) own->predictions[sample] = predict(scores, classes, label, best);
}

static husk_status count_batch(evaluation *own, hk_plan *plan, const hk_batch *batch) {
    size_t rows = batch->share.count, classes = own->result.classes;
    /* No later share is larger than the first. */
    if (!own->labels) {
        own->scores = hk_pool_alloc(&own->pool, rows, classes * sizeof *own->scores);
        own->labels = own->scores ? hk_pool_alloc(&own->pool, rows, sizeof *own->labels) : NULL;
        if (!own->labels) return hk_failure();
    }
    HK_TRY(hk_plan_read(plan, OUTPUT_SCORES, own->scores, rows * classes * sizeof *own->scores));
    HK_TRY(hk_plan_read(plan, OUTPUT_LABELS, own->labels, rows * sizeof *own->labels));
    for (size_t row = 0; row < rows; row++)
        count_sample(own, batch->start + batch->share.first + (int64_t)row, own->scores + row * classes,
                     own->labels[row]);
    return HUSK_OK;
}

static husk_status measure_batch(evaluation *own, hk_task *task, const hk_batch *batch, int rank) {
    const hk_output outputs[OUTPUT_COUNT] = {
        {.tensor = task->loss}, {.tensor = task->scores}, {.tensor = task->labels}};
    hk_request request = {.outputs = outputs,
                          .output_count = task->scores ? OUTPUT_COUNT : 1,
                          .nominal_batch = task->nominal_rows};
    hk_plan *plan = NULL;
    HK_TRY(hk_plan_get(task->graph, &request, &plan));
    HK_TRY(hk_plan_run(plan, &(hk_run_args){.first_row = (int32_t)batch->share.first,
                                            .scalars[HK_BATCH_POSITION_SLOT] = (int32_t)batch->position}));
    float loss = 0;
    HK_TRY(hk_plan_read(plan, OUTPUT_LOSS, &loss, sizeof loss));
    if (isnan(loss))
        return hk_fail(HUSK_ERR_FAULT, "the model's loss is NaN on samples %" PRId64 " to %" PRId64,
                       batch->start, batch->start + batch->rows - 1);
    own->loss_sums[rank] += (double)loss * (double)batch->share.count;
    return task->scores ? count_batch(own, plan, batch) : HUSK_OK;
}

static husk_status measure(evaluation *own, hk_task *task, int rank) {
    HK_TRY(hk_feed_start(task->feed, 0, 0, 0));
    for (hk_batch batch = {0}; batch.start + batch.rows < task->sample_count;) {
        if (husk_stop_requested()) return hk_fail(HUSK_STOPPED, "stopped on request");
        HK_TRY(hk_task_next(task, &batch));
        if (batch.share.count > 0) HK_TRY(measure_batch(own, task, &batch, rank));
    }
    return HUSK_OK;
}

static husk_status join_ranks(evaluation *own, const husk_collective *ranks) {
    husk_evaluation *result = &own->result;
    size_t pairs = own->confusion ? (size_t)result->classes * result->classes : 0;
    size_t words = own->predictions ? result->samples * (sizeof *own->predictions / sizeof(int32_t)) : 0;
    HK_TRY(hk_ranks_sum(ranks, own->counts, COUNT_KINDS, HUSK_I64));
    HK_TRY(hk_ranks_sum(ranks, own->loss_sums, ranks->size, HUSK_I64));
    HK_TRY(hk_ranks_sum(ranks, own->confusion, pairs, HUSK_I64));
    HK_TRY(hk_ranks_sum(ranks, own->predictions, words, HUSK_I32));

    for (int rank = 0; rank < ranks->size; rank++) result->loss += own->loss_sums[rank];
    result->loss /= (double)result->samples;
    if (result->classes == 0) return HUSK_OK;
    result->accuracy = (double)own->counts[COUNT_CORRECT] / (double)result->samples;
    result->top_k_accuracy = (double)own->counts[COUNT_IN_TOP_K] / (double)result->samples;
    return HUSK_OK;
}

husk_evaluation *hk_evaluate(hk_task *task, const husk_collective *ranks, hk_evaluate_detail detail) {
    double start = hk_seconds();
    evaluation *own = hk_alloc(1, sizeof *own);
    if (!own) {
        hk_ranks_agree(ranks, hk_failure());
        return NULL;
    }
    husk_status status = allocate(own, task, ranks->size, detail);
    if (status == HUSK_OK) status = measure(own, task, ranks->rank);
    if (hk_ranks_agree(ranks, status) != HUSK_OK || join_ranks(own, ranks) != HUSK_OK) {
        husk_evaluation_free(&own->result);
        return NULL;
    }
    own->result.seconds = hk_seconds() - start;
    return &own->result;
}

static husk_status prepare(hk_task *task, husk_graph *model, husk_dataset *data,
                           const husk_evaluate_opts *opts, const husk_collective *ranks) {
    if (!model || !data) return hk_null_handle(model ? "dataset" : "model");
    if (opts->top_k < 0) return hk_fail(HUSK_ERR_ARGUMENT, "top_k cannot be %d", opts->top_k);
    hk_task_opts how = {.feed = {.batch = opts->batch ? opts->batch : HK_DEFAULT_BATCH, .ranks = *ranks},
                        .output = opts->output,
                        .loss = opts->loss,
                        .loss_user = opts->loss_user};
    return hk_task_init(task, model, data, &how);
}

husk_evaluation *husk_evaluate_sized(husk_graph *model, husk_dataset *data, const husk_evaluate_opts *given,
                                     size_t size) {
    husk_evaluate_opts opts;
    husk_collective ranks;
    if (hk_read_opts(&opts, sizeof opts, given, size) != HUSK_OK ||
        hk_ranks_adopt(&ranks, opts.collective) != HUSK_OK)
        return NULL;
    hk_task task = {0};
    husk_evaluation *result = NULL;
    hk_evaluate_detail detail = {opts.top_k ? opts.top_k : DEFAULT_TOP_K, true, opts.per_sample};
    if (hk_ranks_agree(&ranks, prepare(&task, model, data, &opts, &ranks)) == HUSK_OK &&
        hk_task_compare(&task, &ranks, (uint64_t)detail.top_k * 2 + detail.per_sample) == HUSK_OK)
        result = hk_evaluate(&task, &ranks, detail);
    hk_task_free(&task);
    return result;
}

void husk_evaluation_free(husk_evaluation *result) {
    evaluation *own = (evaluation *)result;
    if (!own) return;
    hk_pool_free(&own->pool);
    free(own);
}
