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

/* A work-item's share of `count` rows passes through its registers, so that all its loads are under way at
 * once.
 */
#define TURNS(width, count) CEIL_DIV((count)*BLOCKS(width) * 8, GROUP_SIZE * LOAD_WIDTH)
#define EACH_PIECE(width, count)                                                                             \
    UNROLL for (int turn = 0; turn < TURNS(width, count);                                                    \
                turn++) for (int at = (turn * GROUP_SIZE + (int)get_local_id(0)) * LOAD_WIDTH,               \
                             row = at / (BLOCKS(width) * 8), column = at % (BLOCKS(width) * 8),              \
                             once = row < (count);                                                           \
                             once; once = 0)

/* Takes the rows from `first` on, with zeros from row `limit` on and after the width. */
#define FETCH(pieces, rows, width, first, count, limit)                                                      \
    EACH_PIECE(width, count) {                                                                               \
        pieces[turn].all = 0;                                                                                \
        if ((first) + row < (limit) && column < (width))                                                     \
            pieces[turn].all = PIECE_OF(rows, head, (first) + row, column);                                  \
    }
#define PUT(to, pieces, width, count)                                                                        \
    EACH_PIECE(width, count) {                                                                               \
        piece values = pieces[turn];                                                                         \
        UNROLL for (int j = 0; j < LOAD_WIDTH; j++) values.each[j] = operand(values.each[j]);                \
        *(__local VECTOR(float, LOAD_WIDTH) *)((to) + row * PITCH(width) + column) = values.all;             \
    }
#define STAGE(to, rows, width, first, count, limit)                                                          \
    {                                                                                                        \
        piece staged[TURNS(width, count)];                                                                   \
        FETCH(staged, rows, width, first, count, limit);                                                     \
        PUT(to, staged, width, count);                                                                       \
    }

/* NVIDIA's quick exponential errs far less than TF32 does. Its products have no barriers, so there a warp
 * whose rows all lie past the end can skip them. */
#if TENSOR_CORES && NVIDIA_SM >= 80
#define EXP native_exp
#define HAS_ROWS (own_start + WARP_ROW < OWN_COUNT)
#else
#define EXP exp
#define HAS_ROWS true
#endif

#if TENSOR_CORES
INLINE float4 rounded(float4 x) {
    return (float4)(operand(x.x), operand(x.y), operand(x.z), operand(x.w));
}

#define OWN_VALUE(rows, width, row, column)                                                                  \
    ((row) < OWN_COUNT && (column) < (width)                                                                 \
         ? ROWS_OF(rows, head)[(row)*PASTE(rows, _position) + (column)*PASTE(rows, _column)]                 \
         : 0.0f)
#define LOAD_OWN(name, rows, width)                                                                          \
    EACH_BLOCK(b, width) {                                                                                   \
        const int column = 8 * b + LANE % 4;                                                                 \
        name[b] = rounded(                                                                                   \
            (float4)(OWN_VALUE(rows, width, own, column), OWN_VALUE(rows, width, own, column + 4),           \
                     OWN_VALUE(rows, width, own + 8, column), OWN_VALUE(rows, width, own + 8, column + 4))); \
    }
#define OWN_ROWS(name, width) float4 name[BLOCKS(width)]
#else
#define LOAD_OWN(name, rows, width) STAGE(name, rows, width, own_start, GROUP_ROWS, OWN_COUNT)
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
#define BY_QUERY(a, b) (OWNS_KEYS ? (float4)(a, b, a, b) : (float4)(a, a, b, b))
#endif

KERNEL {
    BIND_ARGS;
    LOCAL_FLOATS(scoring, TILE * PITCH(KEY_WIDTH));
    LOCAL_FLOATS(sloping, TILE * PITCH(VALUE_WIDTH));
    LOCAL_FLOATS(exchange, EXCHANGE_FLOATS);
    OWN_ROWS(own_scoring, KEY_WIDTH);
    const idx spans = CEIL_DIV(OWN_COUNT, GROUP_ROWS), head = (idx)GROUP_ID / spans;
    const idx own_start = (idx)GROUP_ID % spans * GROUP_ROWS, own = own_start + WARP_ROW + LANE_ROW;
    LOAD_OWN(own_scoring, OWN_SCORING, KEY_WIDTH);
    float4 value_sums[BLOCKS(VALUE_WIDTH)], weights[BLOCKS(TILE)];
    EACH_BLOCK(j, VALUE_WIDTH) value_sums[j] = 0;
#if GRADIENT
    OWN_ROWS(own_sloping, VALUE_WIDTH);
    LOAD_OWN(own_sloping, OWN_SLOPING, VALUE_WIDTH);
    float4 key_sums[BLOCKS(KEY_WIDTH)], slopes[BLOCKS(TILE)];
    EACH_BLOCK(j, KEY_WIDTH) key_sums[j] = 0;
    float4 first = facts_of(ARGS, head, own), second = facts_of(ARGS, head, own + 8);
#else
    __local uint scratch[GROUP_SIZE];
    float2 largest = -INFINITY, total = 0;
#endif

    const idx end = CAUSAL && !OWNS_KEYS ? min(KEYS, own_start + GROUP_ROWS) : OTHER_COUNT;
    idx start = CAUSAL && OWNS_KEYS ? own_start : 0;
    piece next_scoring[TURNS(KEY_WIDTH, TILE)], next_sloping[TURNS(VALUE_WIDTH, TILE)];
    FETCH(next_scoring, OTHER_SCORING, KEY_WIDTH, start, TILE, OTHER_COUNT);
    FETCH(next_sloping, OTHER_SLOPING, VALUE_WIDTH, start, TILE, OTHER_COUNT);
#if OWNS_KEYS
    __local float4 facts[TILE];
    const int fact = (int)get_local_id(0) % TILE;
    float4 next_facts = facts_of(ARGS, head, start + fact);
#endif
    do {
        barrier(CLK_LOCAL_MEM_FENCE);
        PUT(scoring, next_scoring, KEY_WIDTH, TILE);
        PUT(sloping, next_sloping, VALUE_WIDTH, TILE);
#if OWNS_KEYS
        if (get_local_id(0) < TILE) facts[fact] = next_facts;
        next_facts = facts_of(ARGS, head, start + TILE + fact);
#endif
        /* The next tile is on its way while this one is multiplied. */
        FETCH(next_scoring, OTHER_SCORING, KEY_WIDTH, start + TILE, TILE, end);
        FETCH(next_sloping, OTHER_SLOPING, VALUE_WIDTH, start + TILE, TILE, end);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (!HAS_ROWS) continue;
        dot_rows(exchange, weights, own_scoring, scoring, KEY_WIDTH);
        EACH_BLOCK(j, TILE) weights[j] = scores_of(ARGS, weights[j], head, own, start + 8 * j + LANE_COLUMN);
#if GRADIENT
        dot_rows(exchange, slopes, own_sloping, sloping, VALUE_WIDTH);
        EACH_BLOCK(j, TILE) {
#if OWNS_KEYS
            first = facts[8 * j + LANE_COLUMN];
            second = facts[8 * j + LANE_COLUMN + 1];
#endif
            weights[j] = EXP(weights[j] - BY_QUERY(first.x, second.x)) * BY_QUERY(first.y, second.y);
            slopes[j] = weights[j] * (slopes[j] - BY_QUERY(first.z, second.z));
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
        const float2 shift = SHIFT(peak), shrink = EXP(largest - shift);
        largest = peak;
        total *= shrink;
        EACH_BLOCK(j, VALUE_WIDTH) value_sums[j] *= shrink.xxyy;
        EACH_BLOCK(j, TILE) {
            weights[j] = EXP(weights[j] - shift.xxyy);
            total += weights[j].even + weights[j].odd;
        }
        mix_rows(exchange, value_sums, weights, sloping, VALUE_WIDTH);
#endif
    } while ((start += TILE) < end);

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
