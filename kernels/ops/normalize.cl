/* Layer norm and RMS norm, or their gradient, in one launch. The gradient finds the mean and the deviation
 * again, which costs less than to load them would save.
 *
 * CENTRES    whether the mean is taken off: layer norm
 * GRADIENT   whether the result is dx, for the dy that `second` loads
 * WEIGHTED   whether that is first multiplied by `weights`
 * HELD_VECTORS   a work-item's share of a row, if it stays in registers between the passes; or 0
 * epsilon    and all that ops/rows.cl takes */
#include "ops/rows.cl"

#if WEIGHTED
#define DY(column) (second(ARGS, row, column) * weights[column])
#define DY_VECTOR(column) (second_vector(ARGS, row, column) * LOAD_GLOBAL(float, WIDTH, weights + (column)))
#else
#define DY(column) second(ARGS, row, column)
#define DY_VECTOR(column) second_vector(ARGS, row, column)
#endif

#if HELD_VECTORS
#undef FOR_OWN_VECTORS
#define FOR_OWN_VECTORS(column)                                                                              \
    UNROLL for (int turn = 0; turn < HELD_VECTORS;                                                           \
                turn++) for (idx column = (MEMBER + turn * MEMBERS) * WIDTH, once = column < whole; once;    \
                             once = 0)
#define OWN_X(column) held_x[turn]
#define OWN_DY(column) held_dy[turn]
#else
#define OWN_X(column) get_vector(ARGS, row, column)
#define OWN_DY DY_VECTOR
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
    FOR_OWN_VECTORS(column) held_dy[turn] = DY_VECTOR(column);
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
    FOR_OWN_VECTORS(column)
    put_vector(ARGS, row, column, RESULT(OWN_X(column), OWN_DY(column)));
    FOR_OWN_REST(column) put(ARGS, row, column, RESULT(get(ARGS, row, column), DY(column)));
}
