/* Datasets that are two stored arrays, samples and labels: IDX files, or x.npy with y.npy. */
#include "core/base/conversions.h"
#include "core/base/shape.h"
#include "io/data/array_file.h"
#include "io/data/labels.h"
#include "io/data/reader.h"
#include "io/table/cell.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct array_source {
    hk_source source;
    hk_array_file samples;
    void *transposed; /* all samples of a column-major file, whose rows are scattered */
} array_source;

typedef struct array_format {
    husk_status (*open)(hk_array_file *stored, const char *path, uint64_t memory_limit);
    bool (*holds_labels)(const hk_entry *entry);
    const char *file_names[2]; /* of samples and labels, for messages */
} array_format;

static husk_status read_rows(const husk_dataset *dataset, int64_t first, int64_t count, void *samples,
                             void *targets) {
    (void)targets;
    const array_source *self = (const array_source *)dataset->source;
    int64_t length = husk_shape_count(dataset->info.shape);
    if (self->transposed)
        memcpy(samples, hk_row(self->transposed, first, dataset->sample_bytes),
               (size_t)count * dataset->sample_bytes);
    else
        HK_TRY(
            hk_array_file_read(&self->samples, first * length, count * length, samples, dataset->info.dtype));
    if (dataset->info.dtype != HUSK_F32) return HUSK_OK;
    return hk_in_file(self->samples.input.path,
                      hk_check_finite(samples, first, count, dataset->sample_bytes));
}

static void close_arrays(hk_source *source) {
    array_source *self = (array_source *)source;
    hk_input_close(&self->samples.input);
    free(self->transposed);
}

/* The shape without its first dimension; a lone number is a row of one. */
static husk_shape row_shape(husk_shape shape) {
    return shape.rank > 1 ? husk_shape_of(shape.rank - 1, shape.dims + 1) : HUSK_SHAPE(1);
}

static husk_status describe_samples(husk_dataset *dataset, array_source *self, uint64_t memory_limit) {
    const hk_array_file *stored = &self->samples;
    HK_TRY(hk_refuse_strings(stored));
    husk_dtype dtype = hk_element_dtype(stored->element) == HUSK_U8 ? HUSK_U8 : HUSK_F32;
    int64_t count = stored->shape.rank > 0 ? stored->shape.dims[0] : 0;
    HK_TRY(hk_in_file(stored->input.path,
                      hk_dataset_set_samples(dataset, count, row_shape(stored->shape), dtype)));
    if (!stored->column_major) return HUSK_OK;
    if ((uint64_t)count * dataset->sample_bytes > memory_limit)
        return hk_fail(
            HUSK_ERR_UNSUPPORTED,
            "%s: is too large for memory, and Fortran order cannot be streamed; save it in C order",
            stored->input.path);
    self->transposed = hk_array_file_load(stored, dtype);
    return self->transposed ? HUSK_OK : hk_failure();
}

/* The place of the only 1 among zeros, or -1. */
static int32_t hot_index(const float *row, int64_t length) {
    int32_t hot = -1;
    for (int32_t i = 0; i < length; i++) {
        if (row[i] == 0) continue;
        if (row[i] != 1 || hot >= 0) return -1;
        hot = i;
    }
    return hot;
}

/* Turns float targets into labels if every row is one-hot. */
static husk_status fold_one_hot(husk_dataset *dataset) {
    float *rows = dataset->targets;
    int64_t length = dataset->info.target_shape.dims[0];
    if (dataset->info.target_shape.rank != 1 || length > HK_MAX_CLASSES) return HUSK_OK;
    for (int64_t i = 0; i < dataset->info.count; i++) {
        if (hot_index(rows + i * length, length) < 0) return HUSK_OK;
    }
    int32_t *labels = hk_alloc((size_t)dataset->info.count, sizeof *labels);
    if (!labels) return HUSK_ERR_MEMORY;
    for (int64_t i = 0; i < dataset->info.count; i++) labels[i] = hot_index(rows + i * length, length);
    free(rows);
    dataset->targets = labels;
    dataset->info.target_shape = HUSK_SCALAR;
    return hk_dataset_number_classes(dataset, (int)length);
}

/* NumPy pads strings with zeros. */
static husk_status string_label(const hk_array_file *stored, const char *bytes, hk_text *scratch,
                                hk_text *label) {
    size_t size = (size_t)stored->element.bytes;
    if (stored->element.kind == 'S') return hk_cell_append(label, bytes, strnlen(bytes, size));
    scratch->length = 0;
    HK_TRY(
        hk_append_decoded(scratch, stored->element.big_endian ? HK_UTF32_BIG : HK_UTF32_LITTLE, bytes, size));
    return hk_cell_append(label, hk_text_chars(scratch), strlen(hk_text_chars(scratch)));
}

/* `values` holds the file's bytes for strings, and otherwise an int64_t for each sample. */
static husk_status name_labels(husk_dataset *dataset, const hk_array_file *stored, const void *values,
                               const husk_graph *model) {
    int32_t *targets = dataset->targets = hk_alloc((size_t)dataset->info.count, sizeof *targets);
    hk_labels labels = {0};
    hk_text text = {0}, scratch = {0};
    husk_status status = targets ? HUSK_OK : HUSK_ERR_MEMORY;
    for (int64_t i = 0; i < dataset->info.count && status == HUSK_OK; i++) {
        text.length = 0;
        if (hk_holds_strings(stored))
            status = string_label(stored, (const char *)values + i * stored->element.bytes, &scratch, &text);
        else
            hk_text_printf(&text, "%lld", (long long)((const int64_t *)values)[i]);
        if (status == HUSK_OK)
            status =
                text.failed ? HUSK_ERR_MEMORY : hk_labels_add(&labels, hk_text_chars(&text), i, &targets[i]);
    }
    if (status == HUSK_OK) status = hk_labels_finish(&labels, "sample", '.', model, dataset);
    hk_text_free(&text);
    hk_text_free(&scratch);
    hk_labels_free(&labels);
    return hk_in_file(stored->input.path, status);
}

static husk_status load_labels(husk_dataset *dataset, const hk_array_file *stored, const husk_graph *model) {
    bool are_strings = hk_holds_strings(stored);
    size_t size = (size_t)dataset->info.count * (size_t)stored->element.bytes;
    void *values = are_strings ? hk_alloc(size, 1) : hk_array_file_load(stored, HUSK_I64);
    if (!values && husk_last_status() == HUSK_ERR_FORMAT)
        return hk_fail(HUSK_ERR_FORMAT,
                       "%s, so it is not a class label; numbers to predict need the task regress",
                       husk_last_error());
    if (!values) return hk_failure();
    husk_status status = are_strings ? hk_input_read(&stored->input, stored->offset, values, size) : HUSK_OK;
    if (status == HUSK_OK) status = name_labels(dataset, stored, values, model);
    free(values);
    return status;
}

static bool has_fractions(const float *values, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        if (values[i] != floorf(values[i])) return true;
    }
    return false;
}

static husk_status load_targets(husk_dataset *dataset, const hk_array_file *stored,
                                const hk_read_request *request) {
    const char *path = stored->input.path;
    int64_t count = dataset->info.count;
    husk_shape shape = row_shape(stored->shape);
    bool is_single = husk_shape_count(shape) == 1;
    if (stored->shape.rank == 0 || stored->shape.dims[0] != count || (hk_holds_strings(stored) && !is_single))
        return hk_fail(HUSK_ERR_FORMAT, "%s: has the shape %s, but there are %lld samples to label", path,
                       hk_shape_text(stored->shape).chars, (long long)count);
    if (hk_holds_strings(stored) && request->opts->task != HUSK_TASK_REGRESS)
        return load_labels(dataset, stored, request->opts->model);
    if (!(dataset->targets = hk_array_file_load(stored, HUSK_F32))) return hk_failure();
    bool regression = hk_wants_regression(request->opts, request->schema,
                                          is_single && has_fractions(dataset->targets, count));
    if (is_single && !regression) {
        free(dataset->targets);
        dataset->targets = NULL;
        return load_labels(dataset, stored, request->opts->model);
    }
    HK_TRY(hk_in_file(path, hk_dataset_set_target_shape(dataset, shape)));
    HK_TRY(hk_in_file(path, hk_check_finite(dataset->targets, 0, count, dataset->target_bytes)));
    return regression ? HUSK_OK : fold_one_hot(dataset);
}

static bool is_packed_twin(const char *name, const char *plain) {
    size_t length = strlen(plain);
    return strncmp(name, plain, length) == 0 && hk_equal_ignoring_case(name + length, ".gz");
}

/* Finds the file of samples and that of labels. Of a file and its gzipped twin, the plain one sorts first. */
static husk_status find_pair(const hk_read_request *request, const array_format *format,
                             const hk_entry *pair[2]) {
    for (int i = 0; i < request->count; i++) {
        const hk_entry *entry = &request->entries[i], **slot = &pair[format->holds_labels(entry)];
        if (!*slot)
            *slot = entry;
        else if (!is_packed_twin(entry->name, (*slot)->name))
            return hk_fail(HUSK_ERR_FORMAT,
                           "%s: cannot choose between %s and %s; keep one dataset in a folder",
                           request->folder->path, (*slot)->name, entry->name);
    }
    if (pair[0] && pair[1]) return HUSK_OK;
    return hk_fail(HUSK_ERR_IO, "%s: the %s that goes with %s is missing", request->folder->path,
                   format->file_names[pair[0] != NULL], request->entries[0].name);
}

static husk_status open_arrays(husk_dataset *dataset, const hk_read_request *request,
                               const array_format *format) {
    const husk_dataset_opts *opts = request->opts;
    array_source *self = (array_source *)dataset->source;
    self->source = (hk_source){.read = read_rows, .close = close_arrays};
    const hk_entry *pair[2] = {NULL, NULL};
    HK_TRY(find_pair(request, format, pair));
    HK_TRY(format->open(&self->samples, pair[0]->path, opts->memory_limit));
    HK_TRY(describe_samples(dataset, self, opts->memory_limit));

    hk_array_file labels;
    husk_status status = format->open(&labels, pair[1]->path, opts->memory_limit);
    if (status == HUSK_OK) status = load_targets(dataset, &labels, request);
    hk_input_close(&labels.input);
    return status;
}

/* --- IDX --------------------------------------------------------------------------------------------- */

static int idx_rank_of(const hk_entry *entry) {
    uint8_t head[4];
    size_t size = sizeof head;
    return hk_input_peek(entry->path, head, &size) == HUSK_OK ? hk_idx_rank(head, size) : 0;
}

/* A file with the usual name is claimed even if it is damaged, so that the message names it. */
static bool claims_idx(const hk_entry *entry) {
    if (entry->is_folder || hk_is_picture_name(entry->name)) return false;
    return hk_ends_with_ignoring_case(entry->name, "-ubyte") ||
           hk_ends_with_ignoring_case(entry->name, "-ubyte.gz") || idx_rank_of(entry) > 0;
}

static bool idx_holds_labels(const hk_entry *entry) {
    return hk_name_has_word(entry->name, "labels") ||
           (!hk_name_has_word(entry->name, "images") && idx_rank_of(entry) == 1);
}

static husk_status open_idx(husk_dataset *dataset, const hk_read_request *request) {
    static const array_format format = {
        hk_idx_open, idx_holds_labels, {"IDX file of images", "IDX file of labels"}};
    return open_arrays(dataset, request, &format);
}

const hk_reader hk_idx_reader = {claims_idx, sizeof(array_source), open_idx};

/* --- .npy -------------------------------------------------------------------------------------------- */

/* Within an .npz file, further names count, those that NumPy gives among them. */
static bool is_member_called(const hk_entry *entry, const char *const *words) {
    if (!hk_is_archive_member(entry->path)) return false;
    while (*words && !hk_name_has_word(strrchr(entry->path, '/'), *words)) words++;
    return *words != NULL;
}

static bool npy_holds_labels(const hk_entry *entry) {
    const char *name = strrchr(entry->path, '/');
    return hk_name_has_word(name, "y") || hk_name_has_word(name, "labels") ||
           is_member_called(entry, (const char *[]){"label", "target", "targets", "arr_1", NULL});
}

static bool claims_npy(const hk_entry *entry) {
    return !entry->is_folder && hk_name_has_word(entry->name, "npy") &&
           (hk_name_has_word(entry->name, "x") || hk_name_has_word(entry->name, "images") ||
            is_member_called(entry, (const char *[]){"data", "features", "image", "inputs", "arr_0", NULL}) ||
            npy_holds_labels(entry));
}

static husk_status open_npy(husk_dataset *dataset, const hk_read_request *request) {
    static const array_format format = {hk_npy_open, npy_holds_labels, {"x.npy", "y.npy"}};
    return open_arrays(dataset, request, &format);
}

const hk_reader hk_npy_reader = {claims_npy, sizeof(array_source), open_npy};
