/* Padding. Columns are the axis that is innermost in memory; ROW_AXES lists the others from the inside out,
 * each as AXIS(its padded size, its size, the padding before, the spacing).
 *
 * LENGTH, BEFORE, SPACING   the same for the columns
 * BORDER, CONSTANT          a husk_border, and the value that the first kind pads with
 * NEGATES_VECTORS           whether the elements are bools in vectors, where true is -1 */
#include "ops/spans.cl"

/* As in husk_border. */
#define BORDER_CONSTANT 0
#define BORDER_REFLECT 1
#define BORDER_EDGE 2
#define BORDER_WRAP 3

/* The position that position `at` of a padded axis shows, or -1 for the constant. */
INLINE idx source_of(idx at, idx size, idx before, idx spacing) {
    at -= before;
#if BORDER == BORDER_CONSTANT
    idx position = at / spacing;
    return at >= 0 && position * spacing == at && position < size ? position : -1;
#elif BORDER == BORDER_EDGE
    return clamp(at, (idx)0, size - 1);
#elif BORDER == BORDER_WRAP
    return (at % size + size) % size;
#else
    idx period = max(2 * (size - 1), (idx)1), phase = (idx)abs(at) % period;
    return phase < size ? phase : period - phase;
#endif
}

#define AXIS(padded_size, size, before, spacing)                                                             \
    position = source_of(row % (padded_size), size, before, spacing);                                        \
    if (position < 0) return -1;                                                                             \
    source += position * stride;                                                                             \
    stride *= (size);                                                                                        \
    row /= (padded_size);

INLINE idx source_row(PARAMS, idx row) {
    idx source = 0, stride = 1, position;
    ROW_AXES
    return source;
}

KERNEL {
    BIND_ARGS;
    /* In a vector of bools, true is -1. */
    const VALUE constant_value = CONSTANT;
    const value_vector constants = NEGATES_VECTORS ? -constant_value : constant_value;
    FOR_EACH_ITEM(item) {
        span at = span_of(item, COLUMNS);
        idx source = source_row(ARGS, at.row);
        while (at.column < at.end) {
            idx inside = at.column - BEFORE;
            bool whole = at.column + WIDTH <= at.end;
            if (whole && source < 0) {
                put_vector(ARGS, at.row, at.column, constants);
                at.column += WIDTH;
            } else if (whole && SPACING == 1 && inside >= 0 && inside + WIDTH <= LENGTH) {
                put_vector(ARGS, at.row, at.column, get_vector(ARGS, source, inside));
                at.column += WIDTH;
            } else {
                idx position = source < 0 ? -1 : source_of(at.column, LENGTH, BEFORE, SPACING);
                put(ARGS, at.row, at.column, position < 0 ? constant_value : get(ARGS, source, position));
                at.column++;
            }
        }
    }
}
