/* A CSV file as a dataset. A first pass checks every cell, settles the decimal mark and notes where each row
 * starts; rows are then parsed when they are read. */
#include "io/data/reader.h"
#include "io/data/csv/classes.h"
#include "io/data/csv/layout.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct csv_source {
    hk_source source;
    hk_input input;
    hk_csv_layout layout;
    hk_pool pool;
    char mark;
    uint64_t *offsets; /* of each row, and of the end */
} csv_source;

typedef struct first_pass {
    csv_source *csv;
    bool regression;
    hk_csv_classes classes;
    int32_t *labels;
    int rows, label_capacity, offset_capacity;
    bool only_bytes;
    int64_t mark_line;     /* of the number that settled the mark */
    int64_t doubtful_line; /* of the first number such as 1,234 whose mark is unusual for the delimiter */
    char doubtful[16];
} first_pass;

static char other_mark(char mark) {
    return mark == '.' ? ',' : '.';
}

static char usual_mark(char delimiter) {
    return delimiter == ';' ? ',' : '.';
}

/* Joined files repeat their header, and NumPy writes comments. */
static bool is_passed_over(const hk_csv_layout *layout, hk_span record) {
    if (hk_csv_is_comment(record)) return true;
    return layout->header.chars && record.length == layout->header.length &&
           memcmp(record.chars, layout->header.chars, record.length) == 0 && !layout->numeric_header;
}

static husk_status next_row(const hk_csv_layout *layout, hk_csv_cursor *cursor) {
    do HK_TRY(hk_csv_next_record(cursor));
    while (cursor->record.chars && is_passed_over(layout, cursor->record));
    return HUSK_OK;
}

/* --- The first pass ---------------------------------------------------------------------------------- */

/* Reads a number while the decimal mark is open, and settles the mark if only one can be meant. */
static bool read_with_open_mark(first_pass *pass, hk_span cell, int64_t line, double *value) {
    char usual = usual_mark(pass->csv->layout.delimiter);
    double other_value;
    bool fits_usual = hk_csv_number(cell, usual, value);
    if (fits_usual && cell.length <= 3 && hk_is_digit(cell.chars[0]) &&
        hk_is_digit(cell.chars[cell.length / 2]) && hk_is_digit(cell.chars[cell.length - 1]))
        return true; /* a pixel: spare the second reading */
    bool fits_other = hk_csv_number(cell, other_mark(usual), &other_value);
    if (fits_usual != fits_other) {
        pass->csv->mark = fits_usual ? usual : other_mark(usual);
        pass->mark_line = line;
        if (fits_other) *value = other_value;
    } else if (fits_usual && *value != other_value) {
        pass->only_bytes = false;
        if (!pass->doubtful_line && !memchr(cell.chars, usual, cell.length)) {
            pass->doubtful_line = line;
            snprintf(pass->doubtful, sizeof pass->doubtful, "%.*s", (int)cell.length, cell.chars);
        }
    }
    return fits_usual || fits_other;
}

static husk_status refuse_value(const first_pass *pass, hk_span cell) {
    if (cell.length == 0)
        return hk_fail(HUSK_ERR_FORMAT, "the value is missing; fill it in or remove the row");
    if (hk_csv_is_missing(cell))
        return hk_fail(HUSK_ERR_FORMAT, "the value is missing (%.*s); fill it in or remove the row",
                       HK_SPAN_ARGS(cell));
    if (!hk_csv_is_number(cell))
        return hk_fail(HUSK_ERR_FORMAT, "\"%.*s\" is not a number", HK_SPAN_ARGS(cell));
    const char *mark = pass->csv->mark == '.' ? "point" : "comma";
    if (pass->mark_line == 0)
        return hk_fail(HUSK_ERR_FORMAT, "\"%.*s\" is not a number with a decimal %s", HK_SPAN_ARGS(cell),
                       mark);
    return hk_fail(HUSK_ERR_FORMAT, "\"%.*s\" does not go with the decimal %s on line %lld",
                   HK_SPAN_ARGS(cell), mark, (long long)pass->mark_line);
}

static husk_status check_number(first_pass *pass, hk_span cell, int64_t line, double *value) {
    char mark = pass->csv->mark;
    if (!(mark ? hk_csv_number(cell, mark, value) : read_with_open_mark(pass, cell, line, value)))
        return refuse_value(pass, cell);
    if (fabs(*value) <= FLT_MAX) return HUSK_OK;
    return hk_fail(HUSK_ERR_FORMAT, "%.*s is too large for a float", HK_SPAN_ARGS(cell));
}

static husk_status check_label(first_pass *pass, hk_span cell, int64_t line) {
    double value;
    bool only_bytes = pass->only_bytes;
    if (pass->regression) HK_TRY(check_number(pass, cell, line, &value));
    pass->only_bytes = only_bytes;
    if (pass->regression) return HUSK_OK;
    if (cell.length == 0 || (cell.length > 1 && hk_csv_is_missing(cell)))
        return hk_fail(HUSK_ERR_FORMAT, "the label is missing; fill it in or remove the row");
    return hk_csv_classes_add(&pass->classes, cell, line, &pass->labels[pass->rows]);
}

static husk_status check_cell(first_pass *pass, hk_column_role role, hk_span cell, int64_t line) {
    double value;
    switch (role) {
    case HK_COLUMN_VALUE:
        HK_TRY(check_number(pass, cell, line, &value));
        pass->only_bytes = pass->only_bytes && value >= 0 && value <= UINT8_MAX && value == (uint8_t)value;
        return HUSK_OK;
    case HK_COLUMN_LABEL: return check_label(pass, cell, line);
    case HK_COLUMN_INDEX: return HUSK_OK;
    default:
        if (cell.length == 0) return HUSK_OK;
        return hk_fail(HUSK_ERR_FORMAT, "holds \"%.*s\", but is empty in the first rows", HK_SPAN_ARGS(cell));
    }
}

static husk_status check_width(const hk_csv_layout *layout, hk_span record, int64_t line) {
    int64_t cells = 0, filled = 0;
    for (hk_span cell; hk_csv_next_cell(&record, layout->delimiter, &cell);) {
        cells++;
        if (cell.length > 0) filled = cells;
    }
    if (cells >= layout->width && filled <= layout->width) return HUSK_OK;
    return hk_fail(HUSK_ERR_FORMAT, "line %lld: has %lld columns, but the %s %d", (long long)line,
                   (long long)(cells < layout->width ? cells : filled),
                   layout->header.chars ? "header has" : "other rows have", layout->width);
}

static husk_status check_row(first_pass *pass, hk_span record, int64_t line) {
    const hk_csv_layout *layout = &pass->csv->layout;
    hk_span rest = record, cell;
    int column = 0;
    for (; column < layout->width && hk_csv_next_cell(&rest, layout->delimiter, &cell); column++) {
        husk_status status = check_cell(pass, layout->roles[column], cell, line);
        if (status == HUSK_OK) continue;
        if (status == HUSK_ERR_FORMAT) HK_TRY(check_width(layout, record, line)); /* the likelier cause */
        hk_add_context("line %lld, %s", (long long)line, hk_csv_column_text(layout, column).chars);
        return status;
    }
    return column < layout->width || rest.chars ? check_width(layout, record, line) : HUSK_OK;
}

static husk_status check_rows(first_pass *pass, hk_csv_cursor *cursor) {
    csv_source *csv = pass->csv;
    for (;; pass->rows++) {
        HK_TRY(next_row(&csv->layout, cursor));
        if (!hk_reserve(&csv->offsets, &pass->offset_capacity, pass->rows + 1LL, sizeof *csv->offsets) ||
            !hk_reserve(&pass->labels, &pass->label_capacity, pass->rows + 1LL, sizeof *pass->labels))
            return HUSK_ERR_MEMORY;
        csv->offsets[pass->rows] = cursor->record.chars ? cursor->record_offset : cursor->end;
        if (!cursor->record.chars) break;
        HK_TRY(hk_in_file(csv->input.path, check_row(pass, cursor->record, cursor->line)));
    }
    if (csv->mark) return HUSK_OK;
    csv->mark = usual_mark(csv->layout.delimiter);
    if (!pass->doubtful_line) return HUSK_OK;
    return hk_fail(
        HUSK_ERR_FORMAT,
        "%s: line %lld: %s may have a decimal mark or a thousands mark; say which with --decimal-mark (the "
        "option decimal_mark)",
        csv->input.path, (long long)pass->doubtful_line, pass->doubtful);
}

/* --- Reading rows ------------------------------------------------------------------------------------ */

/* Stores the numbers of the columns with `role`. False if the row is not what the first pass saw. */
static bool parse_row(const csv_source *csv, hk_span record, hk_column_role role, husk_dtype dtype,
                      void *to) {
    for (int column = 0, i = 0; column < csv->layout.width; column++) {
        hk_span cell;
        double value;
        if (!hk_csv_next_cell(&record, csv->layout.delimiter, &cell)) return false;
        if (csv->layout.roles[column] != role) continue;
        if (!hk_csv_number(cell, csv->mark, &value)) return false;
        if (dtype == HUSK_F32 && fabs(value) <= FLT_MAX)
            ((float *)to)[i++] = (float)value;
        else if (value >= 0 && value <= UINT8_MAX)
            ((uint8_t *)to)[i++] = (uint8_t)value;
        else
            return false;
    }
    return true;
}

static husk_status parse_rows(const husk_dataset *dataset, int64_t first, int64_t count, hk_column_role role,
                              void *to) {
    const csv_source *csv = (const csv_source *)dataset->source;
    husk_dtype dtype = role == HK_COLUMN_VALUE ? dataset->info.dtype : HUSK_F32;
    size_t row_bytes = role == HK_COLUMN_VALUE ? dataset->sample_bytes : dataset->target_bytes;
    hk_csv_cursor cursor = {
        .input = &csv->input, .offset = csv->offsets[first], .end = csv->offsets[first + count]};
    husk_status status = HUSK_OK;
    for (int64_t i = 0; i < count && status == HUSK_OK; i++) {
        status = next_row(&csv->layout, &cursor);
        if (status == HUSK_OK && !parse_row(csv, cursor.record, role, dtype, hk_row(to, i, row_bytes)))
            status = hk_fail(HUSK_ERR_IO, "%s: changed while it was being read", csv->input.path);
    }
    hk_csv_cursor_free(&cursor);
    return status;
}

static husk_status read_rows(const husk_dataset *dataset, int64_t first, int64_t count, void *samples,
                             void *targets) {
    (void)targets;
    return parse_rows(dataset, first, count, HK_COLUMN_VALUE, samples);
}

static void close_csv(hk_source *source) {
    csv_source *csv = (csv_source *)source;
    hk_input_close(&csv->input);
    hk_pool_free(&csv->pool);
    free(csv->offsets);
}

static husk_status name_columns(husk_dataset *dataset, const hk_csv_layout *layout) {
    if (!layout->header.chars || layout->value_count > HK_MAX_NAMED_COLUMNS) return HUSK_OK;
    const char **names = hk_pool_alloc(&dataset->pool, (size_t)layout->value_count, sizeof *names);
    if (!names) return HUSK_ERR_MEMORY;
    hk_text text = {0};
    hk_span rest = layout->header, cell;
    int count = 0;
    for (int column = 0; column < layout->width; column++) {
        if (!hk_csv_next_cell(&rest, layout->delimiter, &cell)) cell = (hk_span){"", 0};
        if (layout->roles[column] != HK_COLUMN_VALUE) continue;
        names[count] = hk_csv_cell_text(cell, &text) == HUSK_OK
                           ? hk_pool_strdup(&dataset->pool, hk_text_chars(&text))
                           : NULL;
        if (!names[count]) break;
        count++;
    }
    hk_text_free(&text);
    if (count < layout->value_count) return HUSK_ERR_MEMORY;
    dataset->column_count = count;
    dataset->column_names = names;
    return HUSK_OK;
}

/* Rows count as bytes only if they make a picture: a table of small whole numbers keeps its values. */
static husk_status describe(husk_dataset *dataset, first_pass *pass, const husk_dataset_opts *opts) {
    const csv_source *csv = pass->csv;
    int values = csv->layout.value_count;
    bool bytes = pass->only_bytes && !opts->no_bytes && hk_flat_picture_shape(values, opts).rank == 3;
    HK_TRY(hk_dataset_set_samples(dataset, pass->rows, HUSK_SHAPE(values), bytes ? HUSK_U8 : HUSK_F32));
    HK_TRY(name_columns(dataset, &csv->layout));
    dataset->targets = pass->labels; /* a float for each row fits there too */
    pass->labels = NULL;
    if (!opts->regression) return hk_csv_classes_finish(&pass->classes, csv->mark, opts, dataset);
    HK_TRY(hk_dataset_set_target_shape(dataset, HUSK_SHAPE(1)));
    return parse_rows(dataset, 0, pass->rows, HK_COLUMN_LABEL, dataset->targets);
}

static husk_status open_csv(husk_dataset *dataset, const hk_read_request *request) {
    const husk_dataset_opts *opts = request->opts;
    const char *path = request->entries[0].path;
    if (request->count > 1)
        return hk_fail(HUSK_ERR_FORMAT, "%s: holds several CSV files, such as %s and %s; name one",
                       request->folder->path, request->entries[0].name, request->entries[1].name);
    csv_source *csv = (csv_source *)dataset->source;
    csv->source = (hk_source){.read = read_rows, .close = close_csv};
    csv->mark = opts->decimal_mark;
    HK_TRY(hk_csv_open_text(&csv->input, path, opts->memory_limit));
    HK_TRY(hk_csv_find_layout(&csv->input, opts->label_column, &csv->pool, &csv->layout));

    first_pass pass = {.csv = csv, .regression = opts->regression, .only_bytes = true};
    hk_csv_cursor cursor = {.input = &csv->input,
                            .offset = csv->layout.data_offset,
                            .end = csv->input.size,
                            .lines_done = csv->layout.data_line - 1};
    husk_status status = check_rows(&pass, &cursor);
    if (status == HUSK_OK) status = hk_in_file(path, describe(dataset, &pass, opts));
    hk_csv_cursor_free(&cursor);
    hk_csv_classes_free(&pass.classes);
    free(pass.labels);
    return status;
}

static bool claims_csv(const hk_entry *entry) {
    return !entry->is_folder &&
           (hk_name_has_word(entry->name, "csv") || hk_name_has_word(entry->name, "tsv"));
}

const hk_reader hk_csv_reader = {claims_csv, sizeof(csv_source), open_csv};
