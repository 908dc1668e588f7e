/* A CSV file on its way to being a dataset. Its layout is found from the first rows (layout.c), and its
 * columns get their roles (roles.c). A survey of all rows (survey.c) shows what each column holds, from which
 * a table is drafted unless a model brings one (draft.c). Once the split is known, the training rows complete
 * that table (learn.c). From then on rows are encoded when they are read (reader.c). */
#ifndef HK_CSV_FILE_H
#define HK_CSV_FILE_H

#include "io/data/csv/layout.h"
#include "io/data/source.h"

#define HK_NO_COLUMN (-1)
#define HK_FEW_ROWS 20 /* too few to tell by their values what a column is for */
#define HK_MOST_DISTINCT 20000

typedef enum hk_csv_role {
    HK_ROLE_VALUE = 0,
    HK_ROLE_LABEL,
    HK_ROLE_IGNORED,
    HK_ROLE_INDEX, /* numbers the rows */
    HK_ROLE_EMPTY  /* a margin or a gap, which must stay empty */
} hk_csv_role;

/* A cell that tells something about its column. */
typedef struct hk_csv_clue {
    int64_t line;
    int column;
    char text[64];
} hk_csv_clue;

/* Numbers and dates can each be read in two ways: with a point or a comma, and with the day or the month
 * first. These are the first cells that read in only one of them, and the first that means two things. */
typedef struct hk_csv_readings {
    const hk_csv_clue *only[2], *doubt;
} hk_csv_readings;

/* What the survey found in one column. */
typedef struct hk_csv_tally {
    int64_t numbers, dates, words, missing;
    int64_t stand_ins; /* words that may mean "missing"; `words` does not count them */
    const hk_csv_clue *first_word, *first_fraction[2];
    hk_csv_readings marks, orders;
    uint64_t variety; /* a bit for each number's hash */
    hk_index
        distinct; /* hashes of words, and in columns that may name the rows of numbers too, up to a limit */
    bool counts_numbers;
    bool only_bytes, has_times;
    bool counts_up; /* 0, 1, 2, ... or 1, 2, 3, ... */
    double last_number, smallest, largest;
} hk_csv_tally;

typedef struct hk_csv {
    hk_source source;
    hk_input input;
    hk_pool pool;
    hk_csv_layout layout;
    uint8_t *roles;   /* by column: a hk_csv_role */
    int label_column; /* HK_NO_COLUMN for rows to predict */

    hk_csv_tally *tallies; /* by column */
    int row_count;
    uint64_t *offsets; /* of each row, and of the end */

    hk_table *table; /* the dataset holds it */
    bool learns;     /* the table is a draft */
    hk_row_format format;
    void *parsed; /* all samples, if every cell is a number and they fit in memory */
} hk_csv;

/* --- roles.c ----------------------------------------------------------------------------------------- */

/* Gives each column its role. In unlabelled data, a label column is only passed over, where there is one. */
husk_status hk_csv_assign_roles(hk_csv *csv, const husk_dataset_opts *opts, const hk_model_info *schema);
/* The column of that name, or HK_NO_COLUMN. */
husk_status hk_csv_find_named(const hk_csv_layout *layout, const char *name, int *found);

/* --- survey.c ---------------------------------------------------------------------------------------- */

/* Checks the width of every row, notes where each starts, and fills in the tallies. */
husk_status hk_csv_survey(hk_csv *csv);
void hk_csv_free_tallies(hk_csv *csv);

/* Calls `visit` for the rows from `first` up to `end`. A failure names the file and the line, where the walk
 * began at the first row and so can count the lines. */
typedef husk_status (*hk_csv_visitor)(void *user, int64_t row, const hk_csv_cursor *record);
husk_status hk_csv_visit_rows(const hk_csv *csv, int64_t first, int64_t end, hk_csv_visitor visit,
                              void *user);

/* --- draft.c ----------------------------------------------------------------------------------------- */

/* A table of the columns that are worth reading, with their kinds. NULL on failure. */
hk_table *hk_csv_draft_table(const hk_csv *csv, const husk_dataset_opts *opts);
/* A table that takes every column for numbers, in their order. */
hk_table *hk_csv_plain_table(const hk_csv *csv);
/* Finds the columns of `table` in the file, and how their numbers and dates are written. */
husk_status hk_csv_find_format(hk_csv *csv, const husk_dataset_opts *opts);
/* Whether the labels are numbers to predict, for a caller who has not said. */
bool hk_csv_suggests_regression(const hk_csv *csv);

/* --- learn.c ----------------------------------------------------------------------------------------- */

/* Completes a drafted table from the rows that are not `held_out`, which may be NULL. */
husk_status hk_csv_learn(hk_csv *csv, const bool *held_out);

#endif
