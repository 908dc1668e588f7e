/* Metadata values to and from their bytes. Arrays nest, so both directions keep a stack. */
#include "io/gguf/gguf.h"

#define MAX_DEPTH 8

_Static_assert(sizeof(bool) == 1, "bools are stored as they lie in memory");

/* The least that an item takes in a file; for numbers, that is their size. */
static size_t stored_bytes(uint32_t type) {
    static const uint8_t sizes[] = {1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8};
    return type < sizeof sizes ? sizes[type] : 0;
}

static husk_status too_deep(husk_status status) {
    return hk_fail(status, "arrays are nested more than %d deep", MAX_DEPTH);
}

/* The arrays of arrays that are being walked. */
typedef struct nesting {
    struct {
        const husk_gguf_value *next;
        size_t left;
    } levels[MAX_DEPTH];
    int depth;
} nesting;

/* Moves `*value` on in the file's order, to NULL at the end. False if that goes too deep. */
static bool advance(nesting *walk, const husk_gguf_value **value) {
    if ((*value)->type == HUSK_GGUF_ARRAY) {
        if (walk->depth == MAX_DEPTH) return false;
        walk->levels[walk->depth].next = (*value)->items;
        walk->levels[walk->depth++].left = (*value)->count;
    }
    while (walk->depth > 0 && walk->levels[walk->depth - 1].left == 0) walk->depth--;
    *value = NULL;
    if (walk->depth > 0) {
        walk->levels[walk->depth - 1].left--;
        *value = walk->levels[walk->depth - 1].next++;
    }
    return true;
}

/* --- Reading ----------------------------------------------------------------------------------------- */

static husk_status check_left(const hk_gguf_cursor *from, uint64_t count, size_t item_bytes) {
    if (count <= from->left / item_bytes) return HUSK_OK;
    return hk_fail(HUSK_ERR_FORMAT, "the file is cut short in its header");
}

husk_status hk_gguf_take(hk_gguf_cursor *from, void *to, size_t bytes) {
    HK_TRY(check_left(from, bytes, 1));
    memcpy(to, from->at, bytes);
    from->at += bytes;
    from->left -= bytes;
    return HUSK_OK;
}

husk_status hk_gguf_take_string(hk_gguf_cursor *from, hk_pool *pool, husk_gguf_string *string) {
    uint64_t length;
    HK_TRY(hk_gguf_take(from, &length, sizeof length));
    HK_TRY(check_left(from, length, 1));
    char *chars = hk_pool_alloc(pool, length + 1, 1);
    *string = (husk_gguf_string){chars, length};
    return chars ? hk_gguf_take(from, chars, length) : hk_failure();
}

/* Leaves the items of an array of arrays empty, and marked as arrays. */
static husk_status take_items(hk_gguf_cursor *from, hk_pool *pool, uint32_t type, husk_gguf_value *value) {
    uint64_t count = 1;
    if (value->is_array) {
        HK_TRY(hk_gguf_take(from, &type, sizeof type));
        HK_TRY(hk_gguf_take(from, &count, sizeof count));
    }
    size_t size = stored_bytes(type);
    if (size == 0) return hk_fail(HUSK_ERR_FORMAT, "there is no metadata type %u", type);
    HK_TRY(check_left(from, count, size));
    if (type == HUSK_GGUF_STRING) size = sizeof(husk_gguf_string);
    if (type == HUSK_GGUF_ARRAY) size = sizeof(husk_gguf_value);
    void *items = hk_pool_alloc(pool, count, size);
    if (!items) return hk_failure();
    *value = (husk_gguf_value){(husk_gguf_type)type, value->is_array, count, items};

    if (type == HUSK_GGUF_STRING) {
        for (size_t i = 0; i < count; i++)
            HK_TRY(hk_gguf_take_string(from, pool, (husk_gguf_string *)items + i));
    } else if (type == HUSK_GGUF_ARRAY) {
        for (size_t i = 0; i < count; i++) ((husk_gguf_value *)items)[i].is_array = true;
    } else {
        HK_TRY(hk_gguf_take(from, items, count * size));
    }
    for (size_t i = 0; type == HUSK_GGUF_BOOL && i < count; i++)
        if (((uint8_t *)items)[i] > 1) return hk_fail(HUSK_ERR_FORMAT, "a bool is neither 0 nor 1");
    return HUSK_OK;
}

husk_status hk_gguf_take_value(hk_gguf_cursor *from, hk_pool *pool, husk_gguf_value *value) {
    uint32_t type;
    HK_TRY(hk_gguf_take(from, &type, sizeof type));
    *value = (husk_gguf_value){.is_array = type == HUSK_GGUF_ARRAY};
    nesting walk = {0};
    for (const husk_gguf_value *at = value; at;) {
        HK_TRY(take_items(from, pool, type, (husk_gguf_value *)at));
        if (!advance(&walk, &at)) return too_deep(HUSK_ERR_FORMAT);
    }
    return HUSK_OK;
}

/* --- Writing ----------------------------------------------------------------------------------------- */

static void put(hk_text *to, const void *data, size_t bytes) {
    if (bytes > 0) hk_text_append(to, data, bytes);
}

static husk_status put_items(const husk_gguf_value *value, bool nested, hk_text *to) {
    uint32_t type = value->type;
    uint64_t count = value->count;
    if (stored_bytes(type) == 0) return hk_fail(HUSK_ERR_ARGUMENT, "there is no metadata type %u", type);
    if (!value->is_array && (nested || count != 1 || type == HUSK_GGUF_ARRAY))
        return hk_fail(HUSK_ERR_ARGUMENT, "a value needs is_array unless it is one number, bool or string");
    if (count > HK_MAX_ELEMENTS || (count > 0 && !value->items))
        return hk_fail(HUSK_ERR_ARGUMENT, "the items are NULL, or impossibly many");
    if (value->is_array && !nested) put(to, &(uint32_t){HUSK_GGUF_ARRAY}, sizeof type);
    put(to, &type, sizeof type);
    if (value->is_array) put(to, &count, sizeof count);
    if (type != HUSK_GGUF_STRING && type != HUSK_GGUF_ARRAY)
        put(to, value->items, count * stored_bytes(type));
    for (size_t i = 0; type == HUSK_GGUF_STRING && i < count; i++) {
        const husk_gguf_string *string = (const husk_gguf_string *)value->items + i;
        if (string->length > 0 && !string->chars) return hk_fail(HUSK_ERR_ARGUMENT, "a string is NULL");
        put(to, &(uint64_t){string->length}, sizeof(uint64_t));
        put(to, string->chars, string->length);
    }
    return to->failed ? HUSK_ERR_MEMORY : HUSK_OK;
}

husk_status hk_gguf_encode_value(const husk_gguf_value *value, hk_text *to) {
    nesting walk = {0};
    while (value) {
        HK_TRY(put_items(value, walk.depth > 0, to));
        if (!advance(&walk, &value)) return too_deep(HUSK_ERR_ARGUMENT);
    }
    return HUSK_OK;
}
