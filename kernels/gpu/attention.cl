/* Attention and its gradient in the manner of FlashAttention. A work-group owns some rows of one head, 16 for
 * each warp, and the other side passes through local memory a TILE at a time. The gradient is two launches,
 * so that no sum needs an atomic: one owns queries and gives dq, and the other owns keys and gives dk and dv.
 *
 * OWNS_KEYS   whether this is that last launch
 * and all that ops/attention.cl and gpu/warp_product.cl take */
#include "codegen/subgroup.cl"
#include "gpu/warp_product.cl"
#include "ops/attention.cl"

/* The scores come from the rows of queries and keys, and the slopes from those of dy and the values. */
#if OWNS_KEYS
#define OWN_COUNT KEYS
#define OTHER_COUNT QUERIES
#define OWN_SCORING k
#define OWN_SLOPING v
#define OTHER_SCORING q
#define OTHER_SLOPING dy
#else
#define OWN_COUNT QUERIES
#define OTHER_COUNT KEYS
#define OWN_SCORING q
#define OWN_SLOPING dy
#define OTHER_SCORING k
#define OTHER_SLOPING v
#endif

typedef union {
    VECTOR(float, LOAD_WIDTH) all;
    float each[LOAD_WIDTH];
} piece;

/* Copies `count` rows from `first` on, with zeros from row `limit` on and after the width. */
#define STAGE(to, rows, width, first, count, limit)                                                          \
    for (int i = (int)get_local_id(0) * LOAD_WIDTH; i < (count)*BLOCKS(width) * 8;                           \
         i += GROUP_SIZE * LOAD_WIDTH) {                                                                     \
        const int row = i / (BLOCKS(width) * 8), column = i % (BLOCKS(width) * 8);                           \
        piece values = {0};                                                                                  \
        if ((first) + row < (limit) && column < (width))                                                     \
            values.all = PIECE_OF(rows, head, (first) + row, column);                                        \
        UNROLL for (int j = 0; j < LOAD_WIDTH; j++) values.each[j] = operand(values.each[j]);                \
        *(__local VECTOR(float, LOAD_WIDTH) *)((to) + row * PITCH(width) + column) = values.all;             \
    }

#if TENSOR_CORES
/* The rows reach the registers by way of a tile, a few warps at a time. */
#define LOAD_OWN(name, tile, rows, width)                                                                    \
    _Pragma("nounroll") for (int done = 0; done < GROUP_ROWS; done += TILE) {                                \
        STAGE(tile, rows, width, own_start + done, TILE, OWN_COUNT);                                         \
        barrier(CLK_LOCAL_MEM_FENCE);                                                                        \
        const int upper = WARP_ROW + LANE_ROW - done, lower = upper + 8;                                     \
        EACH_BLOCK(b, width) {                                                                               \
            __local const float *block = (tile) + 8 * b + LANE % 4;                                          \
            if (upper >= 0 && upper < TILE)                                                                  \
                name[b].lo = (float2)(block[upper * PITCH(width)], block[upper * PITCH(width) + 4]);         \
            if (lower >= 0 && lower < TILE)                                                                  \
                name[b].hi = (float2)(block[lower * PITCH(width)], block[lower * PITCH(width) + 4]);         \
        }                                                                                                    \
        barrier(CLK_LOCAL_MEM_FENCE);                                                                        \
    }
#define OWN_ROWS(name, width) float4 name[BLOCKS(width)]
#else
#define LOAD_OWN(name, tile, rows, width) STAGE(name, rows, width, own_start, GROUP_ROWS, OWN_COUNT)
#define OWN_ROWS(name, width) LOCAL_FLOATS(name, GROUP_ROWS *PITCH(width))
#endif

INLINE float score_of(PARAMS, float product, idx head, idx own, idx other) {
    const idx query = OWNS_KEYS ? other : own, key = OWNS_KEYS ? own : other;
    if (query >= QUERIES || key >= KEYS || (CAUSAL && key > query)) return -INFINITY;
#if HAS_MASK
    return product * scale + MASK_OF(head)[query * MASK_QUERY + key * MASK_KEY];
#else
    return product * scale;
#endif
}

/* For a block whose first element in this lane is at (own, other). */
INLINE float4 scores_of(PARAMS, float4 products, idx head, idx own, idx other) {
    return (float4)(score_of(ARGS, products.x, head, own, other),
                    score_of(ARGS, products.y, head, own, other + 1),
                    score_of(ARGS, products.z, head, own + 8, other),
                    score_of(ARGS, products.w, head, own + 8, other + 1));
}

INLINE void write_rows(PARAMS, __global float *to, const float4 *sums, float2 factors, idx head, idx own,
                       int width) {
    __global float *upper = to + ROW_INDEX(head, own, OWN_COUNT) * width, *lower = upper + 8 * HEADS * width;
    EACH_BLOCK(j, width) {
        const int column = 8 * j + LANE_COLUMN;
        if (own < OWN_COUNT && column < width) upper[column] = sums[j].x * factors.x;
        if (own < OWN_COUNT && column + 1 < width) upper[column + 1] = sums[j].y * factors.x;
        if (own + 8 < OWN_COUNT && column < width) lower[column] = sums[j].z * factors.y;
        if (own + 8 < OWN_COUNT && column + 1 < width) lower[column + 1] = sums[j].w * factors.y;
    }
}

/* The same two rows' values in another of the four lanes that share them. */
INLINE float2 from_neighbour(__local uint *scratch, float2 values, int distance) {
    const uint upper = subgroup_shuffle(scratch, as_uint(values.x), SUBGROUP_LANE ^ distance);
    return as_float2((uint2)(upper, subgroup_shuffle(scratch, as_uint(values.y), SUBGROUP_LANE ^ distance)));
}

#if GRADIENT
/* A query's shift, inverse and offset; past the last they give a weight of zero. */
INLINE float4 facts_of(PARAMS, idx head, idx query) {
    const idx row = ROW_INDEX(head, query, QUERIES);
    return query < QUERIES ? (float4)(statistics[2 * row], statistics[2 * row + 1], offsets[row], 0)
                           : (float4)0;
}
#define SPREAD(a, b) (OWNS_KEYS ? (float4)(a, b, a, b) : (float4)(a, a, b, b))
#endif

KERNEL {
    BIND_ARGS;
    LOCAL_FLOATS(scoring, TILE * PITCH(KEY_WIDTH));
    LOCAL_FLOATS(sloping, TILE * PITCH(VALUE_WIDTH));
    LOCAL_FLOATS(exchange, EXCHANGE_FLOATS);
    OWN_ROWS(own_scoring, KEY_WIDTH);
    const idx spans = CEIL_DIV(OWN_COUNT, GROUP_ROWS), head = (idx)GROUP_ID / spans;
    const idx own_start = (idx)GROUP_ID % spans * GROUP_ROWS, own = own_start + WARP_ROW + LANE_ROW;
    LOAD_OWN(own_scoring, scoring, OWN_SCORING, KEY_WIDTH);
    float4 value_sums[BLOCKS(VALUE_WIDTH)], weights[BLOCKS(TILE)];
    EACH_BLOCK(j, VALUE_WIDTH) value_sums[j] = 0;
#if GRADIENT
    OWN_ROWS(own_sloping, VALUE_WIDTH);
    LOAD_OWN(own_sloping, sloping, OWN_SLOPING, VALUE_WIDTH);
    float4 key_sums[BLOCKS(KEY_WIDTH)], slopes[BLOCKS(TILE)];
    EACH_BLOCK(j, KEY_WIDTH) key_sums[j] = 0;
    float4 first = facts_of(ARGS, head, own), second = facts_of(ARGS, head, own + 8);
#else
    __local uint scratch[GROUP_SIZE];
    float2 largest = -INFINITY, total = 0;
#endif

    const idx end = CAUSAL && !OWNS_KEYS ? min(KEYS, own_start + GROUP_ROWS) : OTHER_COUNT;
    idx start = CAUSAL && OWNS_KEYS ? own_start : 0;
    do {
        barrier(CLK_LOCAL_MEM_FENCE);
        STAGE(scoring, OTHER_SCORING, KEY_WIDTH, start, TILE, OTHER_COUNT);
        STAGE(sloping, OTHER_SLOPING, VALUE_WIDTH, start, TILE, OTHER_COUNT);
        barrier(CLK_LOCAL_MEM_FENCE);
        dot_rows(exchange, weights, own_scoring, scoring, KEY_WIDTH);
        EACH_BLOCK(j, TILE) weights[j] = scores_of(ARGS, weights[j], head, own, start + 8 * j + LANE_COLUMN);
#if GRADIENT
        dot_rows(exchange, slopes, own_sloping, sloping, VALUE_WIDTH);
        EACH_BLOCK(j, TILE) {
            if (OWNS_KEYS) {
                first = facts_of(ARGS, head, start + 8 * j + LANE_COLUMN);
                second = facts_of(ARGS, head, start + 8 * j + LANE_COLUMN + 1);
            }
            weights[j] = exp(weights[j] - SPREAD(first.x, second.x)) * SPREAD(first.y, second.y);
            slopes[j] = weights[j] * (slopes[j] - SPREAD(first.z, second.z));
        }
        mix_rows(exchange, key_sums, slopes, scoring, KEY_WIDTH);
#if OWNS_KEYS
        mix_rows(exchange, value_sums, weights, sloping, VALUE_WIDTH);
#endif
#else
        /* When a row's largest score rises, what was summed so far shrinks. */
        float2 peak = largest;
        EACH_BLOCK(j, TILE) peak = fmax(peak, fmax(weights[j].even, weights[j].odd));
        peak = fmax(peak, from_neighbour(scratch, peak, 1));
        peak = fmax(peak, from_neighbour(scratch, peak, 2));
        const float2 shift = SHIFT(peak), shrink = exp(largest - shift);
        largest = peak;
        total *= shrink;
        EACH_BLOCK(j, VALUE_WIDTH) value_sums[j] *= shrink.xxyy;
        EACH_BLOCK(j, TILE) {
            weights[j] = exp(weights[j] - shift.xxyy);
            total += weights[j].even + weights[j].odd;
        }
        mix_rows(exchange, value_sums, weights, sloping, VALUE_WIDTH);
#endif
        start += TILE;
    } while (start < end);

#if !GRADIENT
    total += from_neighbour(scratch, total, 1);
    total += from_neighbour(scratch, total, 2);
    const float2 shift = SHIFT(largest), inverse = INVERSE(total);
    write_rows(ARGS, result, value_sums, inverse, head, own, VALUE_WIDTH);
#if KEEPS_STATISTICS
    if (LANE_COLUMN == 0 && own < QUERIES)
        vstore2((float2)(shift.x, inverse.x), ROW_INDEX(head, own, QUERIES), statistics);
    if (LANE_COLUMN == 0 && own + 8 < QUERIES)
        vstore2((float2)(shift.y, inverse.y), ROW_INDEX(head, own + 8, QUERIES), statistics);
#endif
#elif !OWNS_KEYS
    write_rows(ARGS, result, key_sums, scale, head, own, KEY_WIDTH);
#else
#if KEEPS_DK
    write_rows(ARGS, dk, key_sums, scale, head, own, KEY_WIDTH);
#endif
#if KEEPS_DV
    write_rows(ARGS, dv, value_sums, 1.0f, head, own, VALUE_WIDTH);
#endif
#endif
}
