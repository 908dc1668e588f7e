/* Some neighbouring parts of a concatenation. Their rows, side by side, are COLUMNS long, and go into the
 * result's rows from column START on.
 *
 * PARTS, EACH_PART(macro)   how many there are, and the macro for each number
 * END_n                     where part n ends among the COLUMNS
 * get_n, get_vector_n       load it */
#include "ops/spans.cl"

#define RETURN_END(n)                                                                                        \
    if (part == n) return END_##n;
#define RETURN_VALUE(n)                                                                                      \
    if (part == n) return get_##n(ARGS, row, column);
#define RETURN_VECTOR(n)                                                                                     \
    if (part == n) return get_vector_##n(ARGS, row, column);

INLINE idx end_of_part(PARAMS, int part) {
    EACH_PART(RETURN_END)
    return 0;
}

INLINE VALUE value_of_part(PARAMS, int part, idx row, idx column) {
    EACH_PART(RETURN_VALUE)
    return 0;
}

INLINE value_vector vector_of_part(PARAMS, int part, idx row, idx column) {
    EACH_PART(RETURN_VECTOR)
    return 0;
}

INLINE void copy_span(PARAMS, int part, idx first, span at) {
    /* On a CPU the last vector overlaps the one before it, which is faster than a tail of scalars. */
    const bool overlaps = FAMILY_CPU && at.end - at.column >= WIDTH;
    for (; at.column + (overlaps ? 1 : WIDTH) <= at.end; at.column += WIDTH) {
        const idx column = overlaps ? min(at.column, at.end - WIDTH) : at.column;
        put_vector(ARGS, at.row, START + column, vector_of_part(ARGS, part, at.row, column - first));
    }
    _Pragma("nounroll") FOR_THE_REST(at)
        put(ARGS, at.row, START + at.column, value_of_part(ARGS, part, at.row, at.column - first));
}

KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) {
        const span all = span_of(item, COLUMNS);
        idx first = 0;
        _Pragma("nounroll") for (int part = 0; part < PARTS && first < all.end; part++) {
            const idx end = end_of_part(ARGS, part);
            copy_span(ARGS, part, first, (span){all.row, max(all.column, first), min(all.end, end)});
            first = end;
        }
    }
}
