/* Reductions: one walk over the input, with a cursor that follows the result. */
#include "core/ops/reduce.h"

#include <math.h>
#include <stdlib.h>

#include "core/ops/axes.h"
#include "device/reference/cursor.h"
#include "device/reference/reference.h"

static int64_t axes_of(const hk_evaluation *e) {
    return ((const hk_reduce_attrs *)e->node->attrs)->axes;
}

static hk_cursor result_cursor(const hk_evaluation *e) {
    husk_shape from = e->node->inputs[0]->shape;
    return hk_cursor_over(from, hk_shape_reduced(from, axes_of(e), true));
}

static void add_up(const hk_evaluation *e, hk_scalar *sums) {
    hk_cursor cursor = result_cursor(e);
    bool real = hk_is_float(e->node->dtype);
    for (int64_t i = 0, count = hk_count(e->node->inputs[0]); i < count; i++) {
        hk_scalar *sum = &sums[hk_cursor_next(&cursor)];
        if (real)
            sum->f += e->inputs[0][i].f;
        else
            sum->i = (int64_t)((uint64_t)sum->i + (uint64_t)e->inputs[0][i].i);
    }
}

static husk_status variance(const hk_evaluation *e) {
    hk_scalar *sums = hk_alloc((size_t)hk_count(e->node), sizeof *sums);
    if (!sums) return hk_failure();
    add_up(e, sums);

    double terms = (double)hk_masked_count(e->node->inputs[0]->shape, axes_of(e));
    hk_cursor cursor = result_cursor(e);
    for (int64_t i = 0, count = hk_count(e->node->inputs[0]); i < count; i++) {
        int64_t at = hk_cursor_next(&cursor);
        double distance = e->inputs[0][i].f - sums[at].f / terms;
        e->result[at].f += distance * distance / terms;
    }
    free(sums);
    return HUSK_OK;
}

/* Whether `x` replaces the best so far: NaN beats every number, and the first of equals stays. */
static bool beats(hk_scalar x, hk_scalar best, bool real, bool largest) {
    if (!real) return largest ? x.i > best.i : x.i < best.i;
    return !isnan(best.f) && (isnan(x.f) || (largest ? x.f > best.f : x.f < best.f));
}

static void extreme(const hk_evaluation *e, bool largest) {
    int64_t count = hk_count(e->node->inputs[0]);
    bool real = hk_is_float(e->node->dtype);
    for (int64_t i = 0, results = hk_count(e->node); i < results; i++) {
        e->result[i] = real ? (hk_scalar){.f = largest ? -INFINITY : INFINITY}
                            : (hk_scalar){.i = largest ? INT64_MIN : INT64_MAX};
    }
    hk_cursor cursor = result_cursor(e);
    for (int64_t i = 0; i < count; i++) {
        hk_scalar *best = &e->result[hk_cursor_next(&cursor)];
        if (beats(e->inputs[0][i], *best, real, largest)) *best = e->inputs[0][i];
    }
}

static void position(const hk_evaluation *e, bool largest) {
    const husk_tensor *x = e->node->inputs[0];
    hk_lanes lanes = hk_lanes_of(x->shape, __builtin_ctzll((uint64_t)axes_of(e)));
    for (int64_t lane = 0; lane < lanes.outer * lanes.inner; lane++) {
        const hk_scalar *values = e->inputs[0] + hk_lane_start(lanes, lane);
        int64_t best = 0;
        for (int64_t at = 1; at < lanes.length; at++) {
            if (beats(values[at * lanes.inner], values[best * lanes.inner], hk_is_float(x->dtype), largest))
                best = at;
        }
        e->result[lane].i = best;
    }
}

static husk_status reduce(const hk_evaluation *e) {
    hk_reduce_kind kind = (hk_reduce_kind)((const hk_reduce_attrs *)e->node->attrs)->kind;
    switch (kind) {
    case HK_REDUCE_SUM: add_up(e, e->result); break;
    case HK_REDUCE_MAX:
    case HK_REDUCE_MIN: extreme(e, kind == HK_REDUCE_MAX); break;
    case HK_REDUCE_ARGMAX:
    case HK_REDUCE_ARGMIN: position(e, kind == HK_REDUCE_ARGMAX); break;
    case HK_REDUCE_VARIANCE: return variance(e);
    }
    return HUSK_OK;
}

const hk_reference_kernel hk_reference_reduce[] = {{&hk_op_reduce, reduce}, {NULL, NULL}};
