/* hk_op_softmax_loss and, with SLOPE and CORRECT, its extra outputs. LANES neighbouring work-items share a
 * row, and a work-group takes GROUP_ROWS rows: one part, or with PER_ROW that many. In the cpu family it is
 * one work-item.
 *
 * ROWS, CLASSES   the shape of the logits */
#ifndef SOFTMAX_LOSS_CL
#define SOFTMAX_LOSS_CL

#include "codegen/fault.cl"

#define SLOTS (GROUP_SIZE / LANES)

#if GROUP_SIZE > 1
#define BOARD __local float4 *board

/* The sum or the maximum over each run of `count` work-items, a power of two, for all of them. */
INLINE float4 combine(BOARD, float4 value, int count, bool maximum) {
    int self = get_local_id(0), lane = self % count;
    board[self] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL
    for (int gap = count / 2; gap > 0; gap /= 2) {
        if (lane < gap)
            board[self] = maximum ? fmax(board[self], board[self + gap]) : board[self] + board[self + gap];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    /* Without volatile, PoCL 7.1 gives a wrong value for this read between two barriers. */
    value = ((volatile __local float4 *)board)[self - lane];
    barrier(CLK_LOCAL_MEM_FENCE);
    return value;
}
#else
#define BOARD int board
#define combine(board, value, count, maximum) (value)
#endif

#if LANES > 1
#define OVER_LANES(value, maximum) combine(board, value, LANES, maximum)
#else
#define OVER_LANES(value, maximum) (value)
#endif

/* The row's loss and whether it is right. Every work-item comes here, with or without a row, for the
 * barriers. Exponentials wait in the slope's memory until their sum is known. */
INLINE float2 score(PARAMS, BOARD, idx row, bool present) {
    int lane = get_local_id(0) % LANES;
    long label = present ? (long)labels[row] : 0;
    idx classes = present ? CLASSES : 0, start = present ? row * CLASSES : 0;
    bool valid = label >= 0 && label < classes;
    if (present && !valid && lane == 0) RAISE_FAULT(FAULT_LABEL, label, CLASSES);

    float top = -INFINITY;
    for (idx i = lane; i < classes; i += LANES) top = logits[start + i] > top ? logits[start + i] : top;
    top = OVER_LANES((float4)(top), true).x;

    float exponentials = 0.0f, below_top = 0.0f, earlier_tops = 0.0f;
    for (idx i = lane; i < classes; i += LANES) {
        float shifted = logits[start + i] - top, exponential = exp(shifted);
        exponentials += exponential;
        below_top -= shifted;
        earlier_tops += i < label && shifted == 0.0f ? 1.0f : 0.0f;
#if SLOPE
        slope[start + i] = exponential;
#endif
    }
    float4 sums = OVER_LANES((float4)(exponentials, below_top, earlier_tops, 0.0f), false);
    float even = smoothing / (float)CLASSES;
#if SLOPE
    float inverse = 1.0f / sums.x;
    for (idx i = lane; i < classes; i += LANES) {
        float target = i == label ? 1.0f - smoothing + even : even;
        slope[start + i] = valid ? (slope[start + i] * inverse - target) * scale : 0.0f;
    }
#endif
    if (!valid || lane != 0) return (float2)(0.0f);

    /* A share of zero must not meet the infinite loss of a class that is masked out. */
    float gap = top - logits[start + label], loss = log(sums.x);
    if (smoothing < 1.0f) loss += (1.0f - smoothing) * gap;
    if (smoothing > 0.0f) loss += even * sums.y;
    return (float2)(loss, gap == 0.0f && sums.z == 0.0f && sums.x == sums.x ? 1.0f : 0.0f);
}

INLINE void deliver(PARAMS, idx part, float2 total) {
    put(ARGS, part, total.x * scale);
#if CORRECT
    correct[part] = total.y;
#endif
}

KERNEL {
    BIND_ARGS;
#if GROUP_SIZE > 1
    __local float4 board[GROUP_SIZE];
#else
    int board = 0;
#endif
    idx first = (idx)GROUP_ID * GROUP_ROWS, end = min((idx)(first + GROUP_ROWS), (idx)ROWS);
    float2 total = (float2)(0.0f);
    for (idx done = 0; done < GROUP_ROWS; done += SLOTS) {
        idx row = first + done + (idx)get_local_id(0) / LANES;
        float2 result = score(ARGS, board, row, row < end);
        if (PER_ROW && row < end && get_local_id(0) % LANES == 0) deliver(ARGS, row, result);
        total += result;
    }
#if !PER_ROW
    total = combine(board, (float4)(total, 0.0f, 0.0f), GROUP_SIZE, false).xy;
    if (get_local_id(0) == 0) deliver(ARGS, (idx)GROUP_ID, total);
#endif
}

#endif
