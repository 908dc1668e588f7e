/* Opening one split of the data at a path. */
#include "io/data/layout.h"

/* The stored split with the reader's own classes, and not yet divided. */
static husk_dataset *read_stored(const hk_data_layout *layout, husk_data_split which,
                                 const husk_dataset_opts *opts, const hk_model_info *schema) {
    const hk_stored_split *split = &layout->splits[which];
    const hk_reader *reader = split->reader;
    if (!reader) {
        hk_set_error(HUSK_ERR_FORMAT, "%s: the training split is missing; there is only data for testing",
                     layout->root.path);
        return NULL;
    }
    husk_dataset *dataset = hk_dataset_new(reader->source_bytes);
    if (!dataset) return NULL;
    hk_read_request request = {split->folder, split->entries, split->count, opts, schema};
    dataset = hk_dataset_or_null(dataset, reader->open(dataset, &request));
    return husk_class_count(opts->model) == 0 ? hk_dataset_merge_classes(dataset) : dataset;
}

static husk_dataset *read_split(const hk_data_layout *layout, hk_split_choice choice,
                                const husk_dataset_opts *opts, const hk_model_info *schema) {
    husk_dataset *dataset = hk_dataset_split(read_stored(layout, choice.stored, opts, schema), opts, choice);
    /* Only the readers of files fit their pictures themselves. */
    return dataset && !dataset->sample_names ? hk_dataset_shape_pictures(dataset, opts) : dataset;
}

/* Without a model to follow, the other splits take their classes, their table and their picture size from the
 * training split, since they would otherwise each work them out for themselves. */
static husk_dataset *read_like_training(const hk_data_layout *layout, hk_split_choice choice,
                                        const husk_dataset_opts *opts) {
    const hk_model_info *model = hk_info_of(opts->model);
    const hk_stored_split *stored = &layout->splits[HUSK_TRAIN];
    husk_dataset_opts alike = *opts;
    alike.split = HUSK_TRAIN;
    husk_dataset *training =
        stored->reader == &hk_csv_reader
            ? read_split(layout, hk_choose_split(&alike, choice.available), &alike, model)
            : read_stored(layout, HUSK_TRAIN, opts, model);
    if (!training) return NULL;
    hk_model_info schema = {.task = training->info.task,
                            .sample_kind =
                                training->info.dtype == HUSK_U8 ? HK_SAMPLES_BYTES : HK_SAMPLES_FLOATS,
                            .sample_rate = training->sample_rate,
                            .sound_length = training->sample_rate ? (int)training->info.shape.dims[0] : 0,
                            .table = training->table,
                            .label_column = (char *)training->origin.label_column};
    alike = *opts;
    if (training->sample_names) {
        alike.channels = training->fitted.channels;
        alike.height = training->fitted.height;
        alike.width = training->fitted.width;
    }
    husk_dataset *dataset = read_split(layout, choice, &alike, &schema);
    if (dataset && (dataset->named_classes || training->named_classes)) {
        dataset = hk_dataset_match_classes(dataset, training->info.class_count, training->class_names);
        if (!dataset) hk_add_context("%s", layout->splits[choice.stored].folder->path);
    }
    husk_dataset_free(training);
    return dataset;
}

/* IDX files and CIFAR batches have nothing to work out. */
static bool must_follow_training(const hk_data_layout *layout, hk_split_choice choice,
                                 const hk_model_info *model) {
    const hk_reader *reader = layout->splits[HUSK_TRAIN].reader;
    if (choice.stored == HUSK_TRAIN || !reader || reader == &hk_idx_reader || reader == &hk_cifar_reader)
        return false;
    if (reader == &hk_csv_reader && !model->table && !model->is_learned) return true;
    return !model->task && model->class_count == 0 && !model->table;
}

static const char *option_without_effect(const hk_reader *reader, const husk_dataset_opts *opts) {
    if (!reader) return NULL;
    if (opts->coarse_labels && reader != &hk_cifar_reader) return "coarse_labels";
    if (reader == &hk_csv_reader) return NULL;
    return opts->label_column     ? "label_column"
           : opts->ignore_columns ? "ignore_columns"
           : opts->decimal_mark   ? "decimal_mark"
           : opts->date_order     ? "date_order"
           : opts->no_bytes       ? "no_bytes"
           : opts->unlabelled     ? "unlabelled"
                                  : NULL;
}

static husk_dataset *read_laid_out(const hk_data_layout *layout, const char *path, husk_dataset_opts *opts) {
    unsigned available = 0;
    for (int split = 0; split < HK_SPLIT_COUNT; split++)
        available |= layout->splits[split].reader ? 1u << split : 0;
    hk_split_choice choice = hk_choose_split(opts, available);
    choice.usual_share = layout->usual_share;
    const char *idle = option_without_effect(layout->splits[choice.stored].reader, opts);
    if (idle) {
        hk_set_error(HUSK_ERR_ARGUMENT, "%s: the option %s has no effect on data of this format", path, idle);
        return NULL;
    }
    const hk_model_info *model = hk_info_of(opts->model);
    if (!opts->label_column && !model->label_column) opts->label_column = layout->label_column;
    husk_dataset *dataset = must_follow_training(layout, choice, model)
                                ? read_like_training(layout, choice, opts)
                                : read_split(layout, choice, opts, model);
    if (dataset && opts->task && !opts->unlabelled && dataset->info.task != opts->task)
        dataset = hk_dataset_or_null(
            dataset,
            hk_fail(HUSK_ERR_ARGUMENT, "%s: its labels do not suit the task that was asked for", path));
    return hk_dataset_load(hk_dataset_match(dataset, opts->model), opts->memory_limit, opts->skip_broken);
}

husk_dataset *husk_dataset_open_sized(const char *path, const husk_dataset_opts *opts, size_t size) {
    husk_dataset_opts options;
    if (hk_dataset_read_opts(&options, opts, size) != HUSK_OK) return NULL;
    if (!path || !*path) {
        hk_set_error(HUSK_ERR_ARGUMENT, "the path of the data is empty");
        return NULL;
    }
    if (hk_wants_annotated(path, &options)) return hk_open_annotated(path, &options);
    hk_data_layout layout;
    husk_dataset *dataset = hk_find_data_layout(&layout, path, &options) == HUSK_OK
                                ? read_laid_out(&layout, path, &options)
                                : NULL;
    hk_data_layout_free(&layout);
    return dataset;
}
