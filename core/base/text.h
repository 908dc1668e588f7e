/* A growing string. A failed append sets `failed` and later ones do nothing, so callers check once. */
#ifndef HK_TEXT_H
#define HK_TEXT_H

#include "core/base/error.h"

typedef struct hk_text {
    char *chars;
    size_t length, capacity;
    bool failed;
} hk_text;

void hk_text_append(hk_text *text, const char *chars, size_t length);
/* Floating-point conversions follow the locale: keep them out of text that a program reads. */
void hk_text_printf(hk_text *text, const char *format, ...) HK_PRINTF(2, 3);
/* The text so far; never NULL. */
const char *hk_text_chars(const hk_text *text);
void hk_text_free(hk_text *text);

/* 64-bit FNV-1a, continued from `hash`. Start with HK_HASH_START. */
#define HK_HASH_START 0xcbf29ce484222325u
uint64_t hk_hash(uint64_t hash, const void *bytes, size_t length);

#endif
