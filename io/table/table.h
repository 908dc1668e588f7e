/* The schema of a table: which columns a model reads, and how their cells become its features. It is learned
 * from the training rows, stored with the model, and never changes after that. */
#ifndef HK_TABLE_H
#define HK_TABLE_H

#include "husk/data.h"
#include "io/names.h"

#include <stdatomic.h>

#define HK_MAX_COLUMNS (1 << 22)
#define HK_MAX_NAMED_COLUMNS (1 << 16) /* a wider table goes by position */
#define HK_MAX_CATEGORIES 256

/* Stored in files. */
typedef enum hk_column_kind {
    HK_COLUMN_NUMBER = 0,   /* one feature */
    HK_COLUMN_CATEGORY = 1, /* a feature for each category, of which at most one is 1 */
    HK_COLUMN_DATE = 2      /* the days since 1970, and the sine and cosine of each cycle */
} hk_column_kind;

typedef struct hk_column {
    const char *name; /* "" in a table without names */
    int position;     /* among the `source_count` columns */
    hk_column_kind kind;
    bool flags_missing;     /* a last feature is 1 where the cell is missing */
    bool words_are_missing; /* numbers and dates: any other text counts as missing, and is no error */
    float fill;             /* numbers and dates: what a missing cell becomes; NaN makes it an error */
    bool has_times;         /* dates: the day is a cycle too, beside the year and the week */
    hk_names categories;
} hk_column;

typedef struct hk_table {
    atomic_int references;
    hk_pool pool;
    bool named;
    int source_count;   /* the columns of the training file, without labels, margins and row numbers */
    int label_position; /* where the labels lay among those; -1 if that is not known */
    char decimal_mark;  /* if training was told one */
    husk_date_order date_order; /* if training was told one, or its dates showed it */
    int column_count;
    hk_column *columns;
} hk_table;

/* A table of nameless columns of numbers, in their order, which allows no missing cell. NULL on failure. */
hk_table *hk_table_new(int column_count);
/* Both ignore NULL. */
hk_table *hk_table_retain(hk_table *table);
void hk_table_release(hk_table *table);

husk_status hk_column_add_category(hk_column *column, const char *name);
int hk_column_feature_count(const hk_column *column);
int64_t hk_table_feature_count(const hk_table *table);
/* Appends a name for a feature of a column, such as "sex=female". */
void hk_append_feature_name(hk_text *text, const hk_table *table, int column, int feature);
/* Whether a feature is 0 or 1 by construction, or a sine, so that it needs no standardizing. */
bool hk_feature_is_bounded(const hk_column *column, int feature);

/* Whether the features are just the numbers of all columns, in their order. */
bool hk_table_is_plain(const hk_table *table);
/* Tables with the same hash give the same features. */
uint64_t hk_table_hash(const hk_table *table);

/* Where and how one source of rows holds a table's columns. */
typedef struct hk_row_format {
    int *sources; /* by column of the table: its place in a row */
    char mark;    /* 0: a point, or a comma in a cell that reads only so */
    husk_date_order date_order;
} hk_row_format;

/* Finds each column of a table with names among `names`, in which NULL is a column that cannot be meant. */
husk_status hk_table_find_by_name(const hk_table *table, int count, const char *const *names, int *sources);
/* Finds the columns among `count` others that are like those of the training file, or are just the table's.
 * `places` has where each lies in a row; NULL means that they are the whole row. */
husk_status hk_table_find_by_position(const hk_table *table, int count, const int *places, int *sources);

/* The number or date of a row's cell in a column, or NaN if it is missing. */
husk_status hk_table_value(const hk_table *table, const hk_row_format *format, int column,
                           const char *const *cells, double *value);

/* What a column held that training did not show. */
typedef struct hk_surprises {
    int64_t unknown, missing; /* categories, and cells */
} hk_surprises;

/* Writes a row's features. `surprises`, by column, may be NULL. `scratch` is for the function's own use. */
husk_status hk_table_encode(const hk_table *table, const hk_row_format *format, const char *const *cells,
                            float *features, hk_surprises *surprises, hk_text *scratch);
/* Gives a notice for each column that had any. */
void hk_notice_surprises(const hk_table *table, const hk_surprises *surprises, const char *source);

#endif
