/* Dropout: a composite of (x) that follows the mode. */
#ifndef HK_OPS_DROPOUT_H
#define HK_OPS_DROPOUT_H

#include "core/graph/graph.h"

typedef struct hk_dropout_attrs {
    double rate;
} hk_dropout_attrs;
extern const hk_op hk_op_dropout;

#endif
