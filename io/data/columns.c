/* Putting a table's columns in the order in which a model learned them. */
#include "io/data/source.h"
#include "io/file.h"

#include <stdlib.h>
#include <string.h>

#define NO_COLUMN (-1)

typedef struct reordering {
    hk_view view;
    int sources[]; /* the parent's column for each of the model's */
} reordering;

typedef struct column {
    const char *name;
    int place;
} column;

/* Names that differ only in case pair up by their exact spelling, and equal ones in their order. */
static int compare_columns(const void *left, const void *right) {
    const column *a = left, *b = right;
    int order = hk_compare_ignoring_case(a->name, b->name);
    if (order == 0) order = strcmp(a->name, b->name);
    return order != 0 ? order : a->place - b->place;
}

static column *sorted_columns(int count, const char *const *names) {
    column *columns = hk_alloc((size_t)count, sizeof *columns);
    if (!columns) return NULL;
    for (int i = 0; i < count; i++) columns[i] = (column){names[i], i};
    qsort(columns, (size_t)count, sizeof *columns, compare_columns);
    return columns;
}

/* Pairs equal names, and marks the given columns that are taken. */
static void pair_by_name(int count, const column *given, const column *wanted, int *sources, bool *taken) {
    for (int i = 0; i < count; i++) sources[i] = NO_COLUMN;
    for (int g = 0, w = 0; g < count && w < count;) {
        int order = hk_compare_ignoring_case(given[g].name, wanted[w].name);
        if (order == 0) {
            sources[wanted[w].place] = given[g].place;
            taken[given[g].place] = true;
        }
        g += order <= 0;
        w += order >= 0;
    }
}

/* Columns that the other side has no name for are taken to be renamed, and keep their order. */
static void pair_the_rest(const husk_dataset *dataset, const char *const *names, int *sources,
                          const bool *taken) {
    int renamed = 0, first = 0;
    for (int i = 0, next = 0; i < dataset->column_count; i++) {
        if (sources[i] != NO_COLUMN) continue;
        while (taken[next]) next++;
        sources[i] = next++;
        if (renamed++ == 0) first = i;
    }
    if (renamed > 0)
        hk_notice("%d of the model's %d columns are not in the data by name, so they go by order: \"%s\" is "
                  "read from \"%s\"",
                  renamed, dataset->column_count, names[first], dataset->column_names[sources[first]]);
}

static husk_status find_sources(const husk_dataset *dataset, const char *const *names, int *sources) {
    int count = dataset->column_count;
    column *given = sorted_columns(count, dataset->column_names), *wanted = sorted_columns(count, names);
    bool *taken = hk_alloc((size_t)count, sizeof *taken);
    bool has_memory = given && wanted && taken;
    if (has_memory) {
        pair_by_name(count, given, wanted, sources, taken);
        pair_the_rest(dataset, names, sources, taken);
    }
    free(given);
    free(wanted);
    free(taken);
    return has_memory ? HUSK_OK : HUSK_ERR_MEMORY;
}

static husk_status read_reordered(const husk_dataset *dataset, int64_t first, int64_t count, void *samples,
                                  void *targets) {
    const reordering *self = (const reordering *)dataset->source;
    HK_TRY(hk_dataset_fetch(self->view.parent, first, count, samples, targets));
    if (!samples) return HUSK_OK;
    char *given = hk_alloc(dataset->sample_bytes, 1);
    if (!given) return HUSK_ERR_MEMORY;
    size_t size = husk_dtype_size(dataset->info.dtype);
    for (int64_t i = 0; i < count; i++) {
        char *row = hk_row(samples, i, dataset->sample_bytes);
        memcpy(given, row, dataset->sample_bytes);
        for (int at = 0; at < dataset->column_count; at++)
            memcpy(row + (size_t)at * size, given + (size_t)self->sources[at] * size, size);
    }
    free(given);
    return HUSK_OK;
}

husk_dataset *hk_dataset_match_columns(husk_dataset *dataset, int count, const char *const *names) {
    if (!dataset || dataset->column_count != count || husk_shape_count(dataset->info.shape) != count)
        return dataset;
    int same = 0;
    while (same < count && strcmp(dataset->column_names[same], names[same]) == 0) same++;
    if (same == count) return dataset;

    husk_dataset *view = hk_view_new(dataset, sizeof(reordering) + (size_t)count * sizeof(int), NULL, 0);
    if (!view) return NULL;
    view->source->read = read_reordered;
    husk_status status = find_sources(dataset, names, ((reordering *)view->source)->sources);
    return hk_dataset_or_null(view, status == HUSK_OK ? hk_dataset_set_columns(view, count, names) : status);
}
