/* The schema of a table as a message. */
#include "io/checkpoint/stored.h"
#include "io/model_info.h"
#include "io/protobuf.h"

#include <math.h>

static husk_status encode_column(const hk_column *column, hk_pool *pool, Hk__Column *stored) {
    stored->name = (char *)column->name;
    stored->position = column->position;
    stored->kind = column->kind;
    stored->flags_missing = column->flags_missing;
    stored->words_are_missing = column->words_are_missing;
    stored->fill = column->fill;
    stored->has_times = column->has_times;
    stored->n_categories = (size_t)column->categories.count;
    stored->categories = hk_pool_alloc(pool, stored->n_categories, sizeof(char *));
    if (!stored->categories) return hk_failure();
    for (int i = 0; i < column->categories.count; i++)
        stored->categories[i] = (char *)column->categories.items[i].text;
    return HUSK_OK;
}

husk_status hk_table_to_message(const hk_table *table, hk_pool *pool, Hk__ModelInfo *info) {
    size_t count = (size_t)table->column_count;
    Hk__Table *stored = info->table = hk_protobuf_new(pool, &hk__table__descriptor);
    if (!stored || !(stored->columns = hk_protobuf_new_list(pool, &hk__column__descriptor, count)))
        return hk_failure();
    stored->n_columns = count;
    stored->named = table->named;
    stored->source_count = table->source_count;
    stored->label_position = table->label_position;
    stored->decimal_mark = (uint32_t)table->decimal_mark;
    stored->date_order = table->date_order;
    for (size_t i = 0; i < count; i++) HK_TRY(encode_column(&table->columns[i], pool, stored->columns[i]));
    if (!table->named || !hk_table_is_plain(table)) return HUSK_OK;
    if (!(info->column_names = hk_pool_alloc(pool, count, sizeof(char *)))) return hk_failure();
    info->n_column_names = count;
    for (size_t i = 0; i < count; i++) info->column_names[i] = stored->columns[i]->name;
    return HUSK_OK;
}

static husk_status out_of_range(void) {
    return hk_fail(HUSK_ERR_FORMAT, "the columns of the model's table are out of range");
}

static husk_status decode_column(const Hk__Column *stored, hk_table *table, hk_column *column) {
    if (stored->position < 0 || stored->position >= table->source_count || stored->kind > HK_COLUMN_DATE ||
        stored->n_categories > HK_MAX_CATEGORIES || isinf(stored->fill))
        return out_of_range();
    *column = (hk_column){.name = hk_pool_strdup(&table->pool, stored->name),
                          .position = stored->position,
                          .kind = (hk_column_kind)stored->kind,
                          .flags_missing = stored->flags_missing,
                          .words_are_missing = stored->words_are_missing,
                          .fill = stored->fill,
                          .has_times = stored->has_times};
    if (!column->name) return hk_failure();
    for (size_t i = 0; i < stored->n_categories; i++)
        HK_TRY(hk_column_add_category(column, stored->categories[i]));
    return HUSK_OK;
}

static husk_status decode_table(const Hk__Table *stored, hk_table *table) {
    bool has_mark = stored->decimal_mark == 0 || stored->decimal_mark == '.' || stored->decimal_mark == ',';
    if (!has_mark || stored->date_order > HUSK_MONTH_FIRST || stored->source_count > HK_MAX_COLUMNS ||
        stored->label_position < -1 || stored->label_position > stored->source_count)
        return out_of_range();
    table->named = stored->named;
    table->source_count = stored->source_count;
    table->label_position = stored->label_position;
    table->decimal_mark = (char)stored->decimal_mark;
    table->date_order = (husk_date_order)stored->date_order;
    for (int i = 0; i < table->column_count; i++)
        HK_TRY(decode_column(stored->columns[i], table, &table->columns[i]));
    return HUSK_OK;
}

static husk_status decode_names(const Hk__ModelInfo *info, hk_table *table) {
    table->named = true;
    for (int i = 0; i < table->column_count; i++) {
        if (!(table->columns[i].name = hk_pool_strdup(&table->pool, info->column_names[i])))
            return hk_failure();
    }
    return HUSK_OK;
}

husk_status hk_table_from_message(const Hk__ModelInfo *message, hk_model_info *info) {
    size_t count = message->table ? message->table->n_columns : message->n_column_names;
    if (count == 0) return HUSK_OK;
    if (count > HK_MAX_COLUMNS) return out_of_range();
    hk_table *table = hk_table_new((int)count);
    if (!table) return hk_failure();
    husk_status status = message->table ? decode_table(message->table, table) : decode_names(message, table);
    if (status == HUSK_OK)
        status = hk_model_info_set_table(info, table, *message->label_column ? message->label_column : NULL);
    hk_table_release(table);
    return status;
}
