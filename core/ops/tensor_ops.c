#include "core/ops/blas.h"
#include "core/ops/elementwise.h"
#include "core/ops/experts.h"
#include "core/ops/gather.h"
#include "core/ops/join.h"
#include "core/ops/kron.h"
#include "core/ops/matmul.h"
#include "core/ops/pad.h"
#include "core/ops/quantize.h"
#include "core/ops/random.h"
#include "core/ops/reduce.h"
#include "core/ops/scan.h"
#include "core/ops/view.h"

const hk_op *const *const hk_tensor_op_lists[] = {
    hk_elementwise_ops, hk_view_ops, hk_reduce_ops, hk_matmul_ops, hk_random_ops,   hk_gather_ops, hk_pad_ops,
    hk_scan_ops,        hk_join_ops, hk_blas_ops,   hk_kron_ops,   hk_quantize_ops, hk_expert_ops, NULL};
