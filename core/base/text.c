#include "core/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/memory.h"

static bool make_room(hk_text *text, size_t length) {
    if (text->failed) return false;
    if (text->length + length < text->capacity) return true;
    size_t capacity = 2 * (text->length + length) + 256;
    char *chars = hk_resize(text->chars, capacity, 1);
    if (!chars) {
        text->failed = true;
        return false;
    }
    text->chars = chars;
    text->capacity = capacity;
    return true;
}

void hk_text_append(hk_text *text, const char *chars, size_t length) {
    if (!make_room(text, length)) return;
    if (length > 0) memcpy(text->chars + text->length, chars, length);
    text->length += length;
    text->chars[text->length] = '\0';
}

void hk_text_printf(hk_text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (length < 0 || !make_room(text, (size_t)length)) return;
    va_start(args, format);
    vsnprintf(text->chars + text->length, (size_t)length + 1, format, args);
    va_end(args);
    text->length += (size_t)length;
}

const char *hk_text_chars(const hk_text *text) {
    return text->chars ? text->chars : "";
}

void hk_text_free(hk_text *text) {
    free(text->chars);
    *text = (hk_text){0};
}

uint64_t hk_hash(uint64_t hash, const void *bytes, size_t length) {
    for (size_t i = 0; i < length; i++) hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3u;
    return hash;
}
