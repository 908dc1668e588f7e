/* Views of some rows of a dataset, and splits. */
#include "core/base/threefry.h"
#include "io/data/source.h"

#include <math.h>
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
    if (parent->column_count > 0)
        HK_TRY(hk_dataset_set_columns(view, parent->column_count, parent->column_names));
    if (!parent->sample_names) return HUSK_OK;
    view->sample_names = hk_pool_alloc(&view->pool, (size_t)view->info.count, sizeof(char *));
    if (!view->sample_names) return HUSK_ERR_MEMORY;
    for (int64_t i = 0; i < view->info.count; i++) {
        view->sample_names[i] = hk_pool_strdup(&view->pool, parent->sample_names[rows ? rows[i] : i]);
        if (!view->sample_names[i]) return HUSK_ERR_MEMORY;
    }
    return HUSK_OK;
}

husk_dataset *hk_view_new(husk_dataset *parent, size_t view_bytes, const int64_t *rows, int64_t count) {
    husk_dataset *view = hk_dataset_new(view_bytes);
    if (!view) return hk_dataset_or_null(parent, HUSK_ERR_MEMORY);
    hk_source inherited = parent->info.streamed ? *parent->source : (hk_source){0};
    *(hk_view *)view->source = (hk_view){{NULL, close_view, inherited.decodes, inherited.uncached}, parent};
    view->info = parent->info;
    view->info.streamed = true;
    if (rows) view->info.count = count;
    view->sample_bytes = parent->sample_bytes;
    view->target_bytes = parent->target_bytes;
    view->target_dtype = parent->target_dtype;
    view->standardizes = parent->standardizes;
    view->fitted = parent->fitted;
    view->val_split = parent->val_split;
    view->split_seed = parent->split_seed;

    husk_status status = copy_targets(view, parent, rows);
    if (status == HUSK_OK) status = copy_arrays(view, parent, rows);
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

typedef struct stratum {
    int64_t left, to_hold;
} stratum;

/* Lists one side's rows. Each row is held out with the chance that makes its class's quota come out exactly,
 * and a class of two or more has samples on both sides. */
static int64_t draw_rows(const husk_dataset *dataset, float fraction, uint64_t seed, bool held_out,
                         stratum *strata, int64_t *rows) {
    const int32_t *labels = hk_has_labels(dataset) ? dataset->targets : NULL;
    for (int64_t i = 0; i < dataset->info.count; i++) strata[labels ? labels[i] : 0].left++;
    for (int c = 0; c < hk_max(dataset->info.class_count, 1); c++) {
        int64_t quota = hk_max(llround((double)strata[c].left * fraction), 1);
        strata[c].to_hold = hk_min(quota, strata[c].left - 1);
    }
    hk_stream stream = {.seed = seed, .id = HK_STREAM_SPLIT};
    int64_t count = 0;
    for (int64_t i = 0; i < dataset->info.count; i++) {
        stratum *own = &strata[labels ? labels[i] : 0];
        bool held = (int64_t)hk_stream_below(stream, (uint64_t)i, (uint64_t)own->left--) < own->to_hold;
        own->to_hold -= held;
        if (held == held_out) rows[count++] = i;
    }
    return count;
}

husk_dataset *hk_dataset_part(husk_dataset *dataset, float fraction, uint64_t seed, bool held_out) {
    if (!dataset) return NULL;
    stratum *strata = hk_alloc((size_t)dataset->info.class_count + 1, sizeof *strata);
    int64_t *rows = hk_alloc((size_t)dataset->info.count, sizeof *rows);
    husk_status status = strata && rows ? HUSK_OK : HUSK_ERR_MEMORY;
    int64_t count = status == HUSK_OK ? draw_rows(dataset, fraction, seed, held_out, strata, rows) : 0;
    if (status == HUSK_OK && count == 0)
        status = hk_fail(HUSK_ERR_ARGUMENT, "too few samples to hold some out: no class has two");
    husk_dataset *part = hk_dataset_select(hk_dataset_or_null(dataset, status), rows, count);
    free(strata);
    free(rows);
    return part;
}

hk_split_choice hk_choose_split(const husk_dataset_opts *opts, unsigned stored) {
    bool holds_out = opts->val_split > 0 && (stored & 1u << HUSK_TRAIN);
    if (opts->split == HUSK_TRAIN) return (hk_split_choice){.stored = HUSK_TRAIN, .is_part = holds_out};

    bool has_test = stored & 1u << HUSK_TEST;
    if (opts->split == HUSK_TEST && has_test) return (hk_split_choice){.stored = HUSK_TEST};
    if (holds_out) return (hk_split_choice){.stored = HUSK_TRAIN, .is_part = true, .held_out = true};
    if (stored & 1u << HUSK_VALIDATION) return (hk_split_choice){.stored = HUSK_VALIDATION};
    return (hk_split_choice){.stored = has_test ? HUSK_TEST : HUSK_TRAIN, .is_training_data = !has_test};
}
