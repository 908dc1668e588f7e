#include "core/op.h"

const hk_op *const *const hk_layer_op_lists[] = {NULL};
