#include "core/ops/scatter.h"

#include <math.h>
#include <string.h>

#include "device/reference/reference.h"

static double combine_reals(int64_t kind, double a, double b) {
    if (kind == HK_SCATTER_ADD) return a + b;
    if (kind == HK_SCATTER_MULTIPLY) return a * b;
    return isnan(a) || (kind == HK_SCATTER_MAX ? a > b : a < b) ? a : b;
}

static int64_t combine_integers(int64_t kind, int64_t a, int64_t b) {
    if (kind == HK_SCATTER_ADD) return (int64_t)((uint64_t)a + (uint64_t)b);
    if (kind == HK_SCATTER_MULTIPLY) return (int64_t)((uint64_t)a * (uint64_t)b);
    return kind == HK_SCATTER_MAX ? hk_max(a, b) : hk_min(a, b);
}

static husk_status scatter_sorted(const hk_evaluation *run) {
    int64_t kind = ((const hk_scatter_attrs *)run->node->attrs)->kind, columns = run->node->shape.dims[1];
    memcpy(run->result, run->inputs[0], (size_t)hk_count(run->node) * sizeof *run->result);
    for (int64_t i = 0; i < hk_count(run->node->inputs[2]); i++) {
        int64_t row = run->inputs[2][i].i;
        if (row < 0 || row >= run->node->shape.dims[0]) continue;
        const hk_scalar *update = run->inputs[1] + run->inputs[3][i].i * columns;
        for (hk_scalar *to = run->result + row * columns, *end = to + columns; to < end; to++, update++) {
            if (kind == HK_SCATTER_REPLACE)
                *to = *update;
            else if (run->node->dtype == HUSK_F32)
                to->f = combine_reals(kind, to->f, update->f);
            else
                to->i = combine_integers(kind, to->i, update->i);
        }
    }
    return HUSK_OK;
}

const hk_reference_kernel hk_reference_scatter[] = {{&hk_op_scatter_sorted, scatter_sorted}, {0}};
