/* Making a dataset's labels, columns and shape agree with a model's. */
#include "core/base/shape.h"
#include "io/data/reader.h"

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

static bool has_numbers_for_names(const class_list *model) {
    for (int i = 0; i < model->count; i++) {
        double value;
        if (!hk_parse_double(model->names[i], strlen(model->names[i]), '.', &value)) return false;
    }
    return true;
}

/* Gives a label to each class that has none yet, and whose name the model has: as it is, or but for letter
 * case and normalization. */
static husk_status find_classes(const husk_dataset *dataset, const class_list *model, bool exactly,
                                int32_t *labels) {
    hk_names known = {0};
    hk_text key = {0};
    int *firsts = hk_alloc((size_t)model->count, sizeof *firsts);
    husk_status status = firsts ? HUSK_OK : HUSK_ERR_MEMORY;
    for (int i = model->count - 1, place; i >= 0 && status == HUSK_OK; i--) {
        status = hk_class_key(model->names[i], &key);
        if (status == HUSK_OK)
            status = hk_names_add(&known, "", exactly ? model->names[i] : hk_text_chars(&key), &place);
        if (status == HUSK_OK) firsts[place] = i;
    }
    for (int i = 0; i < dataset->info.class_count && status == HUSK_OK; i++) {
        status = hk_class_key(dataset->class_names[i], &key);
        int place = hk_names_find(&known, exactly ? dataset->class_names[i] : hk_text_chars(&key));
        if (labels[i] == NO_CLASS && place >= 0) labels[i] = firsts[place];
    }
    free(firsts);
    hk_text_free(&key);
    hk_names_free(&known);
    return status;
}

/* Bare labels count the model's classes, unless those are named by numbers themselves. Of classes that share
 * a name, the one in the same place is meant. */
static husk_status map_labels(const husk_dataset *dataset, const class_list *model, int32_t *labels) {
    bool are_bare = !dataset->named_classes && !has_numbers_for_names(model);
    for (int i = 0; i < dataset->info.class_count; i++) {
        bool in_place =
            i < model->count && (are_bare || strcmp(dataset->class_names[i], model->names[i]) == 0);
        labels[i] = in_place ? i : NO_CLASS;
    }
    if (are_bare) return HUSK_OK;
    HK_TRY(find_classes(dataset, model, true, labels));
    return find_classes(dataset, model, false, labels);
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

/* Masks, boxes and sounds are made to fit a model when they are read, and cannot be changed afterwards. */
static husk_status check_as_read(const husk_dataset *dataset, const hk_model_info *info) {
    const hk_legend *own = &dataset->legend;
    const char *differs = NULL;
    if (dataset->sample_rate > 0 && info->sample_rate > 0 && dataset->sample_rate != info->sample_rate)
        differs = "another sample rate";
    if (own->count > 0 && info->legend.count > 0 &&
        (own->count != info->legend.count ||
         memcmp(own->values, info->legend.values, (size_t)own->count * sizeof *own->values) != 0))
        differs = "other values in its masks";
    class_list classes = {info->class_count, (const char *const *)info->class_names};
    if (dataset->info.task == HUSK_TASK_DETECT && classes.count > 0 && !has_same_classes(dataset, &classes))
        differs = "other classes";
    return differs ? hk_fail(HUSK_ERR_ARGUMENT,
                             "the data has %s than the model; open it with the option `model`", differs)
                   : HUSK_OK;
}

husk_dataset *hk_dataset_match(husk_dataset *dataset, const husk_graph *model) {
    if (!dataset || !model) return dataset;
    const hk_model_info *info = hk_info_of(model);
    dataset = hk_dataset_or_null(dataset, check_as_read(dataset, info));
    if (!dataset || (dataset->info.class_count > 0 && !hk_has_labels(dataset))) return dataset;
    dataset = hk_dataset_match_classes(dataset, info->class_count, (const char *const *)info->class_names);
    husk_shape shape = hk_model_sample_shape(model);
    if (!dataset || !is_other_spelling(dataset->info.shape, shape)) return dataset;
    dataset = alias_of(dataset, sizeof(hk_view));
    if (dataset) dataset->info.shape = shape;
    return dataset;
}

static bool needs_other_table(const husk_dataset *dataset, const hk_model_info *info) {
    if (!dataset->table || dataset->table == info->table) return false;
    if (!info->table) return info->is_learned && !hk_table_is_plain(dataset->table);
    return hk_table_hash(dataset->table) != hk_table_hash(info->table);
}

/* The same rows of the file, as the model's table reads them. */
static husk_dataset *read_again(const husk_dataset *old, const husk_graph *model) {
    const hk_table_origin *origin = &old->origin;
    husk_dataset_opts opts = {
        .model = model,
        .val_split = -1,
        .task = old->info.task,
        .label_column = origin->label_was_asked || !hk_info_of(model)->table ? origin->label_column : NULL,
        .unlabelled = old->target_bytes == 0,
        .ignore_columns = origin->ignore_columns,
        .decimal_mark = origin->decimal_mark,
        .date_order = origin->date_order,
        .no_bytes = old->info.dtype != HUSK_U8 && !hk_info_of(model)->sample_kind,
        .memory_limit = old->samples ? 0 : 1};
    husk_dataset *dataset = husk_dataset_open(origin->path, &opts);
    if (dataset && dataset->info.count != origin->row_count)
        return hk_dataset_or_null(dataset,
                                  hk_fail(HUSK_ERR_IO, "%s: has changed since it was opened", origin->path));
    if (origin->rows) dataset = hk_dataset_select(dataset, origin->rows, old->info.count);
    if (!dataset) return NULL;
    dataset->info.is_training_data = old->info.is_training_data;
    dataset->standardizes = old->standardizes;
    dataset->val_split = old->val_split;
    dataset->split_seed = old->split_seed;
    dataset->role = old->role;
    dataset->held_count = old->held_count;
    if (old->held_count > 0 && !(dataset->held_out = hk_pool_copy(&dataset->pool, old->held_out,
                                                                  (size_t)old->held_count, sizeof(uint64_t))))
        return hk_dataset_or_null(dataset, HUSK_ERR_MEMORY);
    return hk_dataset_load(dataset, old->samples ? UINT64_MAX : 0, false);
}

husk_dataset *hk_dataset_for_model(husk_dataset *dataset, const husk_graph *model) {
    if (!dataset) hk_null_handle("dataset");
    if (dataset && needs_other_table(dataset, hk_info_of(model))) return read_again(dataset, model);
    return hk_dataset_match(hk_dataset_retain(dataset), model);
}

husk_status hk_model_info_adopt(husk_graph *graph, const husk_dataset *dataset) {
    hk_model_info *info = hk_model_info_of(graph);
    if (!info) return HUSK_ERR_MEMORY;
    if (dataset->info.class_count > 0 && (dataset->named_classes || info->class_count == 0) &&
        !(dataset->legend.count > 0 && dataset->legend.count == info->class_count))
        HK_TRY(husk_set_class_names(graph, dataset->info.class_count, dataset->class_names));
    if (dataset->table) HK_TRY(hk_model_info_set_table(info, dataset->table, dataset->origin.label_column));
    info->task = dataset->info.task;
    info->legend = dataset->legend;
    if (dataset->sample_rate > 0) {
        info->sample_rate = dataset->sample_rate;
        info->sound_length = (int)husk_shape_count(dataset->info.shape);
    }
    info->val_split = dataset->val_split;
    info->split_seed = dataset->split_seed;
    if (!info->is_learned)
        info->sample_kind = dataset->info.dtype == HUSK_U8 ? HK_SAMPLES_BYTES : HK_SAMPLES_FLOATS;

    const husk_preprocess *fitted = &dataset->fitted;
    if (fitted->channels == 0) return HUSK_OK;
    info->preprocess.channels = fitted->channels;
    info->preprocess.height = fitted->height;
    info->preprocess.width = fitted->width;
    info->preprocess.fit = fitted->fit;
    info->preprocess.filter = fitted->filter;
    info->preprocess.alpha = fitted->alpha;
    info->preprocess.crop_fraction = fitted->crop_fraction;
    return HUSK_OK;
}
