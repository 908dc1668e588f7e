/* Selecting by index, and summing back. */
#include "core/ops/gather.h"

#include "core/ops/axes.h"
#include "device/reference/reference.h"

static const hk_gather_attrs *attrs_of(const hk_evaluation *e) {
    return e->node->attrs;
}

/* The position that an index names, or -1 after raising a fault. */
static int64_t checked(const hk_evaluation *e, int64_t index, int64_t size) {
    int64_t position = index < 0 && attrs_of(e)->from_end ? index + size : index;
    if (position >= 0 && position < size) return position;
    hk_raise_fault(e, HK_FAULT_INDEX, index, size);
    return -1;
}

static husk_status gather(const hk_evaluation *e) {
    hk_lanes from = hk_lanes_of(e->node->inputs[0]->shape, attrs_of(e)->axis);
    int64_t picks = hk_count(e->node->inputs[1]);
    for (int64_t row = 0; from.inner > 0 && row < from.outer * picks; row++) {
        int64_t position = checked(e, e->inputs[1][row % picks].i, from.length);
        if (position < 0) continue;
        const hk_scalar *source = e->inputs[0] + (row / picks * from.length + position) * from.inner;
        for (int64_t i = 0; i < from.inner; i++) e->result[row * from.inner + i] = source[i];
    }
    return HUSK_OK;
}

static husk_status take_along(const hk_evaluation *e) {
    hk_lanes from = hk_lanes_of(e->node->inputs[0]->shape, attrs_of(e)->axis);
    hk_lanes to = hk_lanes_of(e->node->shape, attrs_of(e)->axis);
    for (int64_t lane = 0; lane < to.outer * to.inner; lane++) {
        for (int64_t pick = 0; pick < to.length; pick++) {
            int64_t at = hk_lane_start(to, lane) + pick * to.inner;
            int64_t position = checked(e, e->inputs[1][at].i, from.length);
            if (position >= 0)
                e->result[at] = e->inputs[0][hk_lane_start(from, lane) + position * from.inner];
        }
    }
    return HUSK_OK;
}

static husk_status segment_sum(const hk_evaluation *e) {
    hk_lanes from = hk_lanes_of(e->node->inputs[0]->shape, attrs_of(e)->axis);
    hk_lanes to = hk_lanes_of(e->node->shape, attrs_of(e)->axis);
    bool shared = e->node->inputs[1]->shape.rank == 1;
    for (int64_t lane = 0; lane < to.outer * to.inner; lane++) {
        const hk_scalar *values = e->inputs[0] + hk_lane_start(from, lane);
        hk_scalar *sums = e->result + hk_lane_start(to, lane);
        for (int64_t pick = 0; pick < from.length; pick++) {
            int64_t at = shared ? pick : hk_lane_start(from, lane) + pick * from.inner;
            int64_t target = e->inputs[1][at].i, source = e->inputs[2][at].i;
            if (target >= 0 && target < to.length) sums[target * to.inner].f += values[source * from.inner].f;
        }
    }
    return HUSK_OK;
}

static husk_status one_hot(const hk_evaluation *e) {
    int64_t classes = attrs_of(e)->size;
    for (int64_t row = 0, rows = hk_count(e->node->inputs[0]); row < rows; row++) {
        int64_t position = checked(e, e->inputs[0][row].i, classes);
        if (position >= 0) e->result[row * classes + position].f = 1;
    }
    return HUSK_OK;
}

const hk_reference_kernel hk_reference_gather[] = {
    {&hk_op_gather, gather},
    {&hk_op_take_along, take_along},
    {&hk_op_segment_sum, segment_sum},
    {&hk_op_one_hot, one_hot},
    {NULL, NULL},
};
