/* Random access to the content of a file, gzipped or not, or of a member of an archive, from any thread and
 * in bounded memory. */
#ifndef HK_INPUT_H
#define HK_INPUT_H

#include "core/base/text.h"
#include "io/file.h"

/* A zeroed struct is closed. */
typedef struct hk_input {
    char *path;
    uint64_t size;
    bool on_disk;
    int descriptor; /* if on_disk */
    hk_text memory; /* otherwise */
} hk_input;

/* Packed data may unpack to `size_limit` bytes. Beyond `memory_limit` it goes to a nameless temporary file.
 */
husk_status hk_input_open(hk_input *input, const char *path, uint64_t size_limit, uint64_t memory_limit);
husk_status hk_input_read(const hk_input *input, uint64_t offset, void *data, size_t size);
/* Makes `content` the input's content, and its own. */
void hk_input_replace(hk_input *input, hk_text content);
void hk_input_close(hk_input *input);

/* The first bytes of the content, without unpacking the rest. `*size` is what fits in `head` on entry, and
 * what was there on return. */
husk_status hk_input_peek(const char *path, uint8_t *head, size_t *size);

#endif
