/* The classes in a CSV file's label column. */
#ifndef HK_CSV_CLASSES_H
#define HK_CSV_CLASSES_H

#include "core/base/index.h"
#include "io/data/csv/text.h"
#include "io/data/source.h"

/* A zeroed struct is empty. */
typedef struct hk_csv_classes {
    struct hk_csv_class *items; /* in the order of their first rows */
    int count, capacity;
    hk_index index;
    hk_pool pool;
    hk_text scratch;
} hk_csv_classes;

/* Counts a row, and gives a provisional label for it. */
husk_status hk_csv_classes_add(hk_csv_classes *classes, hk_span cell, int64_t line, int32_t *label);

/* Gives the dataset its classes and replaces the provisional labels in its targets. Small whole numbers are
 * labels as they stand, other whole numbers are names in their order, and words are names in byte order. */
husk_status hk_csv_classes_finish(hk_csv_classes *classes, char mark, const husk_dataset_opts *opts,
                                  husk_dataset *dataset);
void hk_csv_classes_free(hk_csv_classes *classes);

#endif
