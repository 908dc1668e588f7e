/* Classification: a label for each sample, and a score for each class. */
#include <math.h>

#include "husk/loss.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"
#include "io/data/dataset.h"
#include "io/scores.h"
#include "train/report/page.h"
#include "train/task.h"

#define MOST_CONFUSION_CLASSES 4096

enum { CROSS_ENTROPY, BCE };
enum { ACCURACY, F1 };
static const hk_metric_type metrics[] = {
    [ACCURACY] = {"accuracy", "accuracy", true, true}, [F1] = {"f1", "F1", true, true}};

/* Small sets of sounds and of colour photographs are learned far better with augmentation, for longer. */
static hk_recipe recipe(const husk_dataset *data) {
    enum { BATCH = 32, UPDATES = 1000, MOST_PHOTOGRAPHS = 4096, SMALLEST_SIDE = 32 };
    if (data->sample_rate > 0)
        return (hk_recipe){.batch = BATCH,
                           .updates = UPDATES,
                           .least_epochs = 10,
                           .most_epochs = 100,
                           .rate = 3e-3,
                           .augment = "shift,zoom=0.1,mask"};
    const husk_preprocess *fitted = &data->fitted;
    if (!data->sample_names || data->info.count > MOST_PHOTOGRAPHS || fitted->channels != 3 ||
        hk_min(fitted->height, fitted->width) < SMALLEST_SIDE)
        return (hk_recipe){0};
    return (hk_recipe){.batch = BATCH,
                       .updates = 2 * UPDATES,
                       .least_epochs = 10,
                       .most_epochs = 100,
                       .rate = 6e-3,
                       .augment =
                           hk_names_forbid_mirrors(data) ? "shift,zoom=0.15" : "flip,crop=0.4,colour=0.15",
                       .is_advice = true};
}

/* --- The loss ---------------------------------------------------------------------------------------- */

/* The logits [batch, classes] of an output that has a score for each class, or else NULL. A lone sigmoid is
 * the softmax of 0 and its logit. */
static husk_tensor *logits_of(husk_tensor *output, int class_count, bool *independent) {
    husk_shape shape = output->shape;
    husk_tensor *logits;
    bool is_sigmoid = hk_score_kind_of(output, &logits) == HK_SCORES_SIGMOID;
    int64_t width = shape.rank > 0 ? hk_shape_product(shape, 1, shape.rank) : 0;
    bool is_binary = is_sigmoid && width == 1 && class_count <= 2;
    *independent = is_sigmoid && !is_binary;
    if (!hk_is_float(output->dtype) || width > INT32_MAX) return NULL;
    if (!is_binary && (width < hk_max(class_count, 2) || shape.dims[1] != width)) return NULL;
    if (logits->shape.rank != 2) logits = husk_reshape(logits, HUSK_SHAPE(shape.dims[0], width));
    logits = husk_cast(logits, HUSK_F32);
    if (!is_binary) return logits;
    return husk_mul(
        logits, husk_constant(output->graph, HUSK_F32, HUSK_SHAPE(2), (float[]){0, 1}, 2 * sizeof(float)));
}

/* Each class is a question of its own, as it is to the model's sigmoids. */
static husk_tensor *one_against_all(husk_tensor *logits, husk_tensor *labels) {
    return husk_bce_with_logits(logits, husk_cast(husk_one_hot(labels, logits->shape.dims[1]), HUSK_F32),
                                NULL);
}

static husk_status record(hk_task *task, husk_tensor *output, husk_tensor *target, const hk_task_opts *opts) {
    int class_count = task->data->info.class_count;
    task->scores = logits_of(output, class_count, &task->scores_are_independent);
    HK_TRY(husk_graph_status(task->graph));
    if (task->scores) {
        task->measured[task->measured_count++] = task->scores;
        task->measured[task->measured_count++] = task->labels = target;
    }
    if (opts->loss || task->scores_are_independent) HK_TRY(hk_refuse_cross_entropy_opts(opts));
    if (opts->own_loss == BCE && hk_score_kind_of(output, NULL) != HK_SCORES_SIGMOID)
        return hk_fail(HUSK_ERR_ARGUMENT, "the loss bce needs a model that ends in a sigmoid");
    if (task->moves.mixes && (opts->loss || task->scores_are_independent))
        return hk_fail(HUSK_ERR_ARGUMENT,
                       "mixup applies only to the default loss for class labels, a cross-entropy");
    if (task->moves.mixes && task->scores)
        target = hk_mix_rows(husk_one_hot(target, task->scores->shape.dims[1]), &task->moves);
    if (opts->loss)
        task->loss = opts->loss(output, target, opts->loss_user);
    else if (!task->scores)
        return hk_fail(HUSK_ERR_SHAPE, "the data has %d classes, but the model's output is %s", class_count,
                       hk_shape_text(output->shape).chars);
    else if (task->scores_are_independent)
        task->loss = one_against_all(task->scores, target);
    else
        task->loss =
            husk_cross_entropy(task->scores, target,
                               &(husk_cross_entropy_opts){.label_smoothing = (float)opts->label_smoothing,
                                                          .class_weights = opts->class_weights,
                                                          .class_weight_count = opts->class_weight_count});
    return HUSK_OK;
}

static husk_tensor *decode(husk_tensor *output, const husk_graph *model) {
    bool independent;
    husk_tensor *logits = logits_of(output, husk_class_count(model), &independent);
    if (logits) return independent ? husk_sigmoid(logits) : husk_softmax(logits, 1);
    hk_set_error(HUSK_ERR_SHAPE, "the model's output, %s %s, is not a score for each of its classes",
                 husk_dtype_name(output->dtype), hk_shape_text(output->shape).chars);
    return hk_graph_failed(output->graph);
}

/* --- Metrics ----------------------------------------------------------------------------------------- */

typedef struct class_counts {
    int64_t labelled, predicted, correct, in_top_k;
} class_counts;

typedef struct tally {
    bool independent;
    class_counts *classes;
    int64_t *confusion;
    husk_prediction *predictions;
} tally;

static husk_status start(hk_scoring *scoring, const hk_task *task) {
    husk_evaluation *result = &scoring->result;
    hk_pool *pool = &scoring->pool;
    size_t classes = task->scores->shape.dims[1];
    result->classes = (int)classes;
    result->top_k = scoring->detail.top_k;
    tally *own = scoring->tally = hk_pool_alloc(pool, 1, sizeof *own);
    if (!own || !(own->classes = hk_pool_alloc(pool, classes, sizeof *own->classes))) return hk_failure();
    own->independent = task->scores_are_independent;
    if (scoring->detail.confusion && classes <= MOST_CONFUSION_CLASSES) {
        result->confusion = own->confusion = hk_pool_alloc(pool, classes * classes, sizeof *own->confusion);
        if (!own->confusion) return hk_failure();
    }
    if (scoring->detail.per_sample) {
        result->predictions = own->predictions =
            hk_pool_alloc(pool, result->samples, sizeof *own->predictions);
        if (!own->predictions) return hk_failure();
    }
    return HUSK_OK;
}

static float sigmoid(float logit) {
    return (float)(1 / (1 + exp(-(double)logit)));
}

static husk_prediction predict(const tally *own, const float *scores, int classes, int label, int best) {
    if (own->independent)
        return (husk_prediction){label, best, sigmoid(scores[label]), sigmoid(scores[best])};
    double sum = 0;
    for (int c = 0; c < classes; c++) sum += exp((double)scores[c] - scores[best]);
    return (husk_prediction){label, best, (float)(exp((double)scores[label] - scores[best]) / sum),
                             (float)(1 / sum)};
}

/* Of equal scores the first counts as the larger, as in husk_argmax(). */
static void count_sample(hk_scoring *scoring, int64_t sample, const float *scores, int label) {
    tally *own = scoring->tally;
    int classes = scoring->result.classes, best = 0, ahead_of_label = 0;
    for (int c = 0; c < classes; c++) {
        if (scores[c] > scores[best]) best = c;
        ahead_of_label +=
            c < label ? !(scores[c] < scores[label]) : c > label && !(scores[c] <= scores[label]);
    }
    own->classes[best].predicted++;
    own->classes[label].labelled++;
    own->classes[label].correct += ahead_of_label == 0;
    own->classes[label].in_top_k += ahead_of_label < scoring->result.top_k;
    if (own->confusion) own->confusion[(int64_t)label * classes + best]++;
    if (own->predictions) own->predictions[sample] = predict(own, scores, classes, label, best);
}

static husk_status count(hk_scoring *scoring, const hk_batch *batch, void *const *measured) {
    const float *scores = measured[0];
    const int32_t *labels = measured[1];
    for (int64_t row = 0; row < batch->share.count; row++)
        count_sample(scoring, batch->start + batch->share.first + row, scores + row * scoring->result.classes,
                     labels[row]);
    return HUSK_OK;
}

/* Luck alone often beats the commonest class's share by up to two standard errors. */
static bool is_guessing(double accuracy, double commonest, double samples) {
    double luck = fmin(2 * sqrt(commonest * (1 - commonest) / samples), (1 - commonest) / 4);
    return commonest < 1 && accuracy <= commonest + luck;
}

static husk_status finish(hk_scoring *scoring, double *values) {
    husk_evaluation *result = &scoring->result;
    const tally *own = scoring->tally;
    size_t classes = (size_t)result->classes;
    size_t words = own->predictions ? result->samples * (sizeof *own->predictions / sizeof(int32_t)) : 0;
    HK_TRY(hk_ranks_sum(scoring->ranks, own->classes, classes * sizeof *own->classes / sizeof(int64_t),
                        HUSK_I64));
    HK_TRY(hk_ranks_sum(scoring->ranks, own->confusion, own->confusion ? classes * classes : 0, HUSK_I64));
    HK_TRY(hk_ranks_sum(scoring->ranks, own->predictions, words, HUSK_I32));

    int64_t correct = 0, in_top_k = 0, commonest = 0, occurring = 0;
    double f1_sum = 0, samples = (double)result->samples;
    for (const class_counts *each = own->classes; each < own->classes + classes; each++) {
        if (each->labelled + each->predicted == 0) continue;
        correct += each->correct;
        in_top_k += each->in_top_k;
        commonest = hk_max(commonest, each->labelled);
        f1_sum += 2 * (double)each->correct / (double)(each->labelled + each->predicted);
        occurring++;
    }
    values[ACCURACY] = result->accuracy = (double)correct / samples;
    values[F1] = f1_sum / (double)occurring;
    result->top_k_accuracy = (double)in_top_k / samples;
    result->no_better_than_guessing = is_guessing(result->accuracy, (double)commonest / samples, samples);
    return HUSK_OK;
}

const hk_task_type hk_classify_task = {.id = HUSK_TASK_CLASSIFY,
                                       .name = "classify",
                                       .metrics = metrics,
                                       .metric_count = HK_COUNT(metrics),
                                       .guess = "guessing the commonest class",
                                       .losses = {[CROSS_ENTROPY] = "cross-entropy", [BCE] = "bce"},
                                       .recipe = recipe,
                                       .record = record,
                                       .start = start,
                                       .count = count,
                                       .finish = finish,
                                       .decode = decode,
                                       .report = hk_html_classes};
