/* The dataset object: its life, its description and reading from it. */
#include "core/base/shape.h"
#include "io/data/source.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_DECODERS 16
#define SAMPLES_PER_DECODER 4
#define DECODE_BATCH 1024

husk_dataset *hk_dataset_new(size_t source_bytes) {
    husk_dataset *dataset = hk_alloc(1, sizeof *dataset);
    if (!dataset) return NULL;
    atomic_init(&dataset->references, 1);
    dataset->info.task = HUSK_TASK_REGRESS; /* data without targets is its own target */
    if (source_bytes == 0) return dataset;
    dataset->info.streamed = true;
    dataset->source = hk_alloc(1, source_bytes);
    return hk_dataset_or_null(dataset, dataset->source ? HUSK_OK : HUSK_ERR_MEMORY);
}

husk_dataset *hk_dataset_retain(husk_dataset *dataset) {
    if (dataset) atomic_fetch_add(&dataset->references, 1);
    return dataset;
}

void husk_dataset_free(husk_dataset *dataset) {
    if (!dataset || atomic_fetch_sub(&dataset->references, 1) != 1) return;
    if (!dataset->source)
        free(dataset->samples);
    else if (dataset->source->close)
        dataset->source->close(dataset->source);
    free(dataset->source);
    free(dataset->targets);
    hk_table_release(dataset->table);
    hk_pool_free(&dataset->pool);
    free(dataset);
}

husk_dataset *hk_dataset_or_null(husk_dataset *dataset, husk_status status) {
    if (status == HUSK_OK) return dataset;
    husk_dataset_free(dataset);
    return NULL;
}

/* --- Describing -------------------------------------------------------------------------------------- */

static husk_status measure_row(const char *what, int64_t count, husk_shape shape, husk_dtype dtype,
                               size_t *bytes) {
    HK_TRY(hk_shape_check(shape));
    int64_t elements = husk_shape_count(shape);
    if (elements < 1 || elements > HK_MAX_ELEMENTS / count || shape.rank == HUSK_MAX_RANK)
        return hk_fail(HUSK_ERR_SHAPE, "a %s cannot have the shape %s", what, hk_shape_text(shape).chars);
    *bytes = (size_t)elements * husk_dtype_size(dtype);
    return HUSK_OK;
}

husk_status hk_dataset_set_samples(husk_dataset *dataset, int64_t count, husk_shape shape, husk_dtype dtype) {
    if (count < 1) return hk_fail(HUSK_ERR_FORMAT, "there are no samples");
    if (count > HK_MAX_SAMPLES)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "there are more than %d samples", HK_MAX_SAMPLES);
    HK_TRY(measure_row("sample", count, shape, dtype, &dataset->sample_bytes));
    dataset->info.count = count;
    dataset->info.shape = shape;
    dataset->info.dtype = dtype;
    return HUSK_OK;
}

/* Without `names`, the numbers from 0. */
static const char **copy_names(husk_dataset *dataset, int count, const char *const *names) {
    const char **copies = hk_pool_alloc(&dataset->pool, (size_t)count, sizeof *copies);
    for (int i = 0; copies && i < count; i++) {
        char number[16];
        snprintf(number, sizeof number, "%d", i);
        copies[i] = hk_pool_strdup(&dataset->pool, names ? names[i] : number);
        if (!copies[i]) return NULL;
    }
    return copies;
}

static bool keep_text(hk_pool *pool, const char **text) {
    return !*text || (*text = hk_pool_strdup(pool, *text));
}

husk_status hk_dataset_set_table(husk_dataset *dataset, hk_table *table, hk_table_origin origin) {
    dataset->table = hk_table_retain(table);
    dataset->origin = origin;
    hk_table_origin *own = &dataset->origin;
    bool kept = keep_text(&dataset->pool, &own->path) && keep_text(&dataset->pool, &own->label_column) &&
                keep_text(&dataset->pool, &own->ignore_columns);
    return kept ? HUSK_OK : HUSK_ERR_MEMORY;
}

husk_status hk_dataset_set_target_shape(husk_dataset *dataset, husk_shape shape) {
    dataset->info.task = HUSK_TASK_REGRESS;
    dataset->info.target_shape = shape;
    dataset->target_dtype = HUSK_F32;
    return measure_row("target", dataset->info.count, shape, HUSK_F32, &dataset->target_bytes);
}

const hk_named_array *hk_dataset_array(const husk_dataset *dataset, const char *name) {
    for (int i = 0; i < dataset->array_count; i++) {
        if (strcmp(dataset->arrays[i].name, name) == 0) return &dataset->arrays[i];
    }
    return NULL;
}

static husk_status describe_array(husk_dataset *dataset, hk_named_array *array) {
    if (dataset->array_count == HK_MAX_ARRAYS)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "a dataset has at most %d named arrays", HK_MAX_ARRAYS);
    if (!array->name || !*array->name || hk_dataset_array(dataset, array->name))
        return hk_fail(HUSK_ERR_ARGUMENT, "each named array needs a name of its own");
    if (array->dtype != HUSK_F32 && array->dtype != HUSK_I32)
        return hk_fail(HUSK_ERR_ARGUMENT, "the array '%s' is %s, not f32 or i32", array->name,
                       husk_dtype_name(array->dtype));
    HK_TRY(measure_row("named array", dataset->info.count, array->shape, array->dtype, &array->row_bytes));
    array->name = hk_pool_strdup(&dataset->pool, array->name);
    array->values = hk_pool_alloc(&dataset->pool, (size_t)dataset->info.count, array->row_bytes);
    return array->name && array->values ? HUSK_OK : HUSK_ERR_MEMORY;
}

void *hk_dataset_add_array(husk_dataset *dataset, const char *name, husk_dtype dtype, husk_shape shape) {
    hk_named_array array = {.name = name, .dtype = dtype, .shape = shape};
    if (describe_array(dataset, &array) != HUSK_OK) return NULL;
    dataset->arrays[dataset->array_count++] = array;
    return array.values;
}

husk_status hk_dataset_set_classes(husk_dataset *dataset, int count, const char *const *names) {
    if (count > HK_MAX_CLASSES)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "there are more than %d classes", HK_MAX_CLASSES);
    const char **copies = copy_names(dataset, count, names);
    if (!copies) return HUSK_ERR_MEMORY;
    dataset->class_names = copies;
    dataset->named_classes = names != NULL;
    dataset->info.class_count = count;
    if (dataset->info.target_shape.rank > 0) return HUSK_OK; /* the targets are more than one label */
    dataset->info.task = HUSK_TASK_CLASSIFY;
    dataset->target_dtype = HUSK_I32;
    dataset->target_bytes = sizeof(int32_t);
    return HUSK_OK;
}

husk_status hk_check_labels(const int32_t *labels, int64_t first, int64_t count, int class_count) {
    for (int64_t i = 0; i < count; i++) {
        if (labels[i] < 0 || labels[i] >= class_count)
            return hk_fail(HUSK_ERR_FORMAT, "sample %lld has the label %d, which is not within 0 to %d",
                           (long long)(first + i), (int)labels[i], class_count - 1);
    }
    return HUSK_OK;
}

husk_status hk_check_finite(const float *values, int64_t first, int64_t count, size_t row_bytes) {
    int64_t length = (int64_t)(row_bytes / sizeof *values);
    for (int64_t i = 0; i < count * length; i++) {
        if (!isfinite(values[i]))
            return hk_fail(HUSK_ERR_FORMAT, "sample %lld holds %s", (long long)(first + i / length),
                           isnan(values[i]) ? "a NaN" : "an infinity");
    }
    return HUSK_OK;
}

husk_status hk_dataset_number_classes(husk_dataset *dataset, int class_count) {
    const int32_t *labels = dataset->targets;
    HK_TRY(hk_check_labels(labels, 0, dataset->info.count, class_count ? class_count : HK_MAX_CLASSES));
    for (int64_t i = 0; i < dataset->info.count; i++) class_count = (int)hk_max(class_count, labels[i] + 1);
    return hk_dataset_set_classes(dataset, class_count, NULL);
}

husk_status husk_dataset_get_info_sized(const husk_dataset *dataset, husk_dataset_info *info, size_t size) {
    if (!dataset) return hk_null_handle("dataset");
    if (!info) return hk_fail(HUSK_ERR_ARGUMENT, "the description to fill in is NULL");
    hk_write_result(info, size, &dataset->info, sizeof dataset->info);
    return HUSK_OK;
}

int64_t husk_dataset_count(const husk_dataset *dataset) {
    return dataset ? dataset->info.count : 0;
}

int husk_dataset_class_count(const husk_dataset *dataset) {
    return dataset ? dataset->info.class_count : 0;
}

const char *husk_dataset_class_name(const husk_dataset *dataset, int label) {
    return label >= 0 && label < husk_dataset_class_count(dataset) ? dataset->class_names[label] : NULL;
}

const char *husk_dataset_sample_name(const husk_dataset *dataset, int64_t index) {
    bool valid = index >= 0 && index < husk_dataset_count(dataset);
    return valid && dataset->sample_names ? dataset->sample_names[index] : NULL;
}

/* --- Reading ----------------------------------------------------------------------------------------- */

husk_status hk_dataset_fetch(const husk_dataset *dataset, int64_t first, int64_t count, void *samples,
                             void *targets) {
    if (dataset->target_bytes == 0) targets = NULL;
    if (targets && dataset->targets) {
        memcpy(targets, hk_row(dataset->targets, first, dataset->target_bytes),
               (size_t)count * dataset->target_bytes);
        targets = NULL;
    }
    if (samples && dataset->samples) {
        memcpy(samples, hk_row(dataset->samples, first, dataset->sample_bytes),
               (size_t)count * dataset->sample_bytes);
        samples = NULL;
    }
    return samples || targets ? dataset->source->read(dataset, first, count, samples, targets) : HUSK_OK;
}

typedef struct decoding {
    const husk_dataset *dataset;
    const int64_t *indices;
    int64_t first, count;
    void *samples;
    uint8_t *statuses;
    atomic_int_fast64_t next;
} decoding;

static void *decode_samples(void *argument) {
    decoding *job = argument;
    size_t bytes = job->dataset->sample_bytes;
    void *scratch = job->samples ? NULL : hk_alloc(1, bytes);
    for (int64_t i; (i = atomic_fetch_add(&job->next, 1)) < job->count;) {
        void *sample = job->samples ? hk_row(job->samples, i, bytes) : scratch;
        int64_t index = job->indices ? job->indices[i] : job->first + i;
        job->statuses[i] = sample ? hk_dataset_fetch(job->dataset, index, 1, sample, NULL) : HUSK_ERR_MEMORY;
    }
    free(scratch);
    return NULL;
}

void hk_dataset_decode(const husk_dataset *dataset, const int64_t *indices, int64_t first, int64_t count,
                       void *samples, uint8_t *statuses) {
    decoding job = {dataset, indices, first, count, samples, statuses, 0};
    int64_t wanted = hk_min(hk_min(hk_host_core_count(), MAX_DECODERS), count / SAMPLES_PER_DECODER);
    pthread_t threads[MAX_DECODERS];
    int started = 0;
    while (started + 1 < wanted && pthread_create(&threads[started], NULL, decode_samples, &job) == 0)
        started++;
    decode_samples(&job);
    while (started > 0) pthread_join(threads[--started], NULL);
}

/* A sample that failed on another thread is read again here, which leaves its cause with this one. */
static husk_status read_decoded(const husk_dataset *dataset, const int64_t *indices, int64_t first,
                                int64_t count, void *samples) {
    uint8_t statuses[DECODE_BATCH];
    for (int64_t done = 0; done < count; done += DECODE_BATCH) {
        int64_t length = hk_min(count - done, DECODE_BATCH);
        hk_dataset_decode(dataset, indices ? indices + done : NULL, first + done, length,
                          hk_row(samples, done, dataset->sample_bytes), statuses);
        for (int64_t i = done; i < done + length; i++) {
            if (statuses[i - done] == HUSK_OK) continue;
            HK_TRY(hk_dataset_fetch(dataset, indices ? indices[i] : first + i, 1,
                                    hk_row(samples, i, dataset->sample_bytes), NULL));
        }
    }
    return HUSK_OK;
}

static bool must_decode(const husk_dataset *dataset, const void *samples) {
    return samples && !dataset->samples && dataset->source->decodes;
}

husk_status husk_dataset_read(const husk_dataset *dataset, int64_t first, int64_t count, void *samples,
                              void *targets) {
    if (!dataset) return hk_null_handle("dataset");
    if (first < 0 || count < 0 || first > dataset->info.count || count > dataset->info.count - first)
        return hk_fail(HUSK_ERR_ARGUMENT,
                       "cannot read %lld samples from sample %lld on: the dataset has %lld", (long long)count,
                       (long long)first, (long long)dataset->info.count);
    if (count == 0) return HUSK_OK;
    if (!must_decode(dataset, samples)) return hk_dataset_fetch(dataset, first, count, samples, targets);
    HK_TRY(read_decoded(dataset, NULL, first, count, samples));
    return hk_dataset_fetch(dataset, first, count, NULL, targets);
}

husk_status hk_dataset_fetch_rows(const husk_dataset *dataset, const int64_t *rows, int64_t count,
                                  void *samples, void *targets) {
    for (int64_t i = 0, run; i < count; i += run) {
        for (run = 1; i + run < count && rows[i + run] == rows[i] + run;) run++;
        HK_TRY(hk_dataset_fetch(dataset, rows[i], run, hk_row(samples, i, dataset->sample_bytes),
                                hk_row(targets, i, dataset->target_bytes)));
    }
    return HUSK_OK;
}

husk_status husk_dataset_gather(const husk_dataset *dataset, const int64_t *indices, int64_t count,
                                void *samples, void *targets) {
    if (!dataset) return hk_null_handle("dataset");
    if (count < 0 || (count > 0 && !indices))
        return hk_fail(HUSK_ERR_ARGUMENT, "the list of samples is NULL or has a negative length");
    for (int64_t i = 0; i < count; i++) {
        if (indices[i] < 0 || indices[i] >= dataset->info.count)
            return hk_fail(HUSK_ERR_ARGUMENT, "there is no sample %lld: the dataset has %lld",
                           (long long)indices[i], (long long)dataset->info.count);
    }
    if (!must_decode(dataset, samples))
        return hk_dataset_fetch_rows(dataset, indices, count, samples, targets);
    HK_TRY(read_decoded(dataset, indices, 0, count, samples));
    return hk_dataset_fetch_rows(dataset, indices, count, NULL, targets);
}
