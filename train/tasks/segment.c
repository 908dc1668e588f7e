/* Segmentation: a class for each pixel. */
#include <math.h>
#include <string.h>

#include "husk/loss.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"
#include "io/data/dataset.h"
#include "io/scores.h"
#include "train/report/page.h"
#include "train/task.h"

#define TRAINING_TILE 256
#define PIXELS_IN_A_STEP (2 * TRAINING_TILE * TRAINING_TILE)
#define LARGEST_BATCH 16
#define USEFUL_MARGIN 0.02 /* of the mean IoU over that of one class everywhere */

enum { BOTH, CROSS_ENTROPY, DICE_LOSS };
enum { MEAN_IOU, DICE, PIXEL_ACCURACY };
static const hk_metric_type metrics[] = {[MEAN_IOU] = {"miou", "mean IoU", true, true},
                                         [DICE] = {"dice", "Dice", true, true},
                                         [PIXEL_ACCURACY] = {"pixel_accuracy", "pixel accuracy", true, true}};

/* --- Training ---------------------------------------------------------------------------------------- */

/* Pictures at their own resolution are learned a tile at a time. */
static hk_recipe recipe(const husk_dataset *data) {
    const int64_t *dims = data->info.target_shape.dims;
    hk_recipe result = {
        .updates = 800, .least_epochs = 10, .rate = 6e-3, .augment = "flip,zoom=0.2,rotate=15,colour=0.2"};
    for (int i = 0; i < 2; i++)
        result.tile[i] = data->fitted.height > 0 ? dims[i] : hk_min(dims[i], TRAINING_TILE);
    result.batch =
        (int)hk_min(hk_max(PIXELS_IN_A_STEP / (result.tile[0] * result.tile[1]), 2), LARGEST_BATCH);
    return result;
}

static husk_status move_targets(hk_task *task, husk_tensor **target) {
    if (task->moves.mixes) return hk_fail(HUSK_ERR_ARGUMENT, "mixup cannot mix masks; mosaic can");
    *target = husk_cast(hk_move_masks(*target, &task->moves, HK_IGNORED_LABEL), HUSK_U8);
    return *target ? HUSK_OK : hk_failure();
}

/* A lone channel is the logit of the second of two classes. */
husk_tensor *hk_pixel_logits(husk_tensor *output, int class_count) {
    husk_tensor *logits;
    hk_score_kind_of(output, &logits);
    int64_t channels = output->shape.rank == 4 ? output->shape.dims[1] : 0;
    if (channels == 1 && class_count <= 2)
        return husk_mul(logits, husk_constant(output->graph, HUSK_F32, HUSK_SHAPE(2, 1, 1), (float[]){0, 1},
                                              2 * sizeof(float)));
    if (channels >= hk_max(class_count, 2) && channels <= HK_MAX_MASK_CLASSES &&
        (class_count == 0 || channels == class_count))
        return logits;
    return hk_graph_fail(
        output->graph, HUSK_ERR_SHAPE,
        "masks of %d classes need an output [n, classes, height, width], as unet has, but the model's is %s",
        class_count, hk_shape_text(output->shape).chars);
}

static husk_tensor *labels_of(husk_tensor *logits) {
    return husk_cast(husk_argmax(logits, 1), HUSK_U8);
}

static husk_status record(hk_task *task, husk_tensor *output, husk_tensor *target, const hk_task_opts *opts) {
    HK_TRY(hk_refuse_cross_entropy_opts(opts));
    husk_tensor *logits = hk_pixel_logits(output, task->data->info.class_count);
    if (opts->loss)
        task->loss = opts->loss(output, target, opts->loss_user);
    else if (opts->own_loss != BOTH)
        task->loss =
            (opts->own_loss == DICE_LOSS ? husk_dice_loss : husk_pixel_cross_entropy)(logits, target);
    else
        task->loss = husk_add(husk_pixel_cross_entropy(logits, target), husk_dice_loss(logits, target));
    task->measured[task->measured_count++] = husk_reshape(labels_of(logits), target->shape);
    task->measured[task->measured_count++] = target;
    return HUSK_OK;
}

static husk_tensor *decode(husk_tensor *output, const husk_graph *model) {
    return husk_flatten(husk_cast(labels_of(hk_pixel_logits(output, husk_class_count(model))), HUSK_F32));
}

/* --- Metrics ----------------------------------------------------------------------------------------- */

typedef struct tally {
    int64_t pixels; /* of a sample */
    int64_t *confusion;
    double *class_scores;
    uint8_t *shown;
} tally;

static size_t shown_words(const hk_scoring *scoring) {
    return (size_t)hk_ceil_div(scoring->shown_count * ((const tally *)scoring->tally)->pixels,
                               sizeof(int32_t));
}

static husk_status start(hk_scoring *scoring, const hk_task *task) {
    husk_evaluation *result = &scoring->result;
    hk_pool *pool = &scoring->pool;
    size_t classes = (size_t)(result->classes = task->data->info.class_count);
    tally *own = scoring->tally = hk_pool_alloc(pool, 1, sizeof *own);
    if (!own) return hk_failure();
    own->pixels = husk_shape_count(task->data->info.target_shape);
    scoring->shown_count = scoring->detail.per_sample ? hk_min(result->samples, HK_MOST_SHOWN) : 0;
    result->confusion = own->confusion = hk_pool_alloc(pool, classes * classes, sizeof *own->confusion);
    result->class_scores = own->class_scores = hk_pool_alloc(pool, classes, sizeof *own->class_scores);
    scoring->shown = own->shown = hk_pool_alloc(pool, shown_words(scoring), sizeof(int32_t));
    return own->confusion && own->class_scores && own->shown ? HUSK_OK : hk_failure();
}

static husk_status count(hk_scoring *scoring, const hk_batch *batch, void *const *measured) {
    const tally *own = scoring->tally;
    const uint8_t *predicted = measured[0], *labels = measured[1];
    int classes = scoring->result.classes;
    for (int64_t i = 0; i < batch->share.count * own->pixels; i++) {
        if (labels[i] < classes) own->confusion[labels[i] * classes + predicted[i]]++;
    }
    int64_t first = batch->start + batch->share.first,
            shown = hk_min(batch->share.count, scoring->shown_count - first);
    if (shown > 0) memcpy(own->shown + first * own->pixels, predicted, (size_t)(shown * own->pixels));
    return HUSK_OK;
}

/* The means are over the classes that are labelled or predicted anywhere. */
static husk_status finish(hk_scoring *scoring, double *values) {
    const tally *own = scoring->tally;
    int classes = scoring->result.classes, occurring = 0, labelled_classes = 0;
    HK_TRY(hk_ranks_sum(scoring->ranks, own->confusion, (size_t)classes * (size_t)classes, HUSK_I64));
    HK_TRY(hk_ranks_sum(scoring->ranks, own->shown, shown_words(scoring), HUSK_I32));
    double iou = 0, dice = 0, correct = 0, all = 0, commonest = 0;
    for (int c = 0; c < classes; c++) {
        double labelled = 0, predicted = 0, shared = (double)own->confusion[c * classes + c];
        for (int other = 0; other < classes; other++) {
            labelled += (double)own->confusion[c * classes + other];
            predicted += (double)own->confusion[other * classes + c];
        }
        own->class_scores[c] = NAN;
        if (labelled + predicted == 0) continue;
        iou += own->class_scores[c] = shared / (labelled + predicted - shared);
        dice += 2 * shared / (labelled + predicted);
        correct += shared;
        all += labelled;
        commonest = fmax(commonest, labelled);
        labelled_classes += labelled > 0;
        occurring++;
    }
    if (all == 0)
        return hk_fail(HUSK_ERR_ARGUMENT,
                       "every pixel of the masks is ignored, so there is nothing to measure");
    values[MEAN_IOU] = iou / occurring;
    values[DICE] = dice / occurring;
    values[PIXEL_ACCURACY] = correct / all;
    scoring->result.no_better_than_guessing =
        labelled_classes > 1 && values[MEAN_IOU] < commonest / all / occurring + USEFUL_MARGIN;
    return HUSK_OK;
}

const hk_task_type hk_segment_task = {
    .id = HUSK_TASK_SEGMENT,
    .name = "segment",
    .metrics = metrics,
    .metric_count = HK_COUNT(metrics),
    .guess = "giving every pixel the commonest class",
    .losses = {[BOTH] = "cross-entropy+dice", [CROSS_ENTROPY] = "cross-entropy", [DICE_LOSS] = "dice"},
    .has_places = true,
    .recipe = recipe,
    .move_targets = move_targets,
    .record = record,
    .start = start,
    .count = count,
    .finish = finish,
    .decode = decode,
    .report = hk_html_masks};
