/* How the data at a path is laid out: which entries hold which split, and in what format. */
#ifndef HK_DATA_LAYOUT_H
#define HK_DATA_LAYOUT_H

#include "io/data/reader.h"

#define HK_SPLIT_COUNT (HUSK_VALIDATION + 1)

typedef struct hk_stored_split {
    const hk_reader *reader; /* NULL if the data lacks this split */
    const hk_listing *folder;
    hk_entry *entries; /* that the reader claims */
    int count;
} hk_stored_split;

/* A zeroed struct can be freed. */
typedef struct hk_data_layout {
    hk_stored_split splits[HK_SPLIT_COUNT];
    float usual_share;        /* to hold out, if there is only a training split */
    const char *label_column; /* the one that an unlabelled test file lacks, or NULL */

    hk_listing root, subfolders[HK_SPLIT_COUNT];
    hk_pool pool;
} hk_data_layout;

/* Free the layout after a failure too. */
husk_status hk_find_data_layout(hk_data_layout *layout, const char *path, const husk_dataset_opts *opts);
void hk_data_layout_free(hk_data_layout *layout);

#endif
