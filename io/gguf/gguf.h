/* What the parts of the GGUF format share. */
#ifndef HK_GGUF_H
#define HK_GGUF_H

#include "husk/gguf.h"

#include "core/base/text.h"
#include "io/checkpoint/stored.h"

#define HK_GGUF_MAX_RANK 4
#define HK_GGUF_NAME_BYTES 64 /* with the NUL */
#define HK_GGUF_MAX_KEY_BYTES 65535

/* Items in a pool, in order and by name. Each starts with its `const char *` name. */
typedef struct hk_gguf_table {
    void **items;
    int count, capacity;
    hk_index index;
} hk_gguf_table;

/* Bytes that are being consumed. */
typedef struct hk_gguf_cursor {
    const uint8_t *at;
    size_t left;
} hk_gguf_cursor;

typedef struct hk_gguf_entry {
    const char *key;
    husk_gguf_value value;
    hk_gguf_cursor encoded; /* the type and the value, as a file has them */
} hk_gguf_entry;

struct husk_gguf {
    hk_pool pool;
    hk_bytes file;
    hk_gguf_table entries, tensors;
    uint32_t alignment;
};

bool hk_is_gguf(const uint8_t *data, size_t size);

/* Whether a key or a tensor may be called so: 1 to `limit` bytes of UTF-8 without control characters. */
bool hk_gguf_is_name(const char *chars, size_t length, size_t limit);

/* --- contents.c -------------------------------------------------------------------------------------- */

/* Takes a value from the cursor for `key`. The key and the bytes must last as long as `gguf`. */
husk_status hk_gguf_take_entry(husk_gguf *gguf, const char *key, hk_gguf_cursor *from, bool may_replace);
/* husk_gguf_get() without setting a cause. */
const husk_gguf_value *hk_gguf_lookup(const husk_gguf *gguf, const char *key);

/* A new tensor without data, whose name must last as long as `gguf`. */
husk_gguf_tensor *hk_gguf_new_tensor(husk_gguf *gguf, const char *name, uint32_t ggml_type, husk_shape shape);
/* A new tensor under a copy of `name`, whose data must last as long as `gguf`. */
husk_status hk_gguf_add_value(husk_gguf *gguf, const char *name, const hk_stored *value);
husk_status hk_gguf_check_supported(const husk_gguf_tensor *tensor);

/* --- values.c ---------------------------------------------------------------------------------------- */

/* Copies the next `bytes` to `to`. */
husk_status hk_gguf_take(hk_gguf_cursor *from, void *to, size_t bytes);
husk_status hk_gguf_take_string(hk_gguf_cursor *from, hk_pool *pool, husk_gguf_string *string);
husk_status hk_gguf_take_value(hk_gguf_cursor *from, hk_pool *pool, husk_gguf_value *value);
husk_status hk_gguf_encode_value(const husk_gguf_value *value, hk_text *to);

/* --- model.c ----------------------------------------------------------------------------------------- */

bool hk_gguf_has_model(const husk_gguf *gguf);
/* Builds the file's model in the empty `graph`, or if it has none, its tensors. */
/* These two take `file` over. */
husk_gguf *hk_gguf_from_bytes(const char *path, hk_bytes file);
husk_status hk_gguf_load_model(husk_graph *graph, const char *path, hk_bytes file);

husk_status hk_gguf_write(const husk_gguf *gguf, hk_destination to);
husk_status hk_gguf_save_model(husk_graph *graph, hk_destination to);

#endif
