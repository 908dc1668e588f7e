#include "io/data/csv/classes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SMALL_LABELS 1000
#define MIN_ROWS_TO_DOUBT 20
#define STRAY_SHARE 100 /* words in under a hundredth of the rows, among numbers, are slips */

typedef struct hk_csv_class {
    const char *name;
    int64_t line, rows; /* its first line */
    int32_t provisional;
    bool is_number;
    double value;
} entry;

husk_status hk_csv_classes_add(hk_csv_classes *classes, hk_span cell, int64_t line, int32_t *label) {
    HK_TRY(hk_csv_cell_text(cell, &classes->scratch));
    const char *name = classes->scratch.chars;
    uint64_t hash = hk_hash(HK_HASH_START, name, classes->scratch.length);
    size_t cursor = 0;
    while ((*label = hk_index_next(&classes->index, hash, &cursor)) >= 0) {
        if (strcmp(classes->items[*label].name, name) != 0) continue;
        classes->items[*label].rows++;
        return HUSK_OK;
    }
    if (classes->count == HK_MAX_CLASSES)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "there are more than %d classes", HK_MAX_CLASSES);
    name = hk_pool_strdup(&classes->pool, name);
    if (!name || !hk_reserve(&classes->items, &classes->capacity, classes->count + 1LL, sizeof(entry)) ||
        !hk_index_add(&classes->index, hash, classes->count))
        return HUSK_ERR_MEMORY;
    *label = classes->count++;
    classes->items[*label] = (entry){.name = name, .line = line, .rows = 1, .provisional = *label};
    return HUSK_OK;
}

void hk_csv_classes_free(hk_csv_classes *classes) {
    free(classes->items);
    hk_index_free(&classes->index);
    hk_pool_free(&classes->pool);
    hk_text_free(&classes->scratch);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const entry *)a)->name, ((const entry *)b)->name);
}

static int compare_values(const void *a, const void *b) {
    double first = ((const entry *)a)->value, second = ((const entry *)b)->value;
    return (first > second) - (first < second);
}

static bool is_summary(const entry *last) {
    static const char *const words[] = {"total", "totals", "sum", "grand total", "mean", "average"};
    for (int i = 0; i < HK_COUNT(words) && last->rows == 1; i++) {
        if (hk_equal_ignoring_case(last->name, words[i])) return true;
    }
    return false;
}

/* Reads the labels that are numbers, and refuses columns that only look like classes. */
static husk_status read_values(hk_csv_classes *classes, char mark, int64_t rows, bool *all_numbers) {
    const entry *word = NULL, *fraction = NULL, *last = &classes->items[classes->count - 1];
    int64_t word_rows = 0;
    for (entry *each = classes->items; each <= last; each++) {
        each->is_number = hk_csv_number((hk_span){each->name, strlen(each->name)}, mark, &each->value);
        if (!each->is_number) word_rows += each->rows;
        if (!each->is_number && !word) word = each;
        if (each->is_number && each->value != floor(each->value) && !fraction) fraction = each;
    }
    *all_numbers = !word;
    if (is_summary(last))
        return hk_fail(HUSK_ERR_FORMAT,
                       "line %lld: \"%s\" looks like a summary, not a sample; remove the row",
                       (long long)last->line, last->name);
    if (word && rows > 2 && word_rows <= hk_max(rows / STRAY_SHARE, 1))
        return hk_fail(HUSK_ERR_FORMAT,
                       "line %lld: the label \"%.60s\" is a word, but the others are numbers",
                       (long long)word->line, word->name);
    if (!word && fraction)
        return hk_fail(HUSK_ERR_FORMAT,
                       "line %lld: the label %.60s is not a class; name another column with --label-column "
                       "(the option label_column), or set the option regression",
                       (long long)fraction->line, fraction->name);
    if (rows > MIN_ROWS_TO_DOUBT && classes->count == rows)
        return hk_fail(HUSK_ERR_FORMAT,
                       "every row has another label, as if the column numbered them; name the right "
                       "one with --label-column (the option label_column)");
    return HUSK_OK;
}

/* `items` are sorted by value. A model without class names can only mean labels by their numbers. */
static bool are_own_labels(const hk_csv_classes *classes, const husk_graph *model) {
    double largest = classes->items[classes->count - 1].value;
    bool nameless = model && husk_class_count(model) == 0;
    return classes->items[0].value >= 0 && largest < HK_MAX_CLASSES &&
           (nameless || largest < SMALL_LABELS || largest < 2.0 * classes->count);
}

/* Fills `final`, by provisional label, and gives the dataset its classes. */
static husk_status number_classes(hk_csv_classes *classes, bool all_numbers, const husk_graph *model,
                                  int32_t *final, husk_dataset *dataset) {
    const entry *items = classes->items;
    if (all_numbers && are_own_labels(classes, model)) {
        for (int i = 0; i < classes->count; i++) final[items[i].provisional] = (int32_t)items[i].value;
        return hk_dataset_set_classes(dataset, (int)items[classes->count - 1].value + 1, NULL);
    }
    const char **names = hk_pool_alloc(&classes->pool, (size_t)classes->count, sizeof *names);
    if (!names) return HUSK_ERR_MEMORY;
    int count = 0;
    for (int i = 0; i < classes->count; i++) {
        if (!all_numbers || i == 0 || items[i].value != items[i - 1].value) {
            names[count] = all_numbers
                               ? hk_pool_strdup(&classes->pool, hk_fixed_text(items[i].value, 0).chars)
                               : items[i].name;
            if (!names[count++]) return HUSK_ERR_MEMORY;
        }
        final[items[i].provisional] = count - 1;
    }
    return hk_dataset_set_classes(dataset, count, names);
}

husk_status hk_csv_classes_finish(hk_csv_classes *classes, char mark, const husk_dataset_opts *opts,
                                  husk_dataset *dataset) {
    bool all_numbers;
    HK_TRY(read_values(classes, mark, dataset->info.count, &all_numbers));
    qsort(classes->items, (size_t)classes->count, sizeof(entry),
          all_numbers ? compare_values : compare_names);
    int32_t *final = hk_pool_alloc(&classes->pool, (size_t)classes->count, sizeof *final);
    if (!final) return HUSK_ERR_MEMORY;
    HK_TRY(number_classes(classes, all_numbers, opts->model, final, dataset));
    int32_t *labels = dataset->targets;
    for (int64_t i = 0; i < dataset->info.count; i++) labels[i] = final[labels[i]];
    return HUSK_OK;
}
