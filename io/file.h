/* Files and numbers as text, for every format. A failure's message starts with the path. */
#ifndef HK_FILE_H
#define HK_FILE_H

#include "core/base/files.h"
#include "core/base/memory.h"
#include "core/base/text.h"

#include <stdio.h>

/* Sets the cause to "PATH: cannot ACTION: <errno as text>" and returns HUSK_ERR_IO. */
void hk_set_errno_error(const char *path, const char *action);
#define hk_fail_errno(path, action) (hk_set_errno_error((path), (action)), HUSK_ERR_IO)

/* Unsigned integers of up to 8 bytes, from any address. */
static inline uint64_t hk_load_little(const uint8_t *bytes, int count) {
    uint64_t value = 0;
    for (int i = count - 1; i >= 0; i--) value = value << 8 | bytes[i];
    return value;
}

static inline uint64_t hk_load_big(const uint8_t *bytes, int count) {
    uint64_t value = 0;
    for (int i = 0; i < count; i++) value = value << 8 | bytes[i];
    return value;
}

/* --- Reading ----------------------------------------------------------------------------------------- */

/* A file's content, read-only. A zeroed struct is empty; after a successful call `data` is never NULL. */
typedef struct hk_bytes {
    const uint8_t *data;
    size_t size;
    bool mapped;
    bool borrowed; /* it is a program's own memory, and no file lies behind it */
} hk_bytes;

/* Opens a regular file for reading; a pipe or a device is refused without blocking. */
husk_status hk_file_open(const char *path, int *descriptor, uint64_t *size);
/* Reads exactly `size` bytes at `offset`. Safe from several threads. */
husk_status hk_file_read_at(int descriptor, const char *path, uint64_t offset, void *data, size_t size);

/* All of a regular file: small ones are read, large ones mapped. */
husk_status hk_file_map(const char *path, hk_bytes *bytes);
void hk_bytes_free(hk_bytes *bytes);

bool hk_is_gzip(const uint8_t *data, size_t size);
/* More than `limit` bytes is an error, and so is a bomb: beyond 64 MiB, more than 200 times the packed size.
 */
husk_status hk_check_unpacked(const char *format, uint64_t packed, uint64_t unpacked, uint64_t limit);
/* Unpacks gzip data, handing each piece to `take`, with that check. Messages do not name the file. */
typedef husk_status (*hk_sink_fn)(void *sink, const uint8_t *data, size_t size);
husk_status hk_gunzip_to(const uint8_t *data, size_t size, uint64_t limit, hk_sink_fn take, void *sink);
/* Unpacks only the first `wanted` bytes; returns how many there were. */
size_t hk_gunzip_head(const uint8_t *data, size_t size, uint8_t *head, size_t wanted);

/* --- Writing atomically ------------------------------------------------------------------------------ */

/* Writes a draft beside `path`, which takes its place only when it is whole and on disk. It also removes the
 * drafts that dead processes have left there. */
typedef struct hk_writer {
    FILE *stream;
    hk_text *memory; /* takes the bytes instead, if it is set */
    char *path, *temporary;
    int draft;       /* the descriptor of the temporary file, which outlasts the stream */
    uint64_t offset; /* bytes written so far */
    uint64_t limit;  /* of `offset`, from `ulimit -f` */
    int error;       /* errno of the first failed write; later ones do nothing */
} hk_writer;

/* After success, end with exactly one of commit and abandon; both release the writer. */
husk_status hk_writer_open(hk_writer *writer, const char *path);

/* A file, or `memory` if that is set. The path is then only for messages. */
typedef struct hk_destination {
    const char *path;
    hk_text *memory;
} hk_destination;
husk_status hk_writer_open_at(hk_writer *writer, hk_destination to);

void hk_writer_put(hk_writer *writer, const void *data, size_t size);
/* Appends zeros up to a multiple of `alignment`. */
void hk_writer_align(hk_writer *writer, size_t alignment);
husk_status hk_writer_commit(hk_writer *writer);
void hk_writer_abandon(hk_writer *writer);

/* The above in one call. */
husk_status hk_file_write(const char *path, const void *data, size_t size);
/* Makes a folder and its missing parents. */
husk_status hk_make_folders(const char *path);

/* --- Paths and text ---------------------------------------------------------------------------------- */

/* "folder/name" in `pool`. */
char *hk_path_join(hk_pool *pool, const char *folder, const char *name);
/* The folder that `path` lies in, in `pool`; "." if it names none. */
char *hk_folder_of(hk_pool *pool, const char *path);

/* Case is that of ASCII, whatever the locale. */
static inline char hk_lower(char c) {
    return c >= 'A' && c <= 'Z' ? (char)(c - 'A' + 'a') : c;
}

int hk_compare_ignoring_case(const char *a, const char *b);
bool hk_equal_ignoring_case(const char *a, const char *b);
bool hk_ends_with_ignoring_case(const char *text, const char *suffix);

/* The bytes of the well-formed UTF-8 character at the start of `size` > 0 chars, or 0 if there is none. */
size_t hk_utf8_length(const char *chars, size_t size);

/* --- Numbers, the same in every locale ---------------------------------------------------------------- */

static inline bool hk_is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* Parses all of `length` chars as a decimal number with `point` as its decimal mark: an optional sign,
 * digits, a fraction, an exponent. No blanks, hexadecimal, "inf" or "nan"; overflow gives an infinity. */
bool hk_parse_double(const char *chars, size_t length, char point, double *value);

/* printf's "%.*g" and "%.*f" with a decimal point: hk_number_text(x, 9).chars lives to the end of the full
 * expression. */
typedef struct hk_number_chars {
    char chars[48];
} hk_number_chars;
hk_number_chars hk_number_text(double value, int digits);
hk_number_chars hk_fixed_text(double value, int decimals);

#endif
