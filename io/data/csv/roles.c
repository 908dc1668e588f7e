/* Which column holds the labels, and which ones are no data. */
#include "io/data/csv/file.h"
#include "io/table/cell.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MOST_CLASSES_IN_SAMPLE 12
#define LEAST_PIXELS (HK_MIN_FLAT_SIDE * HK_MIN_FLAT_SIDE)

husk_status hk_csv_find_named(const hk_csv_layout *layout, const char *name, int *found) {
    hk_text wanted = {0}, key = {0};
    int alike = 0, exact = 0;
    *found = HK_NO_COLUMN;
    husk_status status = hk_name_key(name, &wanted);
    for (int i = 0; layout->header && i < layout->width && status == HUSK_OK; i++) {
        status = hk_name_key(layout->header[i], &key);
        bool is_exact = strcmp(layout->header[i], name) == 0;
        if (status != HUSK_OK || strcmp(hk_text_chars(&key), hk_text_chars(&wanted)) != 0) continue;
        if (is_exact || exact == 0) *found = i;
        exact += is_exact;
        alike++;
    }
    hk_text_free(&wanted);
    hk_text_free(&key);
    HK_TRY(status);
    return (exact ? exact : alike) > 1 ? hk_fail(HUSK_ERR_FORMAT, "several columns are named \"%s\"", name)
                                       : HUSK_OK;
}

static int numbered_column(const hk_csv_layout *layout, const char *name) {
    double number;
    if (strcmp(name, "last") == 0) return layout->width - 1;
    bool is_number = hk_parse_double(name, strlen(name), '.', &number) && number == floor(number);
    return is_number && number >= 1 && number <= layout->width ? (int)number - 1 : HK_NO_COLUMN;
}

/* The column that an option means: by its name, its number from 1, or "last". */
static husk_status find_asked(const hk_csv_layout *layout, const char *name, int *found) {
    HK_TRY(hk_csv_find_named(layout, name, found));
    if (*found == HK_NO_COLUMN) *found = numbered_column(layout, name);
    if (*found != HK_NO_COLUMN) return HUSK_OK;
    if (!layout->header)
        return hk_fail(HUSK_ERR_ARGUMENT,
                       "has no header, so a column is a number from 1 to %d or \"last\", not \"%s\"",
                       layout->width, name);
    hk_text names = {0};
    for (int i = 0, listed = 0; i < layout->width; i++) hk_list_name(&names, &listed, layout->header[i]);
    hk_set_error(HUSK_ERR_ARGUMENT, "no column is named \"%s\"; the header has %s", name,
                 hk_text_chars(&names));
    hk_text_free(&names);
    return HUSK_ERR_ARGUMENT;
}

/* --- Columns that are no data ------------------------------------------------------------------------ */

static bool is_empty(const hk_csv_layout *layout, int column) {
    for (int i = 0; i < layout->sample_count; i++) {
        if (*layout->sample[i][column]) return false;
    }
    return !layout->header || !*layout->header[column];
}

static bool is_index_name(const char *name) {
    return !*name || hk_equal_ignoring_case(name, "id") || hk_equal_ignoring_case(name, "index") ||
           hk_equal_ignoring_case(name, "Unnamed: 0");
}

static void mark_margins_and_indices(hk_csv *csv) {
    const hk_csv_layout *layout = &csv->layout;
    bool leads = layout->header != NULL;
    for (int i = 0; i < layout->width; i++) {
        if (is_empty(layout, i)) {
            csv->roles[i] = HK_ROLE_EMPTY;
            continue;
        }
        leads = leads && is_index_name(layout->header[i]);
        if (leads) csv->roles[i] = HK_ROLE_INDEX;
    }
}

/* The whole list may be one name that has commas. A model's table names its own columns, so with one the
 * file need not have those that training ignored. */
static husk_status mark_ignored(hk_csv *csv, const char *list, bool may_be_absent) {
    int column;
    HK_TRY(hk_csv_find_named(&csv->layout, list, &column));
    const char *separators = column == HK_NO_COLUMN ? "," : "";
    hk_text name = {0};
    husk_status status = HUSK_OK;
    for (size_t length; *list && status == HUSK_OK; list += length + (list[length] != '\0')) {
        length = strcspn(list, separators);
        name.length = 0;
        status = hk_cell_append(&name, list, length);
        if (status != HUSK_OK || name.length == 0) continue;
        status = find_asked(&csv->layout, name.chars, &column);
        if (status == HUSK_OK) csv->roles[column] = HK_ROLE_IGNORED;
        if (status == HUSK_ERR_ARGUMENT && may_be_absent) status = HUSK_OK;
    }
    hk_text_free(&name);
    return status;
}

/* --- The labels -------------------------------------------------------------------------------------- */

/* What a column holds in the first rows. */
typedef struct glimpse {
    bool has_words, has_fractions;
    bool may_be_classes; /* a few values, which come again and again */
} glimpse;

static glimpse glimpse_of(const hk_csv_layout *layout, int column) {
    int words = 0, filled = 0, distinct = 0;
    bool has_fractions = false;
    for (int i = 0; i < layout->sample_count; i++) {
        const char *cell = layout->sample[i][column];
        double value;
        if (hk_cell_is_missing(cell)) continue;
        filled++;
        if (hk_cell_any_number(cell, &value))
            has_fractions |= value != floor(value);
        else
            words++;
        int same = 0;
        while (strcmp(layout->sample[same][column], cell) != 0) same++;
        distinct += same == i;
    }
    bool has_words = 2 * words > filled;
    int most = has_words ? filled / 2 : (int)hk_min(MOST_CLASSES_IN_SAMPLE, filled / 2);
    return (glimpse){has_words, has_fractions, !has_fractions && filled > 0 && distinct <= most};
}

typedef struct guess {
    int first, last, count; /* of the columns of values */
    int word, word_count;   /* the last of those that hold words */
    int pick;
} guess;

/* The labels are the first column. One of words takes its place if the first holds fractions. */
static guess first_guess(const hk_csv *csv) {
    guess g = {.first = HK_NO_COLUMN};
    for (int i = 0; i < csv->layout.width; i++) {
        if (csv->roles[i] != HK_ROLE_VALUE) continue;
        if (g.count++ == 0) g.first = i;
        g.last = i;
        if (!glimpse_of(&csv->layout, i).has_words) continue;
        g.word = i;
        g.word_count++;
    }
    bool gives_way = g.word_count == 1 && glimpse_of(&csv->layout, g.first).has_fractions;
    g.pick = gives_way ? g.word : g.first;
    return g;
}

/* Whether a column is about as likely to hold the labels as the one picked. */
static bool is_rival(const hk_csv *csv, const guess *g, int column) {
    const hk_csv_layout *layout = &csv->layout;
    if (column == g->pick || csv->roles[column] != HK_ROLE_VALUE) return false;
    glimpse own = glimpse_of(layout, column), picked = glimpse_of(layout, g->pick);
    if (layout->sample_count <= HK_FEW_ROWS) return own.has_words;
    bool at_edge = column == g->first || column == g->last;
    /* A row of pixels has its label first. */
    if (g->count > LEAST_PIXELS && !picked.has_fractions && !own.has_words) return false;
    if (at_edge && (!picked.may_be_classes || (g->pick != g->first && g->pick != g->last))) return true;
    if (picked.has_words && g->word_count == 1) return false;
    return own.may_be_classes && (own.has_words || layout->header || at_edge);
}

static void notice_label(const hk_csv *csv, int column) {
    hk_notice("%s: the labels are taken from %s; --label-column, or the option label_column, names another",
              csv->input.path, hk_csv_column_text(&csv->layout, column).chars);
}

static husk_status guess_label(const hk_csv *csv, int *found) {
    guess g = first_guess(csv);
    if (g.count == 0) return hk_fail(HUSK_ERR_FORMAT, "has no column of labels");
    hk_text rivals = {0};
    for (int i = 0; i < csv->layout.width; i++) {
        bool has_room = rivals.length < HK_MESSAGE_BYTES / 4 || i == g.last;
        if (has_room && is_rival(csv, &g, i))
            hk_text_printf(&rivals, " or in %s", hk_csv_column_text(&csv->layout, i).chars);
    }
    husk_status status = rivals.failed ? HUSK_ERR_MEMORY : HUSK_OK;
    if (rivals.length > 0)
        status =
            hk_fail(HUSK_ERR_FORMAT,
                    "the labels could be in %s%s; say which with --label-column (the option label_column)",
                    hk_csv_column_text(&csv->layout, g.pick).chars, rivals.chars);
    hk_text_free(&rivals);
    *found = g.pick;
    if (status == HUSK_OK && csv->layout.header) notice_label(csv, *found);
    return status;
}

/* The one column of the file that a model's table does not name, or HK_NO_COLUMN. */
static husk_status find_unnamed(const hk_csv *csv, const hk_table *table, int *found) {
    int width = csv->layout.width, spare = 0;
    int *sources = hk_alloc((size_t)table->column_count + width, sizeof *sources);
    if (!sources) return HUSK_ERR_MEMORY;
    int *is_used = sources + table->column_count;
    husk_status status = hk_table_find_by_name(table, width, csv->layout.header, sources);
    for (int i = 0; status == HUSK_OK && i < table->column_count; i++) is_used[sources[i]] = true;
    for (int i = 0; status == HUSK_OK && i < width; i++) {
        if (!is_used[i] && csv->roles[i] == HK_ROLE_VALUE) *found = spare++ == 0 ? i : HK_NO_COLUMN;
    }
    free(sources);
    return status;
}

/* The labels of a model's table: by their name where the file has names, and otherwise by their place. */
static husk_status find_stored_label(const hk_csv *csv, const hk_model_info *schema, int *found) {
    const hk_table *table = schema->table;
    if (table->named && csv->layout.header)
        return schema->label_column ? find_asked(&csv->layout, schema->label_column, found)
                                    : find_unnamed(csv, table, found);
    for (int i = 0, position = 0; i < csv->layout.width; i++) {
        bool counts = csv->roles[i] == HK_ROLE_VALUE || csv->roles[i] == HK_ROLE_IGNORED;
        if (counts && position++ == table->label_position) *found = i;
    }
    return HUSK_OK;
}

static husk_status find_label(const hk_csv *csv, const husk_dataset_opts *opts, const hk_model_info *schema,
                              int *found) {
    *found = HK_NO_COLUMN;
    if (opts->label_column) return find_asked(&csv->layout, opts->label_column, found);
    if (schema->table) HK_TRY(find_stored_label(csv, schema, found));
    for (int i = 0; *found == HK_NO_COLUMN && hk_csv_label_names[i]; i++) {
        HK_TRY(hk_csv_find_named(&csv->layout, hk_csv_label_names[i], found));
        if (*found != HK_NO_COLUMN && csv->roles[*found] == HK_ROLE_IGNORED) *found = HK_NO_COLUMN;
        /* In the midst of the others, a column of that name may well be something else. */
        if (*found > 0 && *found < csv->layout.width - 1 && csv->roles[*found - 1] == HK_ROLE_VALUE)
            notice_label(csv, *found);
    }
    return *found == HK_NO_COLUMN ? guess_label(csv, found) : HUSK_OK;
}

/* Rows to predict that go by position may still have their labels among them. */
static bool has_spare_column(const hk_csv *csv, const hk_table *table, const husk_graph *model) {
    if (table && table->named && csv->layout.header) return false;
    int64_t values = 0;
    for (int i = 0; i < csv->layout.width; i++)
        values += csv->roles[i] == HK_ROLE_VALUE || csv->roles[i] == HK_ROLE_IGNORED;
    return values == 1 + (table ? table->source_count : husk_shape_count(hk_model_sample_shape(model)));
}

husk_status hk_csv_assign_roles(hk_csv *csv, const husk_dataset_opts *opts, const hk_model_info *schema) {
    csv->roles = hk_pool_alloc(&csv->pool, (size_t)csv->layout.width, 1);
    if (!csv->roles) return HUSK_ERR_MEMORY;
    csv->label_column = HK_NO_COLUMN;
    mark_margins_and_indices(csv);
    if (opts->ignore_columns) HK_TRY(mark_ignored(csv, opts->ignore_columns, schema->table != NULL));
    if (opts->unlabelled && !has_spare_column(csv, schema->table, opts->model)) return HUSK_OK;

    int label;
    HK_TRY(find_label(csv, opts, schema, &label));
    if (csv->roles[label] == HK_ROLE_IGNORED)
        return hk_fail(HUSK_ERR_ARGUMENT, "%s holds the labels, and cannot be ignored",
                       hk_csv_column_text(&csv->layout, label).chars);
    csv->roles[label] = HK_ROLE_LABEL;
    if (!opts->unlabelled) csv->label_column = label;
    return HUSK_OK;
}
