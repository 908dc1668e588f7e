#include "core/base/conversions.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "core/base/windows/wide.h"

/* --- Encodings --------------------------------------------------------------------------------------- */

static uint32_t unit_at(const char *bytes, size_t unit, bool is_big) {
    uint32_t value = 0;
    for (size_t i = 0; i < unit; i++) value = value << 8 | (uint8_t)bytes[is_big ? i : unit - 1 - i];
    return value;
}

static void append_character(hk_text *text, uint32_t code) {
    utf8proc_uint8_t bytes[4];
    if (utf8proc_codepoint_valid((utf8proc_int32_t)code))
        hk_text_append(text, (const char *)bytes,
                       (size_t)utf8proc_encode_char((utf8proc_int32_t)code, bytes));
}

/* Windows gives the five bytes without a meaning the control codes of their numbers. */
static void append_1252(hk_text *text, const char *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) {
        wchar_t code;
        if (MultiByteToWideChar(1252, 0, bytes + i, 1, &code, 1) && (code < 0x80 || code >= 0xa0))
            append_character(text, code);
    }
}

static void append_utf16(hk_text *text, const char *bytes, size_t size) {
    bool is_big = size >= 2 && unit_at(bytes, 2, true) == 0xfeff;
    for (size_t i = 2; i + 2 <= size; i += 2) {
        uint32_t code = unit_at(bytes + i, 2, is_big),
                 next = i + 4 <= size ? unit_at(bytes + i + 2, 2, is_big) : 0;
        if (IS_SURROGATE_PAIR(code, next)) {
            code = 0x10000 + ((code & 0x3ff) << 10 | (next & 0x3ff));
            i += 2;
        }
        append_character(text, code);
    }
}

husk_status hk_append_decoded(hk_text *text, hk_encoding encoding, const char *bytes, size_t size) {
    if (encoding == HK_WINDOWS_1252)
        append_1252(text, bytes, size);
    else if (encoding == HK_UTF16)
        append_utf16(text, bytes, size);
    else
        for (size_t i = 0; i + 4 <= size; i += 4)
            append_character(text, unit_at(bytes + i, 4, encoding == HK_UTF32_BIG));
    return text->failed ? HUSK_ERR_MEMORY : HUSK_OK;
}

/* --- Numbers ----------------------------------------------------------------------------------------- */

/* MinGW's strtod() rounds correctly, which msvcrt's _strtod_l() does not. So the text gets the locale's mark.
 */
bool hk_read_double(const char *text, double *value) {
    const char *mark = localeconv()->decimal_point, *point = strchr(text, '.');
    hk_text local = {0};
    if (point && strcmp(mark, ".") != 0) {
        hk_text_printf(&local, "%.*s%s%s", (int)(point - text), text, mark, point + 1);
        text = hk_text_chars(&local);
    }
    char *end;
    *value = strtod(text, &end);
    bool is_whole = !*end && !local.failed;
    hk_text_free(&local);
    return is_whole;
}

/* --- Dates ------------------------------------------------------------------------------------------- */

/* As in glibc, a number ends where one more digit must take it out of range. `field` gets it less `origin`.
 */
static const char *read_number(const char *text, int least, int most, int digits, int origin, int *field) {
    text += strspn(text, " ");
    int value = 0, count = 0;
    for (; count < digits && text[count] >= '0' && text[count] <= '9' && value * 10 <= most; count++)
        value = value * 10 + (text[count] - '0');
    *field = value - origin;
    return count > 0 && value >= least && value <= most ? text + count : NULL;
}

/* One of the `names`, or its first three letters. */
static const char *read_name(const char *text, const char *const *names, int *field) {
    for (*field = 0; names[*field]; ++*field) {
        size_t length = strlen(names[*field]);
        if (_strnicmp(text, names[*field], length) == 0) return text + length;
        if (length > 3 && _strnicmp(text, names[*field], 3) == 0) return text + 3;
    }
    return NULL;
}

static const char *read_field(const char *text, char conversion, struct tm *time) {
    static const char *const months[] = {"january",  "february", "march",  "april",     "may",
                                         "june",     "july",     "august", "september", "october",
                                         "november", "december", NULL};
    static const char *const days[] = {"sunday",   "monday", "tuesday",  "wednesday",
                                       "thursday", "friday", "saturday", NULL};
    static const char *const halves[] = {"am", "pm", NULL};
    int half = 0;
    switch (conversion) {
    case 'Y': return read_number(text, 0, 9999, 4, 1900, &time->tm_year);
    case 'y':
        text = read_number(text, 0, 99, 2, 0, &time->tm_year);
        if (time->tm_year < 69) time->tm_year += 100;
        return text;
    case 'm': return read_number(text, 1, 12, 2, 1, &time->tm_mon);
    case 'b': return read_name(text, months, &time->tm_mon);
    case 'd': return read_number(text, 1, 31, 2, 0, &time->tm_mday);
    case 'a': return read_name(text, days, &time->tm_wday);
    case 'H': return read_number(text, 0, 23, 2, 0, &time->tm_hour);
    case 'I': return read_number(text, 1, 12, 2, 0, &time->tm_hour);
    case 'M': return read_number(text, 0, 59, 2, 0, &time->tm_min);
    case 'S': return read_number(text, 0, 61, 2, 0, &time->tm_sec);
    case 'p':
        text = read_name(text, halves, &half);
        time->tm_hour = time->tm_hour % 12 + 12 * half;
        return text;
    default: return NULL;
    }
}

const char *hk_read_time(const char *text, const char *format, struct tm *time) {
    for (; text && *format; format++) {
        if (*format == '%')
            text = read_field(text, *++format, time);
        else if (*format == ' ')
            text += strspn(text, " ");
        else
            text = *text == *format ? text + 1 : NULL;
    }
    return text;
}

/* To the first of a month. Years count from March here, so that a leap day is the last. */
static int days_to_month(int year, int month) {
    enum { DAYS_TO_1970 = 719468 };
    year -= month < 2;
    return year * 365 + year / 4 - year / 100 + year / 400 + (153 * ((month + 10) % 12) + 2) / 5 -
           DAYS_TO_1970;
}

/* _mkgmtime() knows no date before 1970. */
double hk_days_since_1970(struct tm *date) {
    int year = date->tm_year + 1900, first = days_to_month(year, date->tm_mon),
        days = first + date->tm_mday - 1;
    int length = days_to_month(year + date->tm_mon / 11, (date->tm_mon + 1) % 12) - first;
    if (date->tm_mday > length) {
        date->tm_mday -= length;
        date->tm_mon++;
    }
    return days;
}
