/* Layer norm and RMS norm, or their gradient, in one launch. The gradient finds the mean and the deviation
 * again, which costs less than to load them would save.
 *
 * CENTRES    whether the mean is taken off: layer norm
 * GRADIENT   whether the result is dx, for the dy that `second` loads
 * epsilon    and all that ops/rows.cl takes */
#include "ops/rows.cl"

/* Declares `name` as the mean of TERM(x, dy) over the row. */
#define ROW_MEAN(name, TERM)                                                                                 \
    floats name##_parts = 0;                                                                                 \
    float name = 0;                                                                                          \
    FOR_OWN_VECTORS(column)                                                                                  \
    name##_parts += TERM(get_vector(ARGS, row, column), second_vector(ARGS, row, column));                   \
    FOR_OWN_REST(column) name += TERM(get(ARGS, row, column), second(ARGS, row, column));                    \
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
    put_vector(ARGS, row, column, RESULT(get_vector(ARGS, row, column), second_vector(ARGS, row, column)));
    FOR_OWN_REST(column) put(ARGS, row, column, RESULT(get(ARGS, row, column), second(ARGS, row, column)));
}
