/* Softmax, log-softmax and L2 normalization of ROWS rows of COLUMNS, in one launch. A row belongs to one
 * work-item in the cpu family or if it is short, and otherwise to a sub-group or, if it is long, to a
 * work-group. Its later passes find it in the cache. */
#include "codegen/elementwise.cl"

/* As in hk_normalizer. */
#define SOFTMAX 0
#define LOG_SOFTMAX 1
#define L2_NORMALIZE 2

typedef VECTOR(float, WIDTH) floats;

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

#if ROW_PER_ITEM
#define TEAM_PARAMS PARAMS
#define TEAM_ARGS ARGS
#define MEMBER 0
#define MEMBERS 1
#define TEAM_REDUCE(how, value) (value)
#else
#include "codegen/subgroup.cl"
#define TEAM_PARAMS PARAMS, __local uint *scratch
#define TEAM_ARGS ARGS, scratch
#if ROWS_PER_GROUP == 1
#define MEMBER ((int)get_local_id(0))
#define MEMBERS GROUP_SIZE
#define TEAM_REDUCE(how, value) group_reduce(scratch, how, value)
#else
#define MEMBER SUBGROUP_LANE
#define MEMBERS SUBGROUP_SIZE
#define TEAM_REDUCE(how, value) subgroup_reduce(scratch, how, value)
#endif
#endif

#define FOR_OWN_VECTORS(column) for (idx column = MEMBER * WIDTH; column < whole; column += MEMBERS * WIDTH)
#define FOR_OWN_REST(column) for (idx column = whole + MEMBER; column < columns; column += MEMBERS)

/* A team without a row passes 0 columns: it still has to reach the barriers. */
INLINE void softmax_row(TEAM_PARAMS, idx row, idx columns) {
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
    parts.all = sums;
    UNROLL for (int i = 0; i < WIDTH; i++) total += parts.each[i];
    total = TEAM_REDUCE(SUBGROUP_SUM, total);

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

KERNEL {
    BIND_ARGS;
#if ROW_PER_ITEM
    FOR_EACH_ITEM(row) softmax_row(TEAM_ARGS, row, COLUMNS);
#else
    __local uint scratch[GROUP_SIZE];
    const idx first = (idx)GROUP_ID * ROWS_PER_GROUP;
#if ROWS_PER_GROUP == 1
    softmax_row(TEAM_ARGS, first, COLUMNS);
#else
    for (int done = 0; done < ROWS_PER_GROUP; done += SUBGROUP_COUNT) {
        idx row = first + done + SUBGROUP_ID;
        softmax_row(TEAM_ARGS, row, done + SUBGROUP_ID < ROWS_PER_GROUP && row < ROWS ? COLUMNS : 0);
    }
#endif
#endif
}
