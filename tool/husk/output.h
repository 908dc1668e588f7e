/* What the command prints: results on standard output, as text or as JSON, and all else on standard error. */
#ifndef HUSK_TOOL_OUTPUT_H
#define HUSK_TOOL_OUTPUT_H

#include <husk/husk.h>
#include <jansson.h>

#include "core/base/error.h"

#define PRINTF_LIKE HK_PRINTF(1, 2)

/* With `json`, show() prints nothing and the result is printed at the end. */
void output_start(bool json);
/* From now on prints failures only. */
void output_silence(void);
/* Prints the JSON object, if it was asked for, and the cause of a failure. Returns the exit status. */
int output_finish(bool with_cause);

/* A result for people. */
void show(const char *format, ...) PRINTF_LIKE;
/* Adds a field to the result for programs, which takes over `value`. */
void put(const char *key, json_t *value);

/* A line on standard error, and one that the next will overwrite, for terminals. */
void say(const char *format, ...) PRINTF_LIKE;
void say_for_now(const char *line);

/* Sets the exit status. The cause is held back until the end, since of a job's ranks only one prints it. */
void report_failure(int status, const char *format, ...) HK_PRINTF(2, 3);
#define fail(...) (report_failure(1, __VA_ARGS__), false)
#define wrong_usage(...) (report_failure(2, __VA_ARGS__), false)

/* Each passes on whether a library call went well, after reporting its cause if not. */
static inline bool is_ok(husk_status status) {
    return status == HUSK_OK || fail("%s", husk_last_error());
}

static inline bool is_made(const void *result) {
    return result || fail("%s", husk_last_error());
}

/* JSON values that exist for any input: bytes outside UTF-8 become '?', and NULL, NaN and open dimensions
 * null. */
json_t *text_json(const char *text);
json_t *real_json(double value);
json_t *whole_json(double count); /* with all its digits */
json_t *shape_json(husk_shape shape);

/* A short string by value, for use within one printf call. */
typedef struct label {
    char text[256];
} label;

label bytes_label(double bytes);
label duration_label(double seconds);

#endif
