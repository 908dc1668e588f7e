#include "core/ops/pool.h"

#include <math.h>

#include "device/reference/reference.h"

/* One window: its place among the pooled values, and in its plane of the input. */
typedef struct patch {
    const hk_pool_attrs *attrs;
    int64_t index, plane, output[2];
    int64_t first[2], count[2], taps; /* of those that are not padding, which a window may mostly be */
} patch;

static int64_t taps_before(const patch *at, int axis, int64_t position) {
    const hk_window *window = &at->attrs->window;
    int64_t distance = position - hk_window_position(window, axis, at->output[axis], 0);
    return hk_min(hk_ceil_div(hk_max(distance, 0), window->dilation[axis]), window->kernel[axis]);
}

static void find_taps(patch *at) {
    for (int axis = 0; axis < 2; axis++) {
        at->first[axis] = taps_before(at, axis, 0);
        at->count[axis] = taps_before(at, axis, at->attrs->input_size[axis]) - at->first[axis];
    }
    at->taps = at->count[0] * at->count[1];
}

/* The number, in the whole window, of the n-th tap that is not padding. */
static int64_t nth_tap(const patch *at, int64_t n) {
    return (at->first[0] + n / at->count[1]) * at->attrs->window.kernel[1] + at->first[1] + n % at->count[1];
}

/* The flat index in the input that such a tap reads. */
static int64_t input_at(const patch *at, int64_t tap) {
    const hk_window *window = &at->attrs->window;
    const int64_t *size = at->attrs->input_size;
    int64_t row = hk_window_position(window, 0, at->output[0], tap / window->kernel[1]);
    int64_t column = hk_window_position(window, 1, at->output[1], tap % window->kernel[1]);
    return (at->plane * size[0] + row) * size[1] + column;
}

static int64_t winning_tap(const hk_scalar *x, const patch *at) {
    int64_t winner = -1;
    double best = 0;
    for (int64_t n = 0; n < at->taps && !isnan(best); n++) {
        int64_t tap = nth_tap(at, n), i = input_at(at, tap);
        if (winner >= 0 && x[i].f <= best) continue;
        winner = tap;
        best = x[i].f;
    }
    return winner;
}

static double divisor(const patch *at) {
    if (!at->attrs->count_padding) return (double)at->taps;
    const int64_t *size = at->attrs->input_size, *after = at->attrs->window.pad_after;
    return (double)(taps_before(at, 0, size[0] + after[0]) * taps_before(at, 1, size[1] + after[1]));
}

static void max_pool(const hk_evaluation *evaluation, const patch *at) {
    const hk_scalar *x = evaluation->inputs[0];
    evaluation->result[at->index] = x[input_at(at, winning_tap(x, at))];
}

static void max_pool_tap(const hk_evaluation *evaluation, const patch *at) {
    evaluation->result[at->index].i = winning_tap(evaluation->inputs[0], at);
}

static void pick(const hk_evaluation *evaluation, const patch *at) {
    evaluation->result[at->index] = evaluation->inputs[0][input_at(at, evaluation->inputs[1][at->index].i)];
}

static void unpool(const hk_evaluation *evaluation, const patch *at) {
    int64_t i = input_at(at, evaluation->inputs[1][at->index].i);
    evaluation->result[i].f += evaluation->inputs[0][at->index].f;
}

static void avg_pool(const hk_evaluation *evaluation, const patch *at) {
    double sum = 0;
    for (int64_t n = 0; n < at->taps; n++) sum += evaluation->inputs[0][input_at(at, nth_tap(at, n))].f;
    evaluation->result[at->index].f = sum / divisor(at);
}

static void avg_unpool(const hk_evaluation *evaluation, const patch *at) {
    double share = evaluation->inputs[0][at->index].f / divisor(at);
    for (int64_t n = 0; n < at->taps; n++) evaluation->result[input_at(at, nth_tap(at, n))].f += share;
}

/* Sums in fp32, so that every device makes the same choice. */
static void sample_tap(const hk_evaluation *evaluation, const patch *at) {
    const hk_scalar *x = evaluation->inputs[0];
    float total = 0, sum = 0;
    for (int64_t n = 0; n < at->taps; n++) total += (float)x[input_at(at, nth_tap(at, n))].f;
    float threshold = (float)evaluation->inputs[1][at->index].f * total;
    int64_t chosen = -1;
    for (int64_t n = 0; n < at->taps && !(sum > threshold) && !isnan(sum); n++) {
        int64_t tap = nth_tap(at, n), i = input_at(at, tap);
        if (chosen < 0 || x[i].f != 0) chosen = tap;
        sum += (float)x[i].f;
    }
    evaluation->result[at->index].i = chosen;
}

static const struct {
    const hk_op *op;
    void (*visit)(const hk_evaluation *evaluation, const patch *at);
    bool spreads; /* input 0, not the result, has a value for each window */
} visitors[] = {{&hk_op_max_pool, max_pool, false},
                {&hk_op_max_pool_tap, max_pool_tap, false},
                {&hk_op_pick, pick, false},
                {&hk_op_unpool, unpool, true},
                {&hk_op_avg_pool, avg_pool, false},
                {&hk_op_avg_unpool, avg_unpool, true},
                {&hk_op_sample_tap, sample_tap, false}};

static husk_status evaluate(const hk_evaluation *evaluation) {
    const husk_tensor *node = evaluation->node;
    int which = 0;
    while (which + 1 < HK_COUNT(visitors) && visitors[which].op != node->op) which++;
    const husk_tensor *pooled = visitors[which].spreads ? node->inputs[0] : node;
    int64_t p = pooled->shape.dims[2], q = pooled->shape.dims[3], count = hk_count(pooled);
    for (int64_t i = 0; i < count; i++) {
        patch at = {.attrs = node->attrs, .index = i, .plane = i / q / p, .output = {i / q % p, i % q}};
        find_taps(&at);
        visitors[which].visit(evaluation, &at);
    }
    return HUSK_OK;
}

const hk_reference_kernel hk_reference_pool[] = {
    {&hk_op_max_pool, evaluate},   {&hk_op_max_pool_tap, evaluate},
    {&hk_op_pick, evaluate},       {&hk_op_unpool, evaluate},
    {&hk_op_avg_pool, evaluate},   {&hk_op_avg_unpool, evaluate},
    {&hk_op_sample_tap, evaluate}, {0}};
