/* Attention and its gradient in the manner of FlashAttention. A work-group owns some rows of one head, 16 for
 * each warp, and the other side passes through local memory a TILE at a time. The gradient is two launches,
 * so that no sum needs an atomic: one owns queries and gives dq, and the other owns keys and gives dk and dv.
 *
 * OWNS_KEYS   whether this is that last launch
 * NARROW      whether the operands have 16 bits
 * and all that ops/attention.cl and the file for its tiles take */
#include "codegen/elementwise.cl"
#include "codegen/subgroup.cl"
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

#if NARROW
#include "gpu/attention_narrow.cl"
#else
#include "gpu/attention_wide.cl"
#endif

/* NVIDIA's quick exponential errs far less than its tensor cores do. */
#if TENSOR_CORES && NVIDIA_SM >= 80
#define EXP_OF_PAIR(x) FLOAT_quick_exp(float, 2, x)
#else
#define EXP_OF_PAIR exp
#endif

INLINE float4 exp_of_block(float4 x) {
    return (float4)(EXP_OF_PAIR(x.lo), EXP_OF_PAIR(x.hi));
}

/* Only at an edge can a pair of rows be out of range, or hidden. Own rows past the end are never stored. */
INLINE float score_of(PARAMS, float product, idx head, idx own, idx other, bool at_edge) {
    own = min(own, OWN_COUNT - 1);
    const idx query = OWNS_KEYS ? other : own, key = OWNS_KEYS ? own : other;
    if (at_edge && (other >= OTHER_COUNT || (CAUSAL && key > query))) return -INFINITY;
#if HAS_MASK
    return product * scale + MASK_OF(head)[query * MASK_QUERY + key * MASK_KEY];
#else
    return product * scale;
#endif
}

/* For a block whose first element in this lane is at (own, other). */
INLINE float4 scores_of(PARAMS, float4 products, idx head, idx own, idx other, bool at_edge) {
    return (float4)(score_of(ARGS, products.x, head, own, other, at_edge),
                    score_of(ARGS, products.y, head, own, other + 1, at_edge),
                    score_of(ARGS, products.z, head, own + 8, other, at_edge),
                    score_of(ARGS, products.w, head, own + 8, other + 1, at_edge));
}

INLINE void write_rows(PARAMS, __global result_type *to, const float4 *sums, float2 factors, idx head,
                       idx own, int width) {
    __global result_type *upper = to + RESULT_ROW(head, own, OWN_COUNT) * width,
                         *lower = to + RESULT_ROW(head, own + 8, OWN_COUNT) * width;
    EACH_BLOCK(j, width) {
        const int column = 8 * j + LANE_COLUMN;
        if (width % 8 != 0 && column >= width) continue;
        if (own < OWN_COUNT)
            store_pair(upper + column, sums[j].lo * factors.x, column + 1 < width, width % 2 == 0);
        if (own + 8 < OWN_COUNT)
            store_pair(lower + column, sums[j].hi * factors.y, column + 1 < width, width % 2 == 0);
    }
}

/* The same two rows' values in another of the four lanes that share them. */
INLINE float2 from_neighbour(__local uint *scratch, float2 values, int distance) {
    const uint upper = subgroup_shuffle(scratch, as_uint(values.x), SUBGROUP_LANE ^ distance);
    return as_float2((uint2)(upper, subgroup_shuffle(scratch, as_uint(values.y), SUBGROUP_LANE ^ distance)));
}

INLINE float2 sum_over_neighbours(__local uint *scratch, float2 values) {
    values += from_neighbour(scratch, values, 1);
    return values + from_neighbour(scratch, values, 2);
}

#if GRADIENT
/* A query's shift, inverse and offset; past the last they give a weight of zero. */
INLINE float4 facts_of(PARAMS, idx head, idx query) {
    const idx row = ROW_INDEX(head, query, QUERIES);
    if (query >= QUERIES) return 0;
    return (float4)(statistics[2 * row], statistics[2 * row + 1], OWNS_KEYS ? offsets[row] : 0, 0);
}

/* This lane's share of a query's offset. */
INLINE float offset_terms(PARAMS, idx head, idx query) {
    query = min(query, QUERIES - 1);
    float sum = 0;
    EACH_BLOCK(j, VALUE_WIDTH) {
        const int column = 8 * j + LANE_COLUMN;
        if (VALUE_WIDTH % 8 != 0 && column >= VALUE_WIDTH) continue;
        const idx step = LOAD_WIDTH > 1 ? 1 : dy_column;
        const float2 slopes = load_pair(ROWS_OF(dy, head) + (query * dy_position + column * step), step,
                                        column + 1 < VALUE_WIDTH);
        const float2 values = load_pair(y + ROW_INDEX(head, query, QUERIES) * VALUE_WIDTH + column, 1,
                                        column + 1 < VALUE_WIDTH);
        sum = fma(slopes.y, values.y, fma(slopes.x, values.x, sum));
    }
    return sum;
}

#define BY_QUERY(a, b) (OWNS_KEYS ? (float4)(a, b, a, b) : (float4)(a, a, b, b))

/* Takes `rows` rows of the tile, from `first` on. */
#define VISIT(first, rows, at_edge)                                                                          \
    {                                                                                                        \
        float4 weights[BLOCKS(rows)], slopes[BLOCKS(rows)];                                                  \
        DOT_ROWS(weights, own_scoring, scoring, KEY, first, rows);                                           \
        DOT_ROWS(slopes, own_sloping, sloping, VALUE, first, rows);                                          \
        AWAIT_SUMS(weights, rows);                                                                           \
        AWAIT_SUMS(slopes, rows);                                                                            \
        EACH_BLOCK(j, rows) {                                                                                \
            const int other = first + 8 * j + LANE_COLUMN;                                                   \
            const float4 one = OWNS_KEYS ? facts[other] : upper_facts,                                       \
                         two = OWNS_KEYS ? facts[other + 1] : lower_facts;                                   \
            const float4 scores = scores_of(ARGS, weights[j], head, own, start + other, at_edge);            \
            weights[j] = exp_of_block(scores - BY_QUERY(one.x, two.x)) * BY_QUERY(one.y, two.y);             \
            slopes[j] = weights[j] * (slopes[j] - BY_QUERY(one.z, two.z));                                   \
        }                                                                                                    \
        MIX_ROWS(key_sums, slopes, scoring, KEY, first, rows);                                               \
        if (OWNS_KEYS) {                                                                                     \
            MIX_ROWS(value_sums, weights, sloping, VALUE, first, rows);                                      \
            AWAIT_SUMS(value_sums, VALUE_COLUMNS);                                                           \
        }                                                                                                    \
        AWAIT_SUMS(key_sums, KEY_COLUMNS);                                                                   \
    }
#else
/* When a row's largest score rises, what was summed so far shrinks. */
#define VISIT(first, rows, at_edge)                                                                          \
    {                                                                                                        \
        float4 weights[BLOCKS(rows)];                                                                        \
        DOT_ROWS(weights, own_scoring, scoring, KEY, first, rows);                                           \
        AWAIT_SUMS(weights, rows);                                                                           \
        float2 peak = largest;                                                                               \
        EACH_BLOCK(j, rows) {                                                                                \
            weights[j] =                                                                                     \
                scores_of(ARGS, weights[j], head, own, start + first + 8 * j + LANE_COLUMN, at_edge);        \
            peak = fmax(peak, fmax(weights[j].even, weights[j].odd));                                        \
        }                                                                                                    \
        peak = fmax(peak, from_neighbour(scratch, peak, 1));                                                 \
        peak = fmax(peak, from_neighbour(scratch, peak, 2));                                                 \
        const float2 shift = SHIFT(peak), shrink = EXP_OF_PAIR(largest - shift);                             \
        largest = peak;                                                                                      \
        total *= shrink;                                                                                     \
        EACH_BLOCK(j, VALUE_COLUMNS) value_sums[j] *= shrink.xxyy;                                           \
        EACH_BLOCK(j, rows) {                                                                                \
            weights[j] = exp_of_block(weights[j] - shift.xxyy);                                              \
            total += weights[j].even + weights[j].odd;                                                       \
        }                                                                                                    \
        MIX_ROWS(value_sums, weights, sloping, VALUE, first, rows);                                          \
        AWAIT_SUMS(value_sums, VALUE_COLUMNS);                                                               \
    }
#endif

KERNEL {
    BIND_ARGS;
    __local uint scratch[GROUP_SIZE];
    const idx spans = CEIL_DIV(OWN_COUNT, GROUP_ROWS), head = (idx)GROUP_ID / spans;
    const idx own_start = (idx)GROUP_ID % spans * GROUP_ROWS, own = own_start + WARP_ROW + LANE_ROW;
    const idx end = CAUSAL && !OWNS_KEYS ? min(KEYS, own_start + GROUP_ROWS) : OTHER_COUNT;
    idx start = CAUSAL && OWNS_KEYS ? own_start : 0;
    DECLARE_TILES;
    FETCH_TILES(start, true);

    OWN_ROWS(own_scoring, KEY_WIDTH);
    LOAD_OWN(own_scoring, OWN_SCORING, KEY_WIDTH);
    float4 value_sums[BLOCKS(VALUE_COLUMNS)];
    EACH_BLOCK(j, VALUE_COLUMNS) value_sums[j] = 0;
#if GRADIENT
    OWN_ROWS(own_sloping, VALUE_WIDTH);
    LOAD_OWN(own_sloping, OWN_SLOPING, VALUE_WIDTH);
    float4 key_sums[BLOCKS(KEY_COLUMNS)], upper_facts = 0, lower_facts = 0;
    EACH_BLOCK(j, KEY_COLUMNS) key_sums[j] = 0;
    /* Those of this tile's queries, and of the next's. */
    __local float4 both_facts[OWNS_KEYS ? 2 * TILE : 1];
    __local float4 *facts = both_facts;
#if OWNS_KEYS
    const int fact = (int)get_local_id(0) % TILE;
    float4 next_facts = facts_of(ARGS, head, start + fact);
#else
    upper_facts = facts_of(ARGS, head, own);
    lower_facts = facts_of(ARGS, head, own + 8);
    const float2 own_offsets = sum_over_neighbours(
        scratch, (float2)(offset_terms(ARGS, head, own), offset_terms(ARGS, head, own + 8)));
    upper_facts.z = own_offsets.x;
    lower_facts.z = own_offsets.y;
    if (LANE_COLUMN == 0 && own < QUERIES) offsets[ROW_INDEX(head, own, QUERIES)] = own_offsets.x;
    if (LANE_COLUMN == 0 && own + 8 < QUERIES) offsets[ROW_INDEX(head, own + 8, QUERIES)] = own_offsets.y;
#endif
#else
    float2 largest = -INFINITY, total = 0;
#endif

    do {
#if OWNS_KEYS
        facts = both_facts + (facts == both_facts ? TILE : 0);
        if (get_local_id(0) < TILE) facts[fact] = next_facts;
        next_facts = facts_of(ARGS, head, start + TILE + fact);
#endif
        TURN_TILES(start + TILE);
        /* Where products have no barriers, a warp whose rows all lie past the end can skip them. */
        if (SKIPS_WARPS && own_start + WARP_ROW >= OWN_COUNT) continue;
#if NVIDIA_SM >= 80
        const bool is_hidden =
            CAUSAL && (OWNS_KEYS ? start < own_start + GROUP_ROWS - 1 : start + TILE - 1 > own_start);
        if (start + TILE <= end && !is_hidden) {
            VISIT(0, TILE, false);
            continue;
        }
#endif
        int first = 0;
        _Pragma("nounroll") do VISIT(first, EDGE_ROWS,
                                     true) while ((first += EDGE_ROWS) < TILE && start + first < end);
    } while ((start += TILE) < end);

#if !GRADIENT
    total = sum_over_neighbours(scratch, total);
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
    write_rows(ARGS, DK, key_sums, scale, head, own, KEY_WIDTH);
#endif
#if KEEPS_DV
    write_rows(ARGS, DV, value_sums, 1.0f, head, own, VALUE_WIDTH);
#endif
#endif
}
