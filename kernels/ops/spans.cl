/* For kernels that see their result as rows of COLUMNS elements: an item is a span of one row, which it walks
 * in vectors of WIDTH and then element by element. The host's side is hk_cl_spans.
 *
 * SPAN    the elements of an item
 * VALUE   their type in a register */
#ifndef SPANS_CL
#define SPANS_CL

typedef VECTOR(VALUE, WIDTH) value_vector;

typedef struct span {
    idx row, column, end;
} span;

INLINE span span_of(idx item, idx columns) {
    idx per_row = CEIL_DIV(columns, SPAN), row = item / per_row, column = (item - row * per_row) * SPAN;
    span result = {row, column, min(column + SPAN, columns)};
    return result;
}

#define FOR_VECTORS(at) for (; (at).column + WIDTH <= (at).end; (at).column += WIDTH)
#define FOR_THE_REST(at) for (; (at).column < (at).end; (at).column++)

#endif
