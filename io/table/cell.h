/* What one cell of a table holds: a number, a date, nothing, or a word. */
#ifndef HK_TABLE_CELL_H
#define HK_TABLE_CELL_H

#include "core/base/text.h"

/* Appends the bytes of a cell as UTF-8, without the blanks around it, and with any run of blanks within it
 * as one space. Bytes that are not UTF-8 are Windows-1252. The functions below take such text. */
husk_status hk_cell_append(hk_text *text, const char *bytes, size_t size);

/* Reads a finite number with the decimal mark `mark`. The other mark, a blank or an apostrophe may set
 * thousands apart. A currency sign is ignored, "12%" is 0.12, "(5)" is -5, and "true" and "false" are 1 and
 * 0. */
bool hk_cell_number(const char *cell, char mark, double *value);
/* The same with a point, or else with a comma. */
bool hk_cell_any_number(const char *cell, double *value);

/* Whether a cell is empty, or one of the spellings of "no value". */
bool hk_cell_is_missing(const char *cell);
/* Whether a word means "no value" among numbers or dates, as "none" does. Among words it is one of them. */
bool hk_cell_stands_for_missing(const char *cell);

/* Reads a date, a time of day or both, as days since 1970. `day_first` decides what 01/02/2024 means. */
bool hk_cell_date(const char *cell, bool day_first, double *days);
/* Whether a cell is a date in either order. */
bool hk_cell_is_date(const char *cell);

#endif
