/* Walking the rows of a CSV file, and the first walk, which notes what each column holds. */
#include "io/data/csv/file.h"
#include "io/table/cell.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* --- Walking ----------------------------------------------------------------------------------------- */

/* Joined files repeat their header, and NumPy writes comments. */
static bool is_passed_over(const hk_csv_layout *layout, const hk_csv_cursor *record) {
    if (record->is_comment) return true;
    if (!layout->header || layout->numeric_header || record->cell_count < layout->width) return false;
    for (int i = 0; i < layout->width; i++) {
        if (strcmp(record->cells[i], layout->header[i]) != 0) return false;
    }
    return true;
}

static husk_status check_width(const hk_csv *csv, const hk_csv_cursor *record) {
    const hk_csv_layout *layout = &csv->layout;
    int filled = record->cell_count;
    while (!*record->cells[filled - 1]) filled--;
    if (record->cell_count >= layout->width && filled <= layout->width) return HUSK_OK;
    return hk_fail(HUSK_ERR_FORMAT, "%s: line %lld: has %d columns, but the %s %d", csv->input.path,
                   (long long)record->line, record->cell_count < layout->width ? record->cell_count : filled,
                   layout->header ? "header has" : "other rows have", layout->width);
}

static husk_status next_row(const hk_csv *csv, hk_csv_cursor *cursor) {
    do HK_TRY(hk_csv_next_record(cursor));
    while (cursor->cell_count > 0 && is_passed_over(&csv->layout, cursor));
    return cursor->cell_count > 0 ? check_width(csv, cursor) : HUSK_OK;
}

/* A lone "-" or "?" may be the name of a class. */
static bool lacks_label(const hk_csv *csv, const hk_csv_cursor *record) {
    if (csv->label_column == HK_NO_COLUMN) return false;
    const char *label = record->cells[csv->label_column];
    return strlen(label) != 1 && hk_cell_is_missing(label);
}

/* What a quote means may show only in a later row, so every cursor can see to the end of the file. */
static hk_csv_cursor cursor_between(const hk_csv *csv, uint64_t offset, uint64_t likely_end) {
    return (hk_csv_cursor){.input = &csv->input,
                           .delimiter = csv->layout.delimiter,
                           .offset = offset,
                           .end = csv->input.size,
                           .likely_end = likely_end,
                           .lines_done = csv->layout.data_line - 1};
}

husk_status hk_csv_visit_rows(const hk_csv *csv, int64_t first, int64_t end, hk_csv_visitor visit,
                              void *user) {
    hk_csv_cursor cursor =
        cursor_between(csv, first == 0 ? csv->layout.data_offset : csv->offsets[first], csv->offsets[end]);
    husk_status status = HUSK_OK;
    for (int64_t row = first; row < end && status == HUSK_OK;) {
        status = next_row(csv, &cursor);
        if (status == HUSK_OK && cursor.cell_count == 0)
            status = hk_fail(HUSK_ERR_IO, "%s: changed", csv->input.path);
        if (status != HUSK_OK || lacks_label(csv, &cursor)) continue;
        status = visit(user, row++, &cursor);
        if (status != HUSK_OK) hk_add_context("%s: line %lld", csv->input.path, (long long)cursor.line);
    }
    hk_csv_cursor_free(&cursor);
    /* Every row was sound on the walks from the start. */
    if (first > 0 && (status == HUSK_ERR_FORMAT || status == HUSK_ERR_IO))
        return hk_fail(HUSK_ERR_IO, "%s: changed while it was being read", csv->input.path);
    return status;
}

/* --- Tallies ----------------------------------------------------------------------------------------- */

typedef struct survey {
    hk_csv *csv;
    hk_csv_cursor cursor;
    int offset_capacity;
    hk_text key;
    bool out_of_memory;
    int64_t unlabelled, summaries;
    const hk_csv_clue *first_unlabelled, *summary;
    bool ends_in_summary;
} survey;

/* Notes a cell of the present row, unless there is an earlier one. */
static void note(survey *s, const hk_csv_clue **slot, int column) {
    if (*slot) return;
    hk_csv_clue *clue = hk_pool_alloc(&s->csv->pool, 1, sizeof *clue);
    s->out_of_memory |= !clue;
    if (!clue) return;
    *clue = (hk_csv_clue){.line = s->cursor.line, .column = column};
    snprintf(clue->text, sizeof clue->text, "%s", s->cursor.cells[column]);
    *slot = clue;
}

static void note_readings(survey *s, hk_csv_readings *readings, int column, const bool reads[2],
                          const double values[2]) {
    if (reads[0] != reads[1]) note(s, &readings->only[reads[1]], column);
    if (reads[0] && reads[1] && values[0] != values[1]) note(s, &readings->doubt, column);
}

static void count_distinct(survey *s, hk_csv_tally *tally, uint64_t hash) {
    size_t cursor = 0;
    if (tally->distinct.count < HK_MOST_DISTINCT && hk_index_next(&tally->distinct, hash, &cursor) < 0)
        s->out_of_memory |= !hk_index_add(&tally->distinct, hash, 0);
}

/* Whether a cell that reads with a decimal point can mean nothing else: its point sets no three digits apart,
 * or its currency is one that is written so. `mark` is its first point or comma. */
static bool has_sure_point(const char *cell, const char *mark) {
    if (*mark == '.' && strspn(mark + 1, "0123456789") != 3) return true;
    return *cell == '$' || strncmp(cell, "\xc2\xa3", 2) == 0 || strncmp(cell, "\xc2\xa5", 2) == 0;
}

static bool tally_number(survey *s, hk_csv_tally *tally, int column) {
    const char *cell = s->cursor.cells[column];
    double values[2];
    bool reads[2] = {hk_cell_number(cell, '.', &values[0])};
    values[1] = values[0];
    reads[1] = reads[0];
    const char *mark = cell;
    while (*mark && *mark != '.' && *mark != ',') mark++;
    if (*mark) reads[1] = !(reads[0] && has_sure_point(cell, mark)) && hk_cell_number(cell, ',', &values[1]);
    if (!reads[0] && !reads[1]) return false;

    note_readings(s, &tally->marks, column, reads, values);
    for (int i = 0; i < 2; i++) {
        if (reads[i] && values[i] != floor(values[i])) note(s, &tally->first_fraction[i], column);
    }
    double value = values[!reads[0]];
    bool is_first = tally->numbers++ == 0;
    tally->only_bytes = (is_first || tally->only_bytes) && !tally->marks.doubt && value >= 0 &&
                        value <= UINT8_MAX && value == (uint8_t)value;
    tally->counts_up =
        is_first ? value == 0 || value == 1 : tally->counts_up && value == tally->last_number + 1;
    if (is_first || value < tally->smallest) tally->smallest = value;
    if (is_first || value > tally->largest) tally->largest = value;
    tally->last_number = value;
    if (tally->only_bytes && !tally->counts_numbers) {
        tally->variety |= (uint64_t)1 << (int)value % 64;
        return true;
    }
    uint64_t hash = hk_hash(HK_HASH_START, &value, sizeof value);
    tally->variety |= (uint64_t)1 << hash % 61;
    if (tally->counts_numbers) count_distinct(s, tally, hash);
    return true;
}

static bool tally_date(survey *s, hk_csv_tally *tally, int column) {
    const char *cell = s->cursor.cells[column];
    double days[2];
    bool reads[] = {hk_cell_date(cell, true, &days[0]), hk_cell_date(cell, false, &days[1])};
    if (!reads[0] && !reads[1]) return false;
    note_readings(s, &tally->orders, column, reads, days);
    tally->has_times |= days[!reads[0]] != floor(days[!reads[0]]);
    tally->dates++;
    return true;
}

static husk_status tally_cell(survey *s, int column) {
    hk_csv_tally *tally = &s->csv->tallies[column];
    const char *cell = s->cursor.cells[column];
    if (hk_cell_is_missing(cell)) {
        tally->missing++;
    } else if (tally_number(s, tally, column) || tally_date(s, tally, column)) {
        return HUSK_OK;
    } else if (hk_cell_stands_for_missing(cell)) {
        tally->stand_ins++;
    } else {
        tally->words++;
        note(s, &tally->first_word, column);
        HK_TRY(hk_name_key(cell, &s->key));
        count_distinct(s, tally, hk_hash(HK_HASH_START, s->key.chars, s->key.length));
    }
    return HUSK_OK;
}

static void watch_for_summary(survey *s) {
    static const char *const words[] = {"total", "totals", "sum", "grand total", "mean", "average"};
    int first = 0;
    while (!*s->cursor.cells[first]) first++;
    s->ends_in_summary = false;
    for (int i = 0; i < HK_COUNT(words); i++)
        s->ends_in_summary |= hk_equal_ignoring_case(s->cursor.cells[first], words[i]);
    s->summaries += s->ends_in_summary;
    if (s->ends_in_summary) note(s, &s->summary, first);
}

static husk_status tally_row(survey *s) {
    hk_csv *csv = s->csv;
    watch_for_summary(s);
    for (int i = 0; i < csv->layout.width; i++) {
        if (csv->roles[i] == HK_ROLE_EMPTY && *s->cursor.cells[i])
            return hk_fail(HUSK_ERR_FORMAT,
                           "%s: line %lld, %s: holds \"%.60s\", but is empty in the first rows",
                           csv->input.path, (long long)s->cursor.line,
                           hk_csv_column_text(&csv->layout, i).chars, s->cursor.cells[i]);
        if (csv->roles[i] != HK_ROLE_EMPTY && csv->roles[i] != HK_ROLE_IGNORED) HK_TRY(tally_cell(s, i));
    }
    return HUSK_OK;
}

/* A few rows without a label are ordinary. Many of them mean the wrong column or the wrong file. */
static husk_status judge_rows(const survey *s) {
    const hk_csv *csv = s->csv;
    if (s->ends_in_summary && s->summaries == 1)
        return hk_fail(HUSK_ERR_FORMAT,
                       "%s: line %lld: \"%s\" looks like a summary, not a sample; remove the row",
                       csv->input.path, (long long)s->summary->line, s->summary->text);
    if (s->unlabelled == 0) return HUSK_OK;
    hk_column_chars column = hk_csv_column_text(&csv->layout, csv->label_column);
    if (csv->row_count <= HK_FEW_ROWS || s->unlabelled > csv->row_count)
        return hk_fail(HUSK_ERR_FORMAT,
                       "%s: line %lld, %s: the label is missing; fill it in or remove the row",
                       csv->input.path, (long long)s->first_unlabelled->line, column.chars);
    hk_notice("%s: %lld rows are left out, as %s has no label for them; the first is on line %lld",
              csv->input.path, (long long)s->unlabelled, column.chars, (long long)s->first_unlabelled->line);
    return HUSK_OK;
}

static husk_status tally_rows(survey *s) {
    hk_csv *csv = s->csv;
    for (;;) {
        HK_TRY(next_row(csv, &s->cursor));
        if (s->out_of_memory ||
            !hk_reserve(&csv->offsets, &s->offset_capacity, csv->row_count + 1LL, sizeof *csv->offsets))
            return HUSK_ERR_MEMORY;
        csv->offsets[csv->row_count] = s->cursor.cell_count > 0 ? s->cursor.record_offset : s->cursor.end;
        if (s->cursor.cell_count == 0) return judge_rows(s);
        if (lacks_label(csv, &s->cursor)) {
            note(s, &s->first_unlabelled, csv->label_column);
            s->unlabelled++;
        } else {
            HK_TRY(tally_row(s));
            csv->row_count++;
        }
    }
}

/* "id", "order_no", "PassengerId" or "customerID", but not "paid". */
static bool is_id_name(const char *name) {
    static const char *const words[] = {"id", "no", "no.", "nr", "number", "key", "code"};
    for (int i = 0; i < HK_COUNT(words); i++) {
        if (!hk_ends_with_ignoring_case(name, words[i])) continue;
        const char *word = name + strlen(name) - strlen(words[i]);
        if (word == name || strchr(" _-.", word[-1]) ||
            (*word != hk_lower(*word) && word[-1] >= 'a' && word[-1] <= 'z'))
            return true;
    }
    return false;
}

husk_status hk_csv_survey(hk_csv *csv) {
    const hk_csv_layout *layout = &csv->layout;
    csv->tallies = hk_alloc((size_t)layout->width, sizeof *csv->tallies);
    if (!csv->tallies) return HUSK_ERR_MEMORY;
    for (int i = 0; i < layout->width; i++)
        csv->tallies[i].counts_numbers =
            i == csv->label_column || (layout->header && is_id_name(layout->header[i]));
    survey s = {.csv = csv, .cursor = cursor_between(csv, layout->data_offset, csv->input.size)};
    husk_status status = tally_rows(&s);
    hk_csv_cursor_free(&s.cursor);
    hk_text_free(&s.key);
    return status;
}

void hk_csv_free_tallies(hk_csv *csv) {
    for (int i = 0; csv->tallies && i < csv->layout.width; i++) hk_index_free(&csv->tallies[i].distinct);
    free(csv->tallies);
    csv->tallies = NULL;
}
