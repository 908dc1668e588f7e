#include "core/op.h"

const hk_op *const *const hk_tensor_op_lists[] = {NULL};
