/* A block of memory that a kernel asks for bit by bit, while it computes on the block before. A core has few
 * buffers for lines on their way, so asking for many at once would stall it. */
#ifndef CPU_REGION_CL
#define CPU_REGION_CL

#include "cpu/vector.cl"

typedef struct {
    source run;             /* the one that is being asked for */
    idx at, length, stride; /* in floats: the place in it, and the size and distance of all runs */
    idx runs;               /* that are left */
} region;

/* Of a matrix whose rows or columns each lie in one piece. Any other gives an empty region. */
INLINE region region_of(source first, idx rows, idx row_stride, idx columns, idx column_stride) {
    const bool by_rows = column_stride == 1;
    const region r = {first, 0, by_rows ? columns : rows, by_rows ? row_stride : column_stride,
                      by_rows           ? rows
                      : row_stride == 1 ? columns
                                        : 0};
    return r;
}

INLINE void request_lines(region *r, idx lines) {
    ROLLED for (; lines > 0 && r->runs > 0; lines--) {
        PREFETCH(r->run + r->at);
        r->at += LINE_FLOATS;
        if (r->at < r->length) continue;
        r->at = 0;
        r->run += r->stride;
        r->runs--;
    }
}

#endif
