/* A few rows of floats times quantized weights, which are read as they are stored. Vectors lie along the sum,
 * and each of the COLUMNS outputs that are summed at once is a stream of its own.
 *
 * ROWS, DEPTH, OUTPUTS   the sizes; BLOCKS make up an output's weights
 * TILE_ROWS              at least ROWS
 * TASK_OUTPUTS           one task's share, a multiple of COLUMNS */
#include "codegen/worker.cl"
#include "cpu/vector.cl"
#include "ops/blocks.cl"

#define LENGTH (BLOCKS * BLOCK_ELEMENTS)
#define ROW_BYTES ((size_t)BLOCKS * BLOCK_BYTES)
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

INLINE void find_rows(PARAMS, idx first, block_source *rows) {
    EACH(c, COLUMNS) rows[c] = weights + min(first + c, (idx)OUTPUTS - 1) * ROW_BYTES;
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

INLINE float total_of(vec sums) {
#if WIDTH == 16
    const float8 eight = sums.lo + sums.hi;
    const float4 four = eight.lo + eight.hi;
#elif WIDTH == 8
    const float4 four = sums.lo + sums.hi;
#else
    const float4 four = sums;
#endif
    return (four.x + four.z) + (four.y + four.w);
}

/* It finds its own scales in `halves`, and leaves those of the next outputs there. */
INLINE void multiply(PARAMS, source values, idx first, target scales, __global ushort *halves) {
    block_source rows[COLUMNS], next_rows[COLUMNS];
    find_rows(ARGS, first, rows);
    find_rows(ARGS, first + COLUMNS, next_rows);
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
            PREFETCH(own + 2 * COLUMNS * ROW_BYTES);
            add_block(own + SCALE_BYTES, scales[block * COLUMNS + c], values + block * BLOCK_ELEMENTS, LENGTH,
                      sums[c]);
        }
    }
    float results[COLUMNS][TILE_ROWS];
    EACH(c, COLUMNS) {
        EACH(i, TILE_ROWS) results[c][i] = total_of(sums[c][i]);
    }
    ROLLED for (int c = 0; c < min((idx)COLUMNS, OUTPUTS - first); c++) {
        ROLLED for (int i = 0; i < ROWS; i++) put(ARGS, i, first + c, results[c][i]);
    }
}

/* Each worker has the rows with zeros up to whole blocks. */
KERNEL {
    BIND_ARGS;
    target values = OWN_SCRATCH, scales = values + TILE_ROWS * LENGTH;
    __global ushort *halves = (__global ushort *)(scales + CEIL_DIV(BLOCKS * COLUMNS, WIDTH) * WIDTH);
    ROLLED for (idx i = 0; i < TILE_ROWS; i++) {
        const idx filled = i < ROWS ? DEPTH : 0;
        for (idx k = 0; k < filled; k++) values[i * LENGTH + k] = x[i * DEPTH + k];
        for (idx k = filled; k < LENGTH; k++) values[i * LENGTH + k] = 0.0f;
    }
    FOR_EACH_TASK(task) {
        const idx end = min((task + 1) * TASK_OUTPUTS, (idx)OUTPUTS);
        block_source rows[COLUMNS];
        find_rows(ARGS, task * TASK_OUTPUTS, rows);
        ROLLED for (idx block = 0; block < BLOCKS; block++) gather_scales(rows, block, halves);
        ROLLED for (idx first = task * TASK_OUTPUTS; first < end; first += COLUMNS)
            multiply(ARGS, values, first, scales, halves);
    }
}
