/* Sorting, running sums and normalization, one lane at a time. */
#include "core/ops/scan.h"

#include <math.h>
#include <stdlib.h>

#include "core/ops/axes.h"
#include "device/reference/reference.h"

typedef struct entry {
    hk_scalar value;
    int64_t position;
    bool real, smallest;
} entry;

static int compare_entries(const void *first, const void *second) {
    const entry *a = first, *b = second;
    int order = (a->value.i > b->value.i) - (a->value.i < b->value.i);
    if (a->real) {
        double x = a->value.f, y = b->value.f;
        order = isnan(x) || isnan(y) ? (isnan(x) != 0) - (isnan(y) != 0) : (x > y) - (x < y);
    }
    if (order != 0) return a->smallest ? order : -order;
    return (a->position > b->position) - (a->position < b->position);
}

static husk_status top_k(const hk_evaluation *e) {
    const hk_top_k_attrs *attrs = e->node->attrs;
    const husk_tensor *x = e->node->inputs[0];
    hk_lanes from = hk_lanes_of(x->shape, attrs->axis), to = hk_lanes_of(e->node->shape, attrs->axis);
    entry *entries = hk_alloc((size_t)from.length, sizeof *entries);
    if (!entries) return hk_failure();
    for (int64_t lane = 0; lane < from.outer * from.inner; lane++) {
        for (int64_t at = 0; at < from.length; at++) {
            hk_scalar value = e->inputs[0][hk_lane_start(from, lane) + at * from.inner];
            entries[at] = (entry){value, at, hk_is_float(x->dtype), attrs->smallest != 0};
        }
        qsort(entries, (size_t)from.length, sizeof *entries, compare_entries);
        for (int64_t at = 0; at < to.length; at++)
            e->result[hk_lane_start(to, lane) + at * to.inner].i = entries[at].position;
    }
    free(entries);
    return HUSK_OK;
}

static husk_status cumsum(const hk_evaluation *e) {
    hk_lanes lanes = hk_lanes_of(e->node->shape, ((const hk_cumsum_attrs *)e->node->attrs)->axis);
    for (int64_t i = 0, count = hk_count(e->node); i < count; i++) {
        hk_scalar x = e->inputs[0][i];
        if (i / lanes.inner % lanes.length == 0)
            e->result[i] = x;
        else if (hk_is_float(e->node->dtype))
            e->result[i].f = e->result[i - lanes.inner].f + x.f;
        else
            e->result[i].i = (int64_t)((uint64_t)e->result[i - lanes.inner].i + (uint64_t)x.i);
    }
    return HUSK_OK;
}

static void softmax_lane(hk_scalar *y, const hk_scalar *x, int64_t end, int64_t step, bool logarithm) {
    double largest = -INFINITY, total = 0;
    for (int64_t at = 0; at < end; at += step) largest = fmax(largest, x[at].f);
    for (int64_t at = 0; at < end; at += step) total += exp(x[at].f - largest);
    for (int64_t at = 0; at < end; at += step)
        y[at].f = logarithm ? x[at].f - largest - log(total) : exp(x[at].f - largest) / total;
}

static void l2_lane(hk_scalar *y, const hk_scalar *x, int64_t end, int64_t step, double epsilon) {
    double squares = 0;
    for (int64_t at = 0; at < end; at += step) squares += x[at].f * x[at].f;
    double norm = sqrt(squares) < epsilon ? epsilon : sqrt(squares);
    for (int64_t at = 0; at < end; at += step) y[at].f = x[at].f / norm;
}

static husk_status softmax(const hk_evaluation *e) {
    const hk_softmax_attrs *attrs = e->node->attrs;
    hk_lanes lanes = hk_lanes_of(e->node->shape, attrs->axis);
    int64_t end = lanes.length * lanes.inner;
    for (int64_t lane = 0; end > 0 && lane < lanes.outer * lanes.inner; lane++) {
        int64_t start = hk_lane_start(lanes, lane);
        if (attrs->kind == HK_L2_NORMALIZE)
            l2_lane(e->result + start, e->inputs[0] + start, end, lanes.inner, attrs->epsilon);
        else
            softmax_lane(e->result + start, e->inputs[0] + start, end, lanes.inner,
                         attrs->kind == HK_LOG_SOFTMAX);
    }
    return HUSK_OK;
}

const hk_reference_kernel hk_reference_scan[] = {
    {&hk_op_top_k, top_k}, {&hk_op_cumsum, cumsum}, {&hk_op_softmax, softmax}, {NULL, NULL}};
