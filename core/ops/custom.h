/* Ops that a program defined. */
#ifndef HK_OPS_CUSTOM_H
#define HK_OPS_CUSTOM_H

#include "core/graph/graph.h"
#include "husk/custom.h"

/* Put before the name that the program gave, so that no built-in op, now or later, can clash with it. */
#define HK_CUSTOM_PREFIX "custom:"

typedef struct hk_custom {
    hk_op op;
    husk_op_def def; /* its text lies in the same block of memory */
} hk_custom;

husk_status hk_check_custom_source(const char *name, const char *source);

static inline husk_op_call hk_custom_call(const husk_tensor *node) {
    return (husk_op_call){node->inputs, node->shape, node->attrs, node->op->custom->def.user};
}

#endif
