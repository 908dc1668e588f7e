#include "device/opencl/ops/custom_signature.h"

#include <string.h>

#include "core/base/memory.h"

/* Takes the type from a word such as "uint" or "float4". */
static void note_type(hk_cl_parameter *parameter, hk_token word) {
    static const struct {
        const char *name;
        size_t size;
        bool is_float;
    } types[] = {{"char", 1, false}, {"short", 2, false}, {"int", 4, false},  {"long", 8, false},
                 {"half", 2, true},  {"float", 4, true},  {"double", 8, true}};
    parameter->is_unsigned |= hk_token_is(word, "unsigned");
    while (word.length > 0 && strchr("0123456789", word.start[word.length - 1])) word.length--;
    bool has_u = word.length > 0 && *word.start == 'u';
    hk_token stem = {word.start + has_u, word.length - has_u};
    for (int i = 0; i < HK_COUNT(types) && parameter->size == 0; i++) {
        if (!hk_token_is(stem, types[i].name)) continue;
        parameter->size = types[i].size;
        parameter->is_float = types[i].is_float;
        parameter->is_unsigned |= has_u;
    }
}

/* Reads the parameter that starts at `word`, and returns the "," or ")" after it. */
static hk_token read_parameter(hk_token word, hk_cl_parameter *parameter) {
    *parameter = (hk_cl_parameter){.first = word, .name = word};
    for (; word.length > 0 && !hk_token_is(word, ",") && !hk_token_is(word, ")");
         word = hk_next_token(word)) {
        if (word.start != parameter->first.start) note_type(parameter, parameter->name);
        if (hk_token_is_keyword(word, "global")) parameter->kind = HK_CL_PARAMETER_GLOBAL;
        if (hk_token_is_keyword(word, "local")) parameter->kind = HK_CL_PARAMETER_LOCAL;
        if (hk_token_is(word, "husk_random")) parameter->kind = HK_CL_PARAMETER_RANDOM;
        if (hk_token_is(word, "*") && parameter->kind == HK_CL_PARAMETER_NUMBER)
            parameter->kind = HK_CL_PARAMETER_OTHER;
        if (hk_token_is(word, "(")) word = hk_closing_token(word);
        parameter->name = word;
    }
    return word;
}

static husk_status read_parameters(hk_token opening, hk_cl_own_kernel *kernel) {
    for (hk_token word = opening; word.length > 0 && !hk_token_is(word, ")");) {
        if (kernel->parameter_count == HUSK_LAUNCH_MAX_ARGS)
            return hk_fail(HUSK_ERR_UNSUPPORTED, "a kernel can have at most %d parameters",
                           HUSK_LAUNCH_MAX_ARGS);
        word = read_parameter(hk_next_token(word), &kernel->parameters[kernel->parameter_count++]);
    }
    return HUSK_OK;
}

static hk_token skip_attributes(hk_token word) {
    while (hk_token_is(word, "__attribute__") && hk_token_is(hk_next_token(word), "("))
        word = hk_next_token(hk_closing_token(hk_next_token(word)));
    return word;
}

husk_status hk_cl_find_own_kernel(const char *source, const char *name, hk_cl_own_kernel *kernel) {
    *kernel = (hk_cl_own_kernel){0};
    for (hk_token word = hk_first_token(source); word.length > 0; word = hk_next_token(word)) {
        if (!hk_token_is_keyword(word, "kernel")) continue;
        hk_token result = skip_attributes(hk_next_token(word));
        hk_token called = skip_attributes(hk_next_token(result)), opening = hk_next_token(called);
        if (!hk_token_is(result, "void") || !hk_token_is(called, name) || !hk_token_is(opening, "("))
            continue;
        hk_token body = skip_attributes(hk_next_token(hk_closing_token(opening)));
        if (!hk_token_is(body, "{")) continue;
        kernel->keyword = word;
        kernel->body = body;
        return read_parameters(opening, kernel);
    }
    return HUSK_OK;
}

void hk_cl_append_parameter(hk_text *text, const hk_cl_parameter *parameter) {
    for (hk_token word = parameter->first; word.length > 0 && word.start <= parameter->name.start;
         word = hk_next_token(word))
        hk_text_printf(text, " %.*s", (int)word.length, word.start);
}
