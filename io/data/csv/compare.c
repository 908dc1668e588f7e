/* Recognising a test file without labels, as competitions hand them out. */
#include "io/data/csv/file.h"
#include "io/data/reader.h"
#include "io/table/cell.h"

static husk_status peek_layout(const char *path, const husk_dataset_opts *opts, hk_pool *pool,
                               hk_csv_layout *layout) {
    hk_input input = {0};
    husk_status status = hk_csv_open_text(&input, path, opts->memory_limit);
    if (status == HUSK_OK) status = hk_csv_find_layout(&input, opts->label_column, true, pool, layout);
    hk_input_close(&input);
    return status;
}

static bool is_blank(const hk_csv_layout *layout, int column) {
    for (int i = 0; i < layout->sample_count; i++) {
        if (!hk_cell_is_missing(layout->sample[i][column])) return false;
    }
    return true;
}

static bool is_label_name(const char *name, const husk_dataset_opts *opts) {
    const char *known = opts->label_column ? opts->label_column : hk_info_of(opts->model)->label_column;
    for (int i = 0; !known && hk_csv_label_names[i]; i++) {
        if (hk_equal_ignoring_case(name, hk_csv_label_names[i])) return true;
    }
    return known && hk_equal_ignoring_case(name, known);
}

/* The labels are the column that is named so, or else the only one that the test file lacks. */
static husk_status compare_headers(const hk_csv_layout *train, const hk_csv_layout *test,
                                   const husk_dataset_opts *opts, const char **lacking) {
    const char *absent = NULL;
    int absent_count = 0;
    for (int i = 0; i < train->width; i++) {
        const char *name = train->header[i];
        bool is_in_place = i < test->width && hk_equal_ignoring_case(name, test->header[i]);
        int found = i;
        if (!is_in_place && hk_csv_find_named(test, name, &found) == HUSK_ERR_MEMORY) return HUSK_ERR_MEMORY;
        bool is_absent = found == HK_NO_COLUMN || (is_blank(test, found) && !is_blank(train, i));
        if (is_label_name(name, opts) && (is_absent || opts->label_column || opts->model)) {
            *lacking = is_absent ? name : NULL;
            return HUSK_OK;
        }
        if (found == HK_NO_COLUMN && *name) absent = absent_count++ == 0 ? name : NULL;
    }
    *lacking = absent;
    return HUSK_OK;
}

husk_status hk_csv_lacks_labels(const char *train_path, const char *test_path, const husk_dataset_opts *opts,
                                hk_pool *pool, const char **lacking) {
    hk_csv_layout train, test;
    *lacking = NULL;
    HK_TRY(peek_layout(train_path, opts, pool, &train));
    HK_TRY(peek_layout(test_path, opts, pool, &test));
    bool are_named = train.header && test.header && train.width <= HK_MAX_NAMED_COLUMNS;
    if (are_named && train.width <= test.width + 1) return compare_headers(&train, &test, opts, lacking);
    if (test.width == train.width - 1) *lacking = "";
    return HUSK_OK;
}
