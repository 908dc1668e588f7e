#include "device/opencl/runtime/build_log.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/memory.h"

/* What compilers call a source that has no file. */
static const char *const unnamed[] = {"<kernel>:", "<source>:", "<stdin>:", "<program source>:", "input.cl:"};

static const char *next_line(const char *at) {
    at += strcspn(at, "\n");
    return *at ? at + 1 : at;
}

/* Appends "file:line" for a line counted from the start of `source`. */
static void append_position(const char *source, long physical, hk_text *result) {
    const char *file = "program\"";
    long line = 1;
    for (long i = 1; i < physical && *source; i++, source = next_line(source)) {
        line++;
        if (strncmp(source, "#line ", 6) != 0) continue;
        char *rest;
        line = strtol(source + 6, &rest, 10);
        if (strncmp(rest, " \"", 2) == 0) file = rest + 2;
    }
    hk_text_printf(result, "%.*s:%ld", (int)strcspn(file, "\"\n"), file, line);
}

/* Returns where the message goes on after its position, if it starts with one that needs translating. */
static const char *translate_position(const char *message, const char *source, hk_text *result) {
    for (int i = 0; i < HK_COUNT(unnamed); i++) {
        size_t length = strlen(unnamed[i]);
        if (strncmp(message, unnamed[i], length) != 0) continue;
        char *rest;
        long physical = strtol(message + length, &rest, 10);
        if (physical <= 0) break;
        append_position(source, physical, result);
        return rest;
    }
    return message;
}

void hk_build_log_in_one_line(const char *log, const char *source, hk_text *result) {
    for (; *log; log = next_line(log)) {
        log += strspn(log, " ");
        if (strcspn(log, "\n") == 0) continue;
        if (result->length > 0) hk_text_append(result, " ", 1);
        log = translate_position(log, source, result);
        hk_text_append(result, log, strcspn(log, "\n"));
    }
}
