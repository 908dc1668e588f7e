/* Rows [slots, LENGTH] times the transposed weights of each tile's expert. An item has a tile's sums for
 * COLUMNS outputs, and takes ROWS rows at a time, in vectors of WIDTH along the rows.
 *
 * EXPERTS, OUTPUTS   the weights are [EXPERTS, OUTPUTS, LENGTH]
 * QUANTIZED, Q4      whether they are blocks, as in ops/blocks.cl
 * TILE               the slots of a tile */
#include "codegen/fault.cl"
#include "codegen/sum_of_lanes.cl"

typedef VECTOR(float, WIDTH) lanes;

#if QUANTIZED
#include "ops/blocks.cl"
#if WIDTH == 8
DEFINE_BLOCK_VALUES(block_values8, 8)
#endif
#define STEP BLOCK_ELEMENTS
#define ROW_UNITS (CEIL_DIV(LENGTH, STEP) * BLOCK_BYTES)
#define WEIGHTS(width, row, step, i) PASTE(block_values, width)((row) + (step)*BLOCK_BYTES, i)
#else
#define STEP WIDTH
#define ROW_UNITS LENGTH
#define WEIGHTS(width, row, step, i) LOAD_GLOBAL(float, width, (row) + (step)*STEP + (i))
#endif

#define EACH(i, count) UNROLL for (int i = 0; i < (count); i++)

INLINE void multiply(PARAMS, idx expert, idx first_row, idx first_output, float *results) {
    const __global float *from = x + first_row * LENGTH;
    const __global weights_type *rows[COLUMNS];
    lanes sums[ROWS * COLUMNS];
    EACH(c, COLUMNS)
    rows[c] = weights + (size_t)(expert * OUTPUTS + min(first_output + c, (idx)OUTPUTS - 1)) * ROW_UNITS;
    EACH(i, ROWS * COLUMNS) sums[i] = 0;

    const idx steps = LENGTH / STEP;
    for (idx step = 0; step < steps; step++) {
        EACH(part, STEP / WIDTH) {
            lanes w[COLUMNS];
            EACH(c, COLUMNS) w[c] = WEIGHTS(WIDTH, rows[c], step, part * WIDTH);
            EACH(r, ROWS) {
                lanes values = LOAD_GLOBAL(float, WIDTH, from + r * LENGTH + step * STEP + part * WIDTH);
                EACH(c, COLUMNS) sums[r * COLUMNS + c] = fma(values, w[c], sums[r * COLUMNS + c]);
            }
        }
    }
    EACH(i, ROWS * COLUMNS) results[i] = sum_of_lanes(sums[i]);
    for (int i = 0; i < LENGTH % STEP; i++) {
        EACH(c, COLUMNS) {
            float w = WEIGHTS(1, rows[c], steps, i);
            EACH(r, ROWS) results[r * COLUMNS + c] += from[r * LENGTH + steps * STEP + i] * w;
        }
    }
}

KERNEL {
    BIND_ARGS;
    const idx groups = CEIL_DIV(OUTPUTS, COLUMNS);
    FOR_EACH_ITEM(item) {
        idx tile = item / groups, output = item % groups * COLUMNS, expert = tiles[tile];
        if (expert >= EXPERTS) RAISE_FAULT(FAULT_INDEX, expert, EXPERTS);
        for (idx row = tile * TILE; row < (tile + 1) * TILE; row += ROWS) {
            float results[ROWS * COLUMNS] = {0};
            if (expert >= 0 && expert < EXPERTS) multiply(ARGS, expert, row, output, results);
            for (int i = 0; i < ROWS * COLUMNS; i++)
                if (output + i % COLUMNS < OUTPUTS)
                    put(ARGS, row + i / COLUMNS, output + i % COLUMNS, results[i]);
        }
    }
}
