#include "io/table/table.h"

#include "io/file.h"
#include "io/table/cell.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define NOWHERE (-1)

static const struct {
    const char *name;
    double days;
} cycles[] = {{"year", 365.2425}, {"week", 7}, {"day", 1}};

hk_table *hk_table_new(int column_count) {
    hk_table *table = hk_alloc(1, sizeof *table);
    if (!table) return NULL;
    atomic_init(&table->references, 1);
    table->columns = hk_pool_alloc(&table->pool, (size_t)column_count, sizeof *table->columns);
    if (!table->columns) {
        hk_table_release(table);
        return NULL;
    }
    table->column_count = table->source_count = column_count;
    for (int i = 0; i < column_count; i++)
        table->columns[i] = (hk_column){.name = "", .position = i, .fill = NAN};
    table->label_position = NOWHERE;
    return table;
}

hk_table *hk_table_retain(hk_table *table) {
    if (table) atomic_fetch_add(&table->references, 1);
    return table;
}

void hk_table_release(hk_table *table) {
    if (!table || atomic_fetch_sub(&table->references, 1) != 1) return;
    for (int i = 0; i < table->column_count; i++) hk_names_free(&table->columns[i].categories);
    hk_pool_free(&table->pool);
    free(table);
}

/* --- Features ---------------------------------------------------------------------------------------- */

husk_status hk_column_add_category(hk_column *column, const char *name) {
    hk_text key = {0};
    husk_status status = hk_name_key(name, &key);
    if (status == HUSK_OK) status = hk_names_add(&column->categories, name, hk_text_chars(&key), NULL);
    hk_text_free(&key);
    return status;
}

static int cycle_count(const hk_column *column) {
    return column->kind == HK_COLUMN_DATE ? HK_COUNT(cycles) - !column->has_times : 0;
}

int hk_column_feature_count(const hk_column *column) {
    int own = column->kind == HK_COLUMN_CATEGORY ? column->categories.count : 1 + 2 * cycle_count(column);
    return own + column->flags_missing;
}

int64_t hk_table_feature_count(const hk_table *table) {
    int64_t count = 0;
    for (int i = 0; i < table->column_count; i++) count += hk_column_feature_count(&table->columns[i]);
    return count;
}

bool hk_feature_is_bounded(const hk_column *column, int feature) {
    return column->kind == HK_COLUMN_CATEGORY || feature > 0;
}

typedef struct title {
    char chars[80];
} title;

static title title_of(const hk_table *table, int column) {
    title text;
    if (table->named)
        snprintf(text.chars, sizeof text.chars, "the column \"%.60s\"", table->columns[column].name);
    else
        snprintf(text.chars, sizeof text.chars, "value %d", table->columns[column].position + 1);
    return text;
}

void hk_append_feature_name(hk_text *text, const hk_table *table, int column, int feature) {
    const hk_column *own = &table->columns[column];
    hk_text_printf(text, "%s", table->named ? own->name : title_of(table, column).chars);
    if (own->flags_missing && feature == hk_column_feature_count(own) - 1)
        hk_text_printf(text, " is missing");
    else if (own->kind == HK_COLUMN_CATEGORY)
        hk_text_printf(text, "=%s", own->categories.items[feature].text);
    else if (feature > 0)
        hk_text_printf(text, ": %s of the %s", feature % 2 ? "sine" : "cosine",
                       cycles[(feature - 1) / 2].name);
}

bool hk_table_is_plain(const hk_table *table) {
    for (int i = 0; i < table->column_count; i++) {
        if (table->columns[i].kind != HK_COLUMN_NUMBER || table->columns[i].flags_missing) return false;
    }
    return table->column_count == table->source_count;
}

uint64_t hk_table_hash(const hk_table *table) {
    uint64_t hash = HK_HASH_START;
    for (const hk_column *each = table->columns; each < table->columns + table->column_count; each++) {
        const double fields[] = {each->position,          each->kind, each->flags_missing,
                                 each->words_are_missing, each->fill, each->has_times};
        hash = hk_hash(hk_hash(hash, fields, sizeof fields), each->name, strlen(each->name) + 1);
        for (int i = 0; i < each->categories.count; i++)
            hash = hk_hash(hash, each->categories.items[i].key, strlen(each->categories.items[i].key) + 1);
    }
    return hash;
}

/* --- Finding the columns ----------------------------------------------------------------------------- */

typedef struct pairing {
    const hk_table *table;
    int count;
    const char *const *names;
    int *sources;
    bool *taken;
    int *next;  /* by given column: the next one of that name */
    int *first; /* by name: the first given column that is still free */
    hk_names given;
    hk_text key;
} pairing;

static husk_status set_key(pairing *p, const char *name, bool exactly) {
    if (!exactly) return hk_name_key(name, &p->key);
    p->key.length = 0;
    hk_text_append(&p->key, name, strlen(name));
    return p->key.failed ? HUSK_ERR_MEMORY : HUSK_OK;
}

/* Columns of one name pair up in their order. */
static husk_status pair_columns(pairing *p, bool exactly) {
    hk_names_free(&p->given);
    for (int i = p->count - 1, name; i >= 0; i--) {
        if (!p->names[i] || p->taken[i]) continue;
        HK_TRY(set_key(p, p->names[i], exactly));
        HK_TRY(hk_names_add(&p->given, "", hk_text_chars(&p->key), &name));
        p->next[i] = p->given.items[name].uses > 1 ? p->first[name] : NOWHERE;
        p->first[name] = i;
    }
    for (int i = 0; i < p->table->column_count; i++) {
        if (p->sources[i] != NOWHERE) continue;
        HK_TRY(set_key(p, p->table->columns[i].name, exactly));
        int name = hk_names_find(&p->given, hk_text_chars(&p->key));
        if (name < 0 || p->first[name] == NOWHERE) continue;
        p->sources[i] = p->first[name];
        p->taken[p->sources[i]] = true;
        p->first[name] = p->next[p->sources[i]];
    }
    return HUSK_OK;
}

static husk_status refuse_unpaired(const pairing *p) {
    hk_text absent = {0}, spare = {0};
    int absent_count = 0, spare_count = 0;
    for (int i = 0; i < p->table->column_count; i++) {
        if (p->sources[i] == NOWHERE) hk_list_name(&absent, &absent_count, p->table->columns[i].name);
    }
    for (int i = 0; absent_count > 0 && i < p->count; i++) {
        if (p->names[i] && !p->taken[i]) hk_list_name(&spare, &spare_count, p->names[i]);
    }
    if (absent_count > 0)
        hk_set_error(HUSK_ERR_ARGUMENT, "the model needs the column%s %s, which the data lacks%s%s",
                     absent_count > 1 ? "s" : "", hk_text_chars(&absent),
                     spare_count > 0 ? "; the model does not use " : "", hk_text_chars(&spare));
    hk_text_free(&absent);
    hk_text_free(&spare);
    return absent_count > 0 ? HUSK_ERR_ARGUMENT : HUSK_OK;
}

husk_status hk_table_find_by_name(const hk_table *table, int count, const char *const *names, int *sources) {
    hk_pool pool = {0};
    pairing p = {.table = table,
                 .count = count,
                 .names = names,
                 .sources = sources,
                 .taken = hk_pool_alloc(&pool, (size_t)count, sizeof(bool)),
                 .next = hk_pool_alloc(&pool, (size_t)count, sizeof(int)),
                 .first = hk_pool_alloc(&pool, (size_t)count, sizeof(int))};
    for (int i = 0; i < table->column_count; i++) sources[i] = NOWHERE;
    husk_status status = p.taken && p.next && p.first ? pair_columns(&p, true) : HUSK_ERR_MEMORY;
    if (status == HUSK_OK) status = pair_columns(&p, false);
    if (status == HUSK_OK) status = refuse_unpaired(&p);
    hk_names_free(&p.given);
    hk_text_free(&p.key);
    hk_pool_free(&pool);
    return status;
}

husk_status hk_table_find_by_position(const hk_table *table, int count, const int *places, int *sources) {
    if (count != table->source_count && count != table->column_count)
        return hk_fail(HUSK_ERR_SHAPE, "the rows have %d values, but the model was trained on rows of %d",
                       count, table->source_count);
    for (int i = 0; i < table->column_count; i++) {
        int position = count == table->source_count ? table->columns[i].position : i;
        sources[i] = places ? places[position] : position;
    }
    return HUSK_OK;
}

/* --- Encoding ---------------------------------------------------------------------------------------- */

static husk_status read_date(const char *cell, husk_date_order order, bool *is_date, double *value) {
    double days[2];
    bool reads[] = {order != HUSK_MONTH_FIRST && hk_cell_date(cell, true, &days[0]),
                    order != HUSK_DAY_FIRST && hk_cell_date(cell, false, &days[1])};
    *is_date = reads[0] || reads[1];
    if (reads[0] && reads[1] && days[0] != days[1])
        return hk_fail(HUSK_ERR_FORMAT, "%.60s may have its day or its month first; write it as YYYY-MM-DD",
                       cell);
    if (*is_date) *value = days[!reads[0]];
    return HUSK_OK;
}

static husk_status read_value(const hk_column *column, char mark, husk_date_order order, const char *cell,
                              double *value) {
    bool is_date = column->kind == HK_COLUMN_DATE, is_value;
    if (is_date)
        HK_TRY(read_date(cell, order, &is_value, value));
    else
        is_value = mark ? hk_cell_number(cell, mark, value) : hk_cell_any_number(cell, value);
    if (is_value)
        return fabs(*value) <= FLT_MAX ? HUSK_OK
                                       : hk_fail(HUSK_ERR_FORMAT, "%.60s is too large for a float", cell);
    *value = NAN;
    if (column->words_are_missing || hk_cell_is_missing(cell) || hk_cell_stands_for_missing(cell))
        return HUSK_OK;
    return hk_fail(HUSK_ERR_FORMAT, "\"%.60s\" is not a %s", cell, is_date ? "date" : "number");
}

husk_status hk_table_value(const hk_table *table, const hk_row_format *format, int column,
                           const char *const *cells, double *value) {
    husk_status status = read_value(&table->columns[column], format->mark, format->date_order,
                                    cells[format->sources[column]], value);
    if (status != HUSK_OK) hk_add_context("%s", title_of(table, column).chars);
    return status;
}

static void encode_value(const hk_column *column, double value, float *features) {
    features[0] = isnan(value) ? column->fill : (float)value;
    for (int i = 0; i < cycle_count(column); i++) {
        double angle = 2 * M_PI * value / cycles[i].days;
        features[1 + 2 * i] = isnan(value) ? 0 : (float)sin(angle);
        features[2 + 2 * i] = isnan(value) ? 0 : (float)cos(angle);
    }
}

husk_status hk_table_encode(const hk_table *table, const hk_row_format *format, const char *const *cells,
                            float *features, hk_surprises *surprises, hk_text *scratch) {
    for (int i = 0; i < table->column_count; i++) {
        const hk_column *column = &table->columns[i];
        bool missing;
        if (column->kind == HK_COLUMN_CATEGORY) {
            const char *cell = cells[format->sources[i]];
            HK_TRY(hk_name_key(cell, scratch));
            missing = hk_cell_is_missing(cell);
            int found = missing ? NOWHERE : hk_names_find(&column->categories, hk_text_chars(scratch));
            for (int k = 0; k < column->categories.count; k++) features[k] = k == found;
            if (surprises) surprises[i].unknown += !missing && found < 0;
        } else {
            double value;
            HK_TRY(hk_table_value(table, format, i, cells, &value));
            missing = isnan(value);
            if (missing && isnan(column->fill))
                return hk_fail(HUSK_ERR_FORMAT, "%s is missing, and the model has no value to fill in",
                               title_of(table, i).chars);
            encode_value(column, value, features);
        }
        features += hk_column_feature_count(column);
        if (column->flags_missing) features[-1] = missing;
        if (surprises) surprises[i].missing += missing && !column->flags_missing;
    }
    return HUSK_OK;
}

void hk_notice_surprises(const hk_table *table, const hk_surprises *surprises, const char *source) {
    for (int i = 0; i < table->column_count; i++) {
        long long unknown = surprises[i].unknown, missing = surprises[i].missing;
        if (unknown > 0)
            hk_notice("%s: in %lld row%s, %s holds a category that the model has never seen; it counts as "
                      "none of the known ones",
                      source, unknown, unknown > 1 ? "s" : "", title_of(table, i).chars);
        if (missing > 0)
            hk_notice("%s: in %lld row%s, %s is missing, which it never was in training; it counts as %s",
                      source, missing, missing > 1 ? "s" : "", title_of(table, i).chars,
                      table->columns[i].kind == HK_COLUMN_CATEGORY ? "no category" : "the mean");
    }
}
