/* Status codes, error text, the version, and the conventions of every other header.
 *
 * Errors. The library never exits, aborts or prints. A call reports failure by its status or by returning
 * NULL, and husk_last_error() then gives the cause.
 *
 * Paths are UTF-8, also on Windows.
 *
 * Options. An `_opts` struct is meant for designated initializers: a NULL pointer, or a zero field, asks for
 * the default. Call the inline wrapper, not its `_sized` twin: it passes the size of the struct that the
 * program was compiled with, which is what lets later releases append fields. */
#ifndef HUSK_BASE_H
#define HUSK_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A Windows DLL lists its exports in husk.def, so the same headers serve it and the static library. */
#if defined(_WIN32) && defined(__cplusplus)
#define HUSK_API extern "C"
#elif defined(_WIN32)
#define HUSK_API
#elif defined(__cplusplus)
#define HUSK_API extern "C" __attribute__((visibility("default")))
#else
#define HUSK_API __attribute__((visibility("default")))
#endif

#define HUSK_VERSION_MAJOR 0
#define HUSK_VERSION_MINOR 1
#define HUSK_VERSION_PATCH 0
#define HUSK_VERSION (HUSK_VERSION_MAJOR * 10000 + HUSK_VERSION_MINOR * 100 + HUSK_VERSION_PATCH)

typedef enum husk_status {
    HUSK_OK = 0,
    HUSK_ERR_ARGUMENT = 1,    /* a value, type or name that the call cannot take */
    HUSK_ERR_SHAPE = 2,       /* shapes or sizes that do not fit together */
    HUSK_ERR_MEMORY = 3,      /* out of host or device memory */
    HUSK_ERR_DEVICE = 4,      /* no such device, or its driver failed */
    HUSK_ERR_IO = 5,          /* a file could not be opened, read or written */
    HUSK_ERR_FORMAT = 6,      /* a file's content is damaged or of another kind */
    HUSK_ERR_UNSUPPORTED = 7, /* valid, but beyond this build or this device */
    HUSK_ERR_FAULT = 8,       /* a kernel met a bad index, a bad label or a loss that is not finite */
    HUSK_STOPPED = 9          /* ended early by husk_request_stop() */
} husk_status;

/* HUSK_VERSION of the library that is linked, and the same as "major.minor.patch". */
HUSK_API int husk_version(void);
HUSK_API const char *husk_version_string(void);

/* The cause of this thread's latest failure, or "". Never NULL; valid until the thread's next call. */
HUSK_API const char *husk_last_error(void);
/* The status that goes with husk_last_error(), for calls that return NULL. */
HUSK_API husk_status husk_last_status(void);

/* free(), for bytes that Husk has handed over. On Windows, a program's own free() may belong to another C
 * runtime. */
HUSK_API void husk_memory_free(void *data);

/* Receives notices that are not failures, such as a kernel that fell back to its portable version.
 * One handler serves the process and may be called from any thread that uses Husk. NULL, the default,
 * drops the notices. */
typedef void (*husk_notice_fn)(const char *message, void *user);
HUSK_API void husk_set_notice_handler(husk_notice_fn handler, void *user);

/* Asks long-running calls, in every thread, to save and return HUSK_STOPPED. Safe in a signal handler.
 * The request stands until husk_clear_stop(). */
HUSK_API void husk_request_stop(void);
HUSK_API bool husk_stop_requested(void);
HUSK_API void husk_clear_stop(void);

#endif
