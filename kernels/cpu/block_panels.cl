/* Expanding quantized weights into a worker's scratch, with filters along the lanes. The blocks are read as
 * they are stored: a row of BLOCKS for each filter, whose values are in the order [channel][tap].
 *
 * It takes Q4 as ops/blocks.cl does, and needs codegen/elementwise.cl before it, as in a kernel with an
 * epilogue. */
#ifndef CPU_BLOCK_PANELS_CL
#define CPU_BLOCK_PANELS_CL

#include "cpu/region.cl"
#include "ops/blocks.cl"

typedef const __global uchar *block_source;
typedef VECTOR(uint, WIDTH) words;

#if Q4
#define CODE_PAIRS 8
#define CODE_WORDS 4
#define LEVEL_BITS 4
#else
#define CODE_PAIRS 16
#define CODE_WORDS 8
#define LEVEL_BITS 8
#endif

/* For a kernel with `weights` and TAPS. A channel starts a block if it is a multiple of BLOCK_ELEMENTS. */
#define ROW_BYTES ((size_t)BLOCKS * BLOCK_BYTES)
#define BLOCKS_AT(filter, channel)                                                                           \
    (weights + (filter)*ROW_BYTES + (channel) / BLOCK_ELEMENTS * TAPS * BLOCK_BYTES)
/* A line more, since blocks lie across lines. */
#define CHUNK_RUN (CHUNK / BLOCK_ELEMENTS * TAPS * BLOCK_BYTES / 4 + LINE_FLOATS)
#define CHUNK_REGION(filter, filters, channel)                                                               \
    region_of((source)BLOCKS_AT(filter, channel), filters, ROW_BYTES / 4, CHUNK_RUN, 1)

/* One block of WIDTH filters: word i of each lies in codes[i]. */
typedef struct {
    words codes[CODE_WORDS];
    vec scales; /* for a level in the highest bits of a word */
} block_column;

INLINE void load_block_column(block_column *column, block_source first, size_t row_bytes) {
    union {
        VECTOR(uint, CODE_WORDS) rows[WIDTH];
        words all[CODE_WORDS];
    } codes;
    union {
        ushort each[WIDTH];
        VECTOR(ushort, WIDTH) all;
    } scales;
    UNROLL for (int i = 0; i < WIDTH; i++) {
        const __global ushort *block = (const __global ushort *)(first + i * row_bytes);
        scales.each[i] = block[0];
        codes.rows[i] = AS(uint, CODE_WORDS, LOAD_GLOBAL(ushort, CODE_PAIRS, block + 1));
    }
    column->scales = DECODE_f16(WIDTH, scales.all) * (1.0f / (1u << (32 - LEVEL_BITS)));
    UNROLL for (int i = 0; i < CODE_WORDS; i++) column->codes[i] = codes.all[i] ^ (Q4 ? 0x88888888u : 0u);
#if WIDTH > 1
    ROLLED for (int round = 1; round < CODE_WORDS; round *= 2) {
        words *from = column->codes, next[CODE_WORDS];
        UNROLL for (int i = 0; i < CODE_WORDS / 2; i++) {
            next[i] = (words)(from[2 * i].even, from[2 * i + 1].even);
            next[i + CODE_WORDS / 2] = (words)(from[2 * i].odd, from[2 * i + 1].odd);
        }
        UNROLL for (int i = 0; i < CODE_WORDS; i++) from[i] = next[i];
    }
#endif
}

/* Value `i` of each filter's block, before its scale. */
INLINE vec levels_of(const block_column *column, int i) {
    const int bit = i % 4 * 8 + (Q4 ? i / HALF_BLOCK * 4 : 0);
    const words highest = column->codes[i % CODE_BYTES / 4] << (32 - LEVEL_BITS - bit);
    return CONVERT(float, WIDTH, AS(int, WIDTH, highest & ~0u << (32 - LEVEL_BITS)));
}

/* Value `at` of WIDTH rows, slowly. */
INLINE vec gather_blocks(block_source first, size_t row_bytes, idx at) {
    union {
        vec all;
        float each[WIDTH];
    } values;
    first += at / BLOCK_ELEMENTS * BLOCK_BYTES;
    ROLLED for (int i = 0; i < WIDTH; i++) values.each[i] =
        block_values1(first + i * row_bytes, at % BLOCK_ELEMENTS);
    return values.all;
}

/* Writes `channels` of WIDTH filters, from a block's start on, as vectors at tap * tap_stride + channel *
 * channel_stride. It finishes the last block, so there must be room for a multiple of BLOCK_ELEMENTS
 * channels. */
ISOLATED void expand_blocks(block_source from, size_t row_bytes, idx channels, idx taps, target to,
                            idx tap_stride, idx channel_stride) {
    ROLLED for (idx done = 0; done < channels * taps; done += BLOCK_ELEMENTS, from += BLOCK_BYTES) {
        block_column column;
        load_block_column(&column, from, row_bytes);
        UNROLL for (int i = 0; i < BLOCK_ELEMENTS; i++) {
            const uint at = (uint)done + i, channel = at / (uint)taps;
            store(levels_of(&column, i) * column.scales,
                  to + ((at - channel * (uint)taps) * (size_t)tap_stride + channel * (size_t)channel_stride));
        }
    }
}

#endif
