#include "io/data/csv/layout.h"

#include <stdlib.h>
#include <string.h>

#define SAMPLE_ROWS 100
#define SAMPLE_BYTES ((size_t)1 << 20)
#define MIN_SAMPLE_ROWS 8
#define SURE_SEQUENCE 16 /* no row of data counts 0, 1, 2, ... this far */
#define NONE (-1)

typedef struct row {
    hk_span record;
    uint64_t offset;
    int64_t line;
    bool is_comment; /* `record` is what follows the sign; NumPy writes its header as one */
    /* Under the delimiter last tried: */
    int width;                  /* up to the last cell that is not empty */
    int numbers, words, absent; /* `absent` are spelled out, such as "NA" */
    bool counts_up;             /* its numbers are 0, 1, 2, ... */
    bool has_fractions, names_label;
} row;

typedef struct sample {
    const char *path, *label_name;
    row rows[SAMPLE_ROWS];
    int count;
} sample;

static const char *const label_words[] = {"label", "labels", "class", "target"};

static husk_status read_sample(hk_csv_cursor *cursor, hk_pool *pool, sample *head) {
    for (size_t bytes = 0;
         head->count < SAMPLE_ROWS && (bytes < SAMPLE_BYTES || head->count < MIN_SAMPLE_ROWS);) {
        HK_TRY(hk_csv_next_record(cursor));
        if (!cursor->record.chars) break;
        hk_span copy = {hk_pool_copy(pool, cursor->record.chars, cursor->record.length, 1),
                        cursor->record.length};
        if (!copy.chars) return HUSK_ERR_MEMORY;
        bool is_comment = hk_csv_is_comment(copy);
        hk_span record = {copy.chars + is_comment, copy.length - is_comment};
        head->rows[head->count++] = (row){.record = record,
                                          .offset = cursor->record_offset,
                                          .line = cursor->line,
                                          .is_comment = is_comment};
        bytes += copy.length;
    }
    return head->count > 0 ? HUSK_OK : hk_fail(HUSK_ERR_FORMAT, "%s: is empty", head->path);
}

static bool is_label_name(hk_span cell, const char *label_name) {
    for (int i = 0; i < HK_COUNT(label_words); i++) {
        if (hk_span_is(cell, label_words[i])) return true;
    }
    return label_name && hk_span_is(cell, label_name) && !hk_csv_is_number(cell);
}

static bool has_mark(hk_span number) {
    return memchr(number.chars, '.', number.length) || memchr(number.chars, ',', number.length);
}

static void count_cells(row *self, char delimiter, const char *label_name) {
    *self = (row){.record = self->record,
                  .offset = self->offset,
                  .line = self->line,
                  .is_comment = self->is_comment,
                  .counts_up = true};
    hk_span rest = self->record, cell;
    for (int column = 1; hk_csv_next_cell(&rest, delimiter, &cell); column++) {
        if (cell.length == 0) continue;
        self->width = column;
        double value;
        if (hk_csv_number(cell, '.', &value) || hk_csv_number(cell, ',', &value)) {
            bool fraction = has_mark(cell);
            self->has_fractions |= fraction;
            self->counts_up &= value == self->numbers++ && !fraction;
        } else if (hk_csv_is_missing(cell)) {
            self->absent++;
        } else {
            self->words++;
            self->names_label |= is_label_name(cell, label_name);
        }
    }
}

/* The one that makes the most numbers. The comma comes late, since it may be the decimal mark. */
static char choose_delimiter(sample *head) {
    static const char delimiters[] = {'\t', ';', '|', ',', ' '};
    char best = ',';
    int64_t best_score = 0;
    for (int d = 0; d < HK_COUNT(delimiters); d++) {
        int64_t score = 0;
        for (row *each = head->rows; each < head->rows + head->count; each++) {
            count_cells(each, delimiters[d], NULL);
            if (each->width >= 2) score += each->numbers;
        }
        /* Blanks also part the words of a title, so they must do much better than a true delimiter. */
        if (score <= (delimiters[d] == ' ' ? 2 * best_score : best_score)) continue;
        best = delimiters[d];
        best_score = score;
    }
    for (int i = 0; i < head->count; i++) count_cells(&head->rows[i], best, head->label_name);
    return best;
}

/* The most common width among rows with numbers; of two, the wider. */
static int common_width(const sample *head) {
    int best = 0, best_votes = 0;
    for (int i = 0; i < head->count; i++) {
        int width = head->rows[i].width, votes = 0;
        for (int k = 0; k < head->count; k++)
            votes += head->rows[k].width == width && head->rows[k].numbers > 0 && !head->rows[k].is_comment;
        if (votes < best_votes || (votes == best_votes && width < best)) continue;
        best = width;
        best_votes = votes;
    }
    return best;
}

/* pandas names columns 0, 1, 2, ... where they have no other names. */
static bool is_header(const row *self, const row *next, int width) {
    if (self->is_comment && self->width != width) return false;
    if (self->width < width || self->words + self->numbers < 2) return false;
    if (self->numbers == 0) return self->absent == 0 || self->names_label;
    if (self->names_label || (self->words > 1 && next && next->words < 2 && self->words > self->numbers))
        return true;
    return self->counts_up && self->numbers >= 3 && next &&
           (self->numbers >= SURE_SEQUENCE || next->has_fractions || next->words != self->words);
}

/* Of several rows that could be the header, such as a title with commas and a row of units. */
static int header_rank(const row *self, int width) {
    return 4 * (self->width == width) + 2 * self->names_label + !self->is_comment;
}

/* Rows above the header are a title. Below it, or without one, only a comment or a row without any number is
 * passed over: a short row of numbers is damaged data. */
static husk_status find_data(const sample *head, int *width, int *header, int *data) {
    const row *rows = head->rows;
    *header = NONE;
    for (int i = 0; i < head->count; i++) {
        bool heads = is_header(&rows[i], i + 1 < head->count ? &rows[i + 1] : NULL, *width);
        if (heads && (*header == NONE || header_rank(&rows[i], *width) > header_rank(&rows[*header], *width)))
            *header = i;
        if (!heads && rows[i].width >= *width && rows[i].numbers > 0 && !rows[i].is_comment) break;
    }
    for (*data = *header + 1; *data < head->count; ++*data) {
        const row *each = &rows[*data];
        bool is_title = each->numbers == 0 && (each->words > 1 || (*header == NONE && each->absent == 0));
        if (!is_title && !each->is_comment) break;
    }
    if (*data == head->count) return hk_fail(HUSK_ERR_FORMAT, "%s: has no rows of numbers", head->path);
    if (*header != NONE) {
        *width = rows[*header].width;
    } else if (*data > 0 && !rows[*data - 1].is_comment && rows[*data - 1].words >= 2 &&
               2 * rows[*data - 1].words > *width) {
        return hk_fail(HUSK_ERR_FORMAT, "%s: line %lld: the header has %d columns, but the rows have %d",
                       head->path, (long long)rows[*data - 1].line, rows[*data - 1].width, *width);
    }
    for (int i = 0; i < *data; i++) {
        if (i != *header || (rows[i].words == 0 && rows[i].numbers > 0))
            hk_notice("%s: line %lld is taken for a %s: %.*s", head->path, (long long)rows[i].line,
                      i == *header ? "header" : "title", HK_SPAN_ARGS(rows[i].record));
    }
    return HUSK_OK;
}

/* --- Columns ----------------------------------------------------------------------------------------- */

/* Empty where there is no header. */
static hk_span *column_names(hk_pool *pool, const hk_csv_layout *layout) {
    hk_span record = layout->header;
    hk_span *cells = hk_pool_alloc(pool, (size_t)layout->width, sizeof *cells);
    for (int i = 0; cells && i < layout->width; i++) {
        if (!hk_csv_next_cell(&record, layout->delimiter, &cells[i])) cells[i] = (hk_span){"", 0};
    }
    return cells;
}

static husk_status find_named(const hk_span *names, int width, const char *name, int *found) {
    hk_text text = {0};
    int matches = 0, exact = 0;
    for (int i = 0; i < width && hk_csv_cell_text(names[i], &text) == HUSK_OK; i++) {
        if (strcmp(text.chars, name) == 0) {
            *found = i;
            exact++;
        } else if (hk_equal_ignoring_case(text.chars, name) && matches++ == 0 && exact == 0) {
            *found = i;
        }
    }
    bool failed = text.failed;
    hk_text_free(&text);
    if (failed) return HUSK_ERR_MEMORY;
    if ((exact ? exact : matches) > 1)
        return hk_fail(HUSK_ERR_FORMAT, "several columns are named \"%s\"", name);
    return HUSK_OK;
}

static husk_status find_asked(const hk_csv_layout *layout, const hk_span *names, const char *name,
                              int *found) {
    HK_TRY(find_named(names, layout->width, name, found));
    if (*found != NONE) return HUSK_OK;
    double number;
    if (strcmp(name, "last") == 0)
        *found = layout->width - 1;
    else if (hk_parse_double(name, strlen(name), '.', &number) && number >= 1 && number <= layout->width)
        *found = (int)number - 1;
    else if (layout->header.chars)
        return hk_fail(HUSK_ERR_ARGUMENT, "no column is named \"%s\"; the header is: %.*s", name,
                       HK_SPAN_ARGS(layout->header));
    else
        return hk_fail(HUSK_ERR_ARGUMENT,
                       "has no header, so the label column is a number from 1 to %d or \"last\", not \"%s\"",
                       layout->width, name);
    return HUSK_OK;
}

/* Tallies of one column's cells in the sample. */
typedef struct tally {
    uint8_t filled, words, fractions;
} tally;

static void tally_columns(const sample *head, int data, const hk_csv_layout *layout, tally *tallies) {
    for (int r = data; r < head->count; r++) {
        hk_span rest = head->rows[r].record, cell;
        for (int i = 0; i < layout->width && hk_csv_next_cell(&rest, layout->delimiter, &cell); i++) {
            if (cell.length == 0) continue;
            tallies[i].filled++;
            if (hk_csv_is_number(cell))
                tallies[i].fractions += has_mark(cell);
            else
                tallies[i].words += !hk_csv_is_missing(cell);
        }
    }
}

/* Without a name to go by, the label is the first column. A column of words takes its place only if the
 * first holds fractions, and so cannot be meant. */
static husk_status guess_label(const hk_csv_layout *layout, const tally *tallies, int *found) {
    int first = NONE, word = NONE;
    for (int i = 0; i < layout->width; i++) {
        if (layout->roles[i] != HK_COLUMN_VALUE) continue;
        if (first == NONE) first = i;
        if (2 * tallies[i].words <= tallies[i].filled) continue;
        if (word != NONE)
            return hk_fail(HUSK_ERR_FORMAT, "%s and %s both hold words, but only the labels may; remove one",
                           hk_csv_column_text(layout, word).chars, hk_csv_column_text(layout, i).chars);
        word = i;
    }
    if (first == NONE) return hk_fail(HUSK_ERR_FORMAT, "has no column of labels");
    if (word != NONE && word != first && tallies[first].fractions == 0)
        return hk_fail(
            HUSK_ERR_FORMAT,
            "the labels could be in %s or in %s; say which with --label-column (the option label_column)",
            hk_csv_column_text(layout, first).chars, hk_csv_column_text(layout, word).chars);
    *found = word != NONE ? word : first;
    return HUSK_OK;
}

static husk_status find_label(const sample *head, const hk_csv_layout *layout, const hk_span *names,
                              const tally *tallies, int *found) {
    *found = NONE;
    if (head->label_name) return find_asked(layout, names, head->label_name, found);
    for (int i = 0; i < HK_COUNT(label_words) && *found == NONE; i++)
        HK_TRY(find_named(names, layout->width, label_words[i], found));
    if (*found != NONE) return HUSK_OK;
    HK_TRY(guess_label(layout, tallies, found));
    if (layout->header.chars)
        hk_notice(
            "%s: the labels are taken from %s; --label-column, or the option label_column, names another",
            head->path, hk_csv_column_text(layout, *found).chars);
    return HUSK_OK;
}

static bool is_index_name(hk_span name) {
    return name.length == 0 || hk_span_is(name, "id") || hk_span_is(name, "index") ||
           hk_span_is(name, "Unnamed: 0");
}

static husk_status assign_roles(const sample *head, int data, hk_pool *pool, hk_csv_layout *layout) {
    hk_span *names = column_names(pool, layout);
    tally *tallies = hk_pool_alloc(pool, (size_t)layout->width, sizeof *tallies);
    layout->roles = hk_pool_alloc(pool, (size_t)layout->width, 1);
    if (!names || !tallies || !layout->roles) return HUSK_ERR_MEMORY;
    tally_columns(head, data, layout, tallies);
    for (int i = 0; i < layout->width; i++)
        layout->roles[i] = names[i].length > 0 || tallies[i].filled > 0 ? HK_COLUMN_VALUE : HK_COLUMN_EMPTY;
    int index = NONE;
    for (int i = 0; layout->header.chars && i < layout->width; i++) {
        if (layout->roles[i] == HK_COLUMN_EMPTY) continue;
        if (!is_index_name(names[i])) break;
        layout->roles[index = i] = HK_COLUMN_INDEX;
    }
    HK_TRY(find_label(head, layout, names, tallies, &layout->label_column));
    layout->roles[layout->label_column] = HK_COLUMN_LABEL;
    if (index != NONE && index != layout->label_column)
        hk_notice("%s: %s is left out, as it numbers the rows", head->path,
                  hk_csv_column_text(layout, index).chars);
    for (int i = 0; i < layout->width; i++) layout->value_count += layout->roles[i] == HK_COLUMN_VALUE;
    return layout->value_count > 0
               ? HUSK_OK
               : hk_fail(HUSK_ERR_FORMAT, "needs a column of labels and at least one of values");
}

static husk_status study_sample(sample *head, hk_pool *pool, hk_csv_layout *layout) {
    layout->delimiter = choose_delimiter(head);
    layout->width = common_width(head);
    int header, data;
    HK_TRY(find_data(head, &layout->width, &header, &data));
    if (layout->width > HK_CSV_MAX_COLUMNS)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "%s: has more than %d columns", head->path, HK_CSV_MAX_COLUMNS);
    if (header != NONE) layout->header = head->rows[header].record;
    layout->numeric_header = header != NONE && head->rows[header].words == 0;
    layout->data_offset = head->rows[data].offset;
    layout->data_line = head->rows[data].line;
    husk_status status = assign_roles(head, data, pool, layout);
    if (status != HUSK_OK) hk_add_context("%s", head->path);
    return status;
}

husk_status hk_csv_find_layout(const hk_input *input, const char *label_name, hk_pool *pool,
                               hk_csv_layout *layout) {
    *layout = (hk_csv_layout){0};
    sample head = {.path = input->path, .label_name = label_name && *label_name ? label_name : NULL};
    hk_csv_cursor cursor = {.input = input, .end = input->size};
    husk_status status = read_sample(&cursor, pool, &head);
    hk_csv_cursor_free(&cursor);
    return status == HUSK_OK ? study_sample(&head, pool, layout) : status;
}

hk_column_chars hk_csv_column_text(const hk_csv_layout *layout, int column) {
    hk_span rest = layout->header, name = {0};
    for (int i = 0; i <= column; i++) {
        if (!hk_csv_next_cell(&rest, layout->delimiter, &name)) name = (hk_span){0};
    }
    hk_column_chars text;
    if (name.length > 0)
        snprintf(text.chars, sizeof text.chars, "column %d (%.*s)", column + 1, HK_SPAN_ARGS(name));
    else
        snprintf(text.chars, sizeof text.chars, "column %d", column + 1);
    return text;
}
