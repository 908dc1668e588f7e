#include "train/task.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/base/text.h"
#include "core/ops/batch.h"
#include "core/ops/leaf.h"
#include "core/ops/scan.h"
#include "husk/loss.h"
#include "husk/math.h"
#include "husk/shape.h"
#include "io/data/dataset.h"
#include "train/optimizer.h"

#define FINGERPRINT_SAMPLES 16

husk_tensor *hk_task_output(const husk_graph *model, const char *name) {
    if (husk_graph_status(model) != HUSK_OK) return NULL;
    if (name) return husk_find(model, name);
    husk_tensor *output = husk_graph_tensor(model, HUSK_OUTPUTS, 0);
    if (!output) hk_set_error(HUSK_ERR_ARGUMENT, "the model has no output: name one with husk_output()");
    return output;
}

static husk_status find_input(const husk_tensor *output, husk_tensor **input) {
    const husk_graph *model = output->graph;
    bool *needed = hk_alloc(model->node_count, sizeof *needed);
    if (!needed) return hk_failure();
    needed[output->id] = true;
    hk_mark_ancestors(model, needed);
    int count = 0;
    for (int id = 0; id <= output->id; id++) {
        if (!needed[id] || model->nodes[id]->op != &hk_op_input) continue;
        *input = model->nodes[id];
        count++;
    }
    free(needed);
    if (count != 1)
        return hk_fail(HUSK_ERR_ARGUMENT,
                       "a dataset feeds one input, but the model's output needs %d: step a trainer instead",
                       count);
    if ((*input)->shape.rank >= 1 && (*input)->shape.dims[0] < 0) return HUSK_OK;
    return hk_fail(HUSK_ERR_SHAPE, "the input '%s' is %s, but must start with HUSK_ANY to take batches",
                   husk_tensor_name(*input), hk_shape_text((*input)->shape).chars);
}

static husk_shape without_ones(husk_shape shape) {
    husk_shape rest = {.rank = 1, .dims = {HUSK_ANY}};
    for (int i = 1; i < shape.rank; i++)
        if (shape.dims[i] != 1) rest.dims[rest.rank++] = shape.dims[i];
    return rest;
}

/* Whether a reshape cannot mix up the rows: they differ only by dimensions of 1, or one of them is flat. */
static bool rows_are_alike(husk_shape a, husk_shape b) {
    int64_t count = hk_shape_product(a, 1, a.rank);
    if (count < 0 || count != hk_shape_product(b, 1, b.rank)) return false;
    return a.rank == 2 || b.rank == 2 || hk_shape_equal(without_ones(a), without_ones(b));
}

/* A batch in the shape of another, where it fits. Otherwise it stays as it is. */
static husk_tensor *shaped_like(husk_tensor *batch, husk_shape shape) {
    shape.dims[0] = HUSK_ANY;
    if (!batch || hk_shape_equal(batch->shape, shape) || !rows_are_alike(batch->shape, shape)) return batch;
    return husk_reshape(batch, shape);
}

/* Checks that the samples fit the input, and gives its symbols their sizes. */
static husk_status bind_symbols(hk_task *task, const husk_tensor *input, const husk_tensor *x,
                                const husk_dataset *data) {
    bool fits = x->shape.rank == input->shape.rank;
    for (int i = 1; fits && i < x->shape.rank; i++)
        fits = hk_dims_agree(x->shape.dims[i], input->shape.dims[i]);
    if (!fits)
        return hk_fail(HUSK_ERR_SHAPE, "the samples are %s, which does not fit the input '%s' of %s",
                       hk_shape_text(data->info.shape).chars, husk_tensor_name(input),
                       hk_shape_text(input->shape).chars);
    task->batch_symbol = HUSK_ANY;
    for (int i = 0; i < x->shape.rank; i++) {
        int index = hk_symbol_index(input->graph, input->shape.dims[i]);
        if (index < 0) continue;
        int64_t symbol = husk_symbol(task->graph, input->graph->symbols[index].name);
        if (symbol == HUSK_UNKNOWN) return hk_failure();
        if (i == 0)
            task->batch_symbol = symbol;
        else
            HK_TRY(husk_set_symbol(task->graph, symbol, x->shape.dims[i]));
    }
    return HUSK_OK;
}

/* `op` of a batch and a value for each channel of its pictures; other samples take the first value. */
static husk_tensor *by_channel(husk_tensor *(*op)(husk_tensor *, husk_tensor *), husk_tensor *x,
                               const float *values, float neutral) {
    if (!x) return NULL;
    int64_t channels = x->shape.rank == 4 && x->shape.dims[1] <= HUSK_MAX_CHANNELS ? x->shape.dims[1] : 1;
    bool alike = true;
    for (int64_t c = 1; c < channels; c++) alike = alike && values[c] == values[0];
    if (alike) return values[0] == neutral ? x : op(x, husk_scalar(x, values[0]));
    return op(
        x, husk_constant(x->graph, HUSK_F32, HUSK_SHAPE(channels, 1, 1), values, channels * sizeof *values));
}

/* Integer inputs, such as tokens, take the samples as they are stored. */
static husk_tensor *preprocessed(husk_tensor *x, const husk_tensor *input, const husk_dataset *data) {
    husk_preprocess how;
    if (husk_get_preprocess(input->graph, &how) != HUSK_OK) return NULL;
    if (hk_is_float(input->dtype)) {
        if (data->info.dtype == HUSK_U8) x = husk_mul(x, husk_scalar(x, how.scale));
        if (input->shape.rank == 4) x = shaped_like(x, input->shape);
        x = by_channel(husk_div, by_channel(husk_sub, x, how.mean, 0), how.std, 1);
    }
    return husk_cast(shaped_like(x, input->shape), input->dtype);
}

/* The logits [batch, classes] of an output that has a score for each of the data's classes, or else NULL.
 * A final softmax is left off, since the loss applies its own. */
static husk_tensor *scores_of(husk_tensor *output, int class_count) {
    husk_shape shape = output->shape;
    if (class_count == 0 || shape.rank < 2 || !hk_is_float(output->dtype)) return NULL;
    if (shape.dims[1] < hk_max(class_count, 2) || shape.dims[1] > INT32_MAX ||
        hk_shape_product(shape, 2, shape.rank) != 1)
        return NULL;
    if (output->op == &hk_op_softmax) {
        const hk_softmax_attrs *attrs = output->attrs;
        if (attrs->kind == HK_SOFTMAX && (attrs->axis == 1 || attrs->axis == 1 - shape.rank))
            output = output->inputs[0];
    }
    return husk_cast(shape.rank == 2 ? output : husk_flatten(output), HUSK_F32);
}

static husk_status make_loss(hk_task *task, husk_tensor *output, husk_tensor *target, int class_count,
                             const hk_task_opts *opts) {
    task->scores = scores_of(output, class_count);
    task->labels = task->scores ? target : NULL;
    HK_TRY(husk_graph_status(task->graph));
    if (opts->label_smoothing != 0 && (opts->loss || class_count == 0))
        return hk_fail(HUSK_ERR_ARGUMENT,
                       "label smoothing applies only to the default loss for class labels");
    if (opts->loss)
        task->loss = opts->loss(output, target, opts->loss_user);
    else if (class_count == 0)
        task->loss = husk_mse_loss(output, shaped_like(target, output->shape), NULL);
    else if (task->scores)
        task->loss =
            husk_cross_entropy(task->scores, target,
                               &(husk_cross_entropy_opts){.label_smoothing = (float)opts->label_smoothing});
    else
        return hk_fail(HUSK_ERR_SHAPE, "the data has %d classes, but the model's output is %s", class_count,
                       hk_shape_text(output->shape).chars);

    HK_TRY(husk_graph_status(task->graph));
    const husk_tensor *loss = task->loss;
    if (loss && loss->graph == task->graph && loss->dtype == HUSK_F32 && hk_count(loss) == 1) return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT, "the loss function must return one f32, in the graph of its arguments");
}

husk_status hk_task_init(hk_task *task, husk_graph *model, husk_dataset *data, const hk_task_opts *opts) {
    *task = (hk_task){.batch = opts->feed.batch, .sample_count = data->info.count};
    task->nominal_rows = hk_ceil_div(hk_min(task->batch, hk_max(task->sample_count, HK_DEFAULT_BATCH)),
                                     hk_max(opts->feed.ranks.size, 1));
    if (opts->feed.batch < 1)
        return hk_fail(HUSK_ERR_ARGUMENT, "a batch cannot have %" PRId64 " samples", opts->feed.batch);
    HK_TRY(hk_check_share("label smoothing", opts->label_smoothing));
    husk_tensor *output = hk_task_output(model, opts->output), *input = NULL;
    if (!output) return hk_failure();
    HK_TRY(find_input(output, &input));

    task->data = data = hk_dataset_for_model(data, model);
    task->graph = data ? husk_graph_new(model->device, &model->opts) : NULL;
    task->feed = task->graph ? hk_feed_new(task->graph, data, &opts->feed) : NULL;
    if (!task->feed) return hk_failure();
    task->graph->random_counter = model->random_counter;
    husk_tensor *x = preprocessed(hk_feed_samples(task->feed), input, data);
    if (!x) return hk_failure();
    HK_TRY(bind_symbols(task, input, x, data));

    output = husk_copy_subgraph(task->graph, output,
                                &(husk_copy_opts){.replace_count = 1, .replace = &input, .with = &x});
    husk_tensor *target = data->target_bytes ? hk_batch_targets(hk_feed_samples(task->feed)) : x;
    if (!output || !target) return hk_failure();
    return make_loss(task, output, target, data->info.class_count, opts);
}

void hk_task_free(hk_task *task) {
    hk_feed_free(task->feed);
    husk_dataset_free(task->data);
    husk_graph_free(task->graph);
}

static husk_status hash_selection(const husk_dataset *data, uint64_t *hash) {
    void *sample = hk_alloc(data->sample_bytes, 1);
    if (!sample) return hk_failure();
    husk_status status = HUSK_OK;
    int64_t stride = hk_ceil_div(data->info.count, FINGERPRINT_SAMPLES);
    for (int64_t i = 0; i < data->info.count && status == HUSK_OK; i += stride) {
        status = husk_dataset_read(data, i, 1, sample, NULL);
        *hash = hk_hash(*hash, sample, data->sample_bytes);
    }
    free(sample);
    return status;
}

husk_status hk_task_fingerprint(const hk_task *task, bool thorough, uint64_t *hash) {
    const husk_dataset *data = task->data;
    const uint64_t sizes[] = {data->info.count, data->sample_bytes, data->target_bytes,
                              data->info.class_count};
    *hash = hk_hash(HK_HASH_START, sizes, sizeof sizes);
    if (data->targets) *hash = hk_hash(*hash, data->targets, data->info.count * data->target_bytes);
    /* A callback may give other values each time that it is asked. */
    if (!data->samples && !data->targets) return HUSK_OK;
    if (!thorough || !data->samples) return hash_selection(data, hash);
    *hash = hk_hash(*hash, data->samples, data->info.count * data->sample_bytes);
    return HUSK_OK;
}

husk_status hk_task_compare(const hk_task *task, const husk_collective *ranks, uint64_t options) {
    if (ranks->size == 1) return HUSK_OK;
    uint64_t data = 0;
    HK_TRY(hk_ranks_agree(ranks, hk_task_fingerprint(task, true, &data)));
    HK_TRY(hk_ranks_compare(ranks, data, "data is"));
    const uint64_t rest[] = {options, task->batch, task->scores ? task->scores->shape.dims[1] : 0};
    return hk_ranks_compare(ranks, hk_hash(HK_HASH_START, rest, sizeof rest), "options or seed are");
}

husk_status hk_task_next(hk_task *task, hk_batch *batch) {
    HK_TRY(hk_feed_next(task->feed, batch));
    HK_TRY(husk_set_symbol(task->graph, HUSK_ANY, batch->share.count));
    return husk_set_symbol(task->graph, task->batch_symbol, batch->share.count);
}
