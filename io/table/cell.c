#include "io/table/cell.h"

#include "core/base/conversions.h"
#include "io/file.h"

#include <math.h>
#include <string.h>

#define MAX_NUMBER_CHARS 400 /* the largest double, written out */
#define MAX_DATE_CHARS 48
#define NO_BREAK_SPACE "\xc2\xa0"
#define WIDE_ASCII "\xef\xbc"
#define WIDE_OFFSET 0x60 /* from the last byte of a wide form to its ASCII */
#define SECONDS_A_DAY 86400.0

/* --- Text -------------------------------------------------------------------------------------------- */

static bool is_utf8(const char *bytes, size_t size) {
    for (size_t length; size > 0; bytes += length, size -= length) {
        length = hk_utf8_length(bytes, size);
        if (length == 0) return false;
    }
    return true;
}

static void tidy_blanks(hk_text *text, size_t start) {
    size_t to = start;
    bool after_blank = false;
    for (size_t i = start; i < text->length; i++) {
        bool no_break = strncmp(text->chars + i, NO_BREAK_SPACE, 2) == 0;
        bool blank = no_break || (uint8_t)text->chars[i] <= ' ';
        if (!blank && after_blank && to > start) text->chars[to++] = ' ';
        if (!blank) text->chars[to++] = text->chars[i];
        after_blank = blank;
        i += no_break;
    }
    text->chars[text->length = to] = '\0';
}

husk_status hk_cell_append(hk_text *text, const char *bytes, size_t size) {
    size_t start = text->length, plain = 0;
    while (plain < size && (int8_t)bytes[plain] > ' ') plain++;
    if (plain == size || is_utf8(bytes, size))
        hk_text_append(text, bytes, size);
    else
        HK_TRY(hk_append_decoded(text, HK_WINDOWS_1252, bytes, size));
    if (text->failed) return HUSK_ERR_MEMORY;
    if (plain < size) tidy_blanks(text, start);
    return HUSK_OK;
}

static bool is_one_of(const char *cell, const char *const *words, int count) {
    for (int i = 0; i < count; i++) {
        if (hk_equal_ignoring_case(cell, words[i])) return true;
    }
    return false;
}

bool hk_cell_is_missing(const char *cell) {
    static const char *const words[] = {"",    "?",   "-",    "NA",   "N/A", "#N/A",
                                        "NaN", "NaT", "null", "<NA>", "\\N"};
    bool is_number = hk_is_digit(cell[*cell == '-']);
    return !is_number && is_one_of(cell, words, HK_COUNT(words));
}

bool hk_cell_stands_for_missing(const char *cell) {
    static const char *const words[] = {"none", "nil", "unknown", "missing", "n.a.",  "n/d",
                                        ".",    "--",  "#DIV/0!", "#VALUE!", "#NUM!", "\xe2\x80\x94"};
    return is_one_of(cell, words, HK_COUNT(words));
}

/* --- Numbers ----------------------------------------------------------------------------------------- */

static bool take(const char **at, const char *prefix) {
    size_t length = strlen(prefix);
    if (strncmp(*at, prefix, length) != 0) return false;
    *at += length;
    return true;
}

static bool take_minus(const char **at) {
    return take(at, "-") || take(at, "\xe2\x88\x92");
}

static bool take_currency(const char **at) {
    return take(at, "$") || take(at, "\xe2\x82\xac") || take(at, "\xc2\xa3") || take(at, "\xc2\xa5");
}

static size_t digits_at(const char *at) {
    return strspn(at, "0123456789");
}

/* Moves past a mark that has a group of exactly three digits after it. */
static bool take_group_mark(const char **at, char mark) {
    const char *const marks[] = {" ", "'", "\xe2\x80\xaf", "\xe2\x80\x99", mark == '.' ? "," : "."};
    for (int i = 0; i < HK_COUNT(marks); i++) {
        const char *after = *at;
        if (!take(&after, marks[i]) || digits_at(after) != 3) continue;
        *at = after;
        return true;
    }
    return false;
}

/* Numbers as a spreadsheet shows them. */
static bool formatted_number(const char *at, char mark, double *value) {
    char plain[MAX_NUMBER_CHARS];
    if (strlen(at) > sizeof plain) return false;
    bool negative = take_minus(&at);
    if (take_currency(&at)) {
        take(&at, " ");
        negative = negative || take_minus(&at);
    }
    size_t leading = digits_at(at), length = leading;
    bool may_group = leading >= 1 && leading <= 3 && *at != '0';
    memcpy(plain, at, leading);
    for (at += leading; may_group && take_group_mark(&at, mark); at += 3, length += 3)
        memcpy(plain + length, at, 3);

    size_t rest = *at == mark ? 1 + digits_at(at + 1) : 0;
    if (length == leading && hk_lower(at[rest]) == 'e') rest = strlen(at);
    memcpy(plain + length, at, rest);
    at += rest;
    take(&at, " ");
    bool percent = !take_currency(&at) && take(&at, "%");
    if (*at || !hk_parse_double(plain, length + rest, mark, value)) return false;
    *value = (negative ? -*value : *value) / (percent ? 100 : 1);
    return true;
}

/* Accountants write -5 as (5) or 5-. */
static bool accounted_number(const char *cell, char mark, double *value) {
    char inner[MAX_NUMBER_CHARS];
    size_t length = strlen(cell), opens = *cell == '(';
    if (length < 2 + opens || length > sizeof inner || cell[length - 1] != (opens ? ')' : '-')) return false;
    memcpy(inner, cell + opens, length - 1 - opens);
    inner[length - 1 - opens] = '\0';
    if (!formatted_number(inner, mark, value) || *value < 0) return false;
    *value = -*value;
    return true;
}

/* East Asian keyboards have wide forms of ASCII, from U+FF01 on. Those of the digits and marks start so. */
static bool wide_number(const char *cell, char mark, double *value) {
    char narrow[MAX_NUMBER_CHARS];
    size_t length = 0;
    if (!strstr(cell, WIDE_ASCII)) return false;
    for (; *cell && length + 1 < sizeof narrow; cell++) {
        bool is_wide = take(&cell, WIDE_ASCII);
        if (!*cell) return false;
        narrow[length++] = (char)((uint8_t)*cell - (is_wide ? WIDE_OFFSET : 0));
    }
    narrow[length] = '\0';
    return !*cell && formatted_number(narrow, mark, value);
}

bool hk_cell_number(const char *cell, char mark, double *value) {
    /* Most cells of the largest files are pixels. */
    const int short_digits = 9;
    int digits = 0, whole = 0;
    for (; digits < short_digits && hk_is_digit(cell[digits]); digits++)
        whole = whole * 10 + (cell[digits] - '0');
    *value = whole;
    if (!cell[digits]) return digits > 0;
    if (hk_parse_double(cell, strlen(cell), mark, value) || formatted_number(cell, mark, value) ||
        accounted_number(cell, mark, value) || wide_number(cell, mark, value))
        return isfinite(*value);
    *value = hk_equal_ignoring_case(cell, "true");
    return *value != 0 || hk_equal_ignoring_case(cell, "false");
}

bool hk_cell_any_number(const char *cell, double *value) {
    return hk_cell_number(cell, '.', value) || hk_cell_number(cell, ',', value);
}

/* --- Dates ------------------------------------------------------------------------------------------- */

/* Fractions of a second and the time zone are ignored. */
static bool read_time(const char *text, double *days) {
    static const char *const formats[] = {"%I:%M:%S %p", "%I:%M %p", "%H:%M:%S", "%H:%M"};
    for (int i = 0; i < HK_COUNT(formats); i++) {
        struct tm time = {0};
        const char *rest = hk_read_time(text, formats[i], &time);
        if (!rest || rest[strspn(rest, "0123456789.,+-: ZUTCGM")]) continue;
        *days = (time.tm_hour * 3600 + time.tm_min * 60 + time.tm_sec) / SECONDS_A_DAY;
        return true;
    }
    return false;
}

static int count_words(const char *text) {
    int count = 0;
    for (const char *at = text; *at; at++) count += *at != ' ' && (at == text || at[-1] == ' ');
    return count;
}

static bool read_day_as(const char *text, const char *format, double *days) {
    struct tm date = {.tm_mday = 1};
    const char *rest = count_words(text) == count_words(format) ? hk_read_time(text, format, &date) : NULL;
    if (!rest || rest[strspn(rest, " ")] || date.tm_year + 1900 < 1000) return false;
    if (strchr(format, 'y') && !hk_is_digit(rest[-2])) return false; /* 1.2.3 is no date */
    int day = date.tm_mday;
    *days = hk_days_since_1970(&date);
    return date.tm_mday == day;
}

/* `text` has blanks between its parts. */
static bool read_day(const char *text, bool day_first, double *days) {
    const char *const formats[] = {"%Y %m %d",    day_first ? "%d %m %Y" : "%m %d %Y",
                                   "%d %b %Y",    day_first ? "%d %m %y" : "%m %d %y",
                                   "%b %d %Y",    "%d %b %y",
                                   "%b %d %y",    "%Y %b %d",
                                   "%a %d %b %Y", "%a %b %d %Y",
                                   "%Y %m",       "%m %Y",
                                   "%b %Y"};
    for (int i = 0; i < HK_COUNT(formats); i++) {
        if (read_day_as(text, formats[i], days)) return true;
    }
    return false;
}

bool hk_cell_date(const char *cell, bool day_first, double *days) {
    size_t length = strlen(cell);
    if (length > MAX_DATE_CHARS || !strpbrk(cell, "0123456789")) return false;
    double time = 0;
    const char *clock = strchr(cell, ':');
    if (clock) {
        while (clock > cell && hk_is_digit(clock[-1])) clock--;
        if (!read_time(clock, &time)) return false;
        length = (size_t)(clock - cell);
        if (length > 0 && cell[length - 1] == 'T') length--;
    }
    char day[MAX_DATE_CHARS + 1] = {0};
    for (size_t i = 0; i < length; i++) day[i] = strchr("-/.,", cell[i]) ? ' ' : cell[i];
    /* Whoever writes 01.02.2024 puts the day first. */
    bool dotted = memchr(cell, '.', length) != NULL;
    *days = 0;
    if (length > 0 && !read_day(day, day_first || dotted, days)) return false;
    *days += time;
    return true;
}

bool hk_cell_is_date(const char *cell) {
    double days;
    return hk_cell_date(cell, true, &days) || hk_cell_date(cell, false, &days);
}
