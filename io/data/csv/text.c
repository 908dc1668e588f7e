#include "io/data/csv/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define READ_BYTES ((size_t)256 << 10)
#define SNIFF_BYTES 256
#define MAX_NUMBER_CHARS 400 /* the largest double, written out */
#define UTF8_BOM "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"
#define END_OF_FILE_MARK '\x1a'

/* --- Encodings --------------------------------------------------------------------------------------- */

static void append_utf8(hk_text *text, uint32_t code) {
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int tail = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    char bytes[4] = {(char)(leads[tail] | code >> 6 * tail)};
    for (int i = 1; i <= tail; i++) bytes[i] = (char)(0x80 | (code >> 6 * (tail - i) & 0x3f));
    hk_text_append(text, bytes, (size_t)tail + 1);
}

static husk_status utf16_to_utf8(const hk_input *input, bool big_endian, hk_text *text) {
    uint8_t chunk[4096];
    uint32_t high = 0; /* the first half of a surrogate pair */
    for (uint64_t at = 0; at < input->size; at += sizeof chunk) {
        size_t size = input->size - at < sizeof chunk ? (size_t)(input->size - at) : sizeof chunk;
        HK_TRY(hk_input_read(input, at, chunk, size));
        for (size_t i = 0; i + 1 < size; i += 2) {
            uint32_t unit = (uint32_t)(big_endian ? hk_load_big : hk_load_little)(chunk + i, 2);
            if (high && unit >> 10 == 0x37)
                append_utf8(text, 0x10000 + ((high & 0x3ff) << 10 | (unit & 0x3ff)));
            else if (unit >> 10 != 0x36)
                append_utf8(text, unit);
            high = unit >> 10 == 0x36 ? unit : 0;
        }
    }
    return text->failed ? HUSK_ERR_MEMORY : HUSK_OK;
}

static husk_status transcode(hk_input *input, bool big_endian, uint64_t memory_limit) {
    if (input->size / 2 > memory_limit)
        return hk_fail(HUSK_ERR_UNSUPPORTED,
                       "%s: is too large for memory, and UTF-16 cannot be streamed; save it as UTF-8",
                       input->path);
    hk_text text = {0};
    husk_status status = utf16_to_utf8(input, big_endian, &text);
    hk_input_replace(input, text);
    return status;
}

husk_status hk_csv_open_text(hk_input *input, const char *path, uint64_t memory_limit) {
    uint8_t head[SNIFF_BYTES];
    size_t size = sizeof head;
    HK_TRY(hk_input_peek(path, head, &size));
    uint64_t mark = size >= 2 ? hk_load_big(head, 2) : 0;
    bool is_utf16 = mark == 0xfffe || mark == 0xfeff;
    if (mark == ('P' << 8 | 'K') && memchr(head, 0, size))
        return hk_fail(HUSK_ERR_FORMAT, "%s: is a zip archive or a workbook; unpack it, or save it as CSV",
                       path);
    if (!is_utf16 && memchr(head, 0, size))
        return hk_fail(HUSK_ERR_FORMAT,
                       "%s: holds zero bytes, so it is no CSV file; for IDX, CIFAR, .npy and pictures, name "
                       "their folder",
                       path);
    HK_TRY(hk_input_open(input, path, UINT64_MAX, memory_limit));
    return is_utf16 ? transcode(input, mark == 0xfeff, memory_limit) : HUSK_OK;
}

husk_status hk_csv_cell_text(hk_span cell, hk_text *text) {
    static const uint16_t from_0x80[32] = {0x20ac, 0x81,   0x201a, 0x192,  0x201e, 0x2026, 0x2020, 0x2021,
                                           0x2c6,  0x2030, 0x160,  0x2039, 0x152,  0x8d,   0x17d,  0x8f,
                                           0x90,   0x2018, 0x2019, 0x201c, 0x201d, 0x2022, 0x2013, 0x2014,
                                           0x2dc,  0x2122, 0x161,  0x203a, 0x153,  0x9d,   0x17e,  0x178};
    text->length = 0;
    hk_text_append(text, "", 0);
    bool after_blank = false;
    for (size_t i = 0, length; i < cell.length; i += length) {
        const char *at = cell.chars + i;
        uint8_t byte = (uint8_t)*at;
        size_t encoded = hk_utf8_length(at, cell.length - i);
        length = encoded ? encoded : 1;
        bool blank = byte <= ' ' || byte == 0xa0 || (encoded == 2 && memcmp(at, NO_BREAK_SPACE, 2) == 0);
        if (!blank && after_blank && text->length > 0) hk_text_append(text, " ", 1);
        after_blank = blank;
        if (blank) continue;
        if (encoded)
            hk_text_append(text, at, encoded);
        else
            append_utf8(text, byte < 0xa0 ? from_0x80[byte - 0x80] : byte);
        if (byte == '"' && i + 1 < cell.length && at[1] == '"') length = 2;
    }
    return text->failed ? HUSK_ERR_MEMORY : HUSK_OK;
}

/* --- Records ----------------------------------------------------------------------------------------- */

static bool is_delimiter(char c) {
    return c == ',' || c == ';' || c == '\t' || c == '|';
}

/* A quote opens a cell only at its start; one right after a closing quote is half of a doubled one. */
static bool opens_quotes(const char *record, size_t at, size_t closed_at) {
    if (closed_at && at == closed_at + 1) return true;
    while (at > 0 && record[at - 1] == ' ') at--;
    return at == 0 || is_delimiter(record[at - 1]) || (at == 3 && memcmp(record, UTF8_BOM, 3) == 0);
}

/* The length up to the record's line end, or all of `text` if it has none. */
static size_t record_length(hk_span text, int64_t *inner_lines, bool *quoted) {
    size_t closed_at = 0;
    *inner_lines = 0;
    *quoted = false;
    for (size_t i = 0; i < text.length; i++) {
        char c = text.chars[i];
        if ((uint8_t)c > '"') continue;
        if (c == '"' && *quoted) {
            *quoted = false;
            closed_at = i;
        } else if (c == '"') {
            *quoted = opens_quotes(text.chars, i, closed_at);
        } else if (c == '\n' || c == '\r') {
            if (!*quoted) return i;
            *inner_lines += c == '\r' || text.chars[i - 1] != '\r';
        }
    }
    return text.length;
}

static husk_status refill(hk_csv_cursor *cursor) {
    size_t held = cursor->filled - cursor->start;
    if (held > HK_CSV_MAX_RECORD_BYTES)
        return hk_fail(HUSK_ERR_FORMAT, "%s: line %lld: the row is longer than %zu MiB", cursor->input->path,
                       (long long)cursor->lines_done + 1, HK_CSV_MAX_RECORD_BYTES >> 20);
    size_t wanted = (size_t)hk_min((int64_t)(cursor->end - cursor->offset), (int64_t)(2 * held + READ_BYTES));
    if (!cursor->buffer || wanted > cursor->capacity) {
        char *buffer = hk_resize(cursor->buffer, wanted, 1);
        if (!buffer) return HUSK_ERR_MEMORY;
        cursor->buffer = buffer;
        cursor->capacity = wanted;
    }
    memmove(cursor->buffer, cursor->buffer + cursor->start, held);
    cursor->start = 0;
    cursor->filled = held;
    HK_TRY(hk_input_read(cursor->input, cursor->offset + held, cursor->buffer + held, wanted - held));
    cursor->filled = wanted;
    return HUSK_OK;
}

static bool take_prefix(hk_span *span, const char *prefix) {
    size_t length = strlen(prefix);
    if (span->length < length || memcmp(span->chars, prefix, length) != 0) return false;
    *span = (hk_span){span->chars + length, span->length - length};
    return true;
}

static husk_status take_record(hk_csv_cursor *cursor) {
    if (!cursor->buffer) HK_TRY(refill(cursor));
    for (;;) {
        hk_span held = {cursor->buffer + cursor->start, cursor->filled - cursor->start};
        int64_t inner_lines;
        bool quoted;
        size_t length = record_length(held, &inner_lines, &quoted);
        /* One char beyond the line end must be in view, to see a CRLF whole. */
        if (length + 1 >= held.length && cursor->offset + held.length < cursor->end) {
            HK_TRY(refill(cursor));
            continue;
        }
        cursor->line = cursor->lines_done + 1;
        if (quoted)
            return hk_fail(HUSK_ERR_FORMAT, "%s: line %lld: a quote is never closed", cursor->input->path,
                           (long long)cursor->line);
        cursor->record = (hk_span){held.chars, length};
        cursor->record_offset = cursor->offset;
        take_prefix(&cursor->record, UTF8_BOM);
        if (length + 1 < held.length && held.chars[length] == '\r' && held.chars[length + 1] == '\n')
            length++;
        if (length < held.length) length++;
        cursor->start += length;
        cursor->offset += length;
        cursor->lines_done += 1 + inner_lines;
        return HUSK_OK;
    }
}

static bool is_empty_record(hk_span record) {
    for (size_t i = 0; i < record.length; i++) {
        char c = record.chars[i];
        if (!is_delimiter(c) && c != ' ' && c != '"' && c != END_OF_FILE_MARK) return false;
    }
    return true;
}

husk_status hk_csv_next_record(hk_csv_cursor *cursor) {
    while (cursor->offset < cursor->end) {
        HK_TRY(take_record(cursor));
        if (!is_empty_record(cursor->record)) return HUSK_OK;
    }
    cursor->record = (hk_span){0};
    return HUSK_OK;
}

void hk_csv_cursor_free(hk_csv_cursor *cursor) {
    free(cursor->buffer);
    *cursor = (hk_csv_cursor){0};
}

/* --- Cells ------------------------------------------------------------------------------------------- */

static hk_span trimmed(const char *first, const char *end) {
    for (;;) {
        if (first < end && (*first == ' ' || *first == '\t'))
            first++;
        else if (first < end && (end[-1] == ' ' || end[-1] == '\t'))
            end--;
        else if (end - first >= 2 && memcmp(first, NO_BREAK_SPACE, 2) == 0)
            first += 2;
        else if (end - first >= 2 && memcmp(end - 2, NO_BREAK_SPACE, 2) == 0)
            end -= 2;
        else
            return (hk_span){first, (size_t)(end - first)};
    }
}

bool hk_csv_next_cell(hk_span *rest, char delimiter, hk_span *cell) {
    if (!rest->chars) return false;
    const char *at = rest->chars, *end = at + rest->length;
    while (at < end && *at == ' ') at++;
    const char *first = at, *closing = NULL;
    if (at < end && *at == '"') {
        for (at++; at < end && !closing; at++) {
            if (*at == '"' && at + 1 < end && at[1] == '"')
                at++;
            else if (*at == '"')
                closing = at;
        }
    }
    while (at < end && *at != delimiter) at++;
    *rest = at < end ? (hk_span){at + 1, (size_t)(end - at - 1)} : (hk_span){0};
    bool is_quoted = closing && trimmed(closing + 1, at).length == 0;
    *cell = is_quoted ? trimmed(first + 1, closing) : trimmed(first, at);
    return true;
}

bool hk_span_is(hk_span span, const char *word) {
    if (span.length != strlen(word)) return false;
    for (size_t i = 0; i < span.length; i++) {
        if (hk_lower(span.chars[i]) != hk_lower(word[i])) return false;
    }
    return true;
}

bool hk_csv_is_missing(hk_span cell) {
    static const char *const words[] = {"", "?", "-", "NA", "N/A", "#N/A", "NaN", "null", "<NA>"};
    for (int i = 0; i < HK_COUNT(words); i++) {
        if (hk_span_is(cell, words[i])) return true;
    }
    return false;
}

/* --- Numbers ----------------------------------------------------------------------------------------- */

static bool take_group_mark(hk_span *rest, char mark) {
    static const char *const marks[] = {" ", "'", NO_BREAK_SPACE, "\xe2\x80\xaf", "\xe2\x80\x99"};
    for (int i = 0; i < HK_COUNT(marks); i++) {
        if (take_prefix(rest, marks[i])) return true;
    }
    return take_prefix(rest, mark == '.' ? "," : ".");
}

static size_t take_digits(hk_span *rest, char *to) {
    size_t count = 0;
    for (; count < rest->length && hk_is_digit(rest->chars[count]); count++) to[count] = rest->chars[count];
    *rest = (hk_span){rest->chars + count, rest->length - count};
    return count;
}

/* Numbers as a spreadsheet shows them: a typographic minus, and thousands in groups of exactly three. */
static bool formatted_number(hk_span cell, char mark, double *value) {
    char plain[MAX_NUMBER_CHARS];
    if (cell.length > sizeof plain) return false;
    size_t length = 0;
    if (take_prefix(&cell, "-") || take_prefix(&cell, "\xe2\x88\x92")) plain[length++] = '-';
    size_t leading = take_digits(&cell, plain + length);
    bool may_group = leading >= 1 && leading <= 3 && plain[length] != '0';
    if (leading == 0) return false;
    for (length += leading; may_group && take_group_mark(&cell, mark); length += 3) {
        if (take_digits(&cell, plain + length) != 3) return false;
    }
    if (cell.length > 0 && length > leading + 1 &&
        (cell.chars[0] != mark || memchr(cell.chars, 'e', cell.length) ||
         memchr(cell.chars, 'E', cell.length)))
        return false;
    memcpy(plain + length, cell.chars, cell.length);
    return hk_parse_double(plain, length + cell.length, mark, value);
}

bool hk_csv_number(hk_span cell, char mark, double *value) {
    const size_t short_digits = 9;
    size_t digits = 0;
    int32_t whole = 0;
    for (; digits < cell.length && digits < short_digits && hk_is_digit(cell.chars[digits]); digits++)
        whole = whole * 10 + (cell.chars[digits] - '0');
    *value = whole;
    if (digits == cell.length) return digits > 0;
    if (hk_parse_double(cell.chars, cell.length, mark, value) || formatted_number(cell, mark, value))
        return isfinite(*value);
    *value = hk_span_is(cell, "true");
    return *value != 0 || hk_span_is(cell, "false");
}

bool hk_csv_is_number(hk_span cell) {
    double value;
    return hk_csv_number(cell, '.', &value) || hk_csv_number(cell, ',', &value);
}
