#include "io/data/csv/text.h"

#include "core/base/conversions.h"
#include "io/table/cell.h"

#include <stdlib.h>
#include <string.h>

#define READ_BYTES ((size_t)256 << 10)
#define SNIFF_BYTES 256
#define CELL_BLOCK_BYTES 4096
#define UTF8_BOM "\xef\xbb\xbf"

/* --- Opening ----------------------------------------------------------------------------------------- */

static husk_status decode_utf16(hk_input *input, uint64_t memory_limit) {
    if (input->size / 2 > memory_limit)
        return hk_fail(HUSK_ERR_UNSUPPORTED,
                       "%s: is too large for memory, and UTF-16 cannot be streamed; save it as UTF-8",
                       input->path);
    hk_text text = {0};
    char *bytes = hk_alloc(input->size, 1);
    husk_status status = bytes ? hk_input_read(input, 0, bytes, input->size) : HUSK_ERR_MEMORY;
    if (status == HUSK_OK) status = hk_append_decoded(&text, HK_UTF16, bytes, input->size);
    free(bytes);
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
        return hk_fail(
            HUSK_ERR_FORMAT,
            "%s: holds zero bytes, so it is not a CSV file; for IDX, CIFAR, .npy and pictures, name "
            "their folder",
            path);
    HK_TRY(hk_input_open(input, path, UINT64_MAX, memory_limit));
    return is_utf16 ? decode_utf16(input, memory_limit) : HUSK_OK;
}

#ifdef HUSK_HAVE_CSV

/* --- Lines. The buffer holds the record from its start, and places count from there. ------------------- */

static husk_status refill(hk_csv_cursor *cursor) {
    size_t held = cursor->filled - cursor->start;
    if (held > HK_CSV_MAX_RECORD_BYTES)
        return hk_fail(HUSK_ERR_FORMAT, "%s: line %lld: the row is longer than %zu MiB", cursor->input->path,
                       (long long)cursor->line, HK_CSV_MAX_RECORD_BYTES >> 20);
    size_t wanted = (size_t)hk_min((int64_t)(cursor->end - cursor->offset), (int64_t)(2 * held + READ_BYTES));
    /* One char beyond the likely end shows that its line is whole. */
    if (cursor->offset + held <= cursor->likely_end)
        wanted = (size_t)hk_min((int64_t)wanted, (int64_t)(cursor->likely_end - cursor->offset + 1));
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

/* Finds where the line that starts at `from` ends, and where the next one starts. */
static husk_status find_line(hk_csv_cursor *cursor, size_t from, size_t *end, size_t *next) {
    for (*end = from;;) {
        const char *text = cursor->buffer + cursor->start;
        size_t held = cursor->filled - cursor->start;
        while (*end < held && text[*end] != '\n' && text[*end] != '\r') ++*end;
        /* One char beyond the line end must be in view, to see a CRLF whole. */
        if (*end + 1 < held || cursor->offset + held == cursor->end) {
            bool is_crlf = *end + 1 < held && text[*end] == '\r' && text[*end + 1] == '\n';
            *next = *end + (*end < held) + is_crlf;
            return HUSK_OK;
        }
        HK_TRY(refill(cursor));
    }
}

/* --- Records ----------------------------------------------------------------------------------------- */

static void take_cell(void *bytes, size_t size, void *user) {
    hk_csv_cursor *cursor = user;
    if (cursor->status != HUSK_OK || (size == 0 && cursor->delimiter == ' ')) return;
    cursor->status = hk_cell_append(&cursor->text, size ? bytes : "", size);
    hk_text_append(&cursor->text, "", 1);
    cursor->cell_count++;
}

static void end_record(int terminator, void *cursor) {
    (void)terminator;
    ((hk_csv_cursor *)cursor)->record_is_whole = true;
}

static void *resize_cell(void *block, size_t size) {
    return hk_resize(block, size, 1);
}

/* How quotes are read. Each way serves the records that the one before it refuses. */
typedef enum quoting {
    QUOTES_AROUND_CELLS,
    QUOTES_WITHIN_CELLS, /* 5" disk */
    QUOTES_AS_TEXT       /* "Big" cat */
} quoting;

static void start_record(hk_csv_cursor *cursor, quoting quotes) {
    struct csv_parser *parser = &cursor->parser;
    if (!cursor->record_is_whole) {
        csv_free(parser);
        csv_init(parser, 0);
        csv_set_realloc_func(parser, resize_cell);
        csv_set_blk_size(parser, CELL_BLOCK_BYTES);
        csv_set_delim(parser, (unsigned char)cursor->delimiter);
    }
    csv_set_opts(parser, CSV_REPALL_NL | (quotes == QUOTES_AROUND_CELLS ? CSV_STRICT : 0));
    csv_set_quote(parser, quotes == QUOTES_AS_TEXT ? '\0' : '"');
    cursor->record_is_whole = false;
    cursor->text.length = 0;
    cursor->cell_count = 0;
    cursor->lines_done = cursor->line - 1;
}

/* Hands the parser one line after another, up to the end of the record. Where it refuses one, `quotes` gets
 * the way to try next. */
static husk_status parse_record(hk_csv_cursor *cursor, size_t from, quoting *quotes, size_t *next) {
    start_record(cursor, *quotes);
    for (; !cursor->record_is_whole; from = *next, cursor->lines_done++) {
        if (cursor->lines_done >= cursor->line && cursor->offset + from == cursor->end)
            return hk_fail(HUSK_ERR_FORMAT, "%s: line %lld: a quote is never closed", cursor->input->path,
                           (long long)cursor->line);
        HK_TRY(find_line(cursor, from, &cursor->raw_length, next));
        const char *line = cursor->buffer + cursor->start + from;
        size_t length = cursor->raw_length - from;
        size_t parsed = csv_parse(&cursor->parser, line, length, take_cell, end_record, cursor);
        if (parsed < length && csv_error(&cursor->parser) == CSV_EPARSE) {
            *quotes = line[parsed] == '"' ? QUOTES_WITHIN_CELLS : QUOTES_AS_TEXT;
            return HUSK_OK;
        }
        if (parsed < length || csv_parse(&cursor->parser, "\n", 1, take_cell, end_record, cursor) != 1)
            return hk_fail(HUSK_ERR_MEMORY, "out of memory for a cell");
    }
    return cursor->text.failed ? HUSK_ERR_MEMORY : cursor->status;
}

static husk_status take_record(hk_csv_cursor *cursor) {
    cursor->line = cursor->lines_done + 1;
    cursor->record_offset = cursor->offset;
    if (!cursor->buffer) HK_TRY(refill(cursor));
    size_t end, next;
    HK_TRY(find_line(cursor, 0, &end, &next));
    const char *text = cursor->buffer + cursor->start;
    size_t mark = end >= 3 && memcmp(text, UTF8_BOM, 3) == 0 ? 3 : 0;
    cursor->is_comment = end > mark && text[mark] == '#' && (end == mark + 1 || text[mark + 1] == ' ');

    quoting quotes = QUOTES_AROUND_CELLS;
    do HK_TRY(parse_record(cursor, mark + cursor->is_comment, &quotes, &next));
    while (!cursor->record_is_whole);
    cursor->raw = cursor->buffer + cursor->start + mark;
    cursor->raw_length -= mark;
    cursor->start += next;
    cursor->offset += next;
    return HUSK_OK;
}

husk_status hk_csv_next_record(hk_csv_cursor *cursor) {
    while (cursor->offset < cursor->end) {
        HK_TRY(take_record(cursor));
        if (cursor->text.length == (size_t)cursor->cell_count) continue; /* only their terminators */
        if (cursor->cell_count == 1 && strncmp(cursor->text.chars, "```", 3) == 0) continue; /* Markdown */
        if (!hk_reserve(&cursor->cells, &cursor->cell_capacity, cursor->cell_count, sizeof *cursor->cells))
            return HUSK_ERR_MEMORY;
        const char *cell = cursor->text.chars;
        for (int i = 0; i < cursor->cell_count; cell += strlen(cell) + 1) cursor->cells[i++] = cell;
        return HUSK_OK;
    }
    cursor->cell_count = 0;
    return HUSK_OK;
}

void hk_csv_cursor_free(hk_csv_cursor *cursor) {
    csv_free(&cursor->parser);
    hk_text_free(&cursor->text);
    free(cursor->cells);
    free(cursor->buffer);
    *cursor = (hk_csv_cursor){0};
}

#else

husk_status hk_csv_next_record(hk_csv_cursor *cursor) {
    return hk_fail(HUSK_ERR_UNSUPPORTED, "%s: this build of Husk reads no CSV files: build it with libcsv",
                   cursor->input->path);
}

void hk_csv_cursor_free(hk_csv_cursor *cursor) {
    *cursor = (hk_csv_cursor){0};
}

#endif
