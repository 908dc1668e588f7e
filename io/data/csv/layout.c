#include "io/data/csv/layout.h"

#include "io/table/cell.h"
#include "io/table/table.h"

#include <string.h>

#define SAMPLE_BYTES ((size_t)1 << 20)
#define MIN_SAMPLE_ROWS 8
#define MOST_TITLE_ROWS 10 /* above a table without numbers */
#define SURE_SEQUENCE 16   /* no row of data counts 0, 1, 2, ... this far */
#define SHOWN_CHARS 60
#define NONE (-1)

const char *const hk_csv_label_names[] = {"label", "labels", "class", "target", NULL};

typedef struct row {
    const char **cells;
    int cell_count;
    char shown[SHOWN_CHARS + 1];
    uint64_t offset;
    int64_t line;
    bool is_comment;            /* NumPy writes its header as one */
    int width;                  /* up to the last cell that is not empty */
    int numbers, words, absent; /* dates count as numbers, and `absent` are spelled out, such as "NA" */
    int misfits;                /* words in columns of numbers */
    bool counts_up;             /* its numbers are 0, 1, 2, ... */
    bool has_fractions, has_known_name;
} row;

typedef struct sample {
    const hk_input *input;
    const char *known_name;
    bool quiet;
    hk_pool *pool;
    row rows[HK_CSV_SAMPLE_ROWS];
    int count;
    bool has_numbers; /* a fair share of the rows do */
} sample;

static bool is_value(const char *cell) {
    double value;
    return hk_cell_any_number(cell, &value) || hk_cell_is_date(cell);
}

static bool is_known_name(const sample *head, const char *cell) {
    for (int i = 0; hk_csv_label_names[i]; i++) {
        if (hk_equal_ignoring_case(cell, hk_csv_label_names[i])) return true;
    }
    return head->known_name && hk_equal_ignoring_case(cell, head->known_name);
}

static void count_cells(const sample *head, row *self) {
    self->counts_up = true;
    for (int i = 0; i < self->cell_count; i++) {
        const char *cell = self->cells[i];
        if (!*cell) continue;
        self->width = i + 1;
        double value = NONE;
        if (hk_cell_any_number(cell, &value) || hk_cell_is_date(cell)) {
            bool fraction = strpbrk(cell, ".,") != NULL;
            self->has_fractions |= fraction;
            self->counts_up &= value == self->numbers++ && !fraction;
        } else if (hk_cell_is_missing(cell)) {
            self->absent++;
        } else {
            self->words++;
            self->has_known_name |= is_known_name(head, cell);
        }
    }
}

static husk_status add_row(sample *head, const hk_csv_cursor *cursor) {
    row *self = &head->rows[head->count++];
    *self = (row){.cells = hk_pool_alloc(head->pool, (size_t)cursor->cell_count, sizeof(char *)),
                  .cell_count = cursor->cell_count,
                  .offset = cursor->record_offset,
                  .line = cursor->line,
                  .is_comment = cursor->is_comment};
    const char *text = hk_pool_copy(head->pool, cursor->text.chars, cursor->text.length, 1);
    if (!self->cells || !text) return HUSK_ERR_MEMORY;
    for (int i = 0; i < self->cell_count; i++)
        self->cells[i] = text + (cursor->cells[i] - cursor->text.chars);
    memcpy(self->shown, cursor->raw, (size_t)hk_min((int64_t)cursor->raw_length, SHOWN_CHARS));
    count_cells(head, self);
    return HUSK_OK;
}

/* A damaged record ends the sample. If the delimiter is the right one, reading the rows reports it. */
static husk_status read_sample(sample *head, char delimiter) {
    hk_csv_cursor cursor = {.input = head->input, .delimiter = delimiter, .end = head->input->size};
    husk_status status = HUSK_OK;
    for (head->count = 0; status == HUSK_OK && head->count < HK_CSV_SAMPLE_ROWS &&
                          (cursor.offset < SAMPLE_BYTES || head->count < MIN_SAMPLE_ROWS);) {
        status = hk_csv_next_record(&cursor);
        if (status != HUSK_OK || cursor.cell_count == 0) break;
        status = add_row(head, &cursor);
    }
    hk_csv_cursor_free(&cursor);
    int with_numbers = 0;
    for (int i = 0; i < head->count; i++) with_numbers += head->rows[i].numbers > 0;
    head->has_numbers = 4 * with_numbers >= head->count;
    return status == HUSK_ERR_FORMAT && head->count > 0 ? HUSK_OK : status;
}

/* --- The delimiter ----------------------------------------------------------------------------------- */

/* Counts the cells that look whole: numbers, and words that hold no other delimiter. Blanks also part the
 * words of a sentence, so between blanks only numbers count, and for half. */
static int64_t score_of(const sample *head, char delimiter) {
    int64_t score = 0;
    for (const row *each = head->rows; each < head->rows + head->count; each++) {
        if (each->width < 2) continue;
        score += delimiter == ' ' ? each->numbers : 2 * each->numbers;
        for (int i = 0; delimiter != ' ' && i < each->width; i++)
            score += *each->cells[i] && !strpbrk(each->cells[i], ";|,") && !is_value(each->cells[i]) ? 2 : 0;
    }
    return score;
}

/* Of equal ones the comma comes late, since it may be the decimal mark. */
static husk_status choose_delimiter(const sample *head, char *best) {
    static const char delimiters[] = {'\t', ';', '|', ',', ' '};
    int64_t best_score = 0;
    *best = ',';
    for (int i = 0; i < HK_COUNT(delimiters); i++) {
        hk_pool pool = {0};
        sample trial = {.input = head->input, .pool = &pool};
        husk_status status = read_sample(&trial, delimiters[i]);
        int64_t score = status == HUSK_OK ? score_of(&trial, delimiters[i]) : 0;
        hk_pool_free(&pool);
        if (status != HUSK_ERR_FORMAT) HK_TRY(status);
        if (score <= best_score) continue;
        *best = delimiters[i];
        best_score = score;
    }
    return HUSK_OK;
}

/* --- The header -------------------------------------------------------------------------------------- */

static bool may_be_data(const sample *head, const row *self) {
    return !self->is_comment && (self->numbers > 0 || !head->has_numbers);
}

/* A row of the most common width among the data; of two, the wider. */
static const row *typical_row(const sample *head) {
    const row *best = head->rows;
    int best_votes = 0;
    for (const row *each = head->rows; each < head->rows + head->count; each++) {
        int votes = 0;
        for (int k = 0; k < head->count; k++)
            votes += head->rows[k].width == each->width && may_be_data(head, &head->rows[k]);
        if (votes < best_votes || (votes == best_votes && each->width < best->width)) continue;
        best = each;
        best_votes = votes;
    }
    return best;
}

static const char *cell_at(const row *self, int column) {
    return column < self->cell_count ? self->cells[column] : "";
}

/* A column counts as one of numbers by its lower half, where no title can be. */
static void count_misfits(sample *head, int width) {
    for (int column = 0; column < width; column++) {
        int balance = 0;
        for (int i = head->count / 2; i < head->count; i++) {
            const char *cell = cell_at(&head->rows[i], column);
            balance += is_value(cell) ? 1 : hk_cell_is_missing(cell) ? 0 : -3;
        }
        for (int i = 0; balance > 0 && i < head->count / 2; i++) {
            const char *cell = cell_at(&head->rows[i], column);
            head->rows[i].misfits += !is_value(cell) && !hk_cell_is_missing(cell);
        }
    }
}

/* Whether most of a row's words come again further down in their columns, as categories do. */
static bool recurs(const sample *head, const row *self) {
    int recurring = 0;
    for (int column = 0; column < self->width; column++) {
        const row *below = self + 1, *end = head->rows + head->count;
        while (below < end && strcmp(cell_at(below, column), self->cells[column]) != 0) below++;
        recurring += below < end && *self->cells[column];
    }
    return 2 * recurring >= self->words;
}

static bool is_header(const sample *head, const row *self, int width) {
    const row *next = self + 1 < head->rows + head->count ? self + 1 : NULL;
    if (self->is_comment && self->width != width) return false;
    if (self->width < width || self->words + self->numbers < hk_min(width, 2)) return false;
    if (self->has_known_name) return true;
    if (self->numbers == 0)
        return self->absent == 0 && (self->misfits > 0 || head->has_numbers || !recurs(head, self));
    if (self->misfits > 1 || (self->words > 1 && next && next->words < 2 && self->words > self->numbers))
        return true;
    /* pandas names columns 0, 1, 2, ... where they have no other names. */
    return self->counts_up && self->numbers >= 3 && next &&
           (self->numbers >= SURE_SEQUENCE || next->has_fractions || next->words != self->words);
}

/* Of several rows that could be the header, such as a title with commas and a row of units. */
static int header_rank(const row *self, int width) {
    return 4 * (self->width == width) + 2 * self->has_known_name + !self->is_comment;
}

static int find_header(const sample *head, int width) {
    int header = NONE;
    for (int i = 0; i < (head->has_numbers ? head->count : hk_min(head->count, MOST_TITLE_ROWS)); i++) {
        const row *each = &head->rows[i];
        bool heads = is_header(head, each, width);
        if (heads && (header == NONE || header_rank(each, width) > header_rank(&head->rows[header], width)))
            header = i;
        if (each->width >= width && may_be_data(head, each) && (!heads || !head->has_numbers)) break;
    }
    return header;
}

/* In a row of units, a dash is for a column that has none. */
static int dashes_in(const row *self) {
    int dashes = 0;
    for (int i = 0; i < self->width; i++) dashes += strcmp(self->cells[i], "-") == 0;
    return dashes;
}

/* Rows above the header are a title. Below it, only a comment or a row of units is passed over: a short row
 * of numbers is damaged data. */
static bool precedes_data(const sample *head, const row *self, int header, int width) {
    if (self->is_comment) return true;
    if (self->numbers > 0) return false;
    if (header != NONE)
        return self->words > 0 ? self->misfits > 0 && self->words + dashes_in(self) > 1
                               : self->absent > 0 && dashes_in(self) == self->absent;
    return self->absent == 0 && (head->has_numbers || self->width < width);
}

static husk_status find_data(const sample *head, int header, int width, int *data) {
    const char *path = head->input->path;
    const row *rows = head->rows;
    for (*data = header + 1; *data < head->count && precedes_data(head, &rows[*data], header, width);)
        ++*data;
    if (*data == head->count) return hk_fail(HUSK_ERR_FORMAT, "%s: has no rows of numbers or words", path);
    const row *above = *data > 0 ? &rows[*data - 1] : NULL;
    if (header == NONE && above && !above->is_comment && above->words >= 2 && 2 * above->words > width)
        return hk_fail(HUSK_ERR_FORMAT, "%s: line %lld: the header has %d columns, but the rows have %d",
                       path, (long long)above->line, above->width, width);
    for (int i = 0; i < *data && !head->quiet; i++) {
        if (i != header || rows[i].words == 0)
            hk_notice("%s: line %lld is taken for a %s: %s", path, (long long)rows[i].line,
                      i == header ? "header" : "title", rows[i].shown);
    }
    return HUSK_OK;
}

static husk_status study_sample(sample *head, hk_csv_layout *layout) {
    const row *typical = typical_row(head);
    if (typical->width > HK_MAX_COLUMNS)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "%s: has more than %d columns", head->input->path,
                       HK_MAX_COLUMNS);
    count_misfits(head, typical->width);
    int header = find_header(head, typical->width), data;
    HK_TRY(find_data(head, header, typical->width, &data));
    layout->width = header != NONE ? head->rows[header].width : typical->width;
    /* The last cells of the typical row may be missing ones. */
    for (int i = data; header == NONE && i < head->count; i++) {
        if (head->rows[i].cell_count == typical->cell_count)
            layout->width = (int)hk_max(layout->width, head->rows[i].width);
    }
    if (header != NONE) layout->header = head->rows[header].cells;
    layout->numeric_header = header != NONE && head->rows[header].words == 0;
    layout->data_offset = head->rows[data].offset;
    layout->data_line = head->rows[data].line;
    for (int i = data; i < head->count; i++) {
        if (head->rows[i].cell_count >= layout->width && !head->rows[i].is_comment)
            layout->sample[layout->sample_count++] = head->rows[i].cells;
    }
    return HUSK_OK;
}

husk_status hk_csv_find_layout(const hk_input *input, const char *known_name, bool quiet, hk_pool *pool,
                               hk_csv_layout *layout) {
    *layout = (hk_csv_layout){0};
    sample head = {.input = input, .known_name = known_name, .quiet = quiet, .pool = pool};
    HK_TRY(choose_delimiter(&head, &layout->delimiter));
    HK_TRY(read_sample(&head, layout->delimiter));
    return head.count > 0 ? study_sample(&head, layout)
                          : hk_fail(HUSK_ERR_FORMAT, "%s: is empty", input->path);
}

hk_column_chars hk_csv_column_text(const hk_csv_layout *layout, int column) {
    hk_column_chars text;
    if (layout->header && *layout->header[column])
        snprintf(text.chars, sizeof text.chars, "column %d (%.60s)", column + 1, layout->header[column]);
    else
        snprintf(text.chars, sizeof text.chars, "column %d", column + 1);
    return text;
}
