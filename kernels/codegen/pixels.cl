/* Walks a channels-last result [n, CHANNELS, ROWS, COLUMNS], and calls visit() for LANES channels at a time.
 * The host's side is hk_cl_begin_pixels().
 *
 * VECTORS   the vectors of one pixel, in the gpu family */
#ifndef PIXELS_CL
#define PIXELS_CL

typedef VECTOR(float, LANES) floats;
typedef VECTOR(int, LANES) ints;

/* In the gpu family LANES divides the channels, so vectors are aligned and move as one. */
#if FAMILY_CPU
#define READ(type, pointer) LOAD_GLOBAL(type, LANES, pointer)
#define WRITE(type, pointer, value) STORE_GLOBAL(type, LANES, value, pointer)
#else
#define READ(type, pointer) (*(__global const VECTOR(type, LANES) *)(pointer))
#define WRITE(type, pointer, value) (*(__global VECTOR(type, LANES) *)(pointer) = (value))
#endif

typedef struct place {
    idx image, row, column, channel;
} place;

/* The offset of at's image and channel, at another pixel, in a channels-last tensor of `height` x `width`. */
#define OFFSET(at, height, width, row_, column_)                                                             \
    ((((at).image * (height) + (row_)) * (width) + (column_)) * CHANNELS + (at).channel)

#define FINISH(at, value) finish(ARGS, (at).image, (at).row *COLUMNS + (at).column, (at).channel, value)

INLINE void visit(PARAMS, place at);

KERNEL {
    BIND_ARGS;
#if FAMILY_CPU
    FOR_EACH_ITEM(line) {
        place at = {line / ROWS, line % ROWS, 0, 0};
        for (at.column = 0; at.column < COLUMNS; at.column++) {
            /* The last vector overlaps the one before it, which is faster than a tail of scalars. */
            for (idx channel = 0; channel < CHANNELS; channel += LANES) {
                at.channel = channel + LANES <= CHANNELS ? channel : CHANNELS - LANES;
                visit(ARGS, at);
            }
        }
    }
#else
    FOR_EACH_ITEM(item) {
        idx pixel = item / VECTORS, line = pixel / COLUMNS;
        place at = {line / ROWS, line % ROWS, pixel % COLUMNS, item % VECTORS * LANES};
        visit(ARGS, at);
    }
#endif
}

#endif
