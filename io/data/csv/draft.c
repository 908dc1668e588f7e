/* Judging a survey: what kind each column is, and how the file writes its numbers and dates. */
#include "io/data/csv/file.h"

#include <math.h>
#include <string.h>

#define FEW_VALUES 12
#define FEW_WORDS 3
#define STRAY_SHARE 20 /* words in under a twentieth of the cells, among numbers, are slips */
#define MANY_CLASSES 100
#define DENSE_SHARE 0.9

/* --- Kinds ------------------------------------------------------------------------------------------- */

static bool is_mostly_distinct(const hk_csv_tally *tally, int64_t cells, double share) {
    return (double)tally->distinct.count > share * (double)hk_min(cells, HK_MOST_DISTINCT / share - 1);
}

static bool is_identifier(const hk_csv *csv, const hk_csv_tally *tally) {
    if (tally->first_fraction[0] || csv->row_count <= HK_FEW_ROWS) return false;
    if (tally->counts_numbers && is_mostly_distinct(tally, tally->numbers, 0.9)) return true;
    /* With few other columns, it may be the time in a series. */
    return tally->counts_up && tally->numbers == csv->row_count && csv->layout.width > 4;
}

/* Gives a column its kind, or the reason to leave it out. A slip among numbers leaves it a column of numbers,
 * so that reading it names the line. */
static const char *judge_column(const hk_csv *csv, int place, hk_column *column) {
    const hk_csv_tally *tally = &csv->tallies[place];
    int64_t values = hk_max(tally->numbers, tally->dates), distinct = (int64_t)tally->distinct.count;
    int64_t others = tally->words + hk_min(tally->numbers, tally->dates);
    if (csv->roles[place] == HK_ROLE_INDEX) return "it numbers the rows";
    if (values + others == 0) return "it is empty";
    if (is_identifier(csv, tally)) return "it identifies the rows";
    column->kind = tally->dates > tally->numbers ? HK_COLUMN_DATE : HK_COLUMN_NUMBER;
    column->has_times = tally->has_times;
    if (others == 0) return NULL;

    bool words_recur = tally->words >= 2 * distinct && distinct > 0;
    bool few_values = tally->dates == 0 && __builtin_popcountll(tally->variety) <= FEW_VALUES;
    if (!few_values && words_recur && distinct <= FEW_WORDS) {
        column->words_are_missing = true;
        return NULL;
    }
    bool is_slip = others < values && others <= hk_max((values + others) / STRAY_SHARE, 1);
    if (is_slip && !(few_values && words_recur)) return NULL;
    column->kind = HK_COLUMN_CATEGORY;
    bool is_text = distinct > FEW_VALUES / 2 && is_mostly_distinct(tally, tally->words, 0.5);
    return is_text ? "it holds free text or names" : NULL;
}

/* Whether a column counts where columns go by position. */
static bool has_position(const hk_csv *csv, int place) {
    return csv->roles[place] == HK_ROLE_VALUE || csv->roles[place] == HK_ROLE_IGNORED;
}

static husk_status draft_columns(const hk_csv *csv, hk_table *table) {
    const hk_csv_layout *layout = &csv->layout;
    table->named = layout->header && layout->width <= HK_MAX_NAMED_COLUMNS;
    table->column_count = table->source_count = 0;
    for (int i = 0; i < layout->width; i++) {
        hk_column column = {.name = "", .position = table->source_count, .fill = NAN};
        if (i == csv->label_column) table->label_position = table->source_count;
        table->source_count += has_position(csv, i);
        if (csv->roles[i] != HK_ROLE_VALUE && csv->roles[i] != HK_ROLE_INDEX) continue;
        const char *reason = judge_column(csv, i, &column);
        if (reason) {
            hk_notice("%s: %s is left out, as %s", csv->input.path, hk_csv_column_text(layout, i).chars,
                      reason);
            continue;
        }
        if (column.words_are_missing)
            hk_notice("%s: in %s, %lld cells with words such as \"%s\" count as missing", csv->input.path,
                      hk_csv_column_text(layout, i).chars, (long long)csv->tallies[i].words,
                      csv->tallies[i].first_word->text);
        if (table->named && !(column.name = hk_pool_strdup(&table->pool, layout->header[i])))
            return HUSK_ERR_MEMORY;
        table->columns[table->column_count++] = column;
    }
    return table->column_count > 0
               ? HUSK_OK
               : hk_fail(HUSK_ERR_FORMAT, "needs a column of labels and at least one of values");
}

hk_table *hk_csv_draft_table(const hk_csv *csv, const husk_dataset_opts *opts) {
    hk_table *table = hk_table_new(csv->layout.width);
    if (table && draft_columns(csv, table) != HUSK_OK) {
        hk_table_release(table);
        return NULL;
    }
    if (table) table->decimal_mark = opts->decimal_mark;
    return table;
}

hk_table *hk_csv_plain_table(const hk_csv *csv) {
    int count = 0;
    for (int i = 0; i < csv->layout.width; i++) count += has_position(csv, i);
    return hk_table_new(count);
}

bool hk_csv_suggests_regression(const hk_csv *csv) {
    const hk_csv_tally *labels = &csv->tallies[csv->label_column];
    if (labels->words + labels->dates > hk_max(labels->numbers / STRAY_SHARE, 1) || labels->counts_up)
        return false;
    if (labels->first_fraction[csv->format.mark == ',']) return true;
    /* Prices and counts are whole numbers too. Many classes are numbered from 0 or 1, and either leave no
     * gaps or have many rows each. */
    int64_t distinct = (int64_t)labels->distinct.count;
    double span = labels->largest - labels->smallest + 1;
    bool are_numbered =
        labels->smallest >= 0 && labels->smallest <= 1 && (double)distinct > DENSE_SHARE * span;
    bool are_thin = span > (double)distinct && (5 * distinct > labels->numbers || distinct > MANY_CLASSES);
    return distinct > HK_FEW_ROWS && (!are_numbered || are_thin);
}

/* --- The format -------------------------------------------------------------------------------------- */

static husk_status find_sources(hk_csv *csv) {
    const hk_csv_layout *layout = &csv->layout;
    const char **names = hk_pool_alloc(&csv->pool, (size_t)layout->width, sizeof *names);
    int *places = hk_pool_alloc(&csv->pool, (size_t)layout->width, sizeof *places), count = 0;
    if (!names || !places) return HUSK_ERR_MEMORY;
    for (int i = 0; i < layout->width; i++) {
        if (has_position(csv, i)) places[count++] = i;
        if (layout->header && csv->roles[i] != HK_ROLE_LABEL && csv->roles[i] != HK_ROLE_EMPTY)
            names[i] = layout->header[i];
    }
    if (layout->header && csv->table->named && !csv->learns)
        HK_TRY(hk_table_find_by_name(csv->table, layout->width, names, csv->format.sources));
    else
        HK_TRY(hk_table_find_by_position(csv->table, count, places, csv->format.sources));
    for (int i = 0; i < csv->table->column_count; i++) {
        if (csv->roles[csv->format.sources[i]] == HK_ROLE_IGNORED)
            return hk_fail(HUSK_ERR_ARGUMENT, "the model reads %s, so it cannot be ignored",
                           hk_csv_column_text(layout, csv->format.sources[i]).chars);
    }
    return HUSK_OK;
}

static void keep_earlier(const hk_csv_clue **kept, const hk_csv_clue *clue) {
    if (clue && (!*kept || clue->line < (*kept)->line)) *kept = clue;
}

static void add_readings(hk_csv_readings *all, const hk_csv_readings *more) {
    for (int i = 0; i < 2; i++) keep_earlier(&all->only[i], more->only[i]);
    keep_earlier(&all->doubt, more->doubt);
}

/* The way of reading that the earliest telling cell shows, 0 or 1, unless one is `given`; -1 without either.
 */
static husk_status settle(const hk_csv *csv, const hk_csv_readings *readings, const char *const ways[2],
                          int given, int *way) {
    const hk_csv_clue *const *only = readings->only;
    *way = given >= 0           ? given
           : only[0] && only[1] ? only[1]->line < only[0]->line
           : only[0]            ? 0
           : only[1]            ? 1
                                : -1;
    const hk_csv_clue *against = *way >= 0 ? only[!*way] : NULL;
    if (!against) return HUSK_OK;
    char source[40] = "that was asked for";
    if (given < 0) snprintf(source, sizeof source, "on line %lld", (long long)only[*way]->line);
    return hk_fail(HUSK_ERR_FORMAT, "line %lld, %s: \"%s\" does not go with the %s %s",
                   (long long)against->line, hk_csv_column_text(&csv->layout, against->column).chars,
                   against->text, ways[*way], source);
}

/* A file has one decimal mark. Where only numbers such as 1.234 could tell, it is the one that is usual with
 * the delimiter, provided that those numbers have it. */
static husk_status find_mark(hk_csv *csv, char given) {
    hk_csv_readings all = {0};
    for (int i = 0; i < csv->table->column_count; i++) {
        if (csv->table->columns[i].kind == HK_COLUMN_NUMBER)
            add_readings(&all, &csv->tallies[csv->format.sources[i]].marks);
    }
    const hk_csv_tally *labels = csv->label_column != HK_NO_COLUMN ? &csv->tallies[csv->label_column] : NULL;
    if (labels && labels->numbers > labels->words) add_readings(&all, &labels->marks);
    int way;
    HK_TRY(settle(csv, &all, (const char *[]){"decimal point", "decimal comma"}, given ? given == ',' : -1,
                  &way));
    char usual = csv->layout.delimiter == ';' ? ',' : '.';
    csv->format.mark = way >= 0 ? ".,"[way] : csv->table->decimal_mark ? csv->table->decimal_mark : usual;
    if (way >= 0 || csv->table->decimal_mark || !all.doubt || strchr(all.doubt->text, usual)) return HUSK_OK;
    return hk_fail(HUSK_ERR_FORMAT,
                   "line %lld: %s may have a decimal mark or a thousands mark; say which with --decimal-mark "
                   "(the option decimal_mark)",
                   (long long)all.doubt->line, all.doubt->text);
}

/* All dates of a file have one order. Where it does not show, it is that of the training data. */
static husk_status find_date_order(hk_csv *csv, husk_date_order given) {
    hk_table *table = csv->table;
    hk_csv_readings all = {0};
    for (int i = 0; i < table->column_count; i++) {
        if (table->columns[i].kind == HK_COLUMN_DATE)
            add_readings(&all, &csv->tallies[csv->format.sources[i]].orders);
    }
    int way;
    HK_TRY(settle(csv, &all, (const char *[]){"day before the month", "month before the day"}, (int)given - 1,
                  &way));
    if (csv->learns) table->date_order = (husk_date_order)(way + 1);
    csv->format.date_order = way >= 0 ? (husk_date_order)(way + 1) : table->date_order;
    if (csv->format.date_order || !all.doubt) return HUSK_OK;
    return hk_fail(
        HUSK_ERR_FORMAT,
        "line %lld: %s may have its day or its month first; say which with --date-order (the option "
        "date_order)",
        (long long)all.doubt->line, all.doubt->text);
}

husk_status hk_csv_find_format(hk_csv *csv, const husk_dataset_opts *opts) {
    csv->format.sources = hk_pool_alloc(&csv->pool, (size_t)csv->table->column_count, sizeof(int));
    if (!csv->format.sources) return HUSK_ERR_MEMORY;
    HK_TRY(find_sources(csv));
    HK_TRY(find_mark(csv, opts->decimal_mark));
    return find_date_order(csv, opts->date_order);
}
