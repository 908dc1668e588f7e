#include "tool/husk/arguments.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tool/husk/output.h"

/* Each scan_ function returns what follows the number, or NULL if there is none. */

static const char *scan_unsigned(const char *text, uint64_t *value) {
    if (!isdigit((unsigned char)*text)) return NULL;
    char *end;
    errno = 0;
    *value = strtoull(text, &end, 10);
    return errno == 0 ? end : NULL;
}

static const char *scan_count(const char *text, int *count) {
    uint64_t value;
    const char *end = scan_unsigned(text, &value);
    if (!end || value < 1 || value > INT_MAX) return NULL;
    *count = (int)value;
    return end;
}

static const char *scan_real(const char *text, double *value) {
    char *end;
    *value = strtod(text, &end);
    return end != text && isfinite(*value) ? end : NULL;
}

static const char *scan_size(const char *text, int *size) {
    const char *end = scan_count(text, &size[0]);
    size[1] = size[0];
    return end && *end == 'x' ? scan_count(end + 1, &size[1]) : end;
}

static const char *scan_list(const char *text, number_list *list) {
    for (list->count = 0; list->count < MOST_LISTED; text++) {
        double value;
        text = scan_real(text, &value);
        list->values[list->count++] = (float)value;
        if (!text || *text != ',') return text;
    }
    return NULL;
}

static bool at_end(const char *rest) {
    return rest && *rest == '\0';
}

static bool add_text(text_list *list, const char *text) {
    if (list->count == MOST_LISTED) return false;
    list->values[list->count++] = text;
    return true;
}

static int find_choice(const char *words, const char *text) {
    for (int position = 1;; position++) {
        size_t length = strcspn(words, "|");
        if (strlen(text) == length && strncmp(words, text, length) == 0) return position;
        if (words[length] == '\0') return 0;
        words += length + 1;
    }
}

/* NULL if the value is stored, or else what it should have been. */
static const char *store(const option *o, const char *text, void *field) {
    double *real = field;
    switch (o->kind) {
    case VALUE_NONE: *(bool *)field = true; return text ? "no value" : NULL;
    case VALUE_TEXT: *(const char **)field = text; return *text ? NULL : o->value_name;
    case VALUE_COUNT: return at_end(scan_count(text, field)) ? NULL : "a whole number from 1 to 2147483647";
    case VALUE_SEED: return at_end(scan_unsigned(text, field)) ? NULL : "a whole number of 0 or more";
    case VALUE_POSITIVE: return at_end(scan_real(text, real)) && *real > 0 ? NULL : "a number above 0";
    case VALUE_NOT_NEGATIVE:
        return at_end(scan_real(text, real)) && *real >= 0 ? NULL : "a number of 0 or more";
    case VALUE_FRACTION:
        return at_end(scan_real(text, real)) && *real >= 0 && *real < 1 ? NULL : "a number from 0 to below 1";
    case VALUE_CHOICE:
        *(int *)field = find_choice(o->value_name, text);
        return *(int *)field ? NULL : o->value_name;
    case VALUE_SIZE: return at_end(scan_size(text, field)) ? NULL : "a height and a width, such as 64x48";
    case VALUE_LIST:
        return at_end(scan_list(text, field)) ? NULL : "up to 256 numbers with commas between them";
    case VALUE_TEXTS: return add_text(field, text) ? NULL : "at most 256 values";
    }
    return NULL;
}

static const option *find_option(const command *cmd, const char *word) {
    if (strcmp(word, "-h") == 0) word = "--help";
    if (strncmp(word, "--", 2) != 0) return NULL;
    size_t length = strcspn(word + 2, "=");
    for (const option *o = options; o->name; o++)
        if ((o->commands & cmd->id) && strlen(o->name) == length && strncmp(o->name, word + 2, length) == 0)
            return o;
    return NULL;
}

/* Takes the option at words[*at], and its value from the same word or the next. */
static bool take_option(const command *cmd, int count, char **words, int *at, arguments *args) {
    const option *o = find_option(cmd, words[*at]);
    if (!o) return wrong_usage("unknown option '%s'; see 'husk %s --help'", words[*at], cmd->name);
    const char *text = strchr(words[*at], '=');
    if (text) {
        text++;
    } else if (o->kind != VALUE_NONE) {
        if (*at + 1 == count || strncmp(words[*at + 1], "--", 2) == 0)
            return wrong_usage("--%s needs a value: %s", o->name, o->value_name);
        text = words[++*at];
    }
    const char *expected = store(o, text, (char *)args + o->offset);
    return !expected || wrong_usage("--%s takes %s, not '%s'", o->name, expected, text);
}

bool parse_arguments(const command *cmd, int count, char **words, arguments *args) {
    *args = (arguments){0};
    for (const option *o = options; o->name; o++)
        if (o->kind == VALUE_POSITIVE || o->kind == VALUE_NOT_NEGATIVE || o->kind == VALUE_FRACTION)
            *(double *)((char *)args + o->offset) = NAN;

    int operands = 0;
    bool options_ended = false;
    for (int i = 0; i < count && !args->help; i++) {
        if (options_ended || words[i][0] != '-')
            words[operands++] = words[i];
        else if (strcmp(words[i], "--") == 0)
            options_ended = true;
        else if (!take_option(cmd, count, words, &i, args))
            return false;
    }
    if (args->help) return true;
    if (operands > cmd->most_operands)
        return wrong_usage("unexpected '%s'; see 'husk %s --help'", words[cmd->most_operands], cmd->name);
    if (operands < cmd->least_operands)
        return wrong_usage("too few arguments; usage: husk %s %s", cmd->name, cmd->operands);
    if ((cmd->id & (TRAIN | EVAL)) && !args->data) return wrong_usage("%s needs --data PATH", cmd->name);
    if (operands > 0) {
        args->model = words[0];
        args->operands = words + 1;
        args->operand_count = operands - 1;
    }
    return true;
}
