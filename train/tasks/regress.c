/* Regression: numbers for each sample. The network learns them standardized, and all that a user sees is in
 * their own units. */
#include <math.h>

#include "core/ops/elementwise.h"
#include "husk/loss.h"
#include "husk/math.h"
#include "husk/shape.h"
#include "io/data/statistics.h"
#include "io/preprocess.h"
#include "io/scores.h"
#include "train/report/page.h"
#include "train/task.h"

#define LEAST_USEFUL_R2 0.05

enum { MSE, L1, HUBER, BCE };
enum { RMSE, MAE, R2 };
static const hk_metric_type metrics[] = {[RMSE] = {"rmse", "RMSE", false, false},
                                         [MAE] = {"mae", "MAE", false, false},
                                         [R2] = {"r2", "R\xc2\xb2", true, false}};

/* --- The loss ---------------------------------------------------------------------------------------- */

/* Whoever ends a network in one of these has matched its range to the targets. */
static bool has_bounded_range(const husk_tensor *output) {
    const hk_op *op = output->op;
    return hk_score_kind_of((husk_tensor *)output, NULL) != HK_SCORES_LOGITS || op == &hk_op_tanh ||
           op == &hk_op_relu || op == &hk_op_exp || op == &hk_op_softplus || op == &hk_op_abs;
}

static husk_status learn(hk_model_info *schema, const husk_dataset *data, const husk_tensor *output,
                         const hk_task_opts *opts) {
    if (!data->standardizes || !data->targets || data->info.target_shape.rank != 1 || opts->loss ||
        has_bounded_range(output))
        return HUSK_OK;
    return hk_learn_target_scaling(data, &schema->targets);
}

static husk_status move_targets(hk_task *task, husk_tensor **target) {
    if (task->data->target_bytes > 0) *target = hk_mix_rows(*target, &task->moves);
    if (!*target) return hk_failure();
    husk_shape shape = task->data->info.target_shape;
    if (shape.rank < 2) return HUSK_OK;
    return hk_fail(HUSK_ERR_UNSUPPORTED, "crops and flips would leave the targets %s where they are",
                   hk_shape_text(shape).chars);
}

static husk_tensor *decode(husk_tensor *output, const husk_graph *model) {
    husk_tensor *values = hk_record_own_units(husk_cast(output, HUSK_F32), hk_target_scaling(model));
    if (!values || values->shape.rank == 2) return values;
    return values->shape.rank == 1 ? husk_unsqueeze(values, HUSK_AXES(1)) : husk_flatten(values);
}

/* Each target is a label of its own: 1 if the sample has it, and otherwise 0. */
static husk_status record_bce(hk_task *task, husk_tensor *output, husk_tensor *actual) {
    const husk_dataset *data = task->data;
    husk_tensor *logits;
    if (hk_score_kind_of(output, &logits) != HK_SCORES_SIGMOID)
        return hk_fail(HUSK_ERR_ARGUMENT, "the loss bce needs a model that ends in a sigmoid");
    const float *targets = data->targets;
    for (size_t i = 0; targets && i < (size_t)data->info.count * data->target_bytes / sizeof *targets; i++) {
        if (targets[i] < 0 || targets[i] > 1)
            return hk_fail(HUSK_ERR_ARGUMENT, "the loss bce needs targets from 0 to 1");
    }
    task->loss = husk_bce_with_logits(logits, hk_batch_shaped_like(actual, logits->shape), NULL);
    return HUSK_OK;
}

/* The others are in standardized units, also where the graph's own ops undo the scaling. */
static husk_status record_own_loss(hk_task *task, husk_tensor *output, husk_tensor *actual, int loss) {
    if (loss == BCE) return record_bce(task, output, actual);
    const hk_model_info *schema = hk_info_of(task->model);
    if (schema->scales_in_graph) output = hk_record_standardizing(output, &schema->targets);
    actual = hk_record_standardizing(actual, &schema->targets);
    task->loss = (loss == L1      ? husk_l1_loss
                  : loss == HUBER ? husk_huber_loss
                                  : husk_mse_loss)(output, actual, NULL);
    return HUSK_OK;
}

static husk_status record(hk_task *task, husk_tensor *output, husk_tensor *target, const hk_task_opts *opts) {
    HK_TRY(hk_refuse_cross_entropy_opts(opts));
    husk_tensor *predicted = hk_record_own_units(output, hk_target_scaling(task->model));
    husk_tensor *actual = hk_batch_shaped_like(target, output->shape);
    if (!predicted || !actual) return hk_failure();
    if (opts->loss)
        task->loss = opts->loss(predicted, target, opts->loss_user);
    else
        HK_TRY(record_own_loss(task, output, actual, opts->own_loss));
    int64_t width = hk_shape_product(actual->shape, 1, actual->shape.rank);
    if (output->shape.rank > 0 && hk_shape_product(output->shape, 1, output->shape.rank) == width) {
        task->measured[task->measured_count++] = husk_cast(predicted, HUSK_F32);
        task->measured[task->measured_count++] = husk_cast(actual, HUSK_F32);
    }
    return HUSK_OK;
}

/* --- Metrics ----------------------------------------------------------------------------------------- */

/* Of one target, over one rank's samples. The mean and the squares around it are updated as Welford does. */
typedef struct sums {
    double count, mean, squares;
    double squared_error, absolute_error;
} sums;

typedef struct tally {
    sums *by_rank; /* [rank, target] */
    float *predicted, *actual;
} tally;

static husk_status start(hk_scoring *scoring, const hk_task *task) {
    husk_evaluation *result = &scoring->result;
    hk_pool *pool = &scoring->pool;
    husk_shape shape = task->measured[1]->shape;
    size_t width = result->target_count = hk_shape_product(shape, 1, shape.rank);
    tally *own = scoring->tally = hk_pool_alloc(pool, 1, sizeof *own);
    if (!own || !(own->by_rank = hk_pool_alloc(pool, scoring->ranks->size * width, sizeof(sums))))
        return hk_failure();
    if (!scoring->detail.per_sample || task->data->info.target_shape.rank != 1) return HUSK_OK;
    result->predicted = own->predicted = hk_pool_alloc(pool, result->samples * width, sizeof(float));
    result->actual = own->actual = hk_pool_alloc(pool, result->samples * width, sizeof(float));
    return own->predicted && own->actual ? HUSK_OK : hk_failure();
}

static void join(sums *all, sums more) {
    if (more.count == 0) return;
    double count = all->count + more.count, step = more.mean - all->mean;
    all->squares += more.squares + step * step * all->count * more.count / count;
    all->mean += step * more.count / count;
    all->count = count;
    all->squared_error += more.squared_error;
    all->absolute_error += more.absolute_error;
}

static husk_status count(hk_scoring *scoring, const hk_batch *batch, void *const *measured) {
    const tally *own = scoring->tally;
    const float *predicted = measured[0], *actual = measured[1];
    int64_t width = scoring->result.target_count, first = (batch->start + batch->share.first) * width;
    sums *targets = own->by_rank + scoring->ranks->rank * width;
    for (int64_t i = 0; i < batch->share.count * width; i++) {
        double error = (double)predicted[i] - actual[i];
        join(&targets[i % width], (sums){1, actual[i], 0, error * error, fabs(error)});
        if (!own->predicted) continue;
        own->predicted[first + i] = predicted[i];
        own->actual[first + i] = actual[i];
    }
    return HUSK_OK;
}

/* With several targets, R2 weighs each by its variance. */
static husk_status finish(hk_scoring *scoring, double *values) {
    husk_evaluation *result = &scoring->result;
    const husk_collective *ranks = scoring->ranks;
    const tally *own = scoring->tally;
    size_t width = (size_t)result->target_count, all = (size_t)result->samples * width;
    HK_TRY(hk_ranks_sum(ranks, own->by_rank, ranks->size * width * sizeof(sums) / sizeof(int64_t), HUSK_I64));
    HK_TRY(hk_ranks_sum(ranks, own->predicted, own->predicted ? all : 0, HUSK_I32));
    HK_TRY(hk_ranks_sum(ranks, own->actual, own->actual ? all : 0, HUSK_I32));

    double squared_error = 0, absolute_error = 0, squares = 0;
    for (size_t i = 0; i < width; i++) {
        sums target = {0};
        for (int rank = 0; rank < ranks->size; rank++) join(&target, own->by_rank[rank * width + i]);
        squared_error += target.squared_error;
        absolute_error += target.absolute_error;
        squares += target.squares;
    }
    values[RMSE] = sqrt(squared_error / (double)all);
    values[MAE] = absolute_error / (double)all;
    values[R2] = squares > 0 ? 1 - squared_error / squares : NAN;
    result->no_better_than_guessing = values[R2] < LEAST_USEFUL_R2;
    return HUSK_OK;
}

const hk_task_type hk_regress_task = {
    .id = HUSK_TASK_REGRESS,
    .name = "regress",
    .metrics = metrics,
    .metric_count = HK_COUNT(metrics),
    .guess = "guessing the mean",
    .losses = {[MSE] = "mse", [L1] = "l1", [HUBER] = "huber", [BCE] = "bce"},
    .learn = learn,
    .move_targets = move_targets,
    .record = record,
    .start = start,
    .count = count,
    .finish = finish,
    .decode = decode,
    .report = hk_html_regression};
