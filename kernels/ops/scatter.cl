/* Rows of a table with their updates applied. Each row finds its own by bisection, and takes them in order.
 *
 * KIND                   an hk_scatter_kind
 * UPDATES                how many there are
 * sorted, positions      their rows in rising order, and where each lies among the updates
 * update, update_vector  load them; get and get_vector load the table, and put and put_vector store it */
#include "ops/spans.cl"

#if KIND == 0
#define COMBINE(a, b) (b)
#elif KIND == 1
#define COMBINE(a, b) (a + b)
#elif KIND == 2
#define COMBINE(a, b) (a * b)
#elif KIND == 3
#define COMBINE(a, b) (a > b || a != a ? a : b)
#else
#define COMBINE(a, b) (a < b || a != a ? a : b)
#endif

INLINE idx first_not_below(PARAMS, long row) {
    idx low = 0, high = UPDATES;
    while (low < high) {
        idx middle = low + (high - low) / 2;
        if (sorted[middle] < row)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

#define APPLY_UPDATES(type, load, load_update, store)                                                        \
    do {                                                                                                     \
        type value = load(ARGS, at.row, at.column);                                                          \
        for (idx i = first; i < end; i++) {                                                                  \
            type next = load_update(ARGS, (idx)positions[i], at.column);                                     \
            value = COMBINE(value, next);                                                                    \
        }                                                                                                    \
        store(ARGS, at.row, at.column, value);                                                               \
    } while (0)

KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) {
        span at = span_of(item, COLUMNS);
        idx first = first_not_below(ARGS, at.row), end = first;
        while (end < UPDATES && sorted[end] == at.row) end++;
        FOR_VECTORS(at) APPLY_UPDATES(value_vector, get_vector, update_vector, put_vector);
        FOR_THE_REST(at) APPLY_UPDATES(VALUE, get, update, put);
    }
}
