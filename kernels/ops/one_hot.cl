/* A row of COLUMNS for each index. */
#include "codegen/fault.cl"
#include "ops/spans.cl"

KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) {
        span at = span_of(item, COLUMNS);
        long index = load_index(ARGS, at.row);
        if (index < 0 || index >= COLUMNS) RAISE_FAULT(FAULT_INDEX, index, COLUMNS);
        if (index < at.column || index >= at.end) {
            FOR_VECTORS(at) put_vector(ARGS, at.row, at.column, (value_vector)0);
        }
        FOR_THE_REST(at) put(ARGS, at.row, at.column, at.column == index ? 1.0f : 0.0f);
    }
}
