/* The lowest level of a CSV file: records, cells and numbers. */
#ifndef HK_CSV_TEXT_H
#define HK_CSV_TEXT_H

#include "io/input.h"

#define HK_CSV_MAX_RECORD_BYTES ((size_t)64 << 20)

typedef struct hk_span {
    const char *chars;
    size_t length;
} hk_span;

/* For "%.*s" in messages. */
#define HK_SPAN_ARGS(span) (int)hk_min((int64_t)(span).length, 60), (span).chars

/* Opens a text file. UTF-16 becomes UTF-8, and binary files are refused. */
husk_status hk_csv_open_text(hk_input *input, const char *path, uint64_t memory_limit);

/* Walks the records in a range of the input. Set the first three fields and zero the others. */
typedef struct hk_csv_cursor {
    const hk_input *input;
    uint64_t offset, end; /* of what is left */

    hk_span record; /* valid until the next one; without its line end or a byte order mark */
    uint64_t record_offset;
    int64_t line, lines_done; /* `line` is where the record starts, from 1 */

    char *buffer;
    size_t start, filled, capacity;
} hk_csv_cursor;

/* Moves to the next record that has more than blanks and delimiters; at the end `record.chars` is NULL.
 * LF, CRLF and CR end a record, except between quotes. */
husk_status hk_csv_next_record(hk_csv_cursor *cursor);
void hk_csv_cursor_free(hk_csv_cursor *cursor);

/* A row with a label such as "#1" is none. */
static inline bool hk_csv_is_comment(hk_span record) {
    return record.chars[0] == '#' && (record.length == 1 || record.chars[1] == ' ');
}

/* Takes the next cell off `rest`, without its quotes and the blanks around it. False at the end. With a
 * blank for the delimiter, a run of them counts as one. */
bool hk_csv_next_cell(hk_span *rest, char delimiter, hk_span *cell);

/* Reads a finite number with the decimal mark `mark`. The other mark, a blank or an apostrophe may set
 * thousands apart, and "true" and "false" are 1 and 0. */
bool hk_csv_number(hk_span cell, char mark, double *value);
/* Whether a cell is a number with either mark. */
bool hk_csv_is_number(hk_span cell);
/* Whether a cell is empty, or one of the spellings of "no value". */
bool hk_csv_is_missing(hk_span cell);
bool hk_span_is(hk_span span, const char *word); /* in any case */

/* Replaces `text` with a cell as UTF-8, with doubled quotes made single and any run of blanks one space.
 * Bytes that are not UTF-8 are Windows-1252. */
husk_status hk_csv_cell_text(hk_span cell, hk_text *text);

#endif
