/* One part of a concatenation: each of its rows goes into a row of the result, from column START on. */
#include "ops/spans.cl"

KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) {
        span at = span_of(item, COLUMNS);
        FOR_VECTORS(at) put_vector(ARGS, at.row, START + at.column, get_vector(ARGS, at.row, at.column));
        FOR_THE_REST(at) put(ARGS, at.row, START + at.column, get(ARGS, at.row, at.column));
    }
}
