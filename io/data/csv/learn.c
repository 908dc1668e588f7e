/* What the training rows decide about a table: its categories, and how it treats missing cells. */
#include "io/data/csv/file.h"
#include "io/table/cell.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct column_sums {
    double sum;
    int64_t count;
    hk_names words;
} column_sums;

typedef struct learner {
    hk_csv *csv;
    const bool *held_out;
    column_sums *sums;
    hk_text key;
} learner;

static husk_status learn_row(void *user, int64_t row, const hk_csv_cursor *record) {
    learner *self = user;
    hk_table *table = self->csv->table;
    for (int i = 0; i < table->column_count && !(self->held_out && self->held_out[row]); i++) {
        const char *cell = record->cells[self->csv->format.sources[i]];
        double value = hk_cell_is_missing(cell) ? NAN : 0;
        if (table->columns[i].kind != HK_COLUMN_CATEGORY) {
            HK_TRY(hk_table_value(table, &self->csv->format, i, record->cells, &value));
        } else if (!isnan(value)) {
            HK_TRY(hk_name_key(cell, &self->key));
            HK_TRY(hk_names_add(&self->sums[i].words, cell, hk_text_chars(&self->key), NULL));
        }
        table->columns[i].flags_missing |= isnan(value);
        self->sums[i].sum += isnan(value) ? 0 : value;
        self->sums[i].count += !isnan(value);
    }
    return HUSK_OK;
}

/* The same for rows that are all numbers, and already parsed. */
static void learn_parsed(learner *self) {
    const float *values = self->csv->parsed;
    int width = self->csv->table->column_count;
    for (int64_t row = 0; row < self->csv->row_count; row++, values += width) {
        for (int i = 0; i < width && !(self->held_out && self->held_out[row]); i++) {
            self->sums[i].sum += values[i];
            self->sums[i].count++;
        }
    }
}

static int by_key(const void *a, const void *b) {
    return strcmp(((const hk_name *)a)->key, ((const hk_name *)b)->key);
}

static int by_uses(const void *a, const void *b) {
    int64_t first = ((const hk_name *)a)->uses, second = ((const hk_name *)b)->uses;
    return first != second ? (first < second) - (first > second) : by_key(a, b);
}

/* Keeps the most common words, in an order that does not depend on that of the rows. */
static husk_status choose_categories(const hk_csv *csv, int column, hk_names *words) {
    if (words->count == 0) return HUSK_OK;
    size_t kept = (size_t)hk_min(words->count, HK_MAX_CATEGORIES);
    qsort(words->items, (size_t)words->count, sizeof *words->items, by_uses);
    qsort(words->items, kept, sizeof *words->items, by_key);
    if (words->count > HK_MAX_CATEGORIES)
        hk_notice("%s: of the %d categories in %s, the %d most common are kept", csv->input.path,
                  words->count, hk_csv_column_text(&csv->layout, csv->format.sources[column]).chars,
                  HK_MAX_CATEGORIES);
    for (size_t i = 0; i < kept; i++)
        HK_TRY(hk_column_add_category(&csv->table->columns[column], words->items[i].text));
    return HUSK_OK;
}

husk_status hk_csv_learn(hk_csv *csv, const bool *held_out) {
    hk_table *table = csv->table;
    learner self = {csv, held_out, hk_alloc((size_t)table->column_count, sizeof *self.sums), {0}};
    if (!self.sums) return HUSK_ERR_MEMORY;
    if (csv->parsed) learn_parsed(&self);
    husk_status status = csv->parsed ? HUSK_OK : hk_csv_visit_rows(csv, 0, csv->row_count, learn_row, &self);
    for (int i = 0; i < table->column_count; i++) {
        column_sums *sums = &self.sums[i];
        table->columns[i].fill = sums->count > 0 ? (float)(sums->sum / (double)sums->count) : 0;
        if (status == HUSK_OK) status = choose_categories(csv, i, &sums->words);
        hk_names_free(&sums->words);
    }
    free(self.sums);
    hk_text_free(&self.key);
    return status;
}
