/* Layer norm and RMS norm, or their gradient, in one launch. The gradient finds the mean and the deviation
 * again, which costs less than to load them would save.
 *
 * CENTRES    whether the mean is taken off: layer norm
 * GRADIENT   whether the result is dx, for the dy that `second` loads
 * WEIGHTED   whether that is first multiplied by `weights`
 * HELD_VECTORS   a work-item's share of a row, if it stays in registers between the passes; or 0
 * SUMS_FOR_WEIGHT, SUMS_FOR_BIAS   whether each work-group leaves its terms of those gradients
 * epsilon    and all that ops/rows.cl takes */
#define TOTAL_VECTORS (SUMS_FOR_WEIGHT || SUMS_FOR_BIAS ? 2 * HELD_VECTORS : 0)
#include "ops/rows.cl"

#if WEIGHTED
#define DY(column) (second(ARGS, row, column) * weights[column])
#define WEIGHTED_VECTOR(dy, column) ((dy)*WEIGHTS(column))
#else
#define DY(column) second(ARGS, row, column)
#define WEIGHTED_VECTOR(dy, column) (dy)
#endif

#if HELD_VECTORS
#undef FOR_OWN_VECTORS
#define FOR_OWN_VECTORS(column)                                                                              \
    UNROLL for (int turn = 0; turn < HELD_VECTORS;                                                           \
                turn++) for (idx column = (MEMBER + turn * MEMBERS) * WIDTH, once = column < whole; once;    \
                             once = 0)
#define WEIGHTS(column) held_weights[turn]
#define OWN_X(column) held_x[turn]
#define OWN_DY(column) WEIGHTED_VECTOR(held_dy[turn], column)
#else
#define WEIGHTS(column) LOAD_GLOBAL(float, WIDTH, weights + (column))
#define OWN_X(column) get_vector(ARGS, row, column)
#define OWN_DY(column) WEIGHTED_VECTOR(second_vector(ARGS, row, column), column)
#endif

/* Declares `name` as the mean of TERM(x, dy) over the row. */
#define ROW_MEAN(name, TERM)                                                                                 \
    floats name##_parts = 0;                                                                                 \
    float name = 0;                                                                                          \
    FOR_OWN_VECTORS(column)                                                                                  \
    name##_parts += TERM(OWN_X(column), OWN_DY(column));                                                     \
    FOR_OWN_REST(column) name += TERM(get(ARGS, row, column), DY(column));                                   \
    name = TEAM_REDUCE(SUBGROUP_SUM, name + sum_of_lanes(name##_parts)) / (float)COLUMNS

#define VALUE(x, dy) (x)
#define SQUARE(x, dy) (((x)-mean) * ((x)-mean))
#define SLOPE(x, dy) (dy)
#define SLOPE_ALONG(x, dy) (((x)-mean) * (dy))
#if GRADIENT
#define RESULT(x, dy) (((dy)-mean_slope - ((x)-mean) * along) * scale)
#else
#define RESULT(x, dy) (((x)-mean) * scale)
#endif

INLINE void visit_row(TEAM_PARAMS, idx row, idx columns) {
    const idx whole = columns / WIDTH * WIDTH;
#if NVIDIA_SM && HELD_VECTORS
    FOR_OWN_VECTORS(column) request_result(ARGS, row, column);
#endif
#if HELD_VECTORS
    floats held_x[HELD_VECTORS] = {0}, held_dy[HELD_VECTORS] = {0};
    FOR_OWN_VECTORS(column) held_x[turn] = get_vector(ARGS, row, column);
#if GRADIENT
    FOR_OWN_VECTORS(column) held_dy[turn] = second_vector(ARGS, row, column);
#endif
#if WEIGHTED
    floats held_weights[HELD_VECTORS] = {0};
    FOR_OWN_VECTORS(column) held_weights[turn] = *(__global const floats *)(weights + column);
#endif
#endif
#if CENTRES
    ROW_MEAN(mean, VALUE);
#else
    const float mean = 0, mean_slope = 0;
#endif
    ROW_MEAN(square, SQUARE);
    const float scale = 1 / sqrt(square + epsilon);
#if GRADIENT
#if CENTRES
    ROW_MEAN(mean_slope, SLOPE);
#endif
    ROW_MEAN(along, SLOPE_ALONG);
    along = along * scale * scale;
#endif
#if TOTAL_VECTORS
    FOR_OWN_VECTORS(column) {
        totals->vectors[turn] += held_dy[turn] * ((held_x[turn] - mean) * scale);
        totals->vectors[HELD_VECTORS + turn] += held_dy[turn];
    }
#endif
    FOR_OWN_VECTORS(column)
    put_vector(ARGS, row, column, RESULT(OWN_X(column), OWN_DY(column)));
    FOR_OWN_REST(column) put(ARGS, row, column, RESULT(get(ARGS, row, column), DY(column)));
}

#if TOTAL_VECTORS
/* Each vector in turn passes through local memory, where one sub-group adds up all of them. */
INLINE void add_over_subgroups(PARAMS, __global float *to, const floats *vectors, __local floats *board) {
    UNROLL for (int turn = 0; turn < HELD_VECTORS; turn++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        board[get_local_id(0)] = vectors[turn];
        barrier(CLK_LOCAL_MEM_FENCE);
        floats total = 0;
        UNROLL for (int i = 0; i < SUBGROUP_COUNT; i++) total += board[i * SUBGROUP_SIZE + MEMBER];
        const idx column = (MEMBER + turn * MEMBERS) * WIDTH;
        if (SUBGROUP_ID == 0 && column < COLUMNS)
            *(__global floats *)(to + (idx)GROUP_ID * COLUMNS + column) = total;
    }
}

INLINE void end_rows(PARAMS, const row_totals *totals, __local floats *board) {
#if SUMS_FOR_WEIGHT
    add_over_subgroups(ARGS, weight_sums, totals->vectors, board);
#endif
#if SUMS_FOR_BIAS
    add_over_subgroups(ARGS, bias_sums, totals->vectors + HELD_VECTORS, board);
#endif
}
#endif
