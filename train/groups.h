/* What the groups of a trainer's options come to for each parameter. */
#ifndef HK_TRAIN_GROUPS_H
#define HK_TRAIN_GROUPS_H

#include "core/graph/graph.h"
#include "husk/train.h"

/* A completed optimizer with its schedule. Rates and decays belong to the parameters, so that groups which
 * differ only in those share a method, and with it a launch. */
typedef struct hk_method {
    husk_optimizer optimizer;
    husk_schedule schedule;
} hk_method;

/* The first is the trainer's own. */
typedef struct hk_methods {
    hk_method *items;
    int count;
} hk_methods;

typedef struct hk_trained {
    const char *name;
    husk_tensor *parameter;
    float rate_scale, weight_decay; /* the first is a factor on the trainer's own rate */
    int method;
} hk_trained;

/* Checks the groups, and makes room for their methods. `opts` holds a completed optimizer and schedule. */
husk_status hk_methods_init(hk_methods *methods, hk_pool *pool, const husk_graph *graph,
                            const husk_trainer_opts *opts);
/* Adds the parameter's method, if that is a new one. */
husk_status hk_settings_of(hk_named parameter, const husk_trainer_opts *opts, hk_methods *methods,
                           hk_trained *trained);

static inline const hk_method *hk_method_of(const hk_methods *methods, const hk_trained *trained) {
    return &methods->items[trained->method];
}

uint64_t hk_method_hash(uint64_t hash, const hk_method *method);

#endif
