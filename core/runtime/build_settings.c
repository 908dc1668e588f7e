#include "core/runtime/build_settings.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/memory.h"

typedef struct offer {
    char *name;
    void *data;
    size_t size;
} offer;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static husk_build_opts build_opts;
static offer offered;

husk_status husk_set_build_opts_sized(const husk_build_opts *opts, size_t size) {
    husk_build_opts given;
    HK_TRY(hk_read_opts(&given, sizeof given, opts, size));
    if (given.helpers < 0) return hk_fail(HUSK_ERR_ARGUMENT, "there cannot be %d helpers", given.helpers);
    pthread_mutex_lock(&lock);
    build_opts = given;
    pthread_mutex_unlock(&lock);
    return HUSK_OK;
}

husk_build_opts hk_build_opts(void) {
    pthread_mutex_lock(&lock);
    husk_build_opts opts = build_opts;
    pthread_mutex_unlock(&lock);
    return opts;
}

husk_status hk_offer_kernels(const char *name, const void *data, size_t size) {
    offer given = {data ? hk_strdup(name) : NULL, data ? hk_alloc(size, 1) : NULL, size}, dropped = given;
    bool is_whole = !data || (given.name && given.data);
    if (is_whole) {
        if (data) memcpy(given.data, data, size);
        pthread_mutex_lock(&lock);
        dropped = offered;
        offered = given;
        pthread_mutex_unlock(&lock);
    }
    free(dropped.name);
    free(dropped.data);
    return is_whole ? HUSK_OK : HUSK_ERR_MEMORY;
}

husk_status hk_take_offered_kernels(hk_kernels_taker take, void *context) {
    pthread_mutex_lock(&lock);
    husk_status status = offered.data ? take(context, offered.data, offered.size) : HUSK_OK;
    if (status != HUSK_OK) hk_add_context("%s", offered.name);
    pthread_mutex_unlock(&lock);
    return status;
}
