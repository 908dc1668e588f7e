/* Datasets of the program's own arrays, or of its callback. */
#include "io/data/source.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct callback {
    hk_source source;
    husk_sample_fn read;
    void *user;
    pthread_mutex_t lock;
    void *sample, *target; /* for the half that a reader does not want */
} callback;

static husk_status check_rows(const husk_dataset *dataset, int64_t first, int64_t count, const void *samples,
                              const void *targets) {
    if (dataset->info.dtype == HUSK_F32)
        HK_TRY(hk_check_finite(samples, first, count, dataset->sample_bytes));
    if (dataset->info.class_count > 0)
        return hk_check_labels(targets, first, count, dataset->info.class_count);
    return targets ? hk_check_finite(targets, first, count, dataset->target_bytes) : HUSK_OK;
}

static husk_status read_callback(const husk_dataset *dataset, int64_t first, int64_t count, void *samples,
                                 void *targets) {
    callback *self = (callback *)dataset->source;
    husk_status status = HUSK_OK;
    pthread_mutex_lock(&self->lock);
    for (int64_t i = 0; i < count && status == HUSK_OK; i++) {
        void *sample = samples ? hk_row(samples, i, dataset->sample_bytes) : self->sample;
        void *target = targets ? hk_row(targets, i, dataset->target_bytes) : self->target;
        status = self->read(self->user, first + i, sample, target);
        if (status == HUSK_OK)
            status = check_rows(dataset, first + i, 1, sample, target);
        else
            hk_set_error(status, "the dataset's callback failed for sample %lld", (long long)first + i);
    }
    pthread_mutex_unlock(&self->lock);
    return status;
}

static void close_callback(hk_source *source) {
    pthread_mutex_destroy(&((callback *)source)->lock);
}

static husk_status attach_callback(husk_dataset *dataset, const husk_dataset_source *given) {
    callback *self = (callback *)dataset->source;
    self->sample = hk_pool_alloc(&dataset->pool, 1, dataset->sample_bytes);
    self->target = hk_pool_alloc(&dataset->pool, 1, dataset->target_bytes);
    if (!self->sample || !self->target) return HUSK_ERR_MEMORY;
    if (pthread_mutex_init(&self->lock, NULL) != 0) return hk_fail(HUSK_ERR_MEMORY, "cannot make a mutex");
    self->source = (hk_source){.read = read_callback, .close = close_callback, .uncached = true};
    self->read = given->read;
    self->user = given->user;
    return HUSK_OK;
}

static void *copy_rows(const void *rows, int64_t count, size_t row_bytes) {
    void *copy = hk_alloc((size_t)count, row_bytes);
    return copy ? memcpy(copy, rows, (size_t)count * row_bytes) : NULL;
}

static husk_status copy_arrays(husk_dataset *dataset, const husk_dataset_source *given) {
    dataset->samples = copy_rows(given->samples, given->count, dataset->sample_bytes);
    if (!dataset->samples) return HUSK_ERR_MEMORY;
    if (given->labels || given->targets) {
        dataset->targets = given->labels ? copy_rows(given->labels, given->count, sizeof *given->labels)
                                         : copy_rows(given->targets, given->count, dataset->target_bytes);
        if (!dataset->targets) return HUSK_ERR_MEMORY;
    }
    if (given->labels && given->class_count == 0) HK_TRY(hk_dataset_number_classes(dataset, 0));
    return check_rows(dataset, 0, given->count, dataset->samples, dataset->targets);
}

static husk_status check_source(const husk_dataset_source *given) {
    if (!given->samples == !given->read)
        return hk_fail(HUSK_ERR_ARGUMENT, "a dataset needs either samples or a callback");
    if (given->dtype != HUSK_F32 && given->dtype != HUSK_U8)
        return hk_fail(HUSK_ERR_ARGUMENT, "samples are f32 or u8, not %s", husk_dtype_name(given->dtype));
    if (given->read && (given->labels || given->targets))
        return hk_fail(HUSK_ERR_ARGUMENT, "a callback gives the labels or targets itself");
    if ((given->labels || given->class_count != 0) && (given->targets || given->target_shape.rank != 0))
        return hk_fail(HUSK_ERR_ARGUMENT, "a dataset has either classes or float targets");
    if (given->samples &&
        ((given->class_count != 0 && !given->labels) || (given->target_shape.rank != 0 && !given->targets)))
        return hk_fail(HUSK_ERR_ARGUMENT, "the labels or targets are described, but NULL");
    if (given->class_count < 0 || (given->class_names && given->class_count == 0))
        return hk_fail(HUSK_ERR_ARGUMENT, "the class count must be positive");
    return given->class_names ? hk_class_names_check(given->class_count, given->class_names) : HUSK_OK;
}

static husk_status copy_named_arrays(husk_dataset *dataset, const husk_dataset_source *given) {
    if (given->arrays && given->array_count <= 0)
        return hk_fail(HUSK_ERR_ARGUMENT, "`arrays` has no effect without an `array_count`");
    for (int i = 0; i < given->array_count; i++) {
        const husk_named_array *array = given->arrays ? &given->arrays[i] : NULL;
        if (!array || !array->values)
            return hk_fail(HUSK_ERR_ARGUMENT, "named array %d or its values are NULL", i);
        void *values = hk_dataset_add_array(dataset, array->name, array->dtype, array->shape);
        if (!values) return hk_failure();
        size_t row_bytes = dataset->arrays[i].row_bytes;
        memcpy(values, array->values, (size_t)given->count * row_bytes);
        if (array->dtype == HUSK_F32) HK_TRY(hk_check_finite(values, 0, given->count, row_bytes));
    }
    return HUSK_OK;
}

static husk_status fill(husk_dataset *dataset, const husk_dataset_source *given) {
    HK_TRY(hk_dataset_set_samples(dataset, given->count, given->shape.rank ? given->shape : HUSK_SHAPE(1),
                                  given->dtype));
    if (given->class_count > 0)
        HK_TRY(hk_dataset_set_classes(dataset, given->class_count, given->class_names));
    if (given->targets || given->target_shape.rank != 0)
        HK_TRY(hk_dataset_set_target_shape(dataset,
                                           given->target_shape.rank ? given->target_shape : HUSK_SHAPE(1)));
    HK_TRY(copy_named_arrays(dataset, given));
    return given->read ? attach_callback(dataset, given) : copy_arrays(dataset, given);
}

husk_dataset *husk_dataset_new_sized(const husk_dataset_source *source, size_t source_size,
                                     const husk_dataset_opts *opts, size_t size) {
    husk_dataset_source given;
    husk_dataset_opts options;
    if (hk_read_opts(&given, sizeof given, source, source_size) != HUSK_OK ||
        check_source(&given) != HUSK_OK || hk_dataset_read_opts(&options, opts, size) != HUSK_OK)
        return NULL;
    husk_dataset *dataset = hk_dataset_new(given.read ? sizeof(callback) : 0);
    if (!dataset) return NULL;
    dataset = hk_dataset_or_null(dataset, fill(dataset, &given));
    return hk_dataset_finish(dataset, &options, hk_choose_split(&options, 1u << HUSK_TRAIN));
}
