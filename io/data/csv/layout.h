/* What the first rows of a CSV file tell about it: delimiter, title, header and the role of each column. */
#ifndef HK_CSV_LAYOUT_H
#define HK_CSV_LAYOUT_H

#include "io/data/csv/text.h"

#define HK_CSV_MAX_COLUMNS (1 << 22)

typedef enum hk_column_role {
    HK_COLUMN_VALUE = 0,
    HK_COLUMN_LABEL,
    HK_COLUMN_INDEX, /* numbers the rows */
    HK_COLUMN_EMPTY  /* a margin or a gap, which must stay empty */
} hk_column_role;

typedef struct hk_csv_layout {
    char delimiter;
    int width, value_count, label_column;
    uint8_t *roles;       /* `width` of hk_column_role */
    hk_span header;       /* the whole record; NULL chars without one */
    bool numeric_header;  /* a row of data could look the same */
    uint64_t data_offset; /* of the first row of data */
    int64_t data_line;
} hk_csv_layout;

/* `label_name` may be NULL. The layout's memory comes from `pool`. */
husk_status hk_csv_find_layout(const hk_input *input, const char *label_name, hk_pool *pool,
                               hk_csv_layout *layout);

/* "column 3", with its name if it has one. */
typedef struct hk_column_chars {
    char chars[96];
} hk_column_chars;
hk_column_chars hk_csv_column_text(const hk_csv_layout *layout, int column);

#endif
