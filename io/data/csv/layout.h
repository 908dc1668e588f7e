/* What the first rows of a CSV file tell about it: its delimiter, its header and where its data starts. */
#ifndef HK_CSV_LAYOUT_H
#define HK_CSV_LAYOUT_H

#include "io/data/csv/text.h"

#define HK_CSV_SAMPLE_ROWS 100

typedef struct hk_csv_layout {
    char delimiter;
    int width;
    const char *const *header; /* `width` names; NULL without a header */
    bool numeric_header;       /* a row of data could look the same */
    uint64_t data_offset;      /* of the first row of data */
    int64_t data_line;

    /* The first rows of data that are not short of cells. */
    const char *const *sample[HK_CSV_SAMPLE_ROWS];
    int sample_count;
} hk_csv_layout;

/* `known_name`, which may be NULL, is that of a column that the file is expected to have. With `quiet`, what
 * is passed over gets no notice. The layout's memory comes from `pool`. */
husk_status hk_csv_find_layout(const hk_input *input, const char *known_name, bool quiet, hk_pool *pool,
                               hk_csv_layout *layout);

/* The names that make a column the labels without being asked, in the order of preference, and then NULL. */
extern const char *const hk_csv_label_names[];

/* "column 3", with its name if it has one. */
typedef struct hk_column_chars {
    char chars[96];
} hk_column_chars;
hk_column_chars hk_csv_column_text(const hk_csv_layout *layout, int column);

#endif
