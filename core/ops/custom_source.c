/* Finding the mistakes in a custom op's source that a compiler accepts, and that then give wrong values. */
#include <string.h>

#include "core/ops/custom.h"

#define NAME_CHARS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* A name, a comment, or any one other character. */
typedef struct token {
    const char *start;
    size_t length;
} token;

static token token_at(const char *at) {
    if (strncmp(at, "//", 2) == 0) return (token){at, strcspn(at, "\n")};
    if (strncmp(at, "/*", 2) == 0) {
        const char *end = strstr(at + 2, "*/");
        return (token){at, end ? (size_t)(end + 2 - at) : strlen(at)};
    }
    size_t name_length = strspn(at, NAME_CHARS);
    return (token){at, name_length > 0 ? name_length : *at != '\0'};
}

static bool is(token word, const char *text) {
    return word.length == strlen(text) && memcmp(word.start, text, word.length) == 0;
}

husk_status hk_check_custom_source(const char *name, const char *source) {
    bool has_kernel = false, declares_kernel = false;
    const char *work_item_function = NULL;
    for (token word = token_at(source); word.length > 0; word = token_at(word.start + word.length)) {
        if (is(word, "__kernel") || is(word, "kernel")) has_kernel = declares_kernel = true;
        if (is(word, "{") || is(word, ";")) declares_kernel = false;
        if (declares_kernel && is(word, "compute"))
            return hk_fail(
                HUSK_ERR_ARGUMENT,
                "op \"%s\": `compute` must be a plain function, which Husk's own kernel calls: leave "
                "out `__kernel`, and take the item from its first parameter",
                name);
        static const char *const functions[] = {"get_global_id", "get_local_id", "get_group_id", "barrier"};
        for (int i = 0; i < HK_COUNT(functions); i++)
            if (is(word, functions[i])) work_item_function = functions[i];
    }
    /* Source that is shared with another program may hold kernels, which are never launched here. */
    if (!work_item_function || has_kernel) return HUSK_OK;
    return hk_fail(
        HUSK_ERR_ARGUMENT,
        "op \"%s\": `compute` cannot call %s(), since one work-item may run many items: take the item "
        "from its first parameter",
        name, work_item_function);
}
