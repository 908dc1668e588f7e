/* Selecting along the axis of x [outer, LENGTH, COLUMNS] into [outer, PICKS, COLUMNS]. A long row is many
 * spans, so it is spread over work-groups.
 *
 * FROM_END   whether a negative index counts from the end
 * AHEAD      how many picks ahead a CPU prefetches; 0 for none
 * STREAMS    whether results are stored past the caches */
#include "codegen/fault.cl"
#include "ops/spans.cl"

/* A CPU cannot guess which row comes next, so each step asks for its share of the row that is AHEAD picks on.
 */
#if AHEAD
#define REQUEST(column) PREFETCH(coming + (column))
#else
#define REQUEST(column)
#endif

KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) {
        span at = span_of(item, COLUMNS);
        idx outer = at.row / PICKS, pick = at.row - outer * PICKS;
        long index = load_index(ARGS, outer, pick, at.column);
        long position = FROM_END && index < 0 ? index + LENGTH : index;
        if (position >= 0 && position < LENGTH) {
#if AHEAD
            long next =
                clamp((long)load_index(ARGS, outer, min(pick + AHEAD, PICKS - 1), 0), 0l, (long)LENGTH - 1);
            const __global table_type *coming = table + (outer * LENGTH + next) * COLUMNS;
#endif
            FOR_VECTORS(at) {
                REQUEST(at.column);
                put_vector(ARGS, outer, pick, at.column, get_vector(ARGS, outer, (idx)position, at.column));
            }
            FOR_THE_REST(at) put(ARGS, outer, pick, at.column, get(ARGS, outer, (idx)position, at.column));
        } else {
            RAISE_FAULT(FAULT_INDEX, index, LENGTH);
            FOR_THE_REST(at) put(ARGS, outer, pick, at.column, 0);
        }
    }
    if (STREAMS) END_STREAMS;
}
