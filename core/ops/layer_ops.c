#include "core/ops/conv.h"
#include "core/ops/dropout.h"
#include "core/ops/im2col.h"
#include "core/ops/loss.h"
#include "core/ops/norm.h"
#include "core/ops/pool.h"
#include "core/ops/resize.h"

const hk_op *const *const hk_layer_op_lists[] = {hk_conv_ops,    hk_im2col_ops, hk_pool_ops, hk_norm_ops,
                                                 hk_dropout_ops, hk_resize_ops, hk_loss_ops, NULL};
