/* A CSV file as a dataset. file.h describes the steps. */
#include "io/data/reader.h"
#include "io/data/csv/file.h"
#include "io/data/labels.h"
#include "io/table/cell.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* --- Reading rows ------------------------------------------------------------------------------------ */

typedef struct encoder {
    const husk_dataset *dataset;
    int64_t first;
    void *samples; /* NULL only to count the surprises */
    float *features;
    hk_surprises *surprises;
    hk_text scratch;
} encoder;

static husk_status encode_row(void *user, int64_t row, const hk_csv_cursor *record) {
    encoder *self = user;
    const hk_csv *csv = (const hk_csv *)self->dataset->source;
    size_t bytes = self->dataset->sample_bytes;
    HK_TRY(hk_table_encode(csv->table, &csv->format, record->cells, self->features, self->surprises,
                           &self->scratch));
    uint8_t *sample = hk_row(self->samples, row - self->first, bytes);
    if (sample && self->dataset->info.dtype == HUSK_F32) memcpy(sample, self->features, bytes);
    for (size_t i = 0; sample && self->dataset->info.dtype == HUSK_U8 && i < bytes; i++)
        sample[i] = (uint8_t)fminf(fmaxf(self->features[i], 0), UINT8_MAX);
    return HUSK_OK;
}

static husk_status encode_rows(encoder *self, int64_t count) {
    const hk_csv *csv = (const hk_csv *)self->dataset->source;
    self->features = hk_alloc((size_t)husk_shape_count(self->dataset->info.shape), sizeof(float));
    husk_status status = self->features
                             ? hk_csv_visit_rows(csv, self->first, self->first + count, encode_row, self)
                             : HUSK_ERR_MEMORY;
    free(self->features);
    hk_text_free(&self->scratch);
    return status;
}

static husk_status read_rows(const husk_dataset *dataset, int64_t first, int64_t count, void *samples,
                             void *targets) {
    (void)targets;
    const hk_csv *csv = (const hk_csv *)dataset->source;
    if (!csv->parsed)
        return encode_rows(&(encoder){.dataset = dataset, .first = first, .samples = samples}, count);
    memcpy(samples, hk_row(csv->parsed, first, dataset->sample_bytes), (size_t)count * dataset->sample_bytes);
    return HUSK_OK;
}

static void close_csv(hk_source *source) {
    hk_csv *csv = (hk_csv *)source;
    hk_csv_free_tallies(csv);
    hk_input_close(&csv->input);
    hk_pool_free(&csv->pool);
    free(csv->offsets);
    free(csv->parsed);
}

/* --- Labels and ids ---------------------------------------------------------------------------------- */

typedef struct labeller {
    husk_dataset *dataset;
    bool regression;
    hk_labels labels;
    double *values; /* of one row */
    hk_text key;
} labeller;

/* An id stands for what the table's columns mean, so it outlasts another delimiter, order or spelling. */
static husk_status identify_row(labeller *self, int64_t row, const hk_csv_cursor *record) {
    const hk_csv *csv = (const hk_csv *)self->dataset->source;
    int count = csv->table->column_count;
    void *sample = hk_row(csv->parsed, row, self->dataset->sample_bytes);
    uint8_t *bytes = self->dataset->info.dtype == HUSK_U8 ? sample : NULL;
    float *floats = bytes ? NULL : sample;
    uint64_t words = 0;
    for (int i = 0; i < count; i++) {
        const char *cell = record->cells[csv->format.sources[i]];
        double value = NAN;
        if (csv->table->columns[i].kind == HK_COLUMN_CATEGORY) {
            HK_TRY(hk_name_key(hk_cell_is_missing(cell) ? "" : cell, &self->key));
            words = hk_content_hash(hk_text_chars(&self->key), self->key.length, words);
        } else {
            HK_TRY(hk_table_value(csv->table, &csv->format, i, record->cells, &value));
        }
        self->values[i] = isnan(value) ? INFINITY : value + 0.0;
        if (bytes) bytes[i] = value >= 0 && value <= UINT8_MAX ? (uint8_t)value : 0;
        if (floats) floats[i] = (float)value;
    }
    self->dataset->ids[row] = hk_content_hash(self->values, (size_t)count * sizeof *self->values, words);
    return HUSK_OK;
}

static husk_status label_row(void *user, int64_t row, const hk_csv_cursor *record) {
    labeller *self = user;
    const hk_csv *csv = (const hk_csv *)self->dataset->source;
    HK_TRY(identify_row(self, row, record));
    if (csv->label_column == HK_NO_COLUMN) return HUSK_OK;
    const char *cell = record->cells[csv->label_column];
    if (!self->regression)
        return hk_labels_add(&self->labels, cell, record->line, (int32_t *)self->dataset->targets + row);
    double value;
    if (!hk_cell_number(cell, csv->format.mark, &value) || fabs(value) > FLT_MAX)
        return hk_fail(HUSK_ERR_FORMAT, "%s: \"%.60s\" is not a number to predict",
                       hk_csv_column_text(&csv->layout, csv->label_column).chars, cell);
    ((float *)self->dataset->targets)[row] = (float)value;
    return HUSK_OK;
}

static husk_status read_labels(labeller *self, const husk_graph *model) {
    husk_dataset *dataset = self->dataset;
    const hk_csv *csv = (const hk_csv *)dataset->source;
    bool labelled = csv->label_column != HK_NO_COLUMN;
    self->values = hk_alloc((size_t)csv->table->column_count, sizeof *self->values);
    dataset->ids = hk_pool_alloc(&dataset->pool, (size_t)csv->row_count, sizeof *dataset->ids);
    dataset->targets = labelled ? hk_alloc((size_t)csv->row_count, sizeof(float)) : NULL;
    if (!self->values || !dataset->ids || (labelled && !dataset->targets)) return HUSK_ERR_MEMORY;
    HK_TRY(hk_csv_visit_rows(csv, 0, csv->row_count, label_row, self));
    HK_TRY(hk_number_copies(dataset->ids, csv->row_count));
    if (!labelled) return HUSK_OK;
    if (self->regression) return hk_dataset_set_target_shape(dataset, HUSK_SHAPE(1));
    return hk_in_file(csv->input.path,
                      hk_labels_finish(&self->labels, "line", csv->format.mark, model, dataset));
}

static husk_status label_rows(husk_dataset *dataset, const hk_read_request *request) {
    const hk_csv *csv = (const hk_csv *)dataset->source;
    bool labelled = csv->label_column != HK_NO_COLUMN;
    labeller self = {.dataset = dataset,
                     .regression = labelled && hk_wants_regression(request->opts, request->schema,
                                                                   hk_csv_suggests_regression(csv))};
    if (self.regression && !request->opts->task && !request->schema->task)
        hk_notice("%s: %s is taken for numbers to predict; --task classify takes it for classes",
                  csv->input.path, hk_csv_column_text(&csv->layout, csv->label_column).chars);
    husk_status status = read_labels(&self, request->opts->model);
    bool may_be_counts =
        dataset->info.class_count > HK_FEW_ROWS && !dataset->named_classes && dataset->info.dtype == HUSK_F32;
    if (status == HUSK_OK && may_be_counts && !request->opts->task && !request->schema->task)
        hk_notice("%s: %s is taken for %d classes; --task regress takes it for numbers to predict",
                  csv->input.path, hk_csv_column_text(&csv->layout, csv->label_column).chars,
                  dataset->info.class_count);
    hk_labels_free(&self.labels);
    hk_text_free(&self.key);
    free(self.values);
    return status;
}

/* --- The table --------------------------------------------------------------------------------------- */

static husk_status count_surprises(const husk_dataset *dataset) {
    const hk_csv *csv = (const hk_csv *)dataset->source;
    encoder self = {.dataset = dataset,
                    .surprises = hk_alloc((size_t)csv->table->column_count, sizeof(hk_surprises))};
    husk_status status = self.surprises ? encode_rows(&self, csv->row_count) : HUSK_ERR_MEMORY;
    if (status == HUSK_OK) hk_notice_surprises(csv->table, self.surprises, csv->input.path);
    free(self.surprises);
    return status;
}

/* Whether every cell of the table's columns is a number, and `as_bytes` one from 0 to 255. */
static bool is_all_numbers(const hk_csv *csv, bool as_bytes) {
    for (int i = 0; i < csv->table->column_count; i++) {
        const hk_csv_tally *tally = &csv->tallies[csv->format.sources[i]];
        if (csv->table->columns[i].kind != HK_COLUMN_NUMBER || tally->numbers < csv->row_count ||
            (as_bytes && !tally->only_bytes))
            return false;
    }
    return true;
}

static husk_status learn_table(husk_dataset *dataset, const bool *held_out) {
    hk_csv *csv = (hk_csv *)dataset->source;
    if (csv->learns && dataset->info.dtype == HUSK_F32) HK_TRY(hk_csv_learn(csv, held_out));
    husk_shape shape = HUSK_SHAPE(hk_table_feature_count(csv->table));
    HK_TRY(hk_in_file(csv->input.path,
                      hk_dataset_set_samples(dataset, csv->row_count, shape, dataset->info.dtype)));
    bool may_surprise = !is_all_numbers(csv, false);
    hk_csv_free_tallies(csv);
    return may_surprise ? count_surprises(dataset) : HUSK_OK;
}

/* A trained model without a table takes the columns as they are. */
static hk_table *choose_table(hk_csv *csv, const hk_read_request *request) {
    if (request->schema->table) return hk_table_retain(request->schema->table);
    if (request->schema->is_learned || request->opts->unlabelled) return hk_csv_plain_table(csv);
    csv->learns = true;
    return hk_csv_draft_table(csv, request->opts);
}

static husk_status set_table(husk_dataset *dataset, const hk_read_request *request) {
    hk_csv *csv = (hk_csv *)dataset->source;
    const husk_dataset_opts *opts = request->opts;
    if (!(csv->table = choose_table(csv, request))) return hk_failure();
    hk_table_origin origin = {.path = csv->input.path,
                              .ignore_columns = opts->ignore_columns,
                              .label_was_asked = opts->label_column != NULL,
                              .decimal_mark = opts->decimal_mark,
                              .date_order = opts->date_order,
                              .row_count = csv->row_count};
    hk_number_chars number = hk_fixed_text(csv->label_column + 1, 0);
    if (csv->label_column != HK_NO_COLUMN) {
        const char *name = csv->layout.header ? csv->layout.header[csv->label_column] : "";
        origin.label_column = *name ? name : number.chars;
    }
    husk_status status = hk_dataset_set_table(dataset, csv->table, origin);
    hk_table_release(csv->table);
    return status == HUSK_OK ? hk_csv_find_format(csv, opts) : status;
}

/* Pixels have no names, or numbered ones. */
static bool has_names_of_pixels(const hk_table *table) {
    int numbered = 0;
    for (int i = 0; i < table->column_count; i++)
        numbered += strpbrk(table->columns[i].name, "0123456789") != NULL;
    return !table->named || 2 * numbered > table->column_count;
}

/* Rows count as bytes only if they make a picture: a table of small whole numbers keeps its values. */
static husk_status choose_type(husk_dataset *dataset, const hk_read_request *request) {
    hk_csv *csv = (hk_csv *)dataset->source;
    const husk_dataset_opts *opts = request->opts;
    hk_sample_kind stored = request->schema->sample_kind;
    int64_t width = csv->table->column_count;
    bool may_be_pictures =
        !opts->no_bytes && hk_flat_picture_shape(width, opts).rank == 3 &&
        (has_names_of_pixels(csv->table) || opts->height > 0 || request->schema->is_learned);
    bool are_pictures = stored ? stored == HK_SAMPLES_BYTES : may_be_pictures;
    bool bytes = are_pictures && is_all_numbers(csv, true);
    HK_TRY(hk_dataset_set_samples(dataset, csv->row_count, HUSK_SHAPE(width), bytes ? HUSK_U8 : HUSK_F32));
    if (!is_all_numbers(csv, false) || hk_table_feature_count(csv->table) != width ||
        (uint64_t)csv->row_count * dataset->sample_bytes > opts->memory_limit / 2)
        return HUSK_OK;
    return (csv->parsed = hk_alloc((size_t)csv->row_count, dataset->sample_bytes)) ? HUSK_OK
                                                                                   : HUSK_ERR_MEMORY;
}

/* A name by which to know the header. */
static const char *known_name(const hk_read_request *request) {
    const hk_table *table = request->schema->table;
    if (request->opts->label_column) return request->opts->label_column;
    if (!table || !table->named) return NULL;
    return request->opts->unlabelled || !request->schema->label_column ? table->columns[0].name
                                                                       : request->schema->label_column;
}

static husk_status open_csv(husk_dataset *dataset, const hk_read_request *request) {
    const husk_dataset_opts *opts = request->opts;
    const char *path = request->entries[0].path;
    if (request->count > 1)
        return hk_fail(HUSK_ERR_FORMAT, "%s: holds several CSV files, such as %s and %s; name one",
                       request->folder->path, request->entries[0].name, request->entries[1].name);
    hk_csv *csv = (hk_csv *)dataset->source;
    csv->source = (hk_source){.read = read_rows, .close = close_csv, .learn = learn_table};
    HK_TRY(hk_csv_open_text(&csv->input, path, opts->memory_limit));
    HK_TRY(hk_csv_find_layout(&csv->input, known_name(request), false, &csv->pool, &csv->layout));
    HK_TRY(hk_in_file(path, hk_csv_assign_roles(csv, opts, request->schema)));
    HK_TRY(hk_csv_survey(csv));
    HK_TRY(hk_in_file(path, set_table(dataset, request)));
    HK_TRY(hk_in_file(path, choose_type(dataset, request)));
    return label_rows(dataset, request);
}

static bool claims_csv(const hk_entry *entry) {
    return !entry->is_folder &&
           (hk_name_has_word(entry->name, "csv") || hk_name_has_word(entry->name, "tsv"));
}

const hk_reader hk_csv_reader = {claims_csv, sizeof(hk_csv), open_csv};
