/* Making a dataset's labels and shape agree with a model's. */
#include "core/base/shape.h"
#include "io/data/source.h"
#include "io/file.h"

#include <stdlib.h>
#include <string.h>

#define NO_CLASS (-1)

typedef struct relabelling {
    hk_view view;
    int32_t labels[]; /* the model's for each of the parent's */
} relabelling;

typedef struct class_list {
    int count;
    const char *const *names;
} class_list;

typedef struct numbered_name {
    const char *name;
    int32_t label;
} numbered_name;

static int compare_names(const void *a, const void *b) {
    return strcmp(((const numbered_name *)a)->name, ((const numbered_name *)b)->name);
}

static bool has_numbers_for_names(const class_list *model) {
    for (int i = 0; i < model->count; i++) {
        double value;
        if (!hk_parse_double(model->names[i], strlen(model->names[i]), '.', &value)) return false;
    }
    return true;
}

/* Bare labels count the model's classes, unless those are named by numbers themselves. */
static husk_status map_labels(const husk_dataset *dataset, const class_list *model, int32_t *labels) {
    if (!dataset->named_classes && !has_numbers_for_names(model)) {
        for (int i = 0; i < dataset->info.class_count; i++) labels[i] = i < model->count ? i : NO_CLASS;
        return HUSK_OK;
    }
    numbered_name *sorted = hk_alloc((size_t)model->count, sizeof *sorted);
    if (!sorted) return HUSK_ERR_MEMORY;
    for (int i = 0; i < model->count; i++) sorted[i] = (numbered_name){model->names[i], i};
    qsort(sorted, (size_t)model->count, sizeof *sorted, compare_names);
    for (int i = 0; i < dataset->info.class_count; i++) {
        numbered_name key = {dataset->class_names[i], i};
        /* Of classes that share a name, the one in the same place is meant. */
        bool in_place = i < model->count && strcmp(key.name, model->names[i]) == 0;
        const numbered_name *found =
            in_place ? &key : bsearch(&key, sorted, (size_t)model->count, sizeof *sorted, compare_names);
        labels[i] = found ? found->label : NO_CLASS;
    }
    free(sorted);
    return HUSK_OK;
}

static husk_status relabel(const husk_dataset *dataset, int32_t *labels, int64_t count) {
    const relabelling *self = (const relabelling *)dataset->source;
    for (int64_t i = 0; i < count; i++) {
        if (self->labels[labels[i]] == NO_CLASS)
            return hk_fail(
                HUSK_ERR_ARGUMENT,
                "the data has the class \"%s\", which is not among the %d trained on (\"%s\" to \"%s\")",
                self->view.parent->class_names[labels[i]], dataset->info.class_count, dataset->class_names[0],
                dataset->class_names[dataset->info.class_count - 1]);
        labels[i] = self->labels[labels[i]];
    }
    return HUSK_OK;
}

static husk_status read_relabelled(const husk_dataset *dataset, int64_t first, int64_t count, void *samples,
                                   void *targets) {
    HK_TRY(hk_dataset_fetch(((const hk_view *)dataset->source)->parent, first, count, samples, targets));
    return targets ? relabel(dataset, targets, count) : HUSK_OK;
}

static husk_status read_unchanged(const husk_dataset *dataset, int64_t first, int64_t count, void *samples,
                                  void *targets) {
    return hk_dataset_fetch(((const hk_view *)dataset->source)->parent, first, count, samples, targets);
}

/* A view that lends its parent's samples where those are in memory. */
static husk_dataset *alias_of(husk_dataset *dataset, size_t view_bytes) {
    husk_dataset *view = hk_view_new(dataset, view_bytes, NULL, 0);
    if (!view) return NULL;
    view->source->read = read_unchanged;
    view->samples = dataset->samples;
    view->info.streamed = dataset->info.streamed;
    return view;
}

static bool has_same_classes(const husk_dataset *dataset, const class_list *model) {
    if (dataset->info.class_count != model->count) return false;
    for (int i = 0; i < model->count; i++) {
        if (strcmp(dataset->class_names[i], model->names[i]) != 0) return false;
    }
    return true;
}

husk_dataset *hk_dataset_match_classes(husk_dataset *dataset, int class_count, const char *const *names) {
    const class_list *model = &(class_list){class_count, names};
    int count = husk_dataset_class_count(dataset);
    if (count == 0 || class_count == 0 || has_same_classes(dataset, model)) return dataset;
    husk_dataset *view = alias_of(dataset, sizeof(relabelling) + (size_t)count * sizeof(int32_t));
    if (!view) return NULL;
    view->source->read = read_relabelled;
    husk_status status = map_labels(dataset, model, ((relabelling *)view->source)->labels);
    if (status == HUSK_OK) status = hk_dataset_set_classes(view, class_count, names);
    if (status == HUSK_OK && view->targets) status = relabel(view, view->targets, view->info.count);
    return hk_dataset_or_null(view, status);
}

static husk_shape squeezed(husk_shape shape) {
    husk_shape result = HUSK_SCALAR;
    for (int i = 0; i < shape.rank; i++) {
        if (shape.dims[i] != 1) result.dims[result.rank++] = shape.dims[i];
    }
    return result;
}

static bool is_other_spelling(husk_shape a, husk_shape b) {
    if (hk_shape_equal(a, b) || b.rank == 0 || husk_shape_count(a) != husk_shape_count(b)) return false;
    return a.rank == 1 || b.rank == 1 || hk_shape_equal(squeezed(a), squeezed(b));
}

husk_dataset *hk_dataset_match(husk_dataset *dataset, const husk_graph *model) {
    if (!dataset || !model) return dataset;
    const hk_model_info *info = model->model_info;
    if (info) {
        dataset =
            hk_dataset_match_classes(dataset, info->class_count, (const char *const *)info->class_names);
        dataset =
            hk_dataset_match_columns(dataset, info->column_count, (const char *const *)info->column_names);
    }
    husk_shape shape = hk_model_sample_shape(model);
    if (!dataset || !is_other_spelling(dataset->info.shape, shape)) return dataset;
    dataset = alias_of(dataset, sizeof(hk_view));
    if (dataset) dataset->info.shape = shape;
    return dataset;
}

husk_dataset *hk_dataset_for_model(husk_dataset *dataset, const husk_graph *model) {
    if (!dataset) hk_null_handle("dataset");
    return hk_dataset_match(hk_dataset_retain(dataset), model);
}
