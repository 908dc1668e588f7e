/* Walks a shape in row-major order while following an offset into another tensor. */
#ifndef HK_REFERENCE_CURSOR_H
#define HK_REFERENCE_CURSOR_H

#include "husk/tensor.h"

typedef struct hk_cursor {
    husk_shape shape;
    int64_t steps[HUSK_MAX_RANK], index[HUSK_MAX_RANK];
    int64_t offset;
} hk_cursor;

/* Over `shape`, following a row-major tensor of shape `source` that broadcasts to it. */
static inline hk_cursor hk_cursor_over(husk_shape shape, husk_shape source) {
    hk_cursor cursor = {.shape = shape};
    int64_t step = 1;
    for (int back = 1; back <= source.rank; back++) {
        int64_t size = source.dims[source.rank - back];
        cursor.steps[shape.rank - back] = size == 1 ? 0 : step;
        step *= size;
    }
    return cursor;
}

/* Returns the offset, and moves on to the next element. */
static inline int64_t hk_cursor_next(hk_cursor *cursor) {
    int64_t offset = cursor->offset;
    for (int axis = cursor->shape.rank - 1; axis >= 0; axis--) {
        cursor->offset += cursor->steps[axis];
        if (++cursor->index[axis] < cursor->shape.dims[axis]) break;
        cursor->offset -= cursor->steps[axis] * cursor->shape.dims[axis];
        cursor->index[axis] = 0;
    }
    return offset;
}

#endif
