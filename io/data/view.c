/* Views of a dataset, and of some of its rows. */
#include "io/data/source.h"

#include <stdlib.h>
#include <string.h>

static void close_view(hk_source *source) {
    husk_dataset_free(((hk_view *)source)->parent);
}

static husk_status copy_targets(husk_dataset *view, const husk_dataset *parent, const int64_t *rows) {
    if (!parent->targets) return HUSK_OK;
    view->targets = hk_alloc((size_t)view->info.count, view->target_bytes);
    if (!view->targets) return HUSK_ERR_MEMORY;
    return rows ? hk_dataset_fetch_rows(parent, rows, view->info.count, NULL, view->targets)
                : hk_dataset_fetch(parent, 0, view->info.count, NULL, view->targets);
}

static husk_status copy_arrays(husk_dataset *view, const husk_dataset *parent, const int64_t *rows) {
    for (const hk_named_array *array = parent->arrays; array < parent->arrays + parent->array_count;
         array++) {
        void *values = hk_dataset_add_array(view, array->name, array->dtype, array->shape);
        if (!values) return hk_failure();
        for (int64_t i = 0; i < view->info.count; i++)
            memcpy(hk_row(values, i, array->row_bytes),
                   hk_row(array->values, rows ? rows[i] : i, array->row_bytes), array->row_bytes);
    }
    return HUSK_OK;
}

static husk_status copy_names(husk_dataset *view, const husk_dataset *parent, const int64_t *rows) {
    if (parent->info.class_count > 0)
        HK_TRY(hk_dataset_set_classes(view, parent->info.class_count, parent->class_names));
    view->named_classes = parent->named_classes;
    if (!parent->sample_names) return HUSK_OK;
    view->sample_names = hk_pool_alloc(&view->pool, (size_t)view->info.count, sizeof(char *));
    if (!view->sample_names) return HUSK_ERR_MEMORY;
    for (int64_t i = 0; i < view->info.count; i++) {
        view->sample_names[i] = hk_pool_strdup(&view->pool, parent->sample_names[rows ? rows[i] : i]);
        if (!view->sample_names[i]) return HUSK_ERR_MEMORY;
    }
    return HUSK_OK;
}

static husk_status copy_origins(husk_dataset *view, const husk_dataset *parent, const int64_t *rows) {
    size_t count = (size_t)view->info.count;
    view->held_count = parent->held_count;
    if (parent->held_count > 0 &&
        !(view->held_out =
              hk_pool_copy(&view->pool, parent->held_out, (size_t)parent->held_count, sizeof(uint64_t))))
        return HUSK_ERR_MEMORY;
    if (parent->ids && !(view->ids = hk_pool_alloc(&view->pool, count, sizeof *view->ids)))
        return HUSK_ERR_MEMORY;
    for (size_t i = 0; parent->ids && i < count; i++) view->ids[i] = parent->ids[rows ? rows[i] : (int64_t)i];
    if (!parent->table) return HUSK_OK;

    HK_TRY(hk_dataset_set_table(view, parent->table, parent->origin));
    if (!(view->origin.rows = hk_pool_alloc(&view->pool, count, sizeof(int64_t)))) return HUSK_ERR_MEMORY;
    for (size_t i = 0; i < count; i++) {
        int64_t row = rows ? rows[i] : (int64_t)i;
        view->origin.rows[i] = parent->origin.rows ? parent->origin.rows[row] : row;
    }
    return HUSK_OK;
}

husk_dataset *hk_view_new(husk_dataset *parent, size_t view_bytes, const int64_t *rows, int64_t count) {
    husk_dataset *view = hk_dataset_new(view_bytes);
    if (!view) return hk_dataset_or_null(parent, HUSK_ERR_MEMORY);
    hk_source inherited = parent->info.streamed ? *parent->source : (hk_source){0};
    *(hk_view *)view->source =
        (hk_view){{NULL, close_view, inherited.decodes, inherited.uncached, NULL}, parent};
    view->info = parent->info;
    view->info.streamed = true;
    if (rows) view->info.count = count;
    view->sample_bytes = parent->sample_bytes;
    view->target_bytes = parent->target_bytes;
    view->target_dtype = parent->target_dtype;
    view->standardizes = parent->standardizes;
    view->role = parent->role;
    view->is_whole = parent->is_whole;
    view->stored_hash = parent->stored_hash;
    view->fitted = parent->fitted;
    view->legend = parent->legend;
    view->sample_rate = parent->sample_rate;
    view->val_split = parent->val_split;
    view->split_seed = parent->split_seed;

    husk_status status = copy_targets(view, parent, rows);
    if (status == HUSK_OK) status = copy_arrays(view, parent, rows);
    if (status == HUSK_OK) status = copy_origins(view, parent, rows);
    return hk_dataset_or_null(view, status == HUSK_OK ? copy_names(view, parent, rows) : status);
}

typedef struct selection {
    hk_view view;
    int64_t rows[];
} selection;

static husk_status read_selection(const husk_dataset *dataset, int64_t first, int64_t count, void *samples,
                                  void *targets) {
    const selection *self = (const selection *)dataset->source;
    return hk_dataset_fetch_rows(self->view.parent, self->rows + first, count, samples, targets);
}

husk_dataset *hk_dataset_select(husk_dataset *dataset, const int64_t *rows, int64_t count) {
    if (!dataset) return NULL;
    husk_dataset *view = hk_view_new(dataset, sizeof(selection) + (size_t)count * sizeof *rows, rows, count);
    if (!view) return NULL;
    view->source->read = read_selection;
    for (int64_t i = 0; i < count; i++) ((selection *)view->source)->rows[i] = rows[i];
    return view;
}

husk_dataset *hk_dataset_select_flagged(husk_dataset *dataset, const bool *flags, bool wanted) {
    if (!dataset) return NULL;
    int64_t *rows = hk_alloc((size_t)dataset->info.count, sizeof *rows), count = 0;
    if (!rows) return hk_dataset_or_null(dataset, HUSK_ERR_MEMORY);
    for (int64_t i = 0; i < dataset->info.count; i++) {
        if (flags[i] == wanted) rows[count++] = i;
    }
    if (count < dataset->info.count) dataset = hk_dataset_select(dataset, rows, count);
    free(rows);
    return dataset;
}
