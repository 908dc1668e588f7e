#include "husk/predictor.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/shape.h"
#include "husk/model.h"
#include "husk/shape.h"
#include "io/data/source.h"
#include "io/data/statistics.h"
#include "io/scores.h"
#include "io/table/cell.h"
#include "train/task.h"

/* The model applied to batches of one shape and kind, in a private graph that shares its variables. */
typedef struct pipeline {
    husk_graph *graph;
    husk_tensor *raw, *decoded;
    husk_shape sample;
    hk_raw_values values;
    int64_t batch_symbol; /* what the model's input calls the batch, or its fixed size */
    float *batch;
    int width; /* of a prediction; 0 until the pipeline is whole */
} pipeline;

struct husk_predictor {
    husk_graph *model;
    const hk_task_type *type;
    int64_t batch;
    pipeline pipeline;

    /* The dataset of the last call, and the same as the model sees it. */
    husk_dataset *given, *matched;
    hk_raw_values matched_values;

    hk_pool pool; /* for the names */
    float *values;
    int32_t *labels;
    int value_capacity, label_capacity;
    husk_predictions result;
};

static void free_pipeline(pipeline *own) {
    husk_graph_free(own->graph);
    free(own->batch);
    *own = (pipeline){0};
}

void husk_predictor_free(husk_predictor *predictor) {
    if (!predictor) return;
    free_pipeline(&predictor->pipeline);
    husk_dataset_free(predictor->given);
    husk_dataset_free(predictor->matched);
    husk_graph_free(predictor->model);
    hk_pool_free(&predictor->pool);
    free(predictor->values);
    free(predictor->labels);
    free(predictor);
}

/* A model from elsewhere does not say. Several values for each sample are then scores. */
static husk_task task_of(const husk_graph *model, husk_tensor *output) {
    const hk_model_info *info = hk_info_of(model);
    if (info->task) return info->task;
    husk_shape shape = output->shape;
    int64_t batch = husk_graph_tensor(model, HUSK_INPUTS, 0)->shape.dims[0];
    bool is_single = shape.rank < 2 ? shape.rank == 0 || batch != 1 || shape.dims[0] == 1
                                    : hk_shape_product(shape, 1, shape.rank) == 1;
    return is_single && hk_score_kind_of(output, NULL) != HK_SCORES_SIGMOID ? HUSK_TASK_REGRESS
                                                                            : HUSK_TASK_CLASSIFY;
}

static husk_status set_up(husk_predictor *self, const husk_predictor_opts *opts) {
    husk_tensor *output = hk_task_output(self->model, NULL);
    if (!output) return hk_failure();
    int inputs = husk_graph_count(self->model, HUSK_INPUTS);
    if (inputs != 1)
        return hk_fail(HUSK_ERR_ARGUMENT, "a predictor needs a model with one input, not %d", inputs);
    husk_shape input = husk_graph_tensor(self->model, HUSK_INPUTS, 0)->shape;
    if (input.rank < 2 || input.dims[0] == 0)
        return hk_fail(HUSK_ERR_SHAPE, "the model's input %s is not a batch of samples",
                       hk_shape_text(input).chars);
    if (opts->batch < 0) return hk_fail(HUSK_ERR_ARGUMENT, "a batch cannot have %d samples", opts->batch);
    self->batch = input.dims[0] > 0 ? input.dims[0] : opts->batch ? opts->batch : HK_DEFAULT_BATCH;
    self->type = hk_task_type_of(self->result.task = task_of(self->model, output));
    return self->type ? HUSK_OK : hk_failure();
}

husk_predictor *husk_predictor_new_sized(husk_graph *model, const husk_predictor_opts *opts, size_t size) {
    husk_predictor_opts options;
    if (!model) hk_null_handle("model");
    if (!model || hk_read_opts(&options, sizeof options, opts, size) != HUSK_OK) return NULL;
    husk_predictor *self = hk_alloc(1, sizeof *self);
    if (!self) return NULL;
    self->model = hk_graph_retain(model);
    if (set_up(self, &options) == HUSK_OK) return self;
    husk_predictor_free(self);
    return NULL;
}

husk_predictor *husk_predictor_load_sized(const char *path, const husk_predictor_opts *opts, size_t size) {
    husk_predictor_opts options;
    if (hk_read_opts(&options, sizeof options, opts, size) != HUSK_OK) return NULL;
    husk_device *device = options.device ? options.device : husk_device_open(NULL);
    if (!device) return NULL;
    husk_graph *model = husk_load(device, path, &(husk_load_opts){.precision = options.precision});
    husk_predictor *self = model ? husk_predictor_new(model, &options) : NULL;
    if (model && !self) hk_add_context("%s", path);
    husk_graph_free(model);
    if (!options.device) husk_device_free(device);
    return self;
}

/* --- Running the model ------------------------------------------------------------------------------- */

static husk_shape batch_shape(int64_t rows, husk_shape sample) {
    husk_shape shape = {.rank = sample.rank + 1, .dims = {rows}};
    for (int i = 0; i < sample.rank; i++) shape.dims[i + 1] = sample.dims[i];
    return shape;
}

/* An imported output may lack the batch's dimension, have its scores on a later axis, or have sizes that only
 * a run shows. */
static husk_tensor *as_rows(const pipeline *own, husk_tensor *output) {
    if (!output || (output->shape.rank == 2 && output->shape.dims[1] > 0)) return output;
    int64_t rows = hk_max(own->raw->shape.dims[0], 1);
    husk_shape shape = batch_shape(rows, own->sample);
    if (husk_write_shaped(own->raw, shape, own->batch, husk_bytes_of(HUSK_F32, shape)) != HUSK_OK ||
        (own->batch_symbol < HUSK_ANY && husk_set_symbol(own->graph, own->batch_symbol, rows) != HUSK_OK) ||
        husk_resolve_shape(output, &shape) != HUSK_OK)
        return NULL;
    int64_t width = husk_shape_count(shape) / rows;
    bool is_one_axis = width == 1;
    for (int i = 0; i < shape.rank; i++) is_one_axis |= shape.dims[i] == width;
    return is_one_axis ? husk_reshape(output, HUSK_SHAPE(own->raw->shape.dims[0], width)) : output;
}

static husk_status record_pipeline(const husk_predictor *self, pipeline *own) {
    husk_tensor *input = husk_graph_tensor(self->model, HUSK_INPUTS, 0);
    own->graph = husk_graph_new(self->model->device, &self->model->opts);
    own->batch = hk_alloc((size_t)self->batch, (size_t)husk_shape_count(own->sample) * sizeof(float));
    if (!own->graph || !own->batch) return hk_failure();
    own->batch_symbol = input->shape.dims[0] > 0 ? input->shape.dims[0] : HUSK_ANY;
    own->raw = husk_input(own->graph, "raw samples", HUSK_F32, batch_shape(own->batch_symbol, own->sample));
    if (!own->raw) return hk_failure();
    husk_tensor *x = hk_record_preprocessing(own->raw, own->values, input);
    HK_TRY(hk_bind_input(input, x, own->sample, &own->batch_symbol));
    husk_tensor *output =
        husk_copy_subgraph(own->graph, husk_graph_tensor(self->model, HUSK_OUTPUTS, 0),
                           &(husk_copy_opts){.replace_count = 1, .replace = &input, .with = &x});
    output = as_rows(own, output);
    own->decoded = output ? self->type->decode(output, self->model) : NULL;
    if (!own->decoded) return hk_failure();
    int64_t width = own->decoded->shape.rank == 2 ? own->decoded->shape.dims[1] : 0;
    own->width = width > 0 && width <= INT32_MAX ? (int)width : 0;
    if (own->width > 0) return HUSK_OK;
    return hk_fail(HUSK_ERR_SHAPE, "the model's output %s is not a row of values for each sample",
                   hk_shape_text(output->shape).chars);
}

static husk_status name_classes(husk_predictor *self) {
    const char **names = hk_pool_alloc(&self->pool, (size_t)self->result.width, sizeof *names);
    for (int i = 0; names && i < self->result.width; i++) {
        char number[16];
        snprintf(number, sizeof number, "%d", i);
        const char *stored = husk_class_name(self->model, i);
        if (!(names[i] = hk_pool_strdup(&self->pool, stored ? stored : number))) return hk_failure();
    }
    self->result.names = names;
    return names ? HUSK_OK : hk_failure();
}

/* Readies the pipeline and the result for `count` samples. */
static husk_status start_call(husk_predictor *self, husk_shape sample, hk_raw_values values, int64_t count) {
    pipeline *own = &self->pipeline;
    if (own->width == 0 || own->values != values || !hk_shape_equal(own->sample, sample)) {
        free_pipeline(own);
        *own = (pipeline){.sample = sample, .values = values};
        HK_TRY(record_pipeline(self, own));
        self->result.width = own->width;
        self->result.names = NULL;
    }
    bool classifies = self->result.task == HUSK_TASK_CLASSIFY;
    if (classifies && !self->result.names) HK_TRY(name_classes(self));
    /* A model with a fixed batch size writes a whole batch after the last sample. */
    if (!hk_reserve(&self->values, &self->value_capacity, (count + self->batch) * self->result.width,
                    sizeof(float)) ||
        !hk_reserve(&self->labels, &self->label_capacity, count + 1, sizeof *self->labels))
        return hk_failure();
    self->result.count = count;
    self->result.values = self->values;
    self->result.labels = classifies ? self->labels : NULL;
    return HUSK_OK;
}

/* Runs the `rows` samples in the pipeline's batch, which are those of the result from `first` on. */
static husk_status run_batch(husk_predictor *self, int64_t first, int64_t rows) {
    pipeline *own = &self->pipeline;
    int64_t sent = own->batch_symbol > 0 ? own->batch_symbol : rows, width = self->result.width;
    husk_shape shape = batch_shape(sent, own->sample);
    HK_TRY(husk_write_shaped(own->raw, shape, own->batch, husk_bytes_of(HUSK_F32, shape)));
    if (own->batch_symbol < 0 && own->batch_symbol != HUSK_ANY)
        HK_TRY(husk_set_symbol(own->graph, own->batch_symbol, sent));
    HK_TRY(husk_read(own->decoded, self->values + first * width, (size_t)(sent * width) * sizeof(float)));
    for (int64_t row = first; row < first + rows; row++) {
        const float *values = self->values + row * width;
        int32_t best = 0;
        for (int32_t i = 0; i < width; i++) {
            if (!isfinite(values[i])) return hk_fail(HUSK_ERR_FAULT, "the model's output is not finite");
            if (values[i] > values[best]) best = i;
        }
        self->labels[row] = best;
    }
    return HUSK_OK;
}

/* --- Datasets ---------------------------------------------------------------------------------------- */

static husk_status match_dataset(husk_predictor *self, husk_dataset *data) {
    if (data == self->given) return HUSK_OK;
    husk_dataset_free(self->given);
    husk_dataset_free(self->matched);
    self->given = NULL;
    if (!(self->matched = hk_dataset_for_model(data, self->model))) return hk_failure();
    HK_TRY(hk_dataset_raw_values(self->matched, &self->matched_values));
    self->given = hk_dataset_retain(data);
    return HUSK_OK;
}

static husk_status predict_dataset(husk_predictor *self, husk_dataset *given, int64_t first, int64_t count) {
    if (!self || !given) return hk_null_handle(self ? "dataset" : "predictor");
    if (first < 0 || count < 0 || count > given->info.count - first)
        return hk_fail(HUSK_ERR_ARGUMENT,
                       "cannot predict %lld samples from sample %lld on: the dataset has %lld",
                       (long long)count, (long long)first, (long long)given->info.count);
    HK_TRY(match_dataset(self, given));
    const husk_dataset *data = self->matched;
    HK_TRY(start_call(self, data->info.shape, self->matched_values, count));
    float *batch = self->pipeline.batch;
    for (int64_t done = 0, rows; done < count; done += rows) {
        rows = hk_min(self->batch, count - done);
        HK_TRY(husk_dataset_read(data, first + done, rows, batch, NULL));
        /* Backwards, bytes widen in place. */
        for (size_t i = (size_t)rows * data->sample_bytes; data->info.dtype == HUSK_U8 && i-- > 0;)
            batch[i] = ((const uint8_t *)batch)[i];
        HK_TRY(run_batch(self, done, rows));
    }
    return HUSK_OK;
}

const husk_predictions *husk_predict(husk_predictor *predictor, husk_dataset *data, int64_t first,
                                     int64_t count) {
    return predict_dataset(predictor, data, first, count) == HUSK_OK ? &predictor->result : NULL;
}

/* --- One sample -------------------------------------------------------------------------------------- */

static husk_status predict_values(husk_predictor *self, const float *values, int64_t count, bool are_stored) {
    if (!self) return hk_null_handle("predictor");
    if (!values || count < 1) return hk_fail(HUSK_ERR_ARGUMENT, "there are no values to predict from");
    HK_TRY(hk_check_finite(values, 0, 1, (size_t)count * sizeof *values));
    bool like_bytes = hk_info_of(self->model)->sample_kind == HK_SAMPLES_BYTES &&
                      (are_stored || hk_floats_look_like_bytes(values, (size_t)count));
    HK_TRY(start_call(self, HUSK_SHAPE(count), like_bytes ? HK_RAW_FLOATS_LIKE_BYTES : HK_RAW_FLOATS, 1));
    memcpy(self->pipeline.batch, values, (size_t)count * sizeof *values);
    return run_batch(self, 0, 1);
}

const husk_predictions *husk_predict_values(husk_predictor *predictor, const float *values, int64_t count) {
    return predict_values(predictor, values, count, false) == HUSK_OK ? &predictor->result : NULL;
}

/* The texts as the reader of CSV files leaves them. */
static const char **tidy_texts(int count, const char *const *texts, hk_pool *pool, hk_text *scratch) {
    const char **tidy = hk_pool_alloc(pool, (size_t)count, sizeof *tidy);
    for (int i = 0; tidy && i < count; i++) {
        scratch->length = 0;
        const char *text = texts[i] ? texts[i] : "";
        if (hk_cell_append(scratch, text, strlen(text)) != HUSK_OK ||
            !(tidy[i] = hk_pool_strdup(pool, hk_text_chars(scratch))))
            return NULL;
    }
    return tidy;
}

typedef struct row_call {
    const hk_table *table;
    int count;
    const char *const *names, *const *cells;
    hk_pool pool;
    hk_text scratch;
} row_call;

static husk_status predict_cells(husk_predictor *self, row_call *call) {
    const hk_table *table = call->table;
    size_t columns = (size_t)table->column_count;
    int64_t width = hk_table_feature_count(table);
    hk_row_format format = {hk_pool_alloc(&call->pool, columns, sizeof(int)), table->decimal_mark,
                            table->date_order};
    hk_surprises *surprises = hk_pool_alloc(&call->pool, columns, sizeof *surprises);
    float *features = hk_pool_alloc(&call->pool, (size_t)width, sizeof *features);
    const char **cells = tidy_texts(call->count, call->cells, &call->pool, &call->scratch);
    if (!format.sources || !surprises || !features || !cells) return hk_failure();
    if (call->names && table->named) {
        const char **names = tidy_texts(call->count, call->names, &call->pool, &call->scratch);
        HK_TRY(names ? hk_table_find_by_name(table, call->count, names, format.sources) : hk_failure());
    } else {
        HK_TRY(hk_table_find_by_position(table, call->count, NULL, format.sources));
    }
    HK_TRY(hk_table_encode(table, &format, cells, features, surprises, &call->scratch));
    hk_notice_surprises(table, surprises, "the row to predict");
    return predict_values(self, features, width, true);
}

const husk_predictions *husk_predict_row(husk_predictor *predictor, int count, const char *const *names,
                                         const char *const *cells) {
    if (!predictor) hk_null_handle("predictor");
    if (predictor && (count < 1 || !cells)) hk_set_error(HUSK_ERR_ARGUMENT, "the row has no cells");
    if (!predictor || count < 1 || !cells) return NULL;
    hk_table *stored = hk_info_of(predictor->model)->table,
             *table = stored ? hk_table_retain(stored) : hk_table_new(count);
    row_call call = {.table = table, .count = count, .names = names, .cells = cells};
    husk_status status = table ? predict_cells(predictor, &call) : hk_failure();
    hk_table_release(table);
    hk_pool_free(&call.pool);
    hk_text_free(&call.scratch);
    return status == HUSK_OK ? &predictor->result : NULL;
}
