/* A kernel that makes several passes over each row, which the later ones find in the cache. A row belongs to
 * a team: one work-item in the cpu family or if it is short, and otherwise a sub-group or, if it is long, a
 * work-group. The includer defines visit_row().
 *
 * ROWS, COLUMNS, WIDTH           the sizes, and the floats in a vector
 * ROW_PER_ITEM, ROWS_PER_GROUP   the team
 * get, second, put               load the first and the second operand, and store; each also with _vector */
#ifndef ROWS_CL
#define ROWS_CL

#include "codegen/sum_of_lanes.cl"

typedef VECTOR(float, WIDTH) floats;

/* What a work-item adds up over its rows. If there is anything, the includer defines end_rows(). */
#ifndef TOTAL_VECTORS
#define TOTAL_VECTORS 0
#endif
typedef struct {
    floats vectors[TOTAL_VECTORS + 1];
} row_totals;
#if TOTAL_VECTORS
INLINE void end_rows(PARAMS, const row_totals *totals, __local floats *board);
#endif

#if ROW_PER_ITEM
#define TEAM_PARAMS PARAMS
#define TEAM_ARGS ARGS
#define MEMBER 0
#define MEMBERS 1
#define TEAM_REDUCE(how, value) (value)
#else
#include "codegen/subgroup.cl"
#define TEAM_PARAMS PARAMS, __local uint *scratch, row_totals *totals
#define TEAM_ARGS ARGS, scratch, &totals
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
#define FOR_OWN_REST(column)                                                                                 \
    for (idx column = whole + MEMBER; COLUMNS % WIDTH != 0 && column < columns; column += MEMBERS)

/* A team without a row passes 0 columns: it still has to reach the barriers. */
INLINE void visit_row(TEAM_PARAMS, idx row, idx columns);

KERNEL {
    BIND_ARGS;
#if ROW_PER_ITEM
    FOR_EACH_ITEM(row) visit_row(TEAM_ARGS, row, COLUMNS);
#else
    __local uint scratch[GROUP_SIZE];
    row_totals totals = {0};
    const idx first = (idx)GROUP_ID * ROWS_PER_GROUP;
#if ROWS_PER_GROUP == 1
    visit_row(TEAM_ARGS, first, COLUMNS);
#else
    for (int done = 0; done < ROWS_PER_GROUP; done += SUBGROUP_COUNT) {
        idx row = first + done + SUBGROUP_ID;
        visit_row(TEAM_ARGS, row, done + SUBGROUP_ID < ROWS_PER_GROUP && row < ROWS ? COLUMNS : 0);
    }
#if TOTAL_VECTORS
    __local floats board[GROUP_SIZE];
    end_rows(ARGS, &totals, board);
#endif
#endif
#endif
}

#endif
