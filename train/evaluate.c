#include "train/evaluate.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/clock.h"
#include "core/ops/batch.h"
#include "core/ops/loss.h"
#include "core/runtime/plan.h"
#include "io/data/dataset.h"

#define DEFAULT_TOP_K 5

/* The loss of the whole pass is the total of the batches' sums over the total of their weights. */
typedef struct loss_total {
    double sum, weight;
} loss_total;

typedef struct pass {
    hk_scoring *scoring;
    hk_task *task;
    loss_total *losses; /* by rank */

    /* The measured tensors, the loss or its sum, and its weight if that is not its number of rows. */
    hk_output outputs[HK_MOST_MEASURED + 2];
    int output_count;
    hk_pool pool;
    void *measured[HK_MOST_MEASURED]; /* one batch, on the host */
} pass;

static husk_status list_outputs(pass *p) {
    hk_task *task = p->task;
    hk_loss_parts parts;
    HK_TRY(hk_loss_parts_of(task->loss, &parts));
    for (int i = 0; i < task->measured_count; i++) p->outputs[p->output_count++].tensor = task->measured[i];
    p->outputs[p->output_count++].tensor = parts.weight ? parts.sum : task->loss;
    if (parts.weight) p->outputs[p->output_count++].tensor = parts.weight;
    return HUSK_OK;
}

static hk_request request_of(const pass *p) {
    return (hk_request){
        .outputs = p->outputs, .output_count = p->output_count, .nominal_batch = p->task->nominal_rows};
}

husk_status hk_build_evaluation(hk_task *task, bool waits) {
    pass p = {.task = task};
    hk_batch batch = {0};
    HK_TRY(list_outputs(&p));
    HK_TRY(hk_feed_start(task->feed, 0, 0, 0));
    HK_TRY(hk_task_next(task, &batch));
    hk_request request = request_of(&p);
    hk_plan *plan = NULL;
    if (batch.share.count == 0) return HUSK_OK;
    if (waits) return hk_plan_get(task->graph, &request, &plan);
    hk_plan_build_ahead(task->graph, &request);
    return HUSK_OK;
}

static husk_status start_pass(pass *p) {
    hk_task *task = p->task;
    HK_TRY(list_outputs(p));
    p->losses = hk_pool_alloc(&p->pool, p->scoring->ranks->size, sizeof *p->losses);
    if (!p->losses) return hk_failure();
    return task->measured_count > 0 ? task->type->start(p->scoring, task) : HUSK_OK;
}

static husk_status add_loss(pass *p, hk_plan *plan, const hk_batch *batch) {
    int first = p->task->measured_count;
    bool weighted = p->output_count > first + 1;
    float loss = 0, weight = (float)batch->share.count;
    HK_TRY(hk_plan_read(plan, first, &loss, sizeof loss));
    if (weighted) HK_TRY(hk_plan_read(plan, first + 1, &weight, sizeof weight));
    if (isnan(loss))
        return hk_fail(HUSK_ERR_FAULT, "the model's loss is NaN on samples %" PRId64 " to %" PRId64,
                       batch->start, batch->start + batch->rows - 1);
    loss_total *own = &p->losses[p->scoring->ranks->rank];
    own->sum += weighted ? loss : (double)loss * weight;
    own->weight += weight;
    return HUSK_OK;
}

static husk_status measure_batch(pass *p, const hk_batch *batch) {
    hk_task *task = p->task;
    hk_request request = request_of(p);
    hk_plan *plan = NULL;
    HK_TRY(hk_plan_get(task->graph, &request, &plan));
    HK_TRY(hk_plan_run(plan, &(hk_run_args){.first_row = (int32_t)batch->share.first,
                                            .scalars[HK_BATCH_POSITION_SLOT] = (int32_t)batch->position}));
    HK_TRY(add_loss(p, plan, batch));
    for (int i = 0; i < task->measured_count; i++) {
        husk_shape shape = task->measured[i]->shape;
        shape.dims[0] = batch->share.count;
        size_t bytes = husk_bytes_of(task->measured[i]->dtype, shape);
        /* No later share is larger than the first. */
        if (!p->measured[i] && !(p->measured[i] = hk_pool_alloc(&p->pool, bytes, 1))) return hk_failure();
        HK_TRY(hk_plan_read(plan, i, p->measured[i], bytes));
    }
    return task->measured_count > 0 ? task->type->count(p->scoring, batch, p->measured) : HUSK_OK;
}

static husk_status measure(pass *p) {
    HK_TRY(start_pass(p));
    HK_TRY(hk_feed_start(p->task->feed, 0, 0, 0));
    for (hk_batch batch = {0}; batch.start + batch.rows < p->task->sample_count;) {
        if (husk_stop_requested()) return hk_fail(HUSK_STOPPED, "stopped on request");
        HK_TRY(hk_task_next(p->task, &batch));
        if (batch.share.count > 0) HK_TRY(measure_batch(p, &batch));
    }
    return HUSK_OK;
}

static husk_status finish_pass(pass *p) {
    hk_scoring *scoring = p->scoring;
    const hk_task_type *type = p->task->type;
    const husk_collective *ranks = scoring->ranks;
    HK_TRY(hk_ranks_sum(ranks, p->losses, 2 * (size_t)ranks->size, HUSK_I64));
    loss_total all = {0};
    for (int rank = 0; rank < ranks->size; rank++)
        all = (loss_total){all.sum + p->losses[rank].sum, all.weight + p->losses[rank].weight};

    husk_evaluation *result = &scoring->result;
    double values[HK_MOST_METRICS] = {result->loss = all.weight > 0 ? all.sum / all.weight : 0};
    if (p->task->measured_count > 0) HK_TRY(type->finish(scoring, values + 1));
    result->metrics = scoring->metrics;
    result->metric_count = p->task->measured_count > 0 ? 1 + type->metric_count : 1;
    for (int i = 0; i < result->metric_count; i++)
        scoring->metrics[i] = (husk_metric){hk_metric_at(type, i)->name, values[i]};
    return HUSK_OK;
}

husk_evaluation *hk_evaluate(hk_task *task, const husk_collective *ranks, hk_evaluate_detail detail) {
    double start = hk_seconds();
    hk_scoring *own = hk_alloc(1, sizeof *own);
    if (!own) {
        hk_ranks_agree(ranks, hk_failure());
        return NULL;
    }
    *own = (hk_scoring){.result = {.samples = task->sample_count,
                                   .accuracy = NAN,
                                   .top_k_accuracy = NAN,
                                   .task = task->type->id},
                        .ranks = ranks,
                        .detail = detail};
    pass p = {.scoring = own, .task = task};
    bool done = hk_ranks_agree(ranks, measure(&p)) == HUSK_OK && finish_pass(&p) == HUSK_OK;
    hk_pool_free(&p.pool);
    own->result.seconds = hk_seconds() - start;
    if (done) return &own->result;
    husk_evaluation_free(&own->result);
    return NULL;
}

void hk_notice_guessing(const hk_task *task, const husk_evaluation *result) {
    if (!result->no_better_than_guessing || !hk_info_of(task->model)->is_learned) return;
    hk_notice(
        "the model is no better than %s. Likely causes: too few epochs, a learning rate that is too high or "
        "too "
        "low, inputs on very different scales or scaled otherwise than in training, the wrong labels or "
        "label column, or inputs that say nothing about them",
        task->type->guess);
}

/* Without names, the data's classes count the model's only if there are as many. */
static husk_status check_nameless(const hk_task *task, const husk_graph *model) {
    int classes = task->data->info.class_count;
    if (!task->scores || !task->data->named_classes || husk_class_count(model) > 0 ||
        task->scores->shape.dims[1] == classes)
        return HUSK_OK;
    return hk_fail(
        HUSK_ERR_ARGUMENT,
        "the model has %lld outputs but no class names, so the data's %d classes cannot be matched to them; "
        "give the names with --class-names (husk_set_class_names())",
        (long long)task->scores->shape.dims[1], classes);
}

static husk_status prepare(hk_task *task, husk_graph *model, husk_dataset *data,
                           const husk_evaluate_opts *opts, const husk_collective *ranks, bool *flatters) {
    if (!model || !data) return hk_null_handle(model ? "dataset" : "model");
    if (opts->top_k < 0) return hk_fail(HUSK_ERR_ARGUMENT, "top_k cannot be %d", opts->top_k);
    const hk_task_type *type = hk_task_type_of(data->info.task);
    int usual_batch = type && type->has_places ? hk_recipe_for(data).batch : HK_DEFAULT_BATCH;
    hk_task_opts how = {.feed = {.batch = opts->batch ? opts->batch : usual_batch, .ranks = *ranks},
                        .output = opts->output,
                        .loss = opts->loss,
                        .loss_user = opts->loss_user};
    HK_TRY(hk_task_init_unseen(task, model, data, &how, flatters));
    if (opts->per_sample && task->sample_count != data->info.count)
        return hk_fail(HUSK_ERR_ARGUMENT,
                       "the model was trained on some of these test samples; open them again, with "
                       "the trained model as the option `model`");
    return check_nameless(task, model);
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
    bool flatters = false;
    hk_evaluate_detail detail = {opts.top_k ? opts.top_k : DEFAULT_TOP_K, true, opts.per_sample};
    if (hk_ranks_agree(&ranks, prepare(&task, model, data, &opts, &ranks, &flatters)) == HUSK_OK &&
        hk_task_compare(&task, &ranks, (uint64_t)detail.top_k * 2 + detail.per_sample) == HUSK_OK)
        result = hk_evaluate(&task, &ranks, detail);
    if (result) result->on_training_data = flatters;
    if (result && ranks.rank == 0) hk_notice_guessing(&task, result);
    hk_task_free(&task);
    return result;
}

void husk_evaluation_free(husk_evaluation *result) {
    hk_scoring *own = (hk_scoring *)result;
    if (!own) return;
    hk_pool_free(&own->pool);
    free(own);
}
