#include "io/data/labels.h"

#include "io/file.h"
#include "io/table/cell.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SMALL_LABELS 1000
#define MIN_ROWS_TO_DOUBT 20
#define STRAY_SHARE 100 /* words in under a hundredth of the rows, among numbers, are slips */

husk_status hk_labels_add(hk_labels *labels, const char *text, int64_t line, int32_t *label) {
    int place;
    HK_TRY(hk_names_add(&labels->names, text, text, &place));
    if (labels->names.count > HK_MAX_CLASSES)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "there are more than %d classes", HK_MAX_CLASSES);
    if (!hk_reserve(&labels->lines, &labels->line_capacity, labels->names.count, sizeof *labels->lines))
        return HUSK_ERR_MEMORY;
    if (labels->names.items[place].uses == 1) labels->lines[place] = line;
    *label = place;
    return HUSK_OK;
}

void hk_labels_free(hk_labels *labels) {
    hk_names_free(&labels->names);
    free(labels->lines);
}

static void replace_labels(husk_dataset *dataset, const int32_t *replacements) {
    int32_t *labels = dataset->targets;
    for (int64_t i = 0; i < dataset->info.count; i++) labels[i] = replacements[labels[i]];
}

/* --- Numbering --------------------------------------------------------------------------------------- */

typedef struct entry {
    const char *name;
    int32_t provisional;
    double value; /* NaN for a word */
} entry;

static int compare_names(const void *a, const void *b) {
    return strcmp(((const entry *)a)->name, ((const entry *)b)->name);
}

static int compare_values(const void *a, const void *b) {
    double first = ((const entry *)a)->value, second = ((const entry *)b)->value;
    return (first > second) - (first < second);
}

static bool is_truth_word(const char *name) {
    return hk_equal_ignoring_case(name, "true") || hk_equal_ignoring_case(name, "false");
}

/* Refuses columns that only look like classes. */
static husk_status check_entries(const hk_labels *labels, const entry *entries, const char *unit,
                                 int64_t rows, bool *all_numbers) {
    const entry *word = NULL, *fraction = NULL;
    int64_t word_rows = 0;
    for (const entry *each = entries; each < entries + labels->names.count; each++) {
        if (isnan(each->value)) word_rows += labels->names.items[each->provisional].uses;
        if (isnan(each->value) && !word) word = each;
        if (each->value > floor(each->value) && !fraction) fraction = each;
    }
    *all_numbers = !word;
    if (word && rows > 2 && word_rows <= hk_max(rows / STRAY_SHARE, 1))
        return hk_fail(HUSK_ERR_FORMAT, "%s %lld: the label \"%.60s\" is a word, but the others are numbers",
                       unit, (long long)labels->lines[word->provisional], word->name);
    if (!word && fraction)
        return hk_fail(HUSK_ERR_FORMAT,
                       "%s %lld: the label %.60s is not a class; name another column with --label-column "
                       "(the option label_column), or set the task to regress",
                       unit, (long long)labels->lines[fraction->provisional], fraction->name);
    return HUSK_OK;
}

/* `entries` are sorted by value. A model without class names can only mean labels by their numbers, if it has
 * that many outputs. */
static bool are_own_labels(const entry *entries, int count, const husk_graph *model) {
    double largest = entries[count - 1].value;
    const husk_tensor *output =
        model && husk_class_count(model) == 0 ? husk_graph_tensor(model, HUSK_OUTPUTS, 0) : NULL;
    bool has_output = output && output->shape.rank > 1 && largest < (double)output->shape.dims[1];
    return entries[0].value >= 0 && largest < HK_MAX_CLASSES &&
           (has_output || largest < SMALL_LABELS || largest < 2.0 * count);
}

/* Fills `final`, by provisional label, and gives the dataset its classes. */
static husk_status number_classes(hk_labels *labels, const entry *entries, bool all_numbers,
                                  const husk_graph *model, int32_t *final, husk_dataset *dataset) {
    int total = labels->names.count, count = 0;
    if (all_numbers && are_own_labels(entries, total, model)) {
        for (int i = 0; i < total; i++) final[entries[i].provisional] = (int32_t)entries[i].value;
        bool are_truths = is_truth_word(entries[0].name) && is_truth_word(entries[total - 1].name);
        if (are_truths && husk_class_count(model) == 0)
            return hk_dataset_set_classes(dataset, 2, (const char *[]){"false", "true"});
        return hk_dataset_set_classes(dataset, (int)entries[total - 1].value + 1, NULL);
    }
    const char **names = hk_pool_alloc(&labels->names.pool, (size_t)total, sizeof *names);
    if (!names) return HUSK_ERR_MEMORY;
    for (int i = 0; i < total; i++) {
        if (!all_numbers || i == 0 || entries[i].value != entries[i - 1].value) {
            names[count] = all_numbers
                               ? hk_pool_strdup(&labels->names.pool, hk_fixed_text(entries[i].value, 0).chars)
                               : entries[i].name;
            if (!names[count++]) return HUSK_ERR_MEMORY;
        }
        final[entries[i].provisional] = count - 1;
    }
    return hk_dataset_set_classes(dataset, count, names);
}

husk_status hk_labels_finish(hk_labels *labels, const char *unit, char mark, const husk_graph *model,
                             husk_dataset *dataset) {
    int count = labels->names.count;
    entry *entries = hk_pool_alloc(&labels->names.pool, (size_t)count, sizeof *entries);
    int32_t *final = hk_pool_alloc(&labels->names.pool, (size_t)count, sizeof *final);
    if (!entries || !final) return HUSK_ERR_MEMORY;
    for (int i = 0; i < count; i++) {
        entries[i] = (entry){.name = labels->names.items[i].text, .provisional = i};
        if (!hk_cell_number(entries[i].name, mark, &entries[i].value)) entries[i].value = NAN;
    }
    bool all_numbers;
    HK_TRY(check_entries(labels, entries, unit, dataset->info.count, &all_numbers));
    if (dataset->table && count > MIN_ROWS_TO_DOUBT && count == dataset->info.count &&
        husk_class_count(model) == 0)
        return hk_fail(HUSK_ERR_FORMAT,
                       "every row has another label, as if the column numbered them; name the right "
                       "one with --label-column (the option label_column)");
    qsort(entries, (size_t)count, sizeof *entries, all_numbers ? compare_values : compare_names);
    HK_TRY(number_classes(labels, entries, all_numbers, model, final, dataset));
    replace_labels(dataset, final);
    return HUSK_OK;
}

/* --- Spellings of one name --------------------------------------------------------------------------- */

typedef struct spelling {
    int64_t samples;
    int group;
} spelling;

/* Gives each class its group, and each group its commonest spelling. */
static husk_status group_spellings(const husk_dataset *dataset, hk_names *groups, spelling *classes,
                                   int *chosen) {
    for (int64_t i = 0; i < dataset->info.count; i++)
        classes[((const int32_t *)dataset->targets)[i]].samples++;
    hk_text key = {0};
    husk_status status = HUSK_OK;
    for (int i = 0, group; i < dataset->info.class_count && status == HUSK_OK; i++) {
        status = hk_class_key(dataset->class_names[i], &key);
        if (status == HUSK_OK) status = hk_names_add(groups, "", hk_text_chars(&key), &group);
        if (status != HUSK_OK) break;
        classes[i].group = group;
        if (groups->items[group].uses == 1 || classes[i].samples > classes[chosen[group]].samples)
            chosen[group] = i;
    }
    hk_text_free(&key);
    return status;
}

static husk_status merge_spellings(husk_dataset *dataset, hk_names *groups) {
    int total = dataset->info.class_count, count = 0;
    spelling *classes = hk_pool_alloc(&groups->pool, (size_t)total, sizeof *classes);
    int *chosen = hk_pool_alloc(&groups->pool, (size_t)total, sizeof *chosen);
    int32_t *final = hk_pool_alloc(&groups->pool, (size_t)total, sizeof *final);
    const char **names = hk_pool_alloc(&groups->pool, (size_t)total, sizeof *names);
    if (!classes || !chosen || !final || !names) return HUSK_ERR_MEMORY;
    HK_TRY(group_spellings(dataset, groups, classes, chosen));
    if (groups->count == total) return HUSK_OK;
    for (int i = 0; i < total; i++) {
        if (chosen[classes[i].group] == i) names[final[i] = count++] = dataset->class_names[i];
    }
    for (int i = 0; i < total; i++) {
        int kept = chosen[classes[i].group];
        final[i] = final[kept];
        if (kept != i)
            hk_notice("the class \"%s\" counts as \"%s\", as the two differ only in letter case or in their "
                      "encoding",
                      dataset->class_names[i], dataset->class_names[kept]);
    }
    replace_labels(dataset, final);
    return hk_dataset_set_classes(dataset, count, names);
}

husk_dataset *hk_dataset_merge_classes(husk_dataset *dataset) {
    if (!dataset || !dataset->named_classes || !hk_has_labels(dataset)) return dataset;
    hk_names groups = {0};
    husk_status status = merge_spellings(dataset, &groups);
    hk_names_free(&groups);
    return hk_dataset_or_null(dataset, status);
}
