/* Recognising the data at a path, and finding the split that is asked for. */
#include "io/data/reader.h"

#include <stdlib.h>
#include <string.h>

#define SPLIT_COUNT (HUSK_VALIDATION + 1)
#define NO_SPLIT (-1)
#define FOLDERS_VAL_SPLIT 0.1f

/* The folder that holds each split, with the format found there. */
typedef struct survey {
    hk_listing root, subfolders[SPLIT_COUNT];
    const hk_reader *readers[SPLIT_COUNT];
    bool in_subfolders;
} survey;

static int split_of_name(const char *name, bool whole_name) {
    static const struct {
        const char *word;
        husk_data_split split;
    } words[] = {{"train", HUSK_TRAIN},      {"training", HUSK_TRAIN},
                 {"test", HUSK_TEST},        {"testing", HUSK_TEST},
                 {"t10k", HUSK_TEST},        {"val", HUSK_VALIDATION},
                 {"valid", HUSK_VALIDATION}, {"validation", HUSK_VALIDATION}};
    for (int i = 0; i < HK_COUNT(words); i++) {
        if (whole_name ? hk_equal_ignoring_case(name, words[i].word) : hk_name_has_word(name, words[i].word))
            return (int)words[i].split;
    }
    return NO_SPLIT;
}

static husk_data_split split_of_entry(const hk_entry *entry) {
    int split = entry->is_folder ? NO_SPLIT : split_of_name(entry->name, false);
    return split == NO_SPLIT ? HUSK_TRAIN : (husk_data_split)split;
}

static const hk_reader *recognise(const hk_listing *folder) {
    static const hk_reader *const readers[] = {&hk_cifar_reader, &hk_npy_reader, &hk_idx_reader,
                                               &hk_folders_reader, &hk_csv_reader};
    for (int r = 0; r < HK_COUNT(readers); r++) {
        for (int i = 0; i < folder->count; i++) {
            if (readers[r]->claims(&folder->entries[i])) return readers[r];
        }
    }
    return NULL;
}

static bool holds_pictures(const hk_listing *folder) {
    for (int i = 0; i < folder->count; i++) {
        if (!folder->entries[i].is_folder && hk_is_picture_name(folder->entries[i].name)) return true;
    }
    return false;
}

/* A subfolder `train` that holds pictures, beside `bus` and `car`, is a class and no split. */
static husk_status survey_subfolders(survey *found) {
    bool has_other_folders = false;
    for (int i = 0; i < found->root.count; i++) {
        const hk_entry *entry = &found->root.entries[i];
        int split = entry->is_folder ? split_of_name(entry->name, true) : NO_SPLIT;
        has_other_folders |= entry->is_folder && split == NO_SPLIT;
        if (split == NO_SPLIT) continue;
        if (found->subfolders[split].path)
            return hk_fail(HUSK_ERR_FORMAT, "%s and %s are the same split; keep one",
                           found->subfolders[split].path, entry->path);
        HK_TRY(hk_list_folder(&found->subfolders[split], entry->path));
    }
    for (int split = 0; split < SPLIT_COUNT; split++) {
        found->readers[split] = recognise(&found->subfolders[split]);
        bool is_class = has_other_folders && holds_pictures(&found->subfolders[split]);
        found->in_subfolders |= found->readers[split] && !is_class;
    }
    return HUSK_OK;
}

static husk_status survey_folder(survey *found, const char *path) {
    HK_TRY(hk_list_folder(&found->root, path));
    HK_TRY(survey_subfolders(found));
    if (found->in_subfolders) return HUSK_OK;

    const hk_reader *reader = recognise(&found->root);
    if (!reader && holds_pictures(&found->root))
        return hk_fail(HUSK_ERR_FORMAT,
                       "%s: holds pictures without classes; put them in a subfolder for each class", path);
    if (!reader)
        return hk_fail(HUSK_ERR_FORMAT,
                       "%s: holds no IDX files, CIFAR batches, x.npy, class folders of pictures or CSV file",
                       path);
    memset(found->readers, 0, sizeof found->readers);
    for (int i = 0; i < found->root.count; i++) {
        const hk_entry *entry = &found->root.entries[i];
        if (reader->claims(entry)) found->readers[split_of_entry(entry)] = reader;
    }
    return HUSK_OK;
}

static husk_dataset *read_split(const hk_reader *reader, const hk_read_request *request) {
    husk_dataset *dataset = hk_dataset_new(reader->source_bytes);
    if (!dataset) return NULL;
    dataset = hk_dataset_or_null(dataset, reader->open(dataset, request));
    return reader == &hk_folders_reader ? dataset : hk_dataset_shape_pictures(dataset, request->opts);
}

static husk_dataset *read_stored_split(const survey *found, husk_data_split split,
                                       const husk_dataset_opts *opts) {
    const hk_listing *folder = found->in_subfolders ? &found->subfolders[split] : &found->root;
    hk_entry *entries = hk_alloc((size_t)folder->count, sizeof *entries);
    if (!entries) return NULL;
    hk_read_request request = {folder, entries, 0, opts};
    for (int i = 0; i < folder->count; i++) {
        const hk_entry *entry = &folder->entries[i];
        if ((found->in_subfolders || split_of_entry(entry) == split) && found->readers[split]->claims(entry))
            entries[request.count++] = *entry;
    }
    husk_dataset *dataset = read_split(found->readers[split], &request);
    free(entries);
    return dataset;
}

/* Without a model to follow, the other splits of class folders take their classes and their picture size from
 * the training split, which they would otherwise each work out for themselves. */
static husk_dataset *read_like_training(const survey *found, husk_data_split split,
                                        const husk_dataset_opts *opts) {
    husk_dataset *training = read_stored_split(found, HUSK_TRAIN, opts);
    if (!training) return NULL;
    husk_dataset_opts alike = *opts;
    alike.channels = training->fitted.channels;
    alike.height = training->fitted.height;
    alike.width = training->fitted.width;
    husk_dataset *dataset = hk_dataset_match_classes(read_stored_split(found, split, &alike),
                                                     training->info.class_count, training->class_names);
    if (!dataset && husk_last_status() == HUSK_ERR_ARGUMENT)
        hk_add_context("%s", found->subfolders[split].path);
    husk_dataset_free(training);
    return dataset;
}

static void default_folder_split(husk_dataset_opts *opts) {
    const hk_model_info *model = opts->model ? opts->model->model_info : NULL;
    if (model && opts->val_split == 0) opts->val_split = model->val_split;
    if (model && opts->split_seed == 0) opts->split_seed = model->split_seed;
    if (opts->val_split == 0) opts->val_split = FOLDERS_VAL_SPLIT;
}

static husk_dataset *read_surveyed(const survey *found, husk_dataset_opts *opts) {
    unsigned stored = 0;
    for (int split = 0; split < SPLIT_COUNT; split++) {
        if (found->readers[split])
            stored |= 1u << split;
        else if (found->in_subfolders && found->subfolders[split].path && split == (int)opts->split)
            hk_notice("%s: is left out, as it holds no labelled data", found->subfolders[split].path);
    }
    bool class_folders = found->readers[HUSK_TRAIN] == &hk_folders_reader;
    if (class_folders && stored == 1u << HUSK_TRAIN) default_folder_split(opts);

    hk_split_choice choice = hk_choose_split(opts, stored);
    if (!found->readers[choice.stored]) {
        hk_set_error(HUSK_ERR_FORMAT, "%s: the training split is missing; there is only data for testing",
                     found->root.path);
        return NULL;
    }
    bool follows = class_folders && choice.stored != HUSK_TRAIN && husk_class_count(opts->model) == 0;
    return hk_dataset_finish((follows ? read_like_training : read_stored_split)(found, choice.stored, opts),
                             opts, choice);
}

husk_dataset *husk_dataset_open_sized(const char *path, const husk_dataset_opts *opts, size_t size) {
    husk_dataset_opts options;
    if (hk_dataset_read_opts(&options, opts, size) != HUSK_OK) return NULL;
    if (!path || !*path) {
        hk_set_error(HUSK_ERR_ARGUMENT, "the path of the data is empty");
        return NULL;
    }
    if (!hk_is_folder(path) && !hk_is_archive(path)) {
        hk_read_request request = {NULL, &(hk_entry){path, path, false}, 1, &options};
        return hk_dataset_finish(read_split(&hk_csv_reader, &request), &options,
                                 hk_choose_split(&options, 1u << HUSK_TRAIN));
    }
    survey found = {0};
    husk_dataset *dataset = survey_folder(&found, path) == HUSK_OK ? read_surveyed(&found, &options) : NULL;
    hk_listing_free(&found.root);
    for (int split = 0; split < SPLIT_COUNT; split++) hk_listing_free(&found.subfolders[split]);
    return dataset;
}
