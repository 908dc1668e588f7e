/* The input rows that a depthwise kernel is working on, in a worker's scratch: a ring of RING_ROWS rows of
 * RING_PIXELS pixels, of which the first RING_LEFT and those past the image are zeros. Rows are numbered
 * through the batch, and a task asks for them in rising order.
 *
 * It also takes the sizes of cpu/pass.cl. */
#ifndef CPU_LINE_RING_CL
#define CPU_LINE_RING_CL

#include "cpu/stage.cl"

#define RING_ROW_FLOATS (RING_PIXELS * OUTPUTS)
#define RING_FLOATS (RING_ROWS * RING_ROW_FLOATS)

DEFINE_STAGE(stage_x, load_x, WIDTH)

typedef struct {
    target memory;
    idx end; /* the row after the last that was staged */
} line_ring;

INLINE void clear_floats(target to, idx count) {
    ROLLED for (idx i = 0; i < count; i += WIDTH) store((vec)0.0f, to + min(i, count - WIDTH));
}

INLINE line_ring new_ring(PARAMS, target memory) {
    clear_floats(memory, RING_FLOATS);
    line_ring ring = {memory, 0};
    return ring;
}

/* Where the row's first pixel lies. */
INLINE target ring_row(PARAMS, const line_ring *ring, idx row) {
    return ring->memory + (idx)((uidx)row % RING_ROWS) * RING_ROW_FLOATS + RING_LEFT * OUTPUTS;
}

/* Makes an image's rows from `first` to `last` available, as far as they exist. */
INLINE void advance_ring(PARAMS, line_ring *ring, idx image, idx first, idx last) {
    idx end = image * IN_H + clamp(last + 1, (idx)0, (idx)IN_H);
    ROLLED for (idx row = max(ring->end, image * IN_H + max(first, (idx)0)); row < end; row++)
        stage_x(ARGS, row * IN_W, IN_W, 0, OUTPUTS, ring_row(ARGS, ring, row), OUTPUTS);
    ring->end = max(ring->end, end);
}

#endif
