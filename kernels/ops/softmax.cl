/* Softmax, log-softmax and L2 normalization of rows, in one launch.
 *
 * KIND      an hk_normalizer
 * epsilon   for the last; and all that ops/rows.cl takes */
#include "codegen/elementwise.cl"
#include "ops/rows.cl"

/* As in hk_normalizer. */
#define SOFTMAX 0
#define LOG_SOFTMAX 1
#define L2_NORMALIZE 2

#define EXP(width, x) FLOAT_exp(float, width, (x))

#if KIND == L2_NORMALIZE
#define TERM(width, x) ((x) * (x))
#define RESULT(width, x) ((x) / divisor)
#elif KIND == SOFTMAX
#define TERM(width, x) EXP(width, (x)-largest)
#define RESULT(width, x) (TERM(width, x) * (1 / total))
#else
#define TERM(width, x) EXP(width, (x)-largest)
#define RESULT(width, x) ((x)-largest - log_total)
#endif

INLINE void visit_row(TEAM_PARAMS, idx row, idx columns) {
    const idx whole = columns / WIDTH * WIDTH;
    union {
        floats all;
        float each[WIDTH];
    } parts;
    float largest = -INFINITY, total = 0;
#if KIND != L2_NORMALIZE
    floats peaks = -INFINITY;
    FOR_OWN_VECTORS(column) {
        floats x = get_vector(ARGS, row, column);
        peaks = x > peaks ? x : peaks;
    }
    FOR_OWN_REST(column) largest = fmax(largest, get(ARGS, row, column));
    parts.all = peaks;
    UNROLL for (int i = 0; i < WIDTH; i++) largest = parts.each[i] > largest ? parts.each[i] : largest;
    largest = TEAM_REDUCE(SUBGROUP_MAX, largest);
#endif

    floats sums = 0;
    FOR_OWN_VECTORS(column) {
        floats x = get_vector(ARGS, row, column);
        sums += TERM(WIDTH, x);
    }
    FOR_OWN_REST(column) {
        float x = get(ARGS, row, column);
        total += TERM(1, x);
    }
    total = TEAM_REDUCE(SUBGROUP_SUM, total + sum_of_lanes(sums));

#if KIND == L2_NORMALIZE
    const float norm = sqrt(total), divisor = norm < epsilon ? epsilon : norm;
#elif KIND == LOG_SOFTMAX
    const float log_total = log(total);
#endif
    FOR_OWN_VECTORS(column) {
        floats x = get_vector(ARGS, row, column);
        put_vector(ARGS, row, column, RESULT(WIDTH, x));
    }
    FOR_OWN_REST(column) {
        float x = get(ARGS, row, column);
        put(ARGS, row, column, RESULT(1, x));
    }
}
