#include "io/export.h"

#include "io/checkpoint/stored.h"
#include "io/preprocess.h"
#include "io/table/cell.h"

#include <jansson.h>
#include <stdlib.h>

/* --- The graph --------------------------------------------------------------------------------------- */

/* A model that was only told a mean, or a size of pictures, is meant for the bytes of pictures. */
static bool takes_bytes(const husk_graph *model) {
    const hk_model_info *info = hk_info_of(model);
    return info->sample_kind == HK_SAMPLES_UNKNOWN ? hk_picture_shape(hk_model_sample_shape(model)).rank == 3
                                                   : info->sample_kind == HK_SAMPLES_BYTES;
}

static husk_tensor *copy_node(husk_graph *into, husk_tensor *node, husk_tensor **twins, hk_pool *pool) {
    husk_tensor **inputs = hk_pool_alloc(pool, (size_t)node->input_count, sizeof *inputs);
    if (!inputs) return NULL;
    for (int i = 0; i < node->input_count; i++) inputs[i] = twins[node->inputs[i]->id];
    husk_tensor *twin = husk_copy_subgraph(
        into, node,
        &(husk_copy_opts){.replace_count = node->input_count, .replace = node->inputs, .with = inputs});
    if (node != husk_graph_tensor(node->graph, HUSK_INPUTS, 0) || !hk_is_float(node->dtype)) return twin;
    return hk_record_preprocessing(twin, takes_bytes(node->graph) ? HK_RAW_BYTES : HK_RAW_FLOATS, node);
}

static husk_status copy_model(husk_graph *into, const husk_graph *model, hk_pool *pool) {
    const bool *needed = hk_model_nodes(model, pool);
    husk_tensor **twins = hk_pool_alloc(pool, (size_t)model->node_count, sizeof *twins);
    if (!needed || !twins) return hk_failure();
    for (int i = 0; i < model->symbol_count; i++) husk_symbol(into, model->symbols[i].name);
    for (int id = 0; id < model->node_count; id++) {
        if (needed[id] && !(twins[id] = copy_node(into, model->nodes[id], twins, pool))) return hk_failure();
    }
    const hk_named_list *outputs = &model->roles[HUSK_OUTPUTS], *named = &model->roles[HUSK_NAMED];
    for (int i = 0; i < outputs->count; i++) {
        husk_tensor *twin = twins[outputs->items[i].tensor->id];
        husk_output(i == 0 ? hk_record_own_units(twin, hk_target_scaling(model)) : twin,
                    outputs->items[i].name);
    }
    for (const hk_named *each = named->items; each < named->items + named->count; each++) {
        if (twins[each->tensor->id] && !hk_lookup(into, each->name))
            husk_name(twins[each->tensor->id], each->name);
    }
    HK_TRY(husk_graph_status(into));
    HK_TRY(hk_model_info_copy(into, model));
    into->model_info->scales_in_graph = true;
    if (takes_bytes(model)) into->model_info->sample_kind = HK_SAMPLES_BYTES;
    return HUSK_OK;
}

husk_graph *hk_graph_with_scaling(const husk_graph *model) {
    husk_graph *graph = husk_graph_new(model->device, &model->opts);
    hk_pool pool = {0};
    husk_status status = graph ? copy_model(graph, model, &pool) : hk_failure();
    hk_pool_free(&pool);
    if (status == HUSK_OK) return graph;
    husk_graph_free(graph);
    return NULL;
}

/* --- Notes ------------------------------------------------------------------------------------------- */

/* A folder's name need not be UTF-8, but JSON must be. */
static bool append_name(json_t *list, const char *name, hk_text *scratch) {
    json_t *value = json_string(name);
    scratch->length = 0;
    if (!value && hk_cell_append(scratch, name, strlen(name)) == HUSK_OK)
        value = json_string(hk_text_chars(scratch));
    return json_array_append_new(list, value) == 0;
}

/* Takes over the list, and gives NULL unless it `is_whole`. */
static char *text_of(json_t *list, bool is_whole, hk_pool *pool) {
    char *dump = is_whole ? json_dumps(list, 0) : NULL, *text = dump ? hk_pool_strdup(pool, dump) : NULL;
    free(dump);
    json_decref(list);
    return text;
}

static char *class_list(const hk_model_info *info, hk_pool *pool) {
    json_t *list = json_array();
    hk_text scratch = {0};
    bool ok = true;
    for (int i = 0; ok && i < info->class_count; i++) ok = append_name(list, info->class_names[i], &scratch);
    hk_text_free(&scratch);
    return text_of(list, ok, pool);
}

static char *feature_list(const hk_table *table, hk_pool *pool) {
    json_t *list = json_array();
    hk_text name = {0}, scratch = {0};
    bool ok = true;
    for (int i = 0; i < table->column_count; i++) {
        const hk_column *column = &table->columns[i];
        for (int k = 0; ok && k < hk_column_feature_count(column); k++) {
            name.length = 0;
            hk_append_feature_name(&name, table, i, k);
            if (k == 0 && column->kind != HK_COLUMN_CATEGORY && column->flags_missing)
                hk_text_printf(&name, " (%s if missing)", hk_number_text(column->fill, 9).chars);
            ok = !name.failed && append_name(list, hk_text_chars(&name), &scratch);
        }
    }
    hk_text_free(&name);
    hk_text_free(&scratch);
    return text_of(list, ok, pool);
}

static const char *input_note(const husk_graph *model) {
    if (!hk_info_of(model)->scales_in_graph)
        return hk_model_needs_scaling(model) ? "scaled and normalized, as husk inspect shows" : NULL;
    return takes_bytes(model) ? "unscaled values from 0 to 255" : "unscaled values";
}

husk_status hk_model_notes(const husk_graph *model, hk_pool *pool, hk_note notes[HK_MOST_NOTES], int *count) {
    const hk_model_info *info = hk_info_of(model);
    *count = 0;
    if (input_note(model)) notes[(*count)++] = (hk_note){"input", hk_pool_strdup(pool, input_note(model))};
    if (info->class_count > 0) notes[(*count)++] = (hk_note){"class_names", class_list(info, pool)};
    if (info->table && info->table->named)
        notes[(*count)++] = (hk_note){"feature_names", feature_list(info->table, pool)};
    if (info->sample_rate > 0)
        notes[(*count)++] =
            (hk_note){"sample_rate", hk_pool_strdup(pool, hk_fixed_text(info->sample_rate, 0).chars)};
    if (info->label_column)
        notes[(*count)++] = (hk_note){"label_column", hk_pool_strdup(pool, info->label_column)};
    for (int i = 0; i < *count; i++) {
        if (!notes[i].value)
            return hk_fail(HUSK_ERR_MEMORY, "out of memory for the names of classes and features");
    }
    return HUSK_OK;
}
