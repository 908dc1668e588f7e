/* Sorting by expert, and grouped products. */
#include "core/ops/experts.h"

#include "device/reference/reference.h"

#define TILE HUSK_EXPERT_TILE

static husk_status sort(const hk_evaluation *e) {
    const husk_tensor *choices = e->node->inputs[0];
    int64_t count = hk_count(choices), k = choices->shape.dims[choices->shape.rank - 1];
    int64_t experts = hk_experts_of(e->node), next = 0;
    hk_scalar *slots = e->result, *tokens = slots + count,
              *tiles = tokens + hk_expert_tiles(count, experts) * TILE;
    for (int64_t i = 0; i < hk_count(e->node); i++) e->result[i].i = -1;
    for (int64_t i = 0; i < count; i++)
        if (e->inputs[0][i].i < 0 || e->inputs[0][i].i >= experts)
            hk_raise_fault(e, HK_FAULT_INDEX, e->inputs[0][i].i, experts);

    for (int64_t expert = 0; expert < experts; expert++, next = hk_round_up(next, TILE)) {
        for (int64_t i = 0; i < count; i++) {
            if (e->inputs[0][i].i != expert) continue;
            tokens[next].i = i / k;
            tiles[next / TILE].i = expert;
            slots[i].i = next++;
        }
    }
    return HUSK_OK;
}

static husk_status grouped_linear(const hk_evaluation *e) {
    const int64_t *dims = e->node->inputs[1]->shape.dims;
    int64_t outputs = dims[1], length = dims[2];
    for (int64_t row = 0; row < e->node->shape.dims[0]; row++) {
        int64_t expert = e->inputs[2][row / TILE].i;
        if (expert >= dims[0]) hk_raise_fault(e, HK_FAULT_INDEX, expert, dims[0]);
        if (expert < 0 || expert >= dims[0]) continue;
        const hk_scalar *x = e->inputs[0] + row * length, *weights = e->inputs[1] + expert * outputs * length;
        for (int64_t output = 0; output < outputs; output++)
            for (int64_t i = 0; i < length; i++)
                e->result[row * outputs + output].f += x[i].f * weights[output * length + i].f;
    }
    return HUSK_OK;
}

static husk_status grouped_outer(const hk_evaluation *e) {
    const int64_t *dims = e->node->shape.dims;
    for (int64_t row = 0; row < e->node->inputs[0]->shape.dims[0]; row++) {
        int64_t expert = e->inputs[2][row / TILE].i;
        if (expert < 0 || expert >= dims[0]) continue;
        const hk_scalar *a = e->inputs[0] + row * dims[1], *b = e->inputs[1] + row * dims[2];
        hk_scalar *sums = e->result + expert * dims[1] * dims[2];
        for (int64_t i = 0; i < dims[1]; i++)
            for (int64_t j = 0; j < dims[2]; j++) sums[i * dims[2] + j].f += a[i].f * b[j].f;
    }
    return HUSK_OK;
}

const hk_reference_kernel hk_reference_experts[] = {
    {&hk_op_expert_sort, sort},
    {&hk_op_grouped_linear, grouped_linear},
    {&hk_op_grouped_outer, grouped_outer},
    {NULL, NULL},
};
