/* Finding pictures and their labels. A file's key is its path without the extension and without the folders
 * that only say what kind of file it is, so "images/train/a.jpg" and "labels/train/a.txt" share "train/a". */
#include "io/data/annotated/annotated.h"

#include "io/data/csv/text.h"

#include <stdlib.h>
#include <string.h>

#define MAX_DEPTH 6
#define MAX_TEXT_BYTES ((uint64_t)64 << 20)
#define KEY_BYTES 4096

typedef enum role { PLAIN, PICTURES, LABELS } role;

static bool is_letter(char c) {
    return hk_lower(c) >= 'a' && hk_lower(c) <= 'z';
}

int hk_split_in_path(const char *path) {
    static const struct {
        const char *word;
        husk_data_split split;
    } words[] = {{"train", HUSK_TRAIN},          {"training", HUSK_TRAIN}, {"test", HUSK_TEST},
                 {"testing", HUSK_TEST},         {"val", HUSK_VALIDATION}, {"valid", HUSK_VALIDATION},
                 {"validation", HUSK_VALIDATION}};
    for (const char *at = path; *at;) {
        char word[16];
        size_t length = 0;
        while (is_letter(at[length])) length++;
        snprintf(word, sizeof word, "%.*s", (int)length, at);
        for (int i = 0; i < HK_COUNT(words); i++) {
            if (hk_equal_ignoring_case(word, words[i].word)) return (int)words[i].split;
        }
        at += hk_max((int64_t)length, 1);
    }
    return HK_NO_SPLIT;
}

static role role_of_word(const char *word) {
    static const char *const pictures[] = {"images", "image", "imgs", "img", "inputs", "JPEGImages"};
    static const char *const labels[] = {"masks", "mask",         "labels",
                                         "label", "annotations",  "targets",
                                         "gt",    "ground_truth", "SegmentationClass"};
    for (int i = 0; i < HK_COUNT(pictures); i++) {
        if (hk_equal_ignoring_case(word, pictures[i])) return PICTURES;
    }
    for (int i = 0; i < HK_COUNT(labels); i++) {
        if (hk_equal_ignoring_case(word, labels[i])) return LABELS;
    }
    return PLAIN;
}

/* Such a word, alone or with a split before or after it: "train_masks". */
static role role_of_folder(const char *name) {
    const char *mark = strpbrk(name, "_- ");
    if (!mark || hk_split_in_path(name) == HK_NO_SPLIT) return role_of_word(name);
    char first[32];
    snprintf(first, sizeof first, "%.*s", (int)(mark - name), name);
    return role_of_word(hk_split_in_path(first) == HK_NO_SPLIT ? first : mark + 1);
}

char *hk_read_text(const char *path, hk_pool *pool) {
    hk_input input = {0};
    husk_status status = hk_csv_open_text(&input, path, MAX_TEXT_BYTES);
    if (status == HUSK_OK && input.size > MAX_TEXT_BYTES)
        status = hk_fail(HUSK_ERR_FORMAT, "%s: is larger than 64 MiB", path);
    char *text = status == HUSK_OK ? hk_pool_alloc(pool, input.size + 1, 1) : NULL;
    if (text && hk_input_read(&input, 0, text, input.size) != HUSK_OK) text = NULL;
    hk_input_close(&input);
    return text && strncmp(text, "\xef\xbb\xbf", 3) == 0 ? text + 3 : text;
}

char *hk_next_line(char **rest) {
    if (!**rest) return NULL;
    char *line = *rest + strspn(*rest, " \t"), *end = line + strcspn(line, "\r\n");
    *rest = end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != '\0');
    while (end > line && (end[-1] == ' ' || end[-1] == '\t')) end--;
    *end = '\0';
    return line;
}

/* --- Recognising ------------------------------------------------------------------------------------- */

static size_t stem_length(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot && !strchr(dot, '/') ? (size_t)(dot - name) : strlen(name);
}

static bool has_label_beside(const hk_entry *entry, const hk_entry *next) {
    size_t length = stem_length(entry->name);
    return hk_is_picture_name(entry->name) && strncmp(entry->name, next->name, length + 1) == 0 &&
           (hk_ends_with_ignoring_case(next->name, ".xml") || hk_ends_with_ignoring_case(next->name, ".txt"));
}

static bool is_coco_name(const char *name) {
    return hk_ends_with_ignoring_case(name, ".json") && !strstr(name, "captions") &&
           !strstr(name, "keypoints");
}

static bool holds_word(const hk_bytes *file, const char *word) {
    size_t length = strlen(word);
    for (size_t i = 0; i + length <= file->size; i++) {
        if (file->data[i] == (uint8_t)*word && memcmp(file->data + i, word, length) == 0) return true;
    }
    return false;
}

static bool holds_coco_file(const hk_listing *folder) {
    bool found = false;
    for (int i = 0; !found && i < folder->count; i++) {
        hk_bytes file;
        if (!is_coco_name(folder->entries[i].name) || hk_file_map(folder->entries[i].path, &file) != HUSK_OK)
            continue;
        /* A failed export is to be reported as one. */
        found = file.size == 0 ? strstr(folder->entries[i].name, "annotation") != NULL
                               : holds_word(&file, "\"annotations\"") && holds_word(&file, "\"file_name\"");
        hk_bytes_free(&file);
    }
    return found;
}

static bool is_true_of(bool (*test)(const hk_listing *folder), const char *path) {
    hk_listing folder;
    bool result = hk_list_folder(&folder, path) == HUSK_OK && test(&folder);
    hk_listing_free(&folder);
    return result;
}

/* An illustration with a note beside it, among class folders, is no labelled picture. */
static bool shows_labels(const hk_listing *folder) {
    int folders[LABELS + 1] = {0}, pairs = 0;
    for (const hk_entry *entry = folder->entries; entry < folder->entries + folder->count; entry++) {
        if (entry > folder->entries) pairs += has_label_beside(entry - 1, entry);
        if (!entry->is_folder) continue;
        folders[role_of_folder(entry->name)]++;
        if (hk_equal_ignoring_case(entry->name, "annotations") && is_true_of(holds_coco_file, entry->path))
            return true;
    }
    return (folders[PICTURES] > 0 && folders[LABELS] > 0) || pairs > folders[PLAIN] ||
           holds_coco_file(folder);
}

static bool shows_labels_or_a_split_does(const hk_listing *folder) {
    bool shows = shows_labels(folder);
    for (const hk_entry *entry = folder->entries; !shows && entry < folder->entries + folder->count; entry++)
        shows = entry->is_folder && hk_split_in_path(entry->name) != HK_NO_SPLIT &&
                is_true_of(shows_labels, entry->path);
    return shows;
}

/* The only subfolder, as an unpacked archive has it, in `pool`; or NULL. */
static const char *wrapped_folder(const char *path, hk_pool *pool) {
    hk_listing folder;
    const char *inner = NULL;
    int count = 0;
    if (hk_list_folder(&folder, path) != HUSK_OK) folder.count = 0;
    for (int i = 0; i < folder.count; i++) {
        if (folder.entries[i].is_folder && count++ == 0) inner = hk_pool_strdup(pool, folder.entries[i].path);
    }
    hk_listing_free(&folder);
    return count == 1 ? inner : NULL;
}

const char *hk_annotated_root(const char *path, hk_pool *pool) {
    for (int depth = 0; path && depth < MAX_DEPTH; depth++, path = wrapped_folder(path, pool)) {
        if (is_true_of(shows_labels_or_a_split_does, path)) return path;
    }
    return NULL;
}

/* --- Walking ----------------------------------------------------------------------------------------- */

typedef struct found_file {
    const char *path, *key;
    int split;
    role role;
    bool is_paired;
} found_file;

typedef struct file_set {
    found_file *files;
    int count, capacity;
} file_set;

typedef struct walk {
    hk_annotated *data;
    file_set pictures, labels[HK_COCO]; /* by format */
    file_set folders;                   /* to be listed; their keys end in a slash */
    bool has_picture_folder;
} walk;

static husk_status add_file(file_set *set, found_file file) {
    if (!file.path || !file.key || !hk_reserve(&set->files, &set->capacity, set->count + 1LL, sizeof file))
        return HUSK_ERR_MEMORY;
    set->files[set->count++] = file;
    return HUSK_OK;
}

static husk_status add_path(hk_file_list *list, const char *path) {
    if (!path || !hk_reserve(&list->paths, &list->capacity, list->count + 1LL, sizeof path))
        return HUSK_ERR_MEMORY;
    list->paths[list->count++] = path;
    return HUSK_OK;
}

static bool holds_class_names(const char *name) {
    return hk_equal_ignoring_case(name, "classes.txt") || hk_ends_with_ignoring_case(name, ".names") ||
           hk_ends_with_ignoring_case(name, ".yaml") || hk_ends_with_ignoring_case(name, ".yml");
}

static husk_status add_entry(walk *w, found_file folder, const hk_entry *entry) {
    static const char *const split_keys[] = {
        [HUSK_TRAIN] = "train", [HUSK_TEST] = "test", [HUSK_VALIDATION] = "val"};
    hk_pool *pool = &w->data->pool;
    const char *name = entry->name;
    char key[KEY_BYTES];
    found_file file = {hk_pool_strdup(pool, entry->path), NULL, folder.split, folder.role, false};
    if (entry->is_folder) {
        role kind = role_of_folder(name);
        if (file.split == HK_NO_SPLIT) file.split = hk_split_in_path(name);
        bool is_unrelated = kind == PLAIN && file.role == PLAIN && hk_split_in_path(name) == HK_NO_SPLIT;
        if (is_unrelated) return HUSK_OK;
        if (kind != PLAIN) file.role = kind;
        w->has_picture_folder |= kind == PICTURES;
        if (kind != PLAIN && file.split != folder.split && file.split != HK_NO_SPLIT)
            name = split_keys[file.split];
        snprintf(key, sizeof key, kind == PLAIN || file.split != folder.split ? "%s%s/" : "%s", folder.key,
                 name);
        file.key = hk_pool_strdup(pool, key);
        return add_file(&w->folders, file);
    }
    if (file.role != PLAIN && hk_is_unreadable_name(name))
        return hk_fail(HUSK_ERR_UNSUPPORTED, "%s: its format cannot be read; convert it to PNG", entry->path);
    if (holds_class_names(name)) return add_path(&w->data->name_files, file.path);
    if (is_coco_name(name)) return add_path(&w->data->coco_files, file.path);
    snprintf(key, sizeof key, "%s%.*s", folder.key, (int)stem_length(name), name);
    file.key = hk_pool_strdup(pool, key);
    if (hk_is_picture_name(name))
        return add_file(file.role == LABELS ? &w->labels[HK_MASKS] : &w->pictures, file);
    if (hk_ends_with_ignoring_case(name, ".xml")) return add_file(&w->labels[HK_VOC], file);
    return hk_ends_with_ignoring_case(name, ".txt") ? add_file(&w->labels[HK_YOLO], file) : HUSK_OK;
}

static int depth_of(const char *path) {
    int depth = 0;
    for (; *path; path++) depth += *path == '/';
    return depth;
}

static husk_status walk_folders(walk *w) {
    const char *root = w->data->root;
    husk_status status = add_file(&w->folders, (found_file){root, "", HK_NO_SPLIT, PLAIN, false});
    for (int next = 0; status == HUSK_OK && next < w->folders.count; next++) {
        found_file folder = w->folders.files[next];
        if (depth_of(folder.path + strlen(root)) > MAX_DEPTH)
            return hk_fail(HUSK_ERR_FORMAT, "%s: lies more than %d folders deep", folder.path, MAX_DEPTH);
        hk_listing listing;
        status = hk_list_folder(&listing, folder.path);
        for (int i = 0; status == HUSK_OK && i < listing.count; i++)
            status = add_entry(w, folder, &listing.entries[i]);
        hk_listing_free(&listing);
    }
    return status;
}

/* --- Pairing ----------------------------------------------------------------------------------------- */

static int compare_keys(const void *a, const void *b) {
    return strcmp(((const found_file *)a)->key, ((const found_file *)b)->key);
}

static int compare_files(const void *a, const void *b) {
    int order = compare_keys(a, b);
    return order ? order : strcmp(((const found_file *)a)->path, ((const found_file *)b)->path);
}

static void sort_files(file_set *set) {
    if (set->count > 0) qsort(set->files, (size_t)set->count, sizeof *set->files, compare_files);
}

static found_file *find_file(const file_set *set, const char *key, const char *suffix) {
    char wanted[KEY_BYTES];
    snprintf(wanted, sizeof wanted, "%s%s", key, suffix);
    return set->count ? bsearch(&(found_file){.key = wanted}, set->files, (size_t)set->count,
                                sizeof *set->files, compare_keys)
                      : NULL;
}

static found_file *label_of(const file_set *labels, const char *key) {
    static const char *const suffixes[] = {"", "_mask", "_label", "_seg", "_segmentation", "_gt"};
    found_file *label = NULL;
    for (int i = 0; !label && i < HK_COUNT(suffixes); i++) label = find_file(labels, key, suffixes[i]);
    return label;
}

static bool has_pairs(const walk *w, hk_label_format format) {
    for (int i = 0; i < w->pictures.count; i++) {
        if (label_of(&w->labels[format], w->pictures.files[i].key)) return true;
    }
    return false;
}

static husk_status choose_format(const walk *w, husk_task task) {
    hk_annotated *data = w->data;
    const hk_label_format preferred[] = {HK_VOC, HK_YOLO, HK_MASKS, HK_COCO};
    for (int i = 0; i < HK_COUNT(preferred); i++) {
        data->format = preferred[i];
        if (task == (data->format == HK_MASKS ? HUSK_TASK_DETECT : HUSK_TASK_SEGMENT)) continue;
        if (data->format == HK_COCO ? data->coco_files.count > 0 : has_pairs(w, data->format)) return HUSK_OK;
    }
    return hk_fail(HUSK_ERR_FORMAT,
                   "%s: no picture, such as %s, has %s of the same name; if the folders are classes, say "
                   "--task classify",
                   data->root, w->pictures.files[0].path,
                   task == HUSK_TASK_SEGMENT  ? "a mask"
                   : task == HUSK_TASK_DETECT ? "an .xml or .txt file"
                                              : "a mask, an .xml or a .txt file");
}

/* Where there is a folder of pictures, one that lies elsewhere is an illustration. */
static void keep_the_pictures(walk *w) {
    int kept = 0;
    for (int i = 0; i < w->pictures.count; i++) {
        if (!w->has_picture_folder || w->pictures.files[i].role == PICTURES)
            w->pictures.files[kept++] = w->pictures.files[i];
    }
    w->pictures.count = kept;
    sort_files(&w->pictures);
}

static husk_status pair_files(walk *w) {
    hk_annotated *data = w->data;
    const file_set none = {0}, *labels = data->format == HK_COCO ? &none : &w->labels[data->format];
    if (!hk_reserve(&data->examples, &data->capacity, w->pictures.count, sizeof *data->examples))
        return HUSK_ERR_MEMORY;
    for (const found_file *picture = w->pictures.files; data->count < w->pictures.count; picture++) {
        found_file *label = label_of(labels, picture->key);
        if (label && label->is_paired)
            return hk_fail(HUSK_ERR_FORMAT, "%s: would belong to two pictures, of which one is %s",
                           label->path, picture->path);
        if (label) label->is_paired = true;
        data->examples[data->count++] =
            (hk_example){.picture = picture->path,
                         .label = label ? label->path : NULL,
                         .split = picture->split == HK_NO_SPLIT ? HUSK_TRAIN : picture->split};
    }
    for (int i = 0; i < labels->count; i++) {
        if (!labels->files[i].is_paired && labels->files[i].role == LABELS)
            return hk_fail(HUSK_ERR_FORMAT, "%s: has no picture of the same name", labels->files[i].path);
    }
    return HUSK_OK;
}

/* --- Pascal VOC's lists of splits -------------------------------------------------------------------- */

static husk_status apply_list(const walk *w, const char *path, husk_data_split split) {
    char *rest = hk_read_text(path, &w->data->pool);
    if (!rest) return hk_failure();
    int number = 1;
    for (char *line; (line = hk_next_line(&rest)); number++) {
        if (!*line) continue;
        if (hk_is_picture_name(line)) line[stem_length(line)] = '\0';
        const found_file *picture = find_file(&w->pictures, line, "");
        if (!picture)
            return hk_fail(HUSK_ERR_FORMAT, "%s:%d: there is no picture called %.200s", path, number, line);
        hk_example *example = &w->data->examples[picture - w->pictures.files];
        if (example->split != HK_NO_SPLIT && example->split != (int)split)
            return hk_fail(HUSK_ERR_FORMAT, "%s:%d: %.200s is in the list of another split too", path, number,
                           line);
        example->split = (int)split;
    }
    return HUSK_OK;
}

static const char *list_in(const hk_listing *folder, const char *name) {
    for (int i = 0; i < folder->count; i++) {
        if (hk_equal_ignoring_case(folder->entries[i].name, name)) return folder->entries[i].path;
    }
    return NULL;
}

static husk_status apply_lists(const walk *w) {
    hk_annotated *data = w->data;
    const char *path = hk_path_join(&data->pool, data->root,
                                    data->format == HK_MASKS ? "ImageSets/Segmentation" : "ImageSets/Main");
    if (!path) return HUSK_ERR_MEMORY;
    if (!hk_is_folder(path)) return HUSK_OK;
    hk_listing folder;
    husk_status status = hk_list_folder(&folder, path);
    const char *train = list_in(&folder, "train.txt");
    const char *lists[] = {[HUSK_TRAIN] = train ? train : list_in(&folder, "trainval.txt"),
                           [HUSK_TEST] = list_in(&folder, "test.txt"),
                           [HUSK_VALIDATION] = train ? list_in(&folder, "val.txt") : NULL};
    for (int i = 0; lists[HUSK_TRAIN] && i < data->count; i++) data->examples[i].split = HK_NO_SPLIT;
    for (int split = 0; status == HUSK_OK && lists[HUSK_TRAIN] && split < HK_COUNT(lists); split++) {
        if (lists[split]) status = apply_list(w, lists[split], (husk_data_split)split);
    }
    hk_listing_free(&folder);
    return status;
}

static husk_status find(walk *w, husk_task task) {
    HK_TRY(walk_folders(w));
    keep_the_pictures(w);
    if (w->pictures.count == 0)
        return hk_fail(HUSK_ERR_FORMAT, "%s: has no pictures, in it or in a folder called images",
                       w->data->root);
    for (int i = 0; i < HK_COUNT(w->labels); i++) sort_files(&w->labels[i]);
    HK_TRY(choose_format(w, task));
    HK_TRY(pair_files(w));
    return w->data->format == HK_COCO ? HUSK_OK : apply_lists(w);
}

husk_status hk_annotated_find(hk_annotated *data, const char *path, husk_task task) {
    *data = (hk_annotated){0};
    const char *root = hk_annotated_root(path, &data->pool);
    data->root = root ? root : path;
    walk w = {.data = data};
    husk_status status = find(&w, task);
    free(w.pictures.files);
    free(w.folders.files);
    for (int i = 0; i < HK_COUNT(w.labels); i++) free(w.labels[i].files);
    return status;
}

void hk_annotated_free(hk_annotated *data) {
    free(data->examples);
    free(data->coco_files.paths);
    free(data->name_files.paths);
    free(data->boxes);
    hk_names_free(&data->classes);
    hk_pool_free(&data->pool);
}
