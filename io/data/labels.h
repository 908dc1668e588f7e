/* Turning the labels of a CSV column or a stored array, as text, into classes. */
#ifndef HK_LABELS_H
#define HK_LABELS_H

#include "io/data/source.h"

/* A zeroed struct is empty. */
typedef struct hk_labels {
    hk_names names;
    int64_t *lines; /* by name: where it first occurs */
    int line_capacity;
} hk_labels;

/* Counts a sample, and gives a provisional label for it. */
husk_status hk_labels_add(hk_labels *labels, const char *text, int64_t line, int32_t *label);

/* Gives the dataset its classes and replaces the provisional labels in its targets. Small whole numbers are
 * labels as they stand, other whole numbers are names in their order, and words are names in byte order.
 * Messages call a line `unit`. */
husk_status hk_labels_finish(hk_labels *labels, const char *unit, char mark, const husk_graph *model,
                             husk_dataset *dataset);
void hk_labels_free(hk_labels *labels);

#endif
