#include "core/ops/normalize.h"

#include <math.h>

#include "device/reference/reference.h"

static void normalize_row(const hk_normalize_attrs *attrs, int64_t columns, const hk_scalar *x,
                          const hk_scalar *dy, hk_scalar *result) {
    double mean = 0, square = 0, mean_dy = 0, along = 0, count = (double)columns;
    for (int64_t i = 0; attrs->centres && i < columns; i++) mean += x[i].f;
    mean /= count;
    for (int64_t i = 0; i < columns; i++) square += (x[i].f - mean) * (x[i].f - mean) / count;
    double scale = 1 / sqrt(square + attrs->epsilon);
    for (int64_t i = 0; i < columns; i++) result[i].f = (x[i].f - mean) * scale;
    for (int64_t i = 0; dy && i < columns; i++) {
        mean_dy += attrs->centres ? dy[i].f / count : 0;
        along += dy[i].f * result[i].f / count;
    }
    for (int64_t i = 0; dy && i < columns; i++)
        result[i].f = (dy[i].f - mean_dy - result[i].f * along) * scale;
}

static husk_status normalize(const hk_evaluation *run) {
    const husk_tensor *node = run->node;
    int64_t columns = node->shape.dims[node->shape.rank - 1];
    for (int64_t at = 0; at < hk_count(node); at += columns)
        normalize_row(node->attrs, columns, run->inputs[0] + at,
                      node->input_count > 1 ? run->inputs[1] + at : NULL, run->result + at);
    return HUSK_OK;
}

const hk_reference_kernel hk_reference_normalize[] = {
    {&hk_op_normalize, normalize}, {&hk_op_normalize_grad, normalize}, {0}};
