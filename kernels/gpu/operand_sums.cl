/* Sums an operand over k while it passes through local memory. In a weight's gradient that is the gradient of
 * the bias, which then needs no launch. The first tiles along the other operand do it.
 *
 * SUMMED         the operand's side, if there is one
 * operand_sums   the result, as [split][index] */
#ifndef GPU_OPERAND_SUMS_CL
#define GPU_OPERAND_SUMS_CL

#ifndef SUMMED
typedef int partial_sums;
#define clear_partial_sums(...)
#define add_operand(...)
#else

#if defined(WGMMA_N) && SUMMED == SHARED
#define SUMMED_BYTES (NARROW ? 2 : 4)
#define SUMS_PAIRS CORE_ACROSS_K
#define SUMMED_OFFSET core_offset
#else
#define SUMMED_BYTES OF(SUMMED, BYTES)
#define SUMS_PAIRS (SUMMED_BYTES == 2 && !OF(SUMMED, ALONG_K))
#define SUMMED_OFFSET(index, k) piece_offset(SUMMED, index, k)
#endif

/* The work-items stand in rows, each of which takes some values of k. One takes a word or an element at a
 * time. */
#define SUMMED_WORDS (OF(SUMMED, EXTENT) / (1 + SUMS_PAIRS))
#define SUMMING_LANES MIN(SUMMED_WORDS, GROUP_SIZE)
#define SUMMING_ROWS (GROUP_SIZE / SUMMING_LANES)
#define WORDS_EACH CEIL_DIV(SUMMED_WORDS, SUMMING_LANES)

typedef struct {
    float2 of_word[WORDS_EACH];
} partial_sums;

INLINE void clear_partial_sums(partial_sums *own) {
    UNROLL for (int i = 0; i < WORDS_EACH; i++) own->of_word[i] = 0.0f;
}

INLINE bool sums_operand(tile t) {
    return (SUMMED == SIDE_A ? t.column : t.row) == 0;
}

INLINE uint summed_index(tile t, int i) {
    return (t.item % SUMMING_LANES + i * SUMMING_LANES) * (1 + SUMS_PAIRS);
}

INLINE bool takes_word(tile t, int i) {
    return WITHIN(t.item, SUMMING_ROWS * SUMMING_LANES, GROUP_SIZE) &&
           (WORDS_EACH == 1 || summed_index(t, i) < OF(SUMMED, EXTENT));
}

GPU_INLINE void add_operand(tile t, __local const uchar *piece, partial_sums *own) {
    if (!sums_operand(t)) return;
    UNROLL for (int i = 0; i < WORDS_EACH; i++) {
        if (!takes_word(t, i)) continue;
        GPU_UNROLL_BY_8 for (uint turn = 0; turn < CEIL_DIV(TILE_K, SUMMING_ROWS); turn++) {
            const uint k = t.item / SUMMING_LANES + turn * SUMMING_ROWS;
            if (!WITHIN(k, TILE_K, SUMMING_ROWS)) continue;
            __local const uchar *at = piece + SUMMED_OFFSET(summed_index(t, i), k);
            if (SUMMED_BYTES == 4)
                own->of_word[i].x += *(__local const float *)at;
            else
                own->of_word[i] +=
                    widen_pair(SUMS_PAIRS ? *(__local const uint *)at : *(__local const ushort *)at);
        }
    }
}

GPU_INLINE void write_operand_sums(PARAMS, tile t, __local const float *memory) {
    const uint first = SUMMED == SIDE_A ? t.row : t.column, count = SUMMED == SIDE_A ? ROWS : COLUMNS;
    for (uint index = t.item; sums_operand(t) && index < OF(SUMMED, EXTENT) && first + index < count;
         index += GROUP_SIZE) {
        float total = 0.0f;
        for (uint row = 0; row < SUMMING_ROWS; row++) total += memory[row * OF(SUMMED, EXTENT) + index];
        operand_sums[t.split * count + first + index] = total;
    }
}

/* This takes up to 8 bytes of `memory` for each work-item, or a float for each index: less than a slab has.
 */
INLINE void store_operand_sums(PARAMS, tile t, const partial_sums *own, __local float *memory) {
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int i = 0; i < WORDS_EACH; i++) {
        __local float *to = memory + t.item / SUMMING_LANES * OF(SUMMED, EXTENT) + summed_index(t, i);
        if (takes_word(t, i)) to[0] = own->of_word[i].x;
        if (takes_word(t, i) && SUMS_PAIRS) to[1] = own->of_word[i].y;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    write_operand_sums(ARGS, t, memory);
}

#endif
#endif
