/* The gradient of a gather: [outer, PICKS, COLUMNS] summed into [outer, LENGTH, COLUMNS]. The indices are
 * sorted, so each result finds its own terms by bisection, and adds them in a fixed order. */
#include "ops/spans.cl"

/* Long sums go block by block, which keeps their rounding error small. */
#define BLOCK 128

INLINE idx first_not_below(PARAMS, idx outer, idx column, idx target) {
    idx low = 0, high = PICKS;
    while (low < high) {
        idx middle = low + (high - low) / 2;
        if (load_index(ARGS, outer, middle, column) < target)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

#define SUM_SEGMENT(type, load, store)                                                                       \
    do {                                                                                                     \
        type sum = 0;                                                                                        \
        for (idx block = first; block < end; block += BLOCK) {                                               \
            type part = 0;                                                                                   \
            for (idx i = block; i < min(block + BLOCK, end); i++)                                            \
                part += load(ARGS, outer, (idx)load_position(ARGS, outer, i, at.column), at.column);         \
            sum += part;                                                                                     \
        }                                                                                                    \
        store(ARGS, outer, target, at.column, sum);                                                          \
    } while (0)

KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) {
        span at = span_of(item, COLUMNS);
        idx outer = at.row / LENGTH, target = at.row - outer * LENGTH;
        idx first = first_not_below(ARGS, outer, at.column, target), end = first;
        while (end < PICKS && load_index(ARGS, outer, end, at.column) == target) end++;
        FOR_VECTORS(at) SUM_SEGMENT(value_vector, get_vector, put_vector);
        FOR_THE_REST(at) SUM_SEGMENT(VALUE, get, put);
    }
}
