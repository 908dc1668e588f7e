/* Names as people type them: of classes, categories and columns. */
#ifndef HK_NAMES_H
#define HK_NAMES_H

#include "core/base/index.h"
#include "core/base/memory.h"
#include "core/base/text.h"

/* Replaces `key` with a form of the name that ignores letter case and Unicode normalization. */
husk_status hk_name_key(const char *name, hk_text *key);
/* The same for the name of a class. A single letter keeps its case, as "a" and "A" are two classes of an
 * alphabet. */
husk_status hk_class_key(const char *name, hk_text *key);

typedef struct hk_name {
    const char *text; /* as it was first spelled */
    const char *key;
    int64_t uses;
} hk_name;

/* Names with distinct keys, in the order of their first use. A zeroed struct is empty. */
typedef struct hk_names {
    hk_name *items;
    int count, capacity;
    hk_index index;
    hk_pool pool;
} hk_names;

/* The place of the name with this key, or -1. */
int hk_names_find(const hk_names *names, const char *key);
/* Counts a use of a name, and adds it if its key is new. `place` may be NULL. */
husk_status hk_names_add(hk_names *names, const char *text, const char *key, int *place);
void hk_names_free(hk_names *names);

/* Appends a name in quotes to a list for a message. After the first few, `...` stands for the rest. */
void hk_list_name(hk_text *list, int *listed, const char *name);

#endif
