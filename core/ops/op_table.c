#include "core/ops/op_table.h"

#include <pthread.h>
#include <string.h>

#define MAX_REGISTERED_OPS 1024

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static const hk_op *registered[MAX_REGISTERED_OPS + 1];
static int registered_count;

static const hk_op *find_in(const hk_op *const *list, const char *name) {
    while (*list && strcmp((*list)->name, name) != 0) list++;
    return *list;
}

static const hk_op *find_built_in(const char *name) {
    const hk_op *op = NULL;
    for (int i = 0; hk_op_lists[i] && !op; i++) op = find_in(hk_op_lists[i], name);
    return op;
}

const hk_op *hk_op_find(const char *name) {
    const hk_op *op = find_built_in(name);
    if (op) return op;
    pthread_mutex_lock(&registry_lock);
    op = find_in(registered, name);
    pthread_mutex_unlock(&registry_lock);
    return op;
}

husk_status hk_op_register(const hk_op *op) {
    husk_status status = HUSK_OK;
    pthread_mutex_lock(&registry_lock);
    if (find_built_in(op->name) || find_in(registered, op->name))
        status = hk_fail(HUSK_ERR_ARGUMENT, "there is an op called '%s' already", op->name);
    else if (registered_count == MAX_REGISTERED_OPS)
        status = hk_fail(HUSK_ERR_UNSUPPORTED, "a program can register at most %d ops", MAX_REGISTERED_OPS);
    else
        registered[registered_count++] = op;
    pthread_mutex_unlock(&registry_lock);
    return status;
}
