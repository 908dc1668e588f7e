/* The tiles of attention.cl for operands in fp32, which are multiplied as they are or in TF32. The next tile
 * waits in registers. */
#include "gpu/warp_product.cl"

/* The rows that are multiplied at once in a tile that passes the end or the diagonal. */
#define EDGE_ROWS TILE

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

#define DECLARE_TILES                                                                                        \
    LOCAL_FLOATS(scoring, TILE *PITCH(KEY_WIDTH));                                                           \
    LOCAL_FLOATS(sloping, TILE *PITCH(VALUE_WIDTH));                                                         \
    LOCAL_FLOATS(exchange, EXCHANGE_FLOATS);                                                                 \
    piece next_scoring[TURNS(KEY_WIDTH, TILE)], next_sloping[TURNS(VALUE_WIDTH, TILE)]

#define FETCH_TILES(first, is_first)                                                                         \
    FETCH(next_scoring, OTHER_SCORING, KEY_WIDTH, first, TILE, end);                                         \
    FETCH(next_sloping, OTHER_SLOPING, VALUE_WIDTH, first, TILE, end)

#define TURN_TILES(next)                                                                                     \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                            \
    PUT(scoring, next_scoring, KEY_WIDTH, TILE);                                                             \
    PUT(sloping, next_sloping, VALUE_WIDTH, TILE);                                                           \
    FETCH_TILES(next, false);                                                                                \
    barrier(CLK_LOCAL_MEM_FENCE)

#define DOT_ROWS(products, own, tile, side, first, rows) dot_rows(exchange, products, own, tile, side##_WIDTH)
#define MIX_ROWS(sums, factors, tile, side, first, rows) mix_rows(exchange, sums, factors, tile, side##_WIDTH)
#define AWAIT_SUMS(sums, columns)
#define SKIPS_WARPS (TENSOR_CORES && NVIDIA_SM >= 80)

INLINE float2 load_pair(__global const float *from, idx step, bool has_second) {
    return (float2)(from[0], has_second ? from[step] : 0.0f);
}

INLINE void store_pair(__global float *to, float2 pair, bool has_second, bool is_aligned) {
    if (is_aligned) {
        *(__global float2 *)to = pair;
        return;
    }
    to[0] = pair.x;
    if (has_second) to[1] = pair.y;
}
