/* A few rows of floats times quantized weights, which are read as they are stored. Vectors lie along the sum,
 * and COLUMNS outputs are summed at once. Each is from a part of the task of its own, since long streams come
 * faster.
 *
 * ROWS, DEPTH, OUTPUTS   the sizes; BLOCKS make up an output's weights
 * TILE_ROWS              at least ROWS
 * TASK_OUTPUTS           one task's share, a multiple of COLUMNS
 * SLOTS, EXPERTS         if defined, x has tiles of SLOTS rows, and `tiles` says whose weights each takes.
 *                        ROWS is then 1. */
#include "codegen/sum_of_lanes.cl"
#include "codegen/worker.cl"
#include "cpu/vector.cl"
#include "ops/blocks.cl"

#define LENGTH (BLOCKS * BLOCK_ELEMENTS)
#define ROW_BYTES ((size_t)BLOCKS * BLOCK_BYTES)
#define STREAM_OUTPUTS (TASK_OUTPUTS / COLUMNS)
#define AHEAD_BYTES 2048 /* of the next output's scales */
#define PARTS (HALF_BLOCK / WIDTH)
#define EACH(i, count) UNROLL for (int i = 0; i < (count); i++)

typedef const __global uchar *block_source;
typedef VECTOR(int, WIDTH) whole;

/* The levels of WIDTH values of the block's first half, and of those HALF_BLOCK further on. */
INLINE void decode(block_source codes, vec *low, vec *high) {
#if Q4 && WIDTH == 16 && defined(__AVX512F__)
    const vec levels = (vec)(-8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7);
    const whole both = CONVERT(int, WIDTH, LOAD_GLOBAL(uchar, WIDTH, codes));
    *low = __builtin_ia32_permvarsf512(levels, both);
    *high = __builtin_ia32_permvarsf512(levels, both >> 4);
#elif Q4
    /* Under the right exponent, a code's bits count whole numbers where they are. */
    const whole both = CONVERT(int, WIDTH, LOAD_GLOBAL(uchar, WIDTH, codes)) | 0x4b000000;
    *low = AS(float, WIDTH, both & 0x4b00000f) - (0x1p23f + 8);
    *high = AS(float, WIDTH, both & 0x490000f0) - (0x1p19f + 8);
#else
    const __global char *levels = (const __global char *)codes;
    *low = CONVERT(float, WIDTH, LOAD_GLOBAL(char, WIDTH, levels));
    *high = CONVERT(float, WIDTH, LOAD_GLOBAL(char, WIDTH, levels + HALF_BLOCK));
#endif
}

INLINE void find_rows(PARAMS, block_source matrix, idx first, block_source *rows) {
    EACH(c, COLUMNS) rows[c] = matrix + min(first + c * STREAM_OUTPUTS, (idx)OUTPUTS - 1) * ROW_BYTES;
}

/* The scales are gathered beforehand, as [block][column], so that they can be converted in whole vectors. */
INLINE void gather_scales(const block_source *rows, size_t block, __global ushort *halves) {
    EACH(c, COLUMNS) halves[block * COLUMNS + c] = *(const __global ushort *)(rows[c] + block * BLOCK_BYTES);
}

INLINE void add_block(block_source codes, vec scale, source values, idx row_stride, vec *sums) {
    vec parts[TILE_ROWS];
    EACH(part, PARTS) {
        vec low, high;
        decode(codes + part * WIDTH, &low, &high);
        EACH(i, TILE_ROWS) {
            source own = values + i * row_stride + part * WIDTH;
            parts[i] = part == 0 ? low * load(own) : madd(low, load(own), parts[i]);
            parts[i] = madd(high, load(own + HALF_BLOCK), parts[i]);
        }
    }
    EACH(i, TILE_ROWS) sums[i] = madd(parts[i], scale, sums[i]);
}

/* It finds its own scales in `halves`, and leaves those of the next outputs there. */
INLINE void multiply(PARAMS, block_source matrix, source values, idx row, idx first, target scales,
                     __global ushort *halves) {
    block_source rows[COLUMNS], next_rows[COLUMNS];
    find_rows(ARGS, matrix, first, rows);
    find_rows(ARGS, matrix, first + 1, next_rows);
    for (idx i = 0; i < CEIL_DIV(BLOCKS * COLUMNS, WIDTH); i++)
        store(PASTE(vload_half, WIDTH)(i, (const __global half *)halves), scales + i * WIDTH);
    vec sums[COLUMNS][TILE_ROWS];
    EACH(c, COLUMNS) {
        EACH(i, TILE_ROWS) sums[c][i] = 0.0f;
    }
    ROLLED for (size_t block = 0; block < BLOCKS; block++) {
        gather_scales(next_rows, block, halves);
        EACH(c, COLUMNS) {
            block_source own = rows[c] + block * BLOCK_BYTES;
            PREFETCH(own + ROW_BYTES + AHEAD_BYTES);
            add_block(own + SCALE_BYTES, scales[block * COLUMNS + c], values + block * BLOCK_ELEMENTS, LENGTH,
                      sums[c]);
        }
    }
    float results[COLUMNS][TILE_ROWS];
    EACH(c, COLUMNS) {
        EACH(i, TILE_ROWS) results[c][i] = sum_of_lanes(sums[c][i]);
    }
    ROLLED for (int c = 0; c < COLUMNS && first + c * STREAM_OUTPUTS < OUTPUTS; c++) {
        ROLLED for (int i = 0; i < ROWS; i++) put(ARGS, row + i, first + c * STREAM_OUTPUTS, results[c][i]);
    }
}

/* A worker's scratch has the rows with zeros up to whole blocks, and then the scales. */
INLINE void copy_rows(PARAMS, idx row, target values) {
    ROLLED for (idx i = 0; i < TILE_ROWS; i++) {
        const idx filled = i < ROWS ? DEPTH : 0;
        for (idx k = 0; k < filled; k++) values[i * LENGTH + k] = x[(row + i) * DEPTH + k];
        for (idx k = filled; k < LENGTH; k++) values[i * LENGTH + k] = 0.0f;
    }
}

INLINE void multiply_outputs(PARAMS, block_source matrix, target values, idx row, idx first, idx end) {
    target scales = values + TILE_ROWS * LENGTH;
    __global ushort *halves = (__global ushort *)(scales + CEIL_DIV(BLOCKS * COLUMNS, WIDTH) * WIDTH);
    block_source rows[COLUMNS];
    find_rows(ARGS, matrix, first, rows);
    ROLLED for (idx block = 0; block < BLOCKS; block++) gather_scales(rows, block, halves);
    end = min(end, first + STREAM_OUTPUTS);
    ROLLED for (; first < end; first++) multiply(ARGS, matrix, values, row, first, scales, halves);
}

#ifdef SLOTS
INLINE bool is_zero(PARAMS, idx row) {
    uint bits = 0;
    for (idx k = 0; k < DEPTH; k++) bits |= as_uint(x[row * DEPTH + k]);
    return bits == 0;
}

/* With few tokens most slots are empty, and their rows are zeros. */
KERNEL {
    BIND_ARGS;
    const idx across = CEIL_DIV(OUTPUTS, TASK_OUTPUTS);
    FOR_EACH_TASK(task) {
        const idx tile = task / across, first = task % across * TASK_OUTPUTS;
        const idx end = min(first + TASK_OUTPUTS, (idx)OUTPUTS);
        const int expert = tiles[tile];
        if (expert >= EXPERTS) RAISE_FAULT(FAULT_INDEX, expert, EXPERTS);
        ROLLED for (idx row = tile * SLOTS; row < (tile + 1) * SLOTS; row++) {
            if (within(expert, EXPERTS) && !is_zero(ARGS, row)) {
                copy_rows(ARGS, row, OWN_SCRATCH);
                multiply_outputs(ARGS, weights + (size_t)expert * OUTPUTS * ROW_BYTES, OWN_SCRATCH, row,
                                 first, end);
                continue;
            }
            idx output = first;
            ROLLED for (; output + WIDTH <= end; output += WIDTH) put_vector(ARGS, row, output, (vec)(0.0f));
            ROLLED for (; output < end; output++) put(ARGS, row, output, 0.0f);
        }
    }
}
#else
KERNEL {
    BIND_ARGS;
    copy_rows(ARGS, 0, OWN_SCRATCH);
    FOR_EACH_TASK(task) {
        multiply_outputs(ARGS, weights, OWN_SCRATCH, 0, task * TASK_OUTPUTS,
                         min((task + 1) * TASK_OUTPUTS, (idx)OUTPUTS));
    }
}
#endif
