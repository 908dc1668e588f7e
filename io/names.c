#include "io/names.h"

#include "io/file.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#define MOST_LISTED 12

static husk_status make_key(const char *name, bool folds_case, hk_text *key) {
    size_t length = strlen(name), ascii = 0;
    while (ascii < length && (uint8_t)name[ascii] < 0x80) ascii++;
    utf8proc_uint8_t *mapped = NULL;
    /* A folder's name need not be UTF-8. It then stays as it is. */
    if (ascii < length && utf8proc_map((const utf8proc_uint8_t *)name, (utf8proc_ssize_t)length, &mapped,
                                       UTF8PROC_STABLE | UTF8PROC_COMPOSE |
                                           (folds_case ? UTF8PROC_CASEFOLD : 0)) == UTF8PROC_ERROR_NOMEM)
        return hk_fail(HUSK_ERR_MEMORY, "out of memory");
    if (mapped) name = (const char *)mapped;
    key->length = 0;
    hk_text_append(key, name, strlen(name));
    free(mapped);
    if (key->failed) return HUSK_ERR_MEMORY;
    for (size_t i = 0; folds_case && i < key->length; i++) key->chars[i] = hk_lower(key->chars[i]);
    return HUSK_OK;
}

husk_status hk_name_key(const char *name, hk_text *key) {
    return make_key(name, true, key);
}

husk_status hk_class_key(const char *name, hk_text *key) {
    HK_TRY(make_key(name, false, key));
    bool is_letter = key->length > 0 && hk_utf8_length(key->chars, key->length) == key->length;
    return is_letter ? HUSK_OK : make_key(name, true, key);
}

static uint64_t hash_of(const char *key) {
    return hk_hash(HK_HASH_START, key, strlen(key));
}

int hk_names_find(const hk_names *names, const char *key) {
    uint64_t hash = hash_of(key);
    size_t cursor = 0;
    int place;
    do place = hk_index_next(&names->index, hash, &cursor);
    while (place >= 0 && strcmp(names->items[place].key, key) != 0);
    return place;
}

husk_status hk_names_add(hk_names *names, const char *text, const char *key, int *place) {
    int found = hk_names_find(names, key);
    if (found < 0) {
        hk_name name = {hk_pool_strdup(&names->pool, text), hk_pool_strdup(&names->pool, key), 0};
        if (!name.text || !name.key ||
            !hk_reserve(&names->items, &names->capacity, names->count + 1LL, sizeof name) ||
            !hk_index_add(&names->index, hash_of(key), names->count))
            return HUSK_ERR_MEMORY;
        names->items[found = names->count++] = name;
    }
    names->items[found].uses++;
    if (place) *place = found;
    return HUSK_OK;
}

void hk_names_free(hk_names *names) {
    free(names->items);
    hk_index_free(&names->index);
    hk_pool_free(&names->pool);
    *names = (hk_names){0};
}

void hk_list_name(hk_text *list, int *listed, const char *name) {
    if (*listed < MOST_LISTED) hk_text_printf(list, "%s\"%.60s\"", *listed ? ", " : "", name);
    if (*listed == MOST_LISTED) hk_text_printf(list, ", ...");
    ++*listed;
}
