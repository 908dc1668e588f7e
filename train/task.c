#include "train/task.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/base/text.h"
#include "core/ops/batch.h"
#include "core/ops/leaf.h"
#include "husk/math.h"
#include "husk/shape.h"
#include "io/data/statistics.h"
#include "train/optimizer.h"

husk_tensor *hk_task_output(const husk_graph *model, const char *name) {
    if (husk_graph_status(model) != HUSK_OK) return NULL;
    if (name) return husk_find(model, name);
    husk_tensor *output = husk_graph_tensor(model, HUSK_OUTPUTS, 0);
    if (!output) hk_set_error(HUSK_ERR_ARGUMENT, "the model has no output: name one with husk_output()");
    return output;
}

husk_status hk_refuse_cross_entropy_opts(const hk_task_opts *opts) {
    if (opts->label_smoothing == 0 && !opts->class_weights) return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT, "%s only to the default loss for class labels, a cross-entropy",
                   opts->class_weights ? "class weights apply" : "label smoothing applies");
}

/* The model's inputs, and what takes their places in the task's graph. */
typedef struct wiring {
    husk_tensor *inputs[HK_MAX_ARRAYS + 1], *batches[HK_MAX_ARRAYS + 1];
    int count; /* the first input is the one that takes the samples */
} wiring;

/* A named array feeds the input of its name, and the samples feed the one that is left. */
static husk_status find_inputs(const husk_tensor *output, const husk_dataset *data, wiring *found) {
    const husk_graph *model = output->graph;
    bool *needed = hk_alloc(model->node_count, sizeof *needed);
    if (!needed) return hk_failure();
    needed[output->id] = true;
    hk_mark_ancestors(model, needed);
    int unnamed = 0;
    *found = (wiring){.count = 1};
    for (int id = 0; id <= output->id; id++) {
        husk_tensor *node = model->nodes[id];
        if (!needed[id] || node->op != &hk_op_input) continue;
        bool has_array = hk_dataset_array(data, husk_tensor_name(node));
        found->inputs[has_array ? found->count++ : 0] = node;
        unnamed += !has_array;
    }
    free(needed);
    if (unnamed != 1)
        return hk_fail(
            HUSK_ERR_ARGUMENT,
            "a dataset's samples feed one input, but the model's output needs %d: give the dataset a "
            "named array for each further one",
            unnamed);
    for (int i = 0; i < found->count; i++) {
        const husk_tensor *input = found->inputs[i];
        if (input->shape.rank == 0 || input->shape.dims[0] >= 0)
            return hk_fail(HUSK_ERR_SHAPE,
                           "the input '%s' is %s, but must start with HUSK_ANY to take batches",
                           husk_tensor_name(input), hk_shape_text(input->shape).chars);
    }
    return HUSK_OK;
}

husk_status hk_bind_input(const husk_tensor *input, const husk_tensor *x, husk_shape sample,
                          int64_t *batch_symbol) {
    if (!x) return hk_failure();
    bool fits = x->shape.rank == input->shape.rank;
    for (int i = 1; fits && i < x->shape.rank; i++)
        fits = hk_dims_agree(x->shape.dims[i], input->shape.dims[i]);
    if (!fits)
        return hk_fail(HUSK_ERR_SHAPE, "the samples are %s, which does not fit the input '%s' of %s",
                       hk_shape_text(sample).chars, husk_tensor_name(input),
                       hk_shape_text(input->shape).chars);
    for (int i = 0; i < x->shape.rank; i++) {
        int index = hk_symbol_index(input->graph, input->shape.dims[i]);
        if (index < 0) continue;
        int64_t symbol = husk_symbol(x->graph, input->graph->symbols[index].name);
        if (symbol == HUSK_UNKNOWN) return hk_failure();
        if (i == 0)
            *batch_symbol = symbol;
        else
            HK_TRY(husk_set_symbol(x->graph, symbol, x->shape.dims[i]));
    }
    return HUSK_OK;
}

static husk_tensor *augmented_samples(hk_task *task, const hk_task_opts *opts, hk_raw_values values) {
    const husk_dataset *data = task->data;
    husk_tensor *samples = hk_feed_samples(task->feed);
    const int64_t *dims = data->info.shape.dims;
    bool is_tiled = opts->tile[0] > 0 && (opts->tile[0] < dims[1] || opts->tile[1] < dims[2]);
    if (!hk_augments(&opts->augment) && !is_tiled) return samples;
    if (opts->augment.mosaic > 0 && !task->type->has_places)
        return hk_graph_fail(task->graph, HUSK_ERR_ARGUMENT, "mosaic is for pictures with masks or boxes");
    if (hk_is_channels_last(data->info.shape)) samples = husk_permute(samples, HUSK_AXES(0, 3, 1, 2));
    const hk_named_array *extents = hk_dataset_array(data, HK_EXTENT_ARRAY);
    hk_augment_frame frame = {.is_sound = data->sample_rate > 0,
                              .white = values == HK_RAW_FLOATS ? 1 : UINT8_MAX,
                              .height = opts->tile[0],
                              .width = opts->tile[1],
                              .extents =
                                  extents ? hk_feed_array(task->feed, (int)(extents - data->arrays)) : NULL};
    return hk_augment_batch(samples, &opts->augment, frame, &task->moves);
}

static husk_status wire_inputs(hk_task *task, wiring *wires, const hk_task_opts *opts) {
    const husk_dataset *data = task->data;
    hk_raw_values values;
    HK_TRY(hk_dataset_raw_values(data, &values));
    wires->batches[0] =
        hk_record_preprocessing(augmented_samples(task, opts, values), values, wires->inputs[0]);
    HK_TRY(hk_bind_input(wires->inputs[0], wires->batches[0], data->info.shape, &task->batch_symbol));
    for (int i = 0; i < data->array_count; i++) {
        const hk_named_array *array = &data->arrays[i];
        husk_tensor *rows = husk_name(hk_feed_array(task->feed, i), array->name);
        for (int k = 1; k < wires->count; k++) {
            const husk_tensor *input = wires->inputs[k];
            if (hk_dataset_array(data, husk_tensor_name(input)) != array) continue;
            wires->batches[k] = husk_cast(hk_batch_shaped_like(rows, input->shape), input->dtype);
            HK_TRY(hk_bind_input(input, wires->batches[k], array->shape, &task->batch_symbol));
        }
    }
    return husk_graph_status(task->graph);
}

static husk_status record_loss(hk_task *task, husk_tensor *output, husk_tensor *target,
                               const hk_task_opts *opts) {
    bool moves = task->moves.draws || opts->feed.flip || opts->feed.crop_padding;
    if (moves && task->type->move_targets) HK_TRY(task->type->move_targets(task, &target));
    HK_TRY(task->type->record(task, output, target, opts));
    HK_TRY(husk_graph_status(task->graph));
    const husk_tensor *loss = task->loss;
    if (loss && loss->graph == task->graph && loss->dtype == HUSK_F32 && hk_count(loss) == 1) return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT, "the loss function must return one f32, in the graph of its arguments");
}

husk_status hk_task_init(hk_task *task, husk_graph *model, husk_dataset *data, const hk_task_opts *opts) {
    *task = (hk_task){.type = hk_task_type_of(data->info.task),
                      .model = model,
                      .batch = opts->feed.batch,
                      .sample_count = data->info.count,
                      .batch_symbol = HUSK_ANY};
    if (!task->type) return hk_failure();
    task->nominal_rows = hk_ceil_div(hk_min(task->batch, hk_max(task->sample_count, HK_DEFAULT_BATCH)),
                                     hk_max(opts->feed.ranks.size, 1));
    if (opts->feed.batch < 1)
        return hk_fail(HUSK_ERR_ARGUMENT, "a batch cannot have %" PRId64 " samples", opts->feed.batch);
    HK_TRY(hk_check_share("label smoothing", opts->label_smoothing));
    husk_tensor *output = hk_task_output(model, opts->output);
    if (!output) return hk_failure();
    wiring wires;
    HK_TRY(find_inputs(output, data, &wires));

    task->data = data = hk_dataset_for_model(data, model);
    task->graph = data ? husk_graph_new(model->device, &model->opts) : NULL;
    task->feed = task->graph ? hk_feed_new(task->graph, data, &opts->feed) : NULL;
    if (!task->feed) return hk_failure();
    task->graph->random_counter = model->random_counter;
    HK_TRY(wire_inputs(task, &wires, opts));

    output = husk_copy_subgraph(
        task->graph, output,
        &(husk_copy_opts){.replace_count = wires.count, .replace = wires.inputs, .with = wires.batches});
    husk_tensor *target =
        data->target_bytes ? hk_batch_targets(hk_feed_samples(task->feed)) : wires.batches[0];
    if (!output || !target) return hk_failure();
    return opts->without_loss ? HUSK_OK : record_loss(task, output, target, opts);
}

husk_status hk_task_init_unseen(hk_task *task, husk_graph *model, husk_dataset *data,
                                const hk_task_opts *opts, bool *flatters) {
    husk_dataset *matched = hk_dataset_for_model(data, model);
    husk_dataset *unseen = matched ? hk_dataset_unseen_by(matched, model, flatters) : NULL;
    husk_status status = unseen ? hk_task_init(task, model, unseen, opts) : hk_failure();
    husk_dataset_free(unseen);
    husk_dataset_free(matched);
    return status;
}

void hk_task_free(hk_task *task) {
    hk_feed_free(task->feed);
    husk_dataset_free(task->data);
    husk_graph_free(task->graph);
}

uint64_t hk_task_identity(const hk_task *task) {
    const husk_dataset *data = task->data;
    size_t count = (size_t)data->info.count;
    uint64_t hash = data->ids ? hk_content_hash(data->ids, count * sizeof *data->ids, 0) : count;
    if (data->targets) hash = hk_content_hash(data->targets, count * data->target_bytes, hash);
    for (int i = 0; i < data->array_count; i++)
        hash = hk_content_hash(data->arrays[i].values, count * data->arrays[i].row_bytes, hash);
    return hash;
}

husk_status hk_task_compare(const hk_task *task, const husk_collective *ranks, uint64_t options) {
    if (ranks->size == 1) return HUSK_OK;
    uint64_t data = 0;
    HK_TRY(hk_ranks_agree(ranks, hk_dataset_fingerprint(task->data, true, &data)));
    HK_TRY(hk_ranks_compare(ranks, data, "data is"));
    const uint64_t rest[] = {options, task->batch, task->scores ? task->scores->shape.dims[1] : 0};
    return hk_ranks_compare(ranks, hk_hash(HK_HASH_START, rest, sizeof rest), "options or seed are");
}

husk_status hk_task_next(hk_task *task, hk_batch *batch) {
    HK_TRY(hk_feed_next(task->feed, batch));
    HK_TRY(husk_set_symbol(task->graph, HUSK_ANY, batch->share.count));
    return husk_set_symbol(task->graph, task->batch_symbol, batch->share.count);
}
