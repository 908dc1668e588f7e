/* Rows of BLOCKS blocks into rows of LENGTH floats: every row, or with GATHERS those that indices name. An
 * item is a piece of a row, of up to PIECE values.
 *
 * WIDTH                  the floats that are stored at once
 * TABLE_ROWS, FROM_END   the rows that an index may name, and whether a negative one counts from the end */
#include "codegen/fault.cl"
#include "ops/blocks.cl"

KERNEL {
    BIND_ARGS;
    const idx pieces = CEIL_DIV(LENGTH, PIECE);
    FOR_EACH_ITEM(item) {
        idx row = item / pieces, column = (item - row * pieces) * PIECE;
        const idx end = min(column + PIECE, (idx)LENGTH);
#if GATHERS
        long index = load_index(ARGS, row);
        long position = FROM_END && index < 0 ? index + TABLE_ROWS : index;
        if (position < 0 || position >= TABLE_ROWS) {
            RAISE_FAULT(FAULT_INDEX, index, TABLE_ROWS);
            for (; column < end; column++) put(ARGS, row, column, 0);
            continue;
        }
#else
        idx position = row;
#endif
        const __global uchar *from = blocks + (size_t)position * BLOCKS * BLOCK_BYTES;
#define VALUES(width)                                                                                        \
    PASTE(block_values, width)                                                                               \
    (from + (uidx)column / BLOCK_ELEMENTS * BLOCK_BYTES, (uidx)column % BLOCK_ELEMENTS)
        for (; column + WIDTH <= end; column += WIDTH) put_vector(ARGS, row, column, VALUES(WIDTH));
        for (; column < end; column++) put(ARGS, row, column, VALUES(1));
    }
}
