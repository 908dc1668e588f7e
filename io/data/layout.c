#include "io/data/layout.h"

#include <string.h>

#define NO_SPLIT (-1)
#define USUAL_SHARE 0.1f
#define MOST_WRAPPERS 8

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
        if (!folder->entries[i].is_folder && hk_is_sample_name(folder->entries[i].name)) return true;
    }
    return false;
}

/* --- Names ------------------------------------------------------------------------------------------- */

static const struct {
    const char *word;
    husk_data_split split;
} split_words[] = {{"train", HUSK_TRAIN},      {"training", HUSK_TRAIN},
                   {"test", HUSK_TEST},        {"testing", HUSK_TEST},
                   {"t10k", HUSK_TEST},        {"val", HUSK_VALIDATION},
                   {"valid", HUSK_VALIDATION}, {"validation", HUSK_VALIDATION}};

/* "TrainSet", "testdata" or "val2017". */
static bool is_compound_of(const char *name, const char *word) {
    static const char *const endings[] = {"set", "data", "dataset", "images", "imgs"};
    size_t i = 0;
    while (word[i] && hk_lower(name[i]) == word[i]) i++;
    for (int k = 0; !word[i] && k < HK_COUNT(endings); k++) {
        if (hk_is_digit(name[i]) || hk_equal_ignoring_case(name + i, endings[k])) return true;
    }
    return false;
}

static int split_of_name(const char *name, bool whole_name) {
    for (int i = 0; i < HK_COUNT(split_words); i++) {
        const char *word = split_words[i].word;
        if (whole_name ? hk_equal_ignoring_case(name, word)
                       : hk_name_has_word(name, word) || is_compound_of(name, word))
            return (int)split_words[i].split;
    }
    return NO_SPLIT;
}

static bool is_class_of(const husk_graph *model, const char *name) {
    for (int i = 0; i < husk_class_count(model); i++) {
        if (hk_equal_ignoring_case(husk_class_name(model, i), name)) return true;
    }
    return false;
}

/* --- Folders around the data ------------------------------------------------------------------------- */

/* The only subfolder of a folder that holds no data of its own, or NULL. */
static const hk_entry *only_subfolder(const hk_listing *folder) {
    const hk_entry *found = NULL;
    for (const hk_entry *entry = folder->entries; entry < folder->entries + folder->count; entry++) {
        if (entry->is_folder && found) return NULL;
        if (entry->is_folder) found = entry;
    }
    return recognise(folder) == &hk_folders_reader ? found : NULL;
}

/* Lists `path`, or what it wraps, as an unpacked archive does. A folder of pictures is a class, and so is one
 * that the model knows. In a split, only a folder that is named like one wraps its classes. */
static husk_status list_unwrapped(hk_data_layout *layout, hk_listing *folder, const char *path,
                                  const husk_dataset_opts *opts, bool wraps_freely) {
    HK_TRY(hk_list_folder(folder, path));
    for (int depth = 0; depth < MOST_WRAPPERS && !opts->nested_classes; depth++) {
        const hk_entry *inner = only_subfolder(folder);
        if (!inner || is_class_of(opts->model, inner->name)) break;
        bool is_split = split_of_name(inner->name, false) != NO_SPLIT;
        if (folder == &layout->root ? is_split : !is_split && !wraps_freely) break;
        hk_listing within = {0};
        const char *inner_path = hk_pool_strdup(&layout->pool, inner->path);
        husk_status status = inner_path ? hk_list_folder(&within, inner_path) : HUSK_ERR_MEMORY;
        bool wraps = status == HUSK_OK && recognise(&within) && !holds_pictures(&within);
        hk_listing_free(wraps ? folder : &within);
        if (!wraps) return status;
        *folder = within;
    }
    return HUSK_OK;
}

/* --- Splits ------------------------------------------------------------------------------------------ */

/* Takes the entries that the folder's reader claims: all, or those whose names say that they are of `split`.
 * Names that say nothing count as training data, except beside a CSV file that is named so. */
static husk_status claim_entries(hk_data_layout *layout, const hk_listing *folder, husk_data_split split,
                                 bool by_name) {
    const hk_reader *reader = recognise(folder);
    hk_stored_split *own = &layout->splits[split];
    *own = (hk_stored_split){
        .folder = folder, .entries = hk_pool_alloc(&layout->pool, (size_t)folder->count, sizeof(hk_entry))};
    if (!own->entries) return HUSK_ERR_MEMORY;
    for (int wanted = (int)split; reader; wanted = NO_SPLIT) {
        for (const hk_entry *entry = folder->entries; entry < folder->entries + folder->count; entry++) {
            int named = entry->is_folder ? NO_SPLIT : split_of_name(entry->name, false);
            if (named == NO_SPLIT && reader != &hk_csv_reader) named = HUSK_TRAIN;
            if ((!by_name || named == wanted) && reader->claims(entry)) own->entries[own->count++] = *entry;
        }
        if (own->count > 0 || wanted != HUSK_TRAIN) break;
    }
    own->reader = own->count > 0 ? reader : NULL;
    return HUSK_OK;
}

/* The subfolder of each split. A name such as "training_set" counts only where none is just "train". */
static husk_status find_subfolders(const hk_listing *root, const hk_entry *found[HK_SPLIT_COUNT],
                                   bool *has_others) {
    bool is_exact[HK_SPLIT_COUNT] = {0};
    for (int pass = 0; pass < 2; pass++) {
        for (const hk_entry *entry = root->entries; entry < root->entries + root->count; entry++) {
            int split = entry->is_folder ? split_of_name(entry->name, pass == 0) : NO_SPLIT;
            if (pass == 1 && entry->is_folder && split_of_name(entry->name, true) == NO_SPLIT)
                *has_others = true;
            if (split == NO_SPLIT || (pass == 1 && is_exact[split])) continue;
            if (found[split] && pass == 0)
                return hk_fail(HUSK_ERR_FORMAT, "%s and %s are the same split; keep one", found[split]->path,
                               entry->path);
            if (found[split]) {
                /* Such as the classes "train_old" and "train_new", or parts of one split. */
                for (int i = 0; i < HK_SPLIT_COUNT; i++) found[i] = is_exact[i] ? found[i] : NULL;
                return HUSK_OK;
            }
            found[split] = entry;
            is_exact[split] = pass == 0;
        }
    }
    return HUSK_OK;
}

/* A subfolder `train` that holds pictures, beside `bus` and `car`, is a class and no split. */
static husk_status find_in_subfolders(hk_data_layout *layout, const husk_dataset_opts *opts,
                                      bool *has_splits) {
    const hk_entry *found[HK_SPLIT_COUNT] = {0};
    bool has_others = false, training_is_wrapped = true;
    HK_TRY(find_subfolders(&layout->root, found, &has_others));
    for (int split = 0; split < HK_SPLIT_COUNT; split++) {
        hk_listing *folder = &layout->subfolders[split];
        if (!found[split]) continue;
        HK_TRY(list_unwrapped(layout, folder, found[split]->path, opts, training_is_wrapped));
        if (split == HUSK_TRAIN) training_is_wrapped = folder->path != found[split]->path;
        HK_TRY(claim_entries(layout, folder, (husk_data_split)split, false));
        *has_splits |= layout->splits[split].reader && !(has_others && holds_pictures(folder));
    }
    if (*has_splits && found[opts->split] && !layout->splits[opts->split].reader)
        hk_notice("%s: is left out, as it holds no labelled data", found[opts->split]->path);
    return HUSK_OK;
}

/* --- Doubtful layouts -------------------------------------------------------------------------------- */

/* Lists the subfolders of a folder that holds at least two and no pictures; otherwise `names` stays empty. */
static husk_status list_subfolders(const char *path, hk_text *names, uint64_t *hash) {
    hk_listing folder;
    husk_status status = hk_list_folder(&folder, path);
    int listed = 0;
    *hash = HK_HASH_START;
    names->length = 0;
    for (int i = 0; status == HUSK_OK && i < folder.count; i++) {
        if (!folder.entries[i].is_folder) continue;
        hk_list_name(names, &listed, folder.entries[i].name);
        *hash = hk_hash(*hash, folder.entries[i].name, strlen(folder.entries[i].name) + 1);
    }
    if (listed < 2 || holds_pictures(&folder)) names->length = 0;
    hk_listing_free(&folder);
    return names->failed ? HUSK_ERR_MEMORY : status;
}

/* Folders that all hold the same subfolders are likelier parts of the data than its classes. */
static husk_status check_classes(const hk_stored_split *split, const husk_dataset_opts *opts) {
    if (split->count < 2 || opts->nested_classes || is_class_of(opts->model, split->entries[0].name))
        return HUSK_OK;
    hk_text inner = {0}, outer = {0};
    husk_status status = HUSK_OK;
    bool alike = true;
    uint64_t first = 0, hash;
    for (int i = 0, listed = 0; i < split->count && alike; i++) {
        status = list_subfolders(split->entries[i].path, &inner, i == 0 ? &first : &hash);
        alike = status == HUSK_OK && inner.length > 0 && (i == 0 || hash == first);
        if (alike) hk_list_name(&outer, &listed, split->entries[i].name);
    }
    if (alike)
        status = hk_fail(
            HUSK_ERR_FORMAT,
            "%s: the folders %s all hold the subfolders %s. If they are splits, call them train, val and "
            "test; if they are the classes, say --nested-classes (the option nested_classes)",
            split->folder->path, hk_text_chars(&outer), hk_text_chars(&inner));
    hk_text_free(&inner);
    hk_text_free(&outer);
    return status;
}

static husk_status drop_unlabelled_test(hk_data_layout *layout, const husk_dataset_opts *opts) {
    const hk_stored_split *train = &layout->splits[HUSK_TRAIN];
    hk_stored_split *test = &layout->splits[HUSK_TEST];
    if (train->reader != &hk_csv_reader || test->reader != &hk_csv_reader || opts->unlabelled) return HUSK_OK;
    const char *lacking;
    HK_TRY(hk_csv_lacks_labels(train->entries[0].path, test->entries[0].path, opts, &layout->pool, &lacking));
    if (!lacking) return HUSK_OK;
    hk_notice("%s: has no labels, so the test samples are held out from %s", test->entries[0].path,
              layout->splits[HUSK_VALIDATION].reader ? "the validation data" : train->entries[0].path);
    test->reader = NULL;
    layout->usual_share = USUAL_SHARE;
    layout->label_column = *lacking ? lacking : NULL;
    return HUSK_OK;
}

static husk_status find_in_root(hk_data_layout *layout) {
    const hk_listing *root = &layout->root;
    if (!recognise(root) && holds_pictures(root))
        return hk_fail(HUSK_ERR_FORMAT,
                       "%s: holds pictures or sounds without classes; put them in a subfolder for each class",
                       root->path);
    if (!recognise(root))
        return hk_fail(HUSK_ERR_FORMAT,
                       "%s: holds no IDX files, CIFAR batches, x.npy, class folders of pictures or CSV file",
                       root->path);
    for (int split = 0; split < HK_SPLIT_COUNT; split++)
        HK_TRY(claim_entries(layout, root, (husk_data_split)split, true));
    return HUSK_OK;
}

husk_status hk_find_data_layout(hk_data_layout *layout, const char *path, const husk_dataset_opts *opts) {
    *layout = (hk_data_layout){0};
    hk_stored_split *train = &layout->splits[HUSK_TRAIN];
    if (!hk_is_folder(path) && !hk_is_archive(path)) {
        hk_entry *file = hk_pool_copy(&layout->pool, &(hk_entry){path, path, false}, 1, sizeof *file);
        *train = (hk_stored_split){&hk_csv_reader, NULL, file, 1};
        return file ? HUSK_OK : HUSK_ERR_MEMORY;
    }
    bool has_splits = false;
    HK_TRY(list_unwrapped(layout, &layout->root, path, opts, true));
    HK_TRY(find_in_subfolders(layout, opts, &has_splits));
    if (!has_splits) HK_TRY(find_in_root(layout));
    if (train->reader != &hk_folders_reader) return drop_unlabelled_test(layout, opts);
    layout->usual_share = USUAL_SHARE;
    return has_splits ? HUSK_OK : check_classes(train, opts);
}

void hk_data_layout_free(hk_data_layout *layout) {
    hk_listing_free(&layout->root);
    for (int split = 0; split < HK_SPLIT_COUNT; split++) hk_listing_free(&layout->subfolders[split]);
    hk_pool_free(&layout->pool);
}
