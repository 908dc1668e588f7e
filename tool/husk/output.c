#include "tool/husk/output.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/console.h"

static struct {
    json_t *result; /* NULL without --json */
    bool silent, line_is_open;
    int status;
    char cause[8192]; /* of the latest failure, until it is printed */
} output;

void output_start(bool json) {
    if (json) output.result = json_object();
}

void output_silence(void) {
    output.silent = true;
}

static void clear_open_line(void) {
    if (output.line_is_open) fputs("\r\033[K", stderr);
    fflush(stderr);
    output.line_is_open = false;
}

static void print_cause(void) {
    clear_open_line();
    if (!output.cause[0]) return;
    fflush(stdout);
    fprintf(stderr, "husk: %s\n", output.cause);
    fflush(stderr);
    output.cause[0] = '\0';
}

int output_finish(bool with_cause) {
    if (output.result && !output.silent) {
        json_dumpf(output.result, stdout, JSON_REAL_PRECISION(9));
        putchar('\n');
    }
    if (!with_cause) output.cause[0] = '\0';
    if (fflush(stdout) != 0 || ferror(stdout)) report_failure(1, "standard output: %s", strerror(errno));
    print_cause();
    json_decref(output.result);
    output.result = NULL;
    return output.status;
}

void show(const char *format, ...) {
    if (output.result || output.silent) return;
    clear_open_line();
    va_list values;
    va_start(values, format);
    vprintf(format, values);
    va_end(values);
    if (hk_is_terminal()) fflush(stdout);
}

void put(const char *key, json_t *value) {
    if (output.result)
        json_object_set_new(output.result, key, value);
    else
        json_decref(value);
}

void say(const char *format, ...) {
    if (output.silent) return;
    clear_open_line();
    fflush(stdout);
    va_list values;
    va_start(values, format);
    vfprintf(stderr, format, values);
    va_end(values);
    fputc('\n', stderr);
    fflush(stderr);
}

void say_for_now(const char *line) {
    if (output.silent) return;
    fprintf(stderr, "\r%s\033[K", line);
    fflush(stderr);
    output.line_is_open = true;
}

void report_failure(int status, const char *format, ...) {
    print_cause();
    va_list values;
    va_start(values, format);
    vsnprintf(output.cause, sizeof output.cause, format, values);
    va_end(values);
    put("error", text_json(output.cause));
    output.status = status;
}

json_t *text_json(const char *text) {
    if (!text) return json_null();
    json_t *value = json_string(text);
    char *ascii = value ? NULL : strdup(text);
    if (!ascii) return value;
    for (char *c = ascii; *c; c++)
        if ((unsigned char)*c > 127) *c = '?';
    value = json_string(ascii);
    free(ascii);
    return value;
}

json_t *real_json(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *whole_json(double count) {
    return fabs(count) < 0x1p62 ? json_integer(llround(count)) : real_json(count);
}

json_t *shape_json(husk_shape shape) {
    json_t *dims = json_array();
    for (int i = 0; i < shape.rank; i++)
        json_array_append_new(dims, shape.dims[i] < 0 ? json_null() : json_integer(shape.dims[i]));
    return dims;
}

label bytes_label(double bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    int unit = 0;
    for (bytes /= 1024; bytes >= 1024 && unit < 3; unit++) bytes /= 1024;
    label l;
    snprintf(l.text, sizeof l.text, "%.1f %s", bytes, units[unit]);
    return l;
}

label duration_label(double seconds) {
    label l;
    long whole = lround(seconds);
    if (seconds < 59.95)
        snprintf(l.text, sizeof l.text, "%.1fs", seconds);
    else if (whole < 3600)
        snprintf(l.text, sizeof l.text, "%ldm%02lds", whole / 60, whole % 60);
    else
        snprintf(l.text, sizeof l.text, "%ldh%02ldm", whole / 3600, whole / 60 % 60);
    return l;
}
