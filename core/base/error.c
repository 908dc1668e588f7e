#include "core/base/error.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_message[HK_MESSAGE_BYTES];
static _Thread_local husk_status last_status;

static pthread_mutex_t notice_lock = PTHREAD_MUTEX_INITIALIZER;
static husk_notice_fn notice_handler;
static void *notice_user;

static atomic_bool stop_requested;

#define TEXT_OF(x) #x
#define VERSION_TEXT(major, minor, patch) TEXT_OF(major) "." TEXT_OF(minor) "." TEXT_OF(patch)

int husk_version(void) {
    return HUSK_VERSION;
}

const char *husk_version_string(void) {
    return VERSION_TEXT(HUSK_VERSION_MAJOR, HUSK_VERSION_MINOR, HUSK_VERSION_PATCH);
}

const char *husk_last_error(void) {
    return last_message;
}

husk_status husk_last_status(void) {
    return last_status;
}

void hk_set_error(husk_status status, const char *format, ...) {
    char message[HK_MESSAGE_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    memcpy(last_message, message, strlen(message) + 1);
    last_status = status;
}

void hk_save_error(hk_saved_error *saved) {
    saved->status = last_status;
    memcpy(saved->message, last_message, strlen(last_message) + 1);
}

void hk_restore_error(const hk_saved_error *saved) {
    last_status = saved->status;
    memcpy(last_message, saved->message, strlen(saved->message) + 1);
}

void hk_add_context(const char *format, ...) {
    char context[HK_MESSAGE_BYTES / 2];
    va_list args;
    va_start(args, format);
    vsnprintf(context, sizeof context, format, args);
    va_end(args);
    hk_set_error(hk_failure(), "%s: %s", context, last_message);
}

void husk_set_notice_handler(husk_notice_fn handler, void *user) {
    pthread_mutex_lock(&notice_lock);
    notice_handler = handler;
    notice_user = user;
    pthread_mutex_unlock(&notice_lock);
}

void hk_notice(const char *format, ...) {
    pthread_mutex_lock(&notice_lock);
    husk_notice_fn handler = notice_handler;
    void *user = notice_user;
    pthread_mutex_unlock(&notice_lock);
    if (!handler) return;

    char message[HK_MESSAGE_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    handler(message, user);
}

void husk_request_stop(void) {
    atomic_store(&stop_requested, true);
}

bool husk_stop_requested(void) {
    return atomic_load(&stop_requested);
}

void husk_clear_stop(void) {
    atomic_store(&stop_requested, false);
}

husk_status hk_read_opts(void *opts, size_t size, const void *given, size_t given_size) {
    memset(opts, 0, size);
    if (!given) return HUSK_OK;
    for (size_t i = size; i < given_size; i++) {
        if (((const unsigned char *)given)[i] != 0)
            return hk_fail(HUSK_ERR_UNSUPPORTED, "an option is set that Husk %s does not have",
                           husk_version_string());
    }
    memcpy(opts, given, given_size < size ? given_size : size);
    return HUSK_OK;
}

void hk_write_result(void *given, size_t given_size, const void *result, size_t size) {
    memset(given, 0, given_size);
    memcpy(given, result, given_size < size ? given_size : size);
}
