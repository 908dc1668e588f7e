/* The tiles of attention.cl for operands of 16 bits, on tensor cores. Two tiles of each operand lie in local
 * memory: one is multiplied while the next arrives. They are kept in core matrices of 8 rows by 16 bytes,
 * which both mma.sync and wgmma can read along either axis.
 *
 * KEY_COLUMNS, VALUE_COLUMNS   the widths, rounded up to 16
 * WRAPS_PTX                    defined if products use wgmma */
#include "gpu/copies.cl"
#include "gpu/mma.cl"
#include "gpu/warp_rows.cl"

/* The rows that are multiplied at once in a tile that passes the end or the diagonal. */
#define EDGE_ROWS 16

/* The spare line spreads the pieces of a row over the banks. */
#define CORE_BYTES 144
#define ROW_OF_CORES(columns) ((columns) / 8 * CORE_BYTES)
#define TILE_BYTES(columns) (TILE / 8 * ROW_OF_CORES(columns))
#define STAGE_BYTES (TILE_BYTES(KEY_COLUMNS) + TILE_BYTES(VALUE_COLUMNS))

INLINE uint tile_offset(uint row, uint column, int columns) {
    return row / 8 * ROW_OF_CORES(columns) + column / 8 * CORE_BYTES + row % 8 * 16 + column % 8 * 2;
}

/* Takes `count` rows, with zeros after them and after the width. */
INLINE void copy_tile(__local uchar *tile, __global const ushort *rows, idx row_step, idx column_step,
                      idx count, int width, int columns) {
    const uint pieces = columns / LOAD_WIDTH, item = get_local_id(0);
    EACH_BLOCK(turn, CEIL_DIV(TILE * pieces, GROUP_SIZE) * 8) {
        const bool is_even = GROUP_SIZE % pieces == 0;
        const uint at = turn * GROUP_SIZE + item, column = (is_even ? item : at) % pieces * LOAD_WIDTH;
        const int row = is_even ? item / pieces + turn * (GROUP_SIZE / pieces) : at / pieces;
        if (TILE * pieces % GROUP_SIZE == 0 || row < TILE)
            start_copy(tile + tile_offset(row, column, columns),
                       (__global const uchar *)(rows + (row * row_step +
                                                        (idx)column * (LOAD_WIDTH > 1 ? 1 : column_step))),
                       2 * LOAD_WIDTH, row < count && (width == columns || column < width), false);
    }
}

#define COPY_TILE(to, x, side, first)                                                                        \
    copy_tile(to, ROWS_OF(x, head) + (first)*PASTE(x, _position), PASTE(x, _position), PASTE(x, _column),    \
              end - (first), side##_WIDTH, side##_COLUMNS)

#define DECLARE_TILES                                                                                        \
    __local uint4 stages[2 * STAGE_BYTES / 16];                                                              \
    __local uint exchange[NVIDIA_SM >= 80 ? 1 : 6 * GROUP_SIZE];                                             \
    __local uchar *scoring, *sloping;                                                                        \
    uint vacant = 0

/* The first tile is multiplied even if it has no rows. */
#define FETCH_TILES(first, is_first)                                                                         \
    if (is_first || (first) < end) {                                                                         \
        COPY_TILE((__local uchar *)stages + vacant, OTHER_SCORING, KEY, first);                              \
        COPY_TILE((__local uchar *)stages + vacant + TILE_BYTES(KEY_COLUMNS), OTHER_SLOPING, VALUE, first);  \
    }                                                                                                        \
    END_BATCH_OF_COPIES()

#define TURN_TILES(next)                                                                                     \
    AWAIT_COPIES(0);                                                                                         \
    SHOW_TILES();                                                                                            \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                            \
    scoring = (__local uchar *)stages + vacant;                                                              \
    sloping = scoring + TILE_BYTES(KEY_COLUMNS);                                                             \
    vacant = STAGE_BYTES - vacant;                                                                           \
    FETCH_TILES(next, false)

INLINE uint load_word(__global const ushort *from, idx step, bool has_second) {
    if (LOAD_WIDTH > 1) return *(__global const uint *)from;
    return from[0] | (has_second ? (uint)from[step] << 16 : 0);
}

INLINE float2 load_pair(__global const ushort *from, idx step, bool has_second) {
    return widen_pair(load_word(from, step, has_second));
}

INLINE void store_pair(__global ushort *to, float2 pair, bool has_second, bool is_aligned) {
    const uint word = round_pair(pair);
    if (is_aligned) {
        *(__global uint *)to = word;
        return;
    }
    to[0] = as_ushort2(word).x;
    if (has_second) to[1] = as_ushort2(word).y;
}

/* The warp's own rows stay in registers, as the left operands of products of depth 16. */
#define OWN_ROWS(name, width) uint4 name[CEIL_DIV(width, 16)]
#define OWN_WORD(x, width, row, column)                                                                      \
    ((row) < OWN_COUNT && (column) < (width)                                                                 \
         ? load_word(ROWS_OF(x, head) +                                                                      \
                         ((row)*PASTE(x, _position) + (column) * (LOAD_WIDTH > 1 ? 1 : PASTE(x, _column))),  \
                     PASTE(x, _column), (column) + 1 < (width))                                              \
         : 0)
#define LOAD_OWN(name, x, width)                                                                             \
    EACH_BLOCK(b, CEIL_DIV(width, 2)) {                                                                      \
        const int column = 16 * b + LANE_COLUMN;                                                             \
        name[b] = (uint4)(OWN_WORD(x, width, own, column), OWN_WORD(x, width, own + 8, column),              \
                          OWN_WORD(x, width, own, column + 8), OWN_WORD(x, width, own + 8, column + 8));     \
    }

INLINE uint4 as_left_operand(const float4 *blocks) {
    return (uint4)(round_pair(blocks[0].lo), round_pair(blocks[0].hi), round_pair(blocks[1].lo),
                   round_pair(blocks[1].hi));
}

/* DOT_ROWS(): products = the own rows times the transpose of the tile's `rows` rows from `first` on.
 * MIX_ROWS(): sums += the factors times those rows.
 * Either may still be under way until AWAIT_SUMS(). */
#ifdef WRAPS_PTX
#include "gpu/wgmma.cl"

#define SKIPS_WARPS 0
#define SHOW_TILES PUBLISH_STORES
#define PIN_ALL(sums, columns) UNROLL for (int i = 0; i < (columns) / 2; i++) PIN(((float *)(sums))[i])

#define DOT_ROWS(products, own, tile, side, first, rows)                                                     \
    EACH_BLOCK(j, rows) products[j] = 0;                                                                     \
    PIN_ALL(products, rows);                                                                                 \
    BEGIN_BATCH_OF_PRODUCTS();                                                                               \
    EACH_BLOCK(b, side##_COLUMNS / 2) {                                                                      \
        const ulong cores = describe_cores(tile + tile_offset(first, 16 * b, side##_COLUMNS), CORE_BYTES,    \
                                           ROW_OF_CORES(side##_COLUMNS));                                    \
        START_PRODUCT(rows, 0, own[b], cores, (float *)products);                                            \
    }                                                                                                        \
    END_BATCH_OF_PRODUCTS()

#define MIX_ROWS(sums, factors, tile, side, first, rows)                                                     \
    {                                                                                                        \
        uint left[(rows) / 4];                                                                               \
        EACH_BLOCK(b, (rows) / 2) vstore4(as_left_operand(factors + 2 * b), b, left);                        \
        UNROLL for (int i = 0; i < (rows) / 4; i++) asm volatile("" : "+r"(left[i])::"memory");              \
        PIN_ALL(sums, side##_COLUMNS);                                                                       \
        BEGIN_BATCH_OF_PRODUCTS();                                                                           \
        EACH_BLOCK(b, (rows) / 2) {                                                                          \
            const ulong cores = describe_cores(tile + tile_offset(first + 16 * b, 0, side##_COLUMNS),        \
                                               ROW_OF_CORES(side##_COLUMNS), CORE_BYTES);                    \
            const uint4 block = (uint4)(left[4 * b], left[4 * b + 1], left[4 * b + 2], left[4 * b + 3]);     \
            START_PRODUCT(side##_COLUMNS, 1, block, cores, (float *)sums);                                   \
        }                                                                                                    \
        END_BATCH_OF_PRODUCTS();                                                                             \
    }

#define AWAIT_SUMS(sums, columns)                                                                            \
    AWAIT_PRODUCTS(0);                                                                                       \
    PIN_ALL(sums, columns)

#else

#define SKIPS_WARPS (NVIDIA_SM >= 80)
#define SHOW_TILES()
#define AWAIT_SUMS(sums, columns)

/* The right operand from 16 rows and 16 columns: `lo` for the first 8 columns of the product, `hi` for the
 * rest. Its depth runs along the tile's rows if `transposes`. */
INLINE uint4 right_operand(__local const uchar *corner, int columns, bool transposes) {
#define CORE_LINE(core, line)                                                                                \
    (corner + tile_offset((transposes ? (core) % 2 : (core) / 2) * 8 + (line),                               \
                          (transposes ? (core) / 2 : (core) % 2) * 8, columns))
#if NVIDIA_SM >= 80
    return load_cores(CORE_LINE(LANE / 8, LANE % 8), transposes);
#else
#define CORE_ELEMENT(core, row, column)                                                                      \
    ((__local const ushort *)CORE_LINE(core, transposes ? column : row))[transposes ? row : column]
#define CORE_WORD(core)                                                                                      \
    upsample(CORE_ELEMENT(core, LANE_ROW, LANE_COLUMN + 1), CORE_ELEMENT(core, LANE_ROW, LANE_COLUMN))
    return (uint4)(CORE_WORD(0), CORE_WORD(1), CORE_WORD(2), CORE_WORD(3));
#endif
}

/* Adds a product of 16 x 8. The twin passes the lanes' registers through local memory. */
INLINE float4 add_product(volatile __local uint *exchange, uint4 a, uint2 b, float4 sum) {
#if NVIDIA_SM >= 80
    return multiply_half(a, b, sum);
#else
    volatile __local uint *own = exchange + 6 * get_local_id(0), *warp = own - 6 * LANE;
    own[0] = a.x, own[1] = a.y, own[2] = a.z, own[3] = a.w, own[4] = b.x, own[5] = b.y;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < 8; k++) {
        volatile __local uint *left = warp + 6 * (LANE_ROW * 4 + k % 4) + k / 4 * 2,
                              *right = warp + 6 * (LANE_COLUMN * 4 + k % 4) + 4 + k / 4;
        const float2 upper = widen_pair(left[0]), lower = widen_pair(left[1]), even = widen_pair(right[0]),
                     odd = widen_pair(right[24]);
        const float8 terms = (float8)(upper, upper, lower, lower) * (float8)(even, odd, even, odd);
        sum += terms.even + terms.odd;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return sum;
#endif
}

INLINE void add_products(__local uint *exchange, float4 *sums, uint4 left, uint4 right) {
    EACH_BLOCK(j, 16) sums[j] = add_product(exchange, left, j ? right.hi : right.lo, sums[j]);
}

#define DOT_ROWS(products, own, tile, side, first, rows)                                                     \
    EACH_BLOCK(j, rows) products[j] = 0;                                                                     \
    EACH_BLOCK(b, side##_COLUMNS / 2)                                                                        \
    EACH_BLOCK(j, (rows) / 2)                                                                                \
    add_products(                                                                                            \
        exchange, products + 2 * j, own[b],                                                                  \
        right_operand(tile + tile_offset(first + 16 * j, 16 * b, side##_COLUMNS), side##_COLUMNS, false))

#define MIX_ROWS(sums, factors, tile, side, first, rows)                                                     \
    EACH_BLOCK(b, (rows) / 2)                                                                                \
    EACH_BLOCK(j, side##_COLUMNS / 2)                                                                        \
    add_products(                                                                                            \
        exchange, sums + 2 * j, as_left_operand(factors + 2 * b),                                            \
        right_operand(tile + tile_offset(first + 16 * b, 16 * j, side##_COLUMNS), side##_COLUMNS, true))

#endif
