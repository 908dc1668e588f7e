/* A GGUF file's keys and tensors in memory. */
#include "io/gguf/gguf.h"

#include <stdlib.h>

#define DEFAULT_ALIGNMENT 32
#define MAX_ALIGNMENT (1 << 20)
#define MAX_ITEMS (1 << 20)

/* By ggml's number. The gaps are types that it has withdrawn. */
static const struct {
    const char *name;
    bool supported;
    husk_dtype dtype;
} ggml_types[] = {
    [0] = {"F32", true, HUSK_F32},   [1] = {"F16", true, HUSK_F16},    [2] = {"Q4_0", true, HUSK_Q4_0},
    [3] = {.name = "Q4_1"},          [6] = {.name = "Q5_0"},           [7] = {.name = "Q5_1"},
    [8] = {"Q8_0", true, HUSK_Q8_0}, [9] = {.name = "Q8_1"},           [10] = {.name = "Q2_K"},
    [11] = {.name = "Q3_K"},         [12] = {.name = "Q4_K"},          [13] = {.name = "Q5_K"},
    [14] = {.name = "Q6_K"},         [15] = {.name = "Q8_K"},          [16] = {.name = "IQ2_XXS"},
    [17] = {.name = "IQ2_XS"},       [18] = {.name = "IQ3_XXS"},       [19] = {.name = "IQ1_S"},
    [20] = {.name = "IQ4_NL"},       [21] = {.name = "IQ3_S"},         [22] = {.name = "IQ2_S"},
    [23] = {.name = "IQ4_XS"},       [24] = {"I8", true, HUSK_I8},     [25] = {.name = "I16"},
    [26] = {"I32", true, HUSK_I32},  [27] = {"I64", true, HUSK_I64},   [28] = {.name = "F64"},
    [29] = {.name = "IQ1_M"},        [30] = {"BF16", true, HUSK_BF16}, [34] = {.name = "TQ1_0"},
    [35] = {.name = "TQ2_0"},        [39] = {.name = "MXFP4"},
};

/* --- Tables ------------------------------------------------------------------------------------------ */

static uint64_t hash_of(const char *name) {
    return hk_hash(HK_HASH_START, name, strlen(name));
}

static int position_in(const hk_gguf_table *table, const char *name) {
    size_t cursor = 0;
    uint64_t hash = hash_of(name);
    int at;
    do at = hk_index_next(&table->index, hash, &cursor);
    while (at >= 0 && strcmp(*(const char **)table->items[at], name) != 0);
    return at;
}

static husk_status append(hk_gguf_table *table, const char *name, void *item) {
    if (table->count == MAX_ITEMS) return hk_fail(HUSK_ERR_UNSUPPORTED, "there are more than %d", MAX_ITEMS);
    if (!hk_reserve(&table->items, &table->capacity, table->count + 1, sizeof *table->items) ||
        !hk_index_add(&table->index, hash_of(name), table->count))
        return hk_failure();
    table->items[table->count++] = item;
    return HUSK_OK;
}

static bool exists(const husk_gguf *gguf) {
    if (!gguf) hk_null_handle("GGUF file");
    return gguf != NULL;
}

static void *item_at(const hk_gguf_table *table, int index, const char *what) {
    if (index >= 0 && index < table->count) return table->items[index];
    hk_set_error(HUSK_ERR_ARGUMENT, "there is no %s %d among %d", what, index, table->count);
    return NULL;
}

static void *item_named(const hk_gguf_table *table, const char *name, const char *what) {
    int at = name ? position_in(table, name) : -1;
    if (at >= 0) return table->items[at];
    hk_set_error(HUSK_ERR_ARGUMENT, "the file has no %s '%.200s'", what, name ? name : "");
    return NULL;
}

static void free_table(hk_gguf_table *table) {
    free((void *)table->items);
    hk_index_free(&table->index);
}

husk_gguf *husk_gguf_new(void) {
    husk_gguf *gguf = hk_alloc(1, sizeof *gguf);
    if (gguf) gguf->alignment = DEFAULT_ALIGNMENT;
    return gguf;
}

void husk_gguf_free(husk_gguf *gguf) {
    if (!gguf) return;
    free_table(&gguf->entries);
    free_table(&gguf->tensors);
    hk_bytes_free(&gguf->file);
    hk_pool_free(&gguf->pool);
    free(gguf);
}

/* --- Metadata ---------------------------------------------------------------------------------------- */

int husk_gguf_key_count(const husk_gguf *gguf) {
    return gguf ? gguf->entries.count : 0;
}

const char *husk_gguf_key(const husk_gguf *gguf, int index) {
    const hk_gguf_entry *entry = exists(gguf) ? item_at(&gguf->entries, index, "key") : NULL;
    return entry ? entry->key : NULL;
}

const husk_gguf_value *husk_gguf_get(const husk_gguf *gguf, const char *key) {
    const hk_gguf_entry *entry = exists(gguf) ? item_named(&gguf->entries, key, "key") : NULL;
    return entry ? &entry->value : NULL;
}

const husk_gguf_value *hk_gguf_lookup(const husk_gguf *gguf, const char *key) {
    return position_in(&gguf->entries, key) >= 0 ? husk_gguf_get(gguf, key) : NULL;
}

static husk_status read_alignment(const husk_gguf_value *value, husk_status refusal, uint32_t *alignment) {
    *alignment = value->type == HUSK_GGUF_U32 && !value->is_array ? *(const uint32_t *)value->items : 0;
    if (*alignment > 0 && *alignment <= MAX_ALIGNMENT && (*alignment & (*alignment - 1)) == 0) return HUSK_OK;
    return hk_fail(refusal, "it must be a u32 and a power of two, up to %d", MAX_ALIGNMENT);
}

husk_status hk_gguf_take_entry(husk_gguf *gguf, const char *key, hk_gguf_cursor *from, bool may_replace) {
    int at = position_in(&gguf->entries, key);
    if (at >= 0 && !may_replace) return hk_fail(HUSK_ERR_FORMAT, "it appears twice");
    hk_gguf_entry *entry = hk_pool_alloc(&gguf->pool, 1, sizeof *entry);
    if (!entry) return hk_failure();
    *entry = (hk_gguf_entry){.key = key, .encoded = *from};
    HK_TRY(hk_gguf_take_value(from, &gguf->pool, &entry->value));
    entry->encoded.left -= from->left;

    uint32_t alignment = gguf->alignment;
    if (strcmp(key, "general.alignment") == 0)
        HK_TRY(read_alignment(&entry->value, may_replace ? HUSK_ERR_ARGUMENT : HUSK_ERR_FORMAT, &alignment));
    if (at >= 0)
        gguf->entries.items[at] = entry;
    else
        HK_TRY(append(&gguf->entries, key, entry));
    gguf->alignment = alignment;
    return HUSK_OK;
}

static husk_status set_encoded(husk_gguf *gguf, const char *key, const hk_text *encoded) {
    const char *own_key = hk_pool_strdup(&gguf->pool, key);
    hk_gguf_cursor from = {hk_pool_copy(&gguf->pool, encoded->chars, encoded->length, 1), encoded->length};
    return own_key && from.at ? hk_gguf_take_entry(gguf, own_key, &from, true) : hk_failure();
}

husk_status husk_gguf_set(husk_gguf *gguf, const char *key, husk_gguf_value value) {
    if (!exists(gguf)) return hk_failure();
    if (!key || !hk_gguf_is_name(key, strlen(key), HK_GGUF_MAX_KEY_BYTES))
        return hk_fail(HUSK_ERR_ARGUMENT, "a key has 1 to %d bytes of printable UTF-8",
                       HK_GGUF_MAX_KEY_BYTES);
    hk_text encoded = {0};
    husk_status status = hk_gguf_encode_value(&value, &encoded);
    if (status == HUSK_OK) status = set_encoded(gguf, key, &encoded);
    hk_text_free(&encoded);
    if (status != HUSK_OK) hk_add_context("key '%.200s'", key);
    return status;
}

husk_status husk_gguf_set_string(husk_gguf *gguf, const char *key, const char *text) {
    if (!text) return hk_fail(HUSK_ERR_ARGUMENT, "the text is NULL");
    husk_gguf_string string = {text, strlen(text)};
    return husk_gguf_set(gguf, key, (husk_gguf_value){HUSK_GGUF_STRING, false, 1, &string});
}

/* --- Tensors ----------------------------------------------------------------------------------------- */

int husk_gguf_tensor_count(const husk_gguf *gguf) {
    return gguf ? gguf->tensors.count : 0;
}

const husk_gguf_tensor *husk_gguf_tensor_at(const husk_gguf *gguf, int index) {
    return exists(gguf) ? item_at(&gguf->tensors, index, "tensor") : NULL;
}

const husk_gguf_tensor *husk_gguf_find_tensor(const husk_gguf *gguf, const char *name) {
    return exists(gguf) ? item_named(&gguf->tensors, name, "tensor") : NULL;
}

husk_gguf_tensor *hk_gguf_new_tensor(husk_gguf *gguf, const char *name, uint32_t ggml_type,
                                     husk_shape shape) {
    if (position_in(&gguf->tensors, name) >= 0) {
        hk_set_error(HUSK_ERR_FORMAT, "two tensors are called '%.200s'", name);
        return NULL;
    }
    husk_gguf_tensor *tensor = hk_pool_alloc(&gguf->pool, 1, sizeof *tensor);
    if (!tensor) return NULL;
    *tensor =
        (husk_gguf_tensor){.name = name, .shape = shape, .ggml_type = ggml_type, .type_name = "unknown"};
    if (ggml_type < (uint32_t)HK_COUNT(ggml_types) && ggml_types[ggml_type].name) {
        tensor->type_name = ggml_types[ggml_type].name;
        tensor->supported = ggml_types[ggml_type].supported;
        tensor->dtype = ggml_types[ggml_type].dtype;
    }
    if (tensor->supported) tensor->bytes = husk_bytes_of(tensor->dtype, shape);
    return append(&gguf->tensors, name, tensor) == HUSK_OK ? tensor : NULL;
}

husk_status hk_gguf_check_supported(const husk_gguf_tensor *tensor) {
    if (tensor->supported) return HUSK_OK;
    return hk_fail(HUSK_ERR_UNSUPPORTED, "tensor '%.200s' has the type %s (%u), which is not supported",
                   tensor->name, tensor->type_name, tensor->ggml_type);
}

husk_tensor *husk_gguf_load_tensor(const husk_gguf *gguf, husk_graph *graph, const char *name) {
    if (!graph) {
        hk_null_handle("graph");
        return NULL;
    }
    const husk_gguf_tensor *tensor = husk_gguf_find_tensor(gguf, name);
    if (!tensor || hk_gguf_check_supported(tensor) != HUSK_OK) return hk_graph_failed(graph);
    return hk_stored_variable(graph, name, tensor->dtype == HUSK_F32,
                              &(hk_stored){tensor->dtype, tensor->shape, tensor->data, tensor->bytes});
}

static husk_status check_storable(const char *name, husk_dtype dtype, husk_shape shape, uint32_t *type) {
    if (!name || !hk_gguf_is_name(name, strlen(name), HK_GGUF_NAME_BYTES - 1))
        return hk_fail(HUSK_ERR_ARGUMENT, "a tensor's name has 1 to %d bytes of printable UTF-8",
                       HK_GGUF_NAME_BYTES - 1);
    for (*type = 0; *type < (uint32_t)HK_COUNT(ggml_types) && shape.rank <= HK_GGUF_MAX_RANK; ++*type)
        if (ggml_types[*type].supported && ggml_types[*type].dtype == dtype) return HUSK_OK;
    return hk_fail(HUSK_ERR_UNSUPPORTED, "GGUF cannot store '%s', which is %s %s", name,
                   husk_dtype_name(dtype), hk_shape_text(shape).chars);
}

husk_status hk_gguf_add_value(husk_gguf *gguf, const char *name, const hk_stored *value) {
    uint32_t type;
    HK_TRY(check_storable(name, value->dtype, value->shape, &type));
    name = hk_pool_strdup(&gguf->pool, name);
    husk_shape shape = value->shape.rank > 0 ? value->shape : HUSK_SHAPE(1);
    husk_gguf_tensor *tensor = name ? hk_gguf_new_tensor(gguf, name, type, shape) : NULL;
    if (!tensor) return hk_failure();
    tensor->data = value->data;
    return HUSK_OK;
}

husk_status husk_gguf_add_tensor(husk_gguf *gguf, const char *name, husk_tensor *tensor) {
    if (!exists(gguf)) return hk_failure();
    husk_shape shape;
    HK_TRY(husk_resolve_shape(tensor, &shape));
    size_t bytes = husk_bytes_of(tensor->dtype, shape);
    void *data = hk_pool_alloc(&gguf->pool, bytes, 1);
    if (!data) return hk_failure();
    HK_TRY(husk_read(tensor, data, bytes));
    return hk_gguf_add_value(gguf, name, &(hk_stored){tensor->dtype, shape, data, bytes});
}
