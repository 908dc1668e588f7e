#include "device/opencl/codegen/scope.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/memory.h"

/* A word, a comment, a string, a continued line's end, or any one other character. */
typedef struct token {
    const char *start;
    size_t length;
} token;

typedef struct names {
    token *items;
    int count, capacity;
} names;

typedef struct definitions {
    names macros, declared;
} definitions;

static bool is_word_character(char c) {
    return isalnum((unsigned char)c) || c == '_';
}

static token token_at(const char *start) {
    const char *end = start + 1, *closing = NULL;
    if (is_word_character(*start)) {
        while (is_word_character(*end)) end++;
    } else if (strncmp(start, "/*", 2) == 0 && (closing = strstr(start + 2, "*/"))) {
        end = closing + 2;
    } else if (*start == '"' && (closing = strchr(start + 1, '"'))) {
        end = closing + 1;
    } else if (strncmp(start, "\\\n", 2) == 0) {
        end++;
    }
    return (token){start, (size_t)(end - start)};
}

static bool are_equal(token a, token b) {
    return a.length == b.length && memcmp(a.start, b.start, a.length) == 0;
}

static bool is(token t, const char *word) {
    return are_equal(t, (token){word, strlen(word)});
}

static bool is_keyword(token t) {
    return is(t, "struct") || is(t, "union") || is(t, "enum") || is(t, "KERNEL");
}

static bool has(const names *list, token name) {
    for (int i = 0; i < list->count; i++) {
        if (are_equal(list->items[i], name)) return true;
    }
    return false;
}

static bool add(names *list, token name) {
    if (!hk_reserve(&list->items, &list->capacity, list->count + 1, sizeof name)) return false;
    list->items[list->count++] = name;
    return true;
}

/* A declaration's name is its last word outside all brackets, before its body, its value or its end. */
static bool find_definitions(const char *text, definitions *found) {
    token last = {0}, directive = {0};
    bool in_directive = false, in_enum = false, is_name_next = false, ok = true;
    int depth = 0;
    for (token t; *text; text += t.length) {
        t = token_at(text);
        char first = *t.start;
        if (in_directive || first == '#') {
            if (in_directive && is_word_character(first) && is(directive, "define"))
                ok &= add(&found->macros, t);
            if (!in_directive || is_word_character(first)) directive = t;
            in_directive = first != '\n';
            continue;
        }
        if (is_name_next && is_word_character(first)) {
            ok &= add(&found->declared, t);
            is_name_next = false;
        }
        if (depth == 0 && is_word_character(first) && !is(t, "__attribute__")) {
            last = t;
            is_name_next = strncmp(t.start, "DEFINE_", strlen("DEFINE_")) == 0;
            in_enum |= is(t, "enum");
        }
        if (in_enum && depth <= 1 && strchr("{,}", first)) in_enum = is_name_next = first != '}';
        if (depth == 0 && strchr("{=;", first)) {
            if (last.length > 0 && !is_keyword(last)) ok &= add(&found->declared, last);
            last.length = 0;
        }
        depth += (strchr("([{", first) != NULL) - (strchr(")]}", first) != NULL);
    }
    return ok;
}

static void undefine(hk_text *program, const names *own, const names *shared) {
    for (int i = 0; i < own->count; i++) {
        token name = own->items[i];
        if (!has(shared, name)) hk_text_printf(program, "#undef %.*s\n", (int)name.length, name.start);
    }
}

/* Macros do the renaming, since they also reach a name that is pasted together. */
static void append(hk_text *program, const char *source, const definitions *own, const definitions *shared,
                   int number) {
    for (int i = 0; i < own->declared.count; i++) {
        token name = own->declared.items[i];
        int length = (int)name.length;
        if (!has(&shared->declared, name))
            hk_text_printf(program, "#define %.*s %.*s_%d\n", length, name.start, length, name.start, number);
    }
    hk_text_printf(program, "%s\n", source);
    undefine(program, &own->declared, &shared->declared);
    undefine(program, &own->macros, &shared->macros);
}

husk_status hk_cl_append_in_scope(hk_text *program, const char *head, const char *source, const char *also,
                                  int number) {
    definitions own = {0}, shared = {0};
    bool found = find_definitions(head, &shared) && find_definitions(source, &own) &&
                 add(&own.declared, (token){also, strlen(also)});
    if (found) append(program, source, &own, &shared, number);
    free(own.macros.items);
    free(own.declared.items);
    free(shared.macros.items);
    free(shared.declared.items);
    return found ? HUSK_OK : HUSK_ERR_MEMORY;
}
