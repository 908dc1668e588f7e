/* Detection: a box and a class for each object. */
#include <math.h>
#include <string.h>

#include "husk/shape.h"
#include "io/data/dataset.h"
#include "train/report/page.h"
#include "train/task.h"
#include "train/tasks/average_precision.h"

#define LEAST_USEFUL_PRECISION 0.02
#define FOUND_FLOATS (HK_MOST_FOUND_BOXES * HK_BOX_COLUMNS)

enum { AT_50, MEAN };
static const hk_metric_type metrics[] = {
    [AT_50] = {"map50", "mAP at 0.5", true, true}, [MEAN] = {"map", "mAP", true, true}};

/* --- Training ---------------------------------------------------------------------------------------- */

static hk_recipe recipe(const husk_dataset *data) {
    return (hk_recipe){.batch = 8,
                       .updates = 1000,
                       .least_epochs = 20,
                       .rate = 4e-3,
                       .augment = hk_names_forbid_mirrors(data)
                                      ? "zoom=0.25,shift,colour=0.2,mosaic=0.3"
                                      : "flip,zoom=0.25,shift,colour=0.2,mosaic=0.3"};
}

static husk_status move_targets(hk_task *task, husk_tensor **target) {
    if (task->moves.mixes) return hk_fail(HUSK_ERR_ARGUMENT, "mixup cannot mix boxes; mosaic can");
    *target = hk_move_boxes(*target, &task->moves);
    return *target ? HUSK_OK : hk_failure();
}

husk_status hk_check_detector(const husk_tensor *output, int class_count) {
    int64_t channels = output->shape.rank == 4 ? output->shape.dims[1] : 0;
    if (class_count > 0 ? channels == HK_BOX_SIDES + class_count : channels > HK_BOX_SIDES) return HUSK_OK;
    return hk_fail(HUSK_ERR_SHAPE,
                   "boxes of %d classes need an output [n, 4 + classes, rows, columns], as detector has, but "
                   "the model's is %s",
                   class_count, hk_shape_text(output->shape).chars);
}

static husk_status record(hk_task *task, husk_tensor *output, husk_tensor *target, const hk_task_opts *opts) {
    HK_TRY(hk_refuse_cross_entropy_opts(opts));
    HK_TRY(hk_check_detector(output, task->data->info.class_count));
    int64_t height = task->data->info.shape.dims[1], width = task->data->info.shape.dims[2];
    task->loss = opts->loss ? opts->loss(output, target, opts->loss_user)
                            : husk_detection_loss(output, target, height, width);
    task->measured[task->measured_count++] = hk_found_boxes(output, height, width, HK_USUAL_OVERLAP);
    return HUSK_OK;
}

static husk_tensor *decode(husk_tensor *output, const husk_graph *model) {
    husk_preprocess size;
    if (hk_check_detector(output, husk_class_count(model)) != HUSK_OK ||
        husk_get_preprocess(model, &size) != HUSK_OK)
        return hk_graph_failed(output->graph);
    return husk_flatten(hk_found_boxes(output, size.height, size.width, HK_USUAL_OVERLAP));
}

/* --- Metrics ----------------------------------------------------------------------------------------- */

typedef struct tally {
    const husk_dataset *data; /* until the evaluation is finished */
    float *found;
    hk_class_precision *precisions;
    double *class_scores;
} tally;

static husk_status start(hk_scoring *scoring, const hk_task *task) {
    husk_evaluation *result = &scoring->result;
    hk_pool *pool = &scoring->pool;
    size_t classes = (size_t)(result->classes = task->data->info.class_count);
    tally *own = scoring->tally = hk_pool_alloc(pool, 1, sizeof *own);
    if (!own) return hk_failure();
    own->data = task->data;
    scoring->shown = own->found = hk_pool_alloc(pool, (size_t)result->samples, FOUND_FLOATS * sizeof(float));
    scoring->shown_count = hk_min(result->samples, HK_MOST_SHOWN);
    own->precisions = hk_pool_alloc(pool, classes, sizeof *own->precisions);
    result->class_scores = own->class_scores = hk_pool_alloc(pool, classes, sizeof *own->class_scores);
    return own->found && own->precisions && own->class_scores ? HUSK_OK : hk_failure();
}

static husk_status count(hk_scoring *scoring, const hk_batch *batch, void *const *measured) {
    const tally *own = scoring->tally;
    memcpy(own->found + (batch->start + batch->share.first) * FOUND_FLOATS, measured[0],
           (size_t)batch->share.count * FOUND_FLOATS * sizeof(float));
    return HUSK_OK;
}

/* The means are over the classes that have boxes. */
static husk_status finish(hk_scoring *scoring, double *values) {
    husk_evaluation *result = &scoring->result;
    const tally *own = scoring->tally;
    HK_TRY(hk_ranks_sum(scoring->ranks, own->found, (size_t)result->samples * FOUND_FLOATS, HUSK_I32));
    hk_box_lists labelled = {own->data->targets, own->data->info.target_shape.dims[0]};
    HK_TRY(hk_average_precision((hk_box_lists){own->found, HK_MOST_FOUND_BOXES}, labelled, result->samples,
                                result->classes, own->precisions));
    double at_50 = 0, mean = 0, occurring = 0;
    for (int c = 0; c < result->classes; c++) {
        own->class_scores[c] = own->precisions[c].at_50;
        if (own->precisions[c].labelled == 0) continue;
        at_50 += own->precisions[c].at_50;
        mean += own->precisions[c].mean;
        occurring++;
    }
    values[AT_50] = occurring > 0 ? at_50 / occurring : NAN;
    values[MEAN] = occurring > 0 ? mean / occurring : NAN;
    result->no_better_than_guessing = values[AT_50] < LEAST_USEFUL_PRECISION;
    return HUSK_OK;
}

const hk_task_type hk_detect_task = {.id = HUSK_TASK_DETECT,
                                     .name = "detect",
                                     .metrics = metrics,
                                     .metric_count = HK_COUNT(metrics),
                                     .guess = "boxes at random",
                                     .losses = {"focal+giou"},
                                     .has_places = true,
                                     .recipe = recipe,
                                     .move_targets = move_targets,
                                     .record = record,
                                     .start = start,
                                     .count = count,
                                     .finish = finish,
                                     .decode = decode,
                                     .report = hk_html_boxes};
