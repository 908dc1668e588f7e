/* The lowest level of a CSV file: its records and their cells, as libcsv parts them. */
#ifndef HK_CSV_TEXT_H
#define HK_CSV_TEXT_H

#include "io/input.h"

#ifdef HUSK_HAVE_CSV
#include <csv.h>
#endif

#define HK_CSV_MAX_RECORD_BYTES ((size_t)64 << 20)

/* Opens a text file. UTF-16 becomes UTF-8, and binary files are refused. */
husk_status hk_csv_open_text(hk_input *input, const char *path, uint64_t memory_limit);

/* Walks the records in a range of the input. Set the first six fields and zero the others. */
typedef struct hk_csv_cursor {
    const hk_input *input;
    char delimiter;       /* with a blank, a run of them counts as one */
    uint64_t offset, end; /* of what is left */
    int64_t lines_done;
    uint64_t likely_end; /* may be 0; reading beyond it waits until a record needs that */

    /* The record, valid until the next one. At the end it has no cells. */
    const char **cells; /* as hk_cell_append() leaves them */
    int cell_count;
    bool is_comment; /* it starts with "# ", which is not in its cells. A label such as "#1" is none */
    const char *raw; /* as the file has it, without a terminator */
    size_t raw_length;
    uint64_t record_offset;
    int64_t line; /* where it starts, from 1 */

    /* For the cursor's own use. */
#ifdef HUSK_HAVE_CSV
    struct csv_parser parser;
#endif
    hk_text text;
    int cell_capacity;
    bool record_is_whole;
    husk_status status;
    char *buffer;
    size_t start, filled, capacity;
} hk_csv_cursor;

/* Moves to the next record that has a cell that is not empty. LF, CRLF and CR end a record, except between
 * quotes. */
husk_status hk_csv_next_record(hk_csv_cursor *cursor);
void hk_csv_cursor_free(hk_csv_cursor *cursor);

#endif
