/* A few rows of floats times repacked blocks (ops/repack_blocks.cl, with a PANEL of 16 and a RUN of 1).
 * A vector's lanes are 16 outputs, so weights are read in one stream and nothing is summed across lanes.
 *
 * ROWS, OUTPUTS, BLOCKS    the sizes: BLOCKS make up an output's weights
 * TILE_ROWS                the rows that are summed at once
 * TASK_ROWS, TASK_PANELS   one task's share */
#define WIDTH 16
#include "codegen/worker.cl"
#include "cpu/vector.cl"
#include "ops/blocks.cl"

#define PANEL_BYTES (PANEL * CODE_BYTES)
#define BYTES_AHEAD 2048
#define LINE_BYTES 64
/* One row alone would wait for each sum, so it keeps the halves of a block apart. */
#define CHAINS (TILE_ROWS == 1 ? 2 : 1)
#define EACH_ROW(i) UNROLL for (int i = 0; i < TILE_ROWS; i++)

/* The levels of values j and j + 16. */
INLINE void decode(const __global char16 *codes, int j, vec *low, vec *high) {
#if Q4
    int16 both = convert_int16(as_uchar16(codes[j]));
    *low = convert_float16((both & 15) - 8);
    *high = convert_float16((both >> 4) - 8);
#else
    *low = convert_float16(convert_int16(codes[j]));
    *high = convert_float16(convert_int16(codes[j + HALF_BLOCK]));
#endif
}

INLINE void add_block(PARAMS, const __global uchar *codes, vec scales, const source *rows, size_t column,
                      vec *sums) {
    vec parts[TILE_ROWS][CHAINS];
    EACH_ROW(i) parts[i][0] = parts[i][CHAINS - 1] = 0;
    UNROLL for (int at = 0; at < PANEL_BYTES; at += LINE_BYTES) PREFETCH(codes + BYTES_AHEAD + at);
    _Pragma("unroll 4") for (int j = 0; j < HALF_BLOCK; j++) {
        vec low, high;
        decode((const __global char16 *)codes, j, &low, &high);
        EACH_ROW(i) parts[i][0] = madd(low, (vec)rows[i][column + j], parts[i][0]);
        EACH_ROW(i) {
            vec value = rows[i][column + j + HALF_BLOCK];
            parts[i][CHAINS - 1] = madd(high, value, parts[i][CHAINS - 1]);
        }
    }
    EACH_ROW(i)
    sums[i] = madd(CHAINS == 1 ? parts[i][0] : parts[i][0] + parts[i][CHAINS - 1], scales, sums[i]);
}

INLINE void finish(PARAMS, idx row, idx output, vec sums) {
    if (output + PANEL <= OUTPUTS) {
        put_vector(ARGS, row, output, sums);
        return;
    }
    float lanes[PANEL];
    vstore16(sums, 0, lanes);
    ROLLED for (int i = 0; output + i < OUTPUTS; i++) put(ARGS, row, output + i, lanes[i]);
}

INLINE void multiply_tile(PARAMS, idx first_row, idx panel) {
    const __global half *scales =
        (const __global half *)(packed + (size_t)CEIL_DIV(OUTPUTS, PANEL) * BLOCKS * PANEL_BYTES);
    source rows[TILE_ROWS];
    vec sums[TILE_ROWS];
    EACH_ROW(i) {
        rows[i] = x + min(first_row + i, (idx)ROWS - 1) * BLOCKS * BLOCK_ELEMENTS;
        sums[i] = 0;
    }
    ROLLED for (idx block = 0; block < BLOCKS; block++) {
        size_t at = (size_t)panel * BLOCKS + block;
        add_block(ARGS, packed + at * PANEL_BYTES, vload_half16(at, scales), rows, block * BLOCK_ELEMENTS,
                  sums);
    }
    vec results[TILE_ROWS];
    EACH_ROW(i) results[i] = sums[i];
    ROLLED for (int i = 0; i < TILE_ROWS && first_row + i < ROWS; i++)
        finish(ARGS, first_row + i, panel * PANEL, results[i]);
}

KERNEL {
    BIND_ARGS;
    FOR_EACH_TASK(task) {
        idx rest = task, first_row = take(&rest, CEIL_DIV(ROWS, TASK_ROWS)) * TASK_ROWS;
        idx end_row = min(first_row + TASK_ROWS, (idx)ROWS);
        idx end_panel = min((rest + 1) * TASK_PANELS, (idx)CEIL_DIV(OUTPUTS, PANEL));
        for (idx panel = rest * TASK_PANELS; panel < end_panel; panel++) {
            for (idx row = first_row; row < end_row; row += TILE_ROWS) multiply_tile(ARGS, row, panel);
        }
    }
}
