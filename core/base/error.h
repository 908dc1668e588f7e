/* Recording why a call failed. */
#ifndef HK_ERROR_H
#define HK_ERROR_H

#include "husk/base.h"

/* On Windows, GCC would check formats against the system's printf(), and the build uses MinGW's own. */
#if defined(__MINGW32__) && !defined(__clang__)
#define HK_PRINTF(format_index, first) __attribute__((format(gnu_printf, format_index, first)))
#else
#define HK_PRINTF(format_index, first) __attribute__((format(printf, format_index, first)))
#endif
#define HK_MESSAGE_BYTES 2048

/* Sets the thread's cause: one line, lower case, no full stop. Arguments may point into the old cause. */
void hk_set_error(husk_status status, const char *format, ...) HK_PRINTF(2, 3);

/* The same as an expression whose value is `status`. A macro, so that analysers see that value. */
#define hk_fail(status, ...) (hk_set_error((status), __VA_ARGS__), (status))

/* Puts "context: " before the thread's cause. */
void hk_add_context(const char *format, ...) HK_PRINTF(1, 2);

/* For a trial whose failure is of no concern to the caller. */
typedef struct hk_saved_error {
    husk_status status;
    char message[HK_MESSAGE_BYTES];
} hk_saved_error;
void hk_save_error(hk_saved_error *saved);
void hk_restore_error(const hk_saved_error *saved);

/* The status to return after a callee returned NULL. Never HUSK_OK. */
static inline husk_status hk_failure(void) {
    husk_status status = husk_last_status();
    return status != HUSK_OK ? status : HUSK_ERR_ARGUMENT;
}

/* For a NULL handle: that is an earlier call's failure, so its cause stays if the thread has one. */
static inline husk_status hk_null_handle(const char *what) {
    if (husk_last_status() == HUSK_OK) hk_set_error(HUSK_ERR_ARGUMENT, "the %s is NULL", what);
    return hk_failure();
}

#define HK_TRY(call)                                                                                         \
    do {                                                                                                     \
        husk_status hk_try_status = (call);                                                                  \
        if (hk_try_status != HUSK_OK) return hk_try_status;                                                  \
    } while (0)

/* Tells the program's notice handler, if it has one. */
void hk_notice(const char *format, ...) HK_PRINTF(1, 2);

/* Copies a caller's options of `given_size` into `opts`, zeroing what an older program does not know. Fails
 * if a newer program set a field that this library does not know. `given` may be NULL.
 * A field appended to a released struct must start at or after its old size, never in its tail padding. */
husk_status hk_read_opts(void *opts, size_t size, const void *given, size_t given_size);

/* The other direction: fills the caller's `given_size` bytes from `result`. */
void hk_write_result(void *given, size_t given_size, const void *result, size_t size);

#endif
