/* Applies every update of a step. A work-group takes one row of the table: a run of one variable.
 * core/graph/evaluation.h gives the optimizers' maths, and core/compiler/program.h the rules.
 *
 *   GROUP_SIZE  the work-items of a group; 1 on a CPU
 *   WIDTH       the floats that a work-item takes at once
 *   KERNEL      declares the buffers b0 to b7, table, fault, scale, scale_offset, launch, numbers and share
 *
 * Groups cannot wait for each other, so one launch cannot both look at all gradients and then skip the whole
 * update. The host may launch the kernel twice, the first time only to look. Either way, a weight that would
 * not be finite keeps its value and its state. Under a loss scale, looking raises no fault. It makes the
 * gradient scale NaN, for which the optimizers skip the run. */
#include "codegen/fault.cl"

#define RULE_ASSIGN 0
#define RULE_ADD 1
#define RULE_OPTIMIZE 2
#define RULE_LOSS_SCALE 3
#define SGD 0
#define ADAGRAD 1
#define RMSPROP 2
#define ADAMW 4
#define MUON 5
#define NO_BUFFER 255
#define PARTS_AT_ONCE 4

typedef VECTOR(float, WIDTH) floats;
typedef VECTOR(int, WIDTH) lanes_mask;

typedef struct {
    long offsets[6]; /* of the `operands` */
    long part_stride;
    uchar slots[8];
    int count, parts;
    short rule, spread;
    float rate_scale, weight_decay;
    int padding;
} update_row;

typedef struct {
    int kind;
    bool nesterov, only_looks;
    float rate, beta1, beta2, epsilon, rest1, rest2, correction1, correction2, gradient_scale, share;
} optimizer_numbers;

/* What is absent is NULL. Muon's direction takes the place of a second state, and is only read. */
typedef struct {
    __global float *target, *value, *first, *second, *average, *factor;
} operands;

/* The first `count` lanes; all of them from an aligned address if `whole`. */
INLINE floats load_some(__global const float *from, const int count, const bool whole) {
    if (whole) return FAMILY_CPU ? LOAD_GLOBAL(float, WIDTH, from) : *(__global const floats *)from;
    float lanes[WIDTH];
    UNROLL for (int i = 0; i < WIDTH; i++) lanes[i] = i < count ? from[i] : 0.0f;
    return LOAD(WIDTH, lanes);
}

INLINE void store_some(__global float *to, const floats value, const int count, const bool whole) {
    if (whole) {
        *(__global floats *)to = value;
        return;
    }
    float lanes[WIDTH];
    STORE(WIDTH, value, lanes);
    UNROLL for (int i = 0; i < WIDTH; i++) {
        if (i < count) to[i] = lanes[i];
    }
}

INLINE floats optimize(const optimizer_numbers o, const update_row *row, floats w, floats g, floats *first,
                       floats *second) {
    const float rate = o.rate * row->rate_scale;
    g *= o.gradient_scale;
    if (o.kind == ADAMW || o.kind == MUON)
        w -= w * (rate * row->weight_decay);
    else
        g += w * row->weight_decay;

    if (o.kind == SGD) {
        *first = o.beta1 * *first + g;
        return w - rate * (o.nesterov && row->slots[2] != NO_BUFFER ? g + o.beta1 * *first : *first);
    }
    if (o.kind == MUON) {
        *first = o.beta1 * *first + g;
        return w - rate * *second;
    }
    if (o.kind == ADAGRAD) {
        *first += g * g;
        return w - rate * (g / (sqrt(*first) + o.epsilon));
    }
    if (o.kind == RMSPROP) {
        *first = o.beta2 * *first + o.rest2 * g * g;
        *second = o.beta1 * *second + g / (sqrt(*first) + o.epsilon);
        return w - rate * *second;
    }
    *first = o.beta1 * *first + o.rest1 * g;
    *second = o.beta2 * *second + o.rest2 * g * g;
    return w - rate * o.correction1 * (*first / (sqrt(*second) * o.correction2 + o.epsilon));
}

INLINE lanes_mask not_finite(const floats value) {
    return (AS(int, WIDTH, value) & 0x7f800000) == 0x7f800000;
}

INLINE void move_average(const optimizer_numbers o, const operands at, const int i, const int count,
                         const floats value, const lanes_mask stays, const bool whole) {
    if (!at.average) return;
    const floats old = load_some(at.average + i, count, whole);
    store_some(at.average + i, stays ? old : old + o.share * (value - old), count, whole);
}

typedef struct {
    floats target, first, second;
} old_values;

INLINE old_values load_old(const optimizer_numbers o, const update_row *row, const operands at, const int i,
                           const bool whole) {
    const int count = row->count - i;
    old_values old = {0};
    if (o.only_looks || row->rule == RULE_ASSIGN) return old;
    old.target = load_some(at.target + i, count, whole);
    if (at.first) old.first = load_some(at.first + i, count, whole);
    if (at.second) old.second = load_some(at.second + i, count, whole);
    return old;
}

/* Returns the lanes whose gradient, or new weight, is not finite. */
INLINE lanes_mask apply(const optimizer_numbers o, const update_row *row, const operands at, const int i,
                        const old_values old, const floats value, const bool whole) {
    const int count = row->count - i;
    if (o.only_looks) return not_finite(value);
    if (row->rule != RULE_OPTIMIZE) {
        const floats sum = row->rule == RULE_ADD ? value + old.target : value;
        store_some(at.target + i, sum, count, whole);
        move_average(o, at, i, count, sum, (lanes_mask)(0), whole);
        return (lanes_mask)(0);
    }
    floats first = old.first, second = old.second;
    const floats weight =
        optimize(o, row, old.target * (at.factor ? *at.factor : 1.0f), value, &first, &second);
    const lanes_mask bad = not_finite(weight);
    if (at.first) store_some(at.first + i, bad ? old.first : first, count, whole);
    if (at.second && o.kind != MUON) store_some(at.second + i, bad ? old.second : second, count, whole);
    store_some(at.target + i, bad ? old.target : weight, count, whole);
    move_average(o, at, i, count, weight, bad, whole);
    return bad;
}

/* The sum of parts `part`, `part` + spread, ... */
INLINE floats sum_parts(const update_row *row, const operands at, const int i, int part, bool whole) {
    whole = whole && (FAMILY_CPU || row->parts == 1 || row->part_stride % WIDTH == 0);
    __global const float *first = at.value + i;
    floats sum = load_some(first + part * row->part_stride, row->count - i, whole);
    part += row->spread;
#if NVIDIA_SM
    /* All loads of a round start before the first is needed. */
    _Pragma("unroll 1") for (; whole && part < row->parts; part += PARTS_AT_ONCE * row->spread) {
        floats some[PARTS_AT_ONCE] = {0};
        UNROLL for (int j = 0; j < PARTS_AT_ONCE; j++) {
            const int own = part + j * row->spread;
            if (own < row->parts) some[j] = load_some(first + own * row->part_stride, WIDTH, true);
        }
        UNROLL for (int j = 0; j < PARTS_AT_ONCE; j++) sum += some[j];
    }
#endif
    for (; part < row->parts; part += row->spread)
        sum += load_some(first + part * row->part_stride, row->count - i, whole);
    return sum;
}

/* Returns whether the scale is at its least, and still too large. */
INLINE bool adapt_loss_scale(const operands at, const bool skips) {
    const float before = at.target[0], good_runs = at.target[2] + 1, least = at.value[0], most = at.value[1];
    const bool grows = !skips && good_runs >= at.value[2];
    at.target[0] = skips ? fmax(before * 0.5f, least) : grows ? fmin(2 * before, most) : before;
    at.target[1] = before;
    at.target[2] = skips || grows ? 0 : good_runs;
    at.target[3] += skips ? 1 : 0;
    return skips && before <= least;
}

#define SLOT(n)                                                                                              \
    (n < 4 ? (n < 2 ? (n == 0 ? b0 : b1) : (n == 2 ? b2 : b3))                                               \
           : (n < 6 ? (n == 4 ? b4 : b5) : (n == 6 ? b6 : b7)))
#define OPERAND(n) (row.slots[n] == NO_BUFFER ? (__global float *)0 : SLOT(row.slots[n]) + row.offsets[n])

/* `launch` holds the optimizer's kind, whether it is Nesterov's, this launch's first row, whether it only
 * looks, the step, a mark of this run, and whether there is a loss scale. A fault that leaves the other
 * updates to be made carries the mark, so that groups which start later do not take it for an earlier run's
 * fault, and the result does not depend on their order. */
KERNEL {
    const update_row row = ((__global const update_row *)table)[launch.s2 + get_group_id(0)];
    const operands at = {OPERAND(0), OPERAND(1), OPERAND(2), OPERAND(3), OPERAND(4), OPERAND(5)};
    const bool only_looks = launch.s3 != 0, may_skip = launch.s6 != 0;
    const float gradient_scale = scale_offset < 0 || only_looks ? 1.0f : scale[scale_offset];
    const optimizer_numbers o = {launch.s0,  launch.s1 != 0, only_looks, numbers.s0, numbers.s1,
                                 numbers.s2, numbers.s3,     numbers.s4, numbers.s5, numbers.s6,
                                 numbers.s7, gradient_scale, share};
    const int step = launch.s4, mark = launch.s5, known_fault = fault[0];
    const bool skips = !isfinite(gradient_scale);
    if (skips && !may_skip) raise_fault(fault, step, FAULT_GRADIENT, 0, 0);
    const bool sound = (known_fault == 0 || (known_fault & ~FAULT_KIND_MASK) == mark) && (may_skip || !skips);
    if (sound && !only_looks && row.rule == RULE_LOSS_SCALE && get_local_id(0) == 0 &&
        adapt_loss_scale(at, skips))
        raise_fault(fault, step, mark | FAULT_OVERFLOW, 0, 0);
    const bool has_work =
        sound && (row.rule == RULE_OPTIMIZE ? !skips : !only_looks && row.rule != RULE_LOSS_SCALE);
    lanes_mask bad = (lanes_mask)(0);
#if FAMILY_CPU
    if (!has_work) return;
    int i = 0;
    for (; i + WIDTH <= row.count; i += WIDTH)
        bad |= apply(o, &row, at, i, load_old(o, &row, at, i, true), sum_parts(&row, at, i, 0, true), true);
    if (i < row.count)
        bad |=
            apply(o, &row, at, i, load_old(o, &row, at, i, false), sum_parts(&row, at, i, 0, false), false);
#else
    __local floats sums[GROUP_SIZE];
    const int id = get_local_id(0), vectors = GROUP_SIZE / row.spread, i = id % vectors * WIDTH;
    const bool active = has_work && i < row.count, whole = i + WIDTH <= row.count;
    old_values old = {0};
    if (active && id < vectors) old = load_old(o, &row, at, i, whole);
    floats sum = active ? sum_parts(&row, at, i, id / vectors, whole) : (floats)(0.0f);
    sums[id] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (active && id < vectors) {
        for (int other = id + vectors; other < GROUP_SIZE; other += vectors) sum += sums[other];
        bad = apply(o, &row, at, i, old, sum, whole);
    }
#endif
    if (!any(bad)) return;
    if (only_looks && may_skip)
        atomic_xchg(scale + scale_offset, as_float(0x7fc00000));
    else
        raise_fault(fault, step, only_looks ? FAULT_GRADIENT : mark | FAULT_WEIGHT, 0, 0);
}
