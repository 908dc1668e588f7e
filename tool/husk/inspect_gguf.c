/* husk inspect, for a GGUF file that holds no graph. */
#include "tool/husk/inspect_gguf.h"

#include <stdlib.h>

#include "io/gguf/gguf.h"

#define SHOWN_ITEMS 8
#define SHOWN_CHARS 100

static const char *const type_names[] = {"u8",   "i8",     "u16",   "i16", "u32", "i32", "f32",
                                         "bool", "string", "array", "u64", "i64", "f64"};

static json_t *item_json(const husk_gguf_value *value, size_t i) {
    const void *items = value->items;
    switch (value->type) {
    case HUSK_GGUF_U8: return json_integer(((const uint8_t *)items)[i]);
    case HUSK_GGUF_I8: return json_integer(((const int8_t *)items)[i]);
    case HUSK_GGUF_U16: return json_integer(((const uint16_t *)items)[i]);
    case HUSK_GGUF_I16: return json_integer(((const int16_t *)items)[i]);
    case HUSK_GGUF_U32: return json_integer(((const uint32_t *)items)[i]);
    case HUSK_GGUF_I32: return json_integer(((const int32_t *)items)[i]);
    case HUSK_GGUF_I64: return json_integer(((const int64_t *)items)[i]);
    case HUSK_GGUF_U64: {
        uint64_t number = ((const uint64_t *)items)[i];
        return number <= INT64_MAX ? json_integer((json_int_t)number) : real_json((double)number);
    }
    case HUSK_GGUF_F32: return real_json(((const float *)items)[i]);
    case HUSK_GGUF_F64: return real_json(((const double *)items)[i]);
    case HUSK_GGUF_BOOL: return json_boolean(((const bool *)items)[i]);
    case HUSK_GGUF_STRING: return text_json(((const husk_gguf_string *)items)[i].chars);
    default: {
        const husk_gguf_value *inner = (const husk_gguf_value *)items + i;
        return json_sprintf("%s[%.0f]", type_names[inner->type], (double)inner->count);
    }
    }
}

static json_t *show_entry(const char *key, const husk_gguf_value *value) {
    json_t *shown = value->is_array ? json_array() : item_json(value, 0);
    for (size_t i = 0; value->is_array && i < value->count && i < SHOWN_ITEMS; i++)
        json_array_append_new(shown, item_json(value, i));
    /* As JSON, a string has no control characters. */
    char *text = json_dumps(shown, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(7));
    show("  %-40s %s", key, type_names[value->type]);
    if (value->is_array) show("[%zu]", value->count);
    bool cut = value->count > SHOWN_ITEMS || (text && strlen(text) > SHOWN_CHARS);
    show(" %.*s%s\n", SHOWN_CHARS, text ? text : "", cut ? " ..." : "");
    free(text);
    return json_pack("{so ss sI so}", "key", text_json(key), "type", type_names[value->type], "count",
                     (json_int_t)value->count, "value", shown);
}

static void show_gguf(const husk_gguf *gguf) {
    json_t *metadata = json_array(), *tensors = json_array();
    show("metadata\n");
    for (int i = 0; i < husk_gguf_key_count(gguf); i++) {
        const char *key = husk_gguf_key(gguf, i);
        json_array_append_new(metadata, show_entry(key, husk_gguf_get(gguf, key)));
    }
    show("tensors\n");
    for (int i = 0; i < husk_gguf_tensor_count(gguf); i++) {
        const husk_gguf_tensor *tensor = husk_gguf_tensor_at(gguf, i);
        show("  %-40s %s %s%s\n", tensor->name, tensor->type_name, hk_shape_text(tensor->shape).chars,
             tensor->supported ? "" : " (unsupported)");
        json_array_append_new(tensors, json_pack("{so ss so sb}", "name", text_json(tensor->name), "dtype",
                                                 tensor->type_name, "shape", shape_json(tensor->shape),
                                                 "supported", tensor->supported));
    }
    put("metadata", metadata);
    put("tensors", tensors);
}

bool show_foreign_gguf(const char *path) {
    husk_gguf *gguf = husk_gguf_open(path);
    bool foreign = gguf && !hk_gguf_has_model(gguf);
    if (foreign) show_gguf(gguf);
    husk_gguf_free(gguf);
    return foreign;
}
