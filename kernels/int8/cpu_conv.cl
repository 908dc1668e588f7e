/* Integer convolution on a CPU. A worker copies the inputs of a block into its scratch memory, padding and
 * all, so that every tap of a tile lies at a fixed distance from the first. A tile's rows are neighbouring
 * pixels, and its vectors are filters. A tile or a run may reach past what was copied: those sums are
 * dropped, and those weights are zeros.
 *
 * TILE_ROWS   the pixels of a tile
 * PITCH       the codes from one copied row to the next, with room to spare
 * PLANES      whether x is three planes, as a picture is, and not channels-last
 * and all that int8/tasks.cl takes */
#include "int8/tasks.cl"

#if PAIRS
#define CODE ushort
#else
#define CODE uchar
#endif

#define EACH_ROW(i) UNROLL for (int i = 0; i < TILE_ROWS; i++)
#define EACH_VECTOR(j) UNROLL for (int j = 0; j < TILE_VECTORS; j++)
#define PANEL_VECTORS ((1 + STEPS) * TILE_VECTORS)

/* --- Copying the inputs ------------------------------------------------------------------------------- */

INLINE void put_sixteen(uchar16 codes, __global CODE *to) {
    STORE_GLOBAL(CODE, 16, CONVERT(CODE, 16, codes ^ (uchar16)CODE_FLIP), to);
}

/* May write up to 15 codes too many. */
INLINE void put_padding(PARAMS, __global CODE *to, idx count) {
    NO_UNROLL for (idx i = 0; i < count; i += 16) put_sixteen((uchar16)ZERO, to + i);
}

#if PLANES
/* May write 4 codes too many. */
INLINE void copy_pixels(PARAMS, idx image, idx y, idx first, idx count, __global CODE *to) {
    const idx plane = IN_H * IN_W;
    const __global uchar *from = x + image * 3 * plane + y * IN_W + first;
    idx i = 0;
    NO_UNROLL for (; i + 16 <= count; i += 16) {
        uint16 pixels = 0;
        UNROLL for (int c = 0; c < 3; c++) pixels |=
            convert_uint16(LOAD_GLOBAL(uchar, 16, from + c * plane + i)) << 8 * c;
        const uint4 quarters[] = {pixels.lo.lo, pixels.lo.hi, pixels.hi.lo, pixels.hi.hi};
        UNROLL for (int j = 0; j < 4; j++)
            put_sixteen(as_uchar16(quarters[j]).s01245689acdeffff, to + 3 * i + 12 * j);
    }
    NO_UNROLL for (; i < count; i++) {
        UNROLL for (int c = 0; c < 3; c++) to[3 * i + c] = from[c * plane + i] ^ CODE_FLIP;
    }
}
#else
INLINE void copy_pixels(PARAMS, idx image, idx y, idx first, idx count, __global CODE *to) {
    const __global uchar *from = x + ((image * IN_H + y) * IN_W + first) * CHANNELS;
    const idx codes = count * CHANNELS;
    idx i = 0;
#if !PAIRS && (defined(__x86_64__) || defined(__aarch64__))
    NO_UNROLL for (; i + 64 <= codes; i += 64)
        STORE_GLOBAL(uint, 16, LOAD_GLOBAL(uint, 16, from + i) ^ CODE_FLIP * 0x01010101u, to + i);
#endif
    NO_UNROLL for (; i + 16 <= codes; i += 16) put_sixteen(LOAD_GLOBAL(uchar, 16, from + i), to + i);
    NO_UNROLL for (; i < codes; i++) to[i] = from[i] ^ CODE_FLIP;
}
#endif

INLINE void copy_block(PARAMS, const task *t, __global CODE *to) {
    const idx left = t->left * STRIDE_W - PAD_W, width = REACH(W, t->width);
    NO_UNROLL for (idx row = 0; row < REACH(H, t->height); row++, to += PITCH) {
        if (row % STRIDE_H >= REACH(H, 1)) continue; /* the stride steps over it */
        const idx y = t->top * STRIDE_H - PAD_H + row;
        const idx begin = y < 0 || y >= IN_H ? width : clamp(-left, (idx)0, width);
        const idx end = clamp(IN_W - left, begin, width);
        put_padding(ARGS, to, begin * CHANNELS);
        copy_pixels(ARGS, t->image, y, left + begin, end - begin, to + begin * CHANNELS);
        put_padding(ARGS, to + end * CHANNELS, (width - end) * CHANNELS);
    }
}

/* --- Multiplying -------------------------------------------------------------------------------------- */

/* The weights of the panel after this one, which arrive in small pieces while this one is multiplied. */
typedef struct {
    const __global uchar *next;
    idx piece;
} lookahead;

INLINE words broadcast_word(const __global CODE *codes) {
#if defined(__x86_64__) || defined(__aarch64__)
    return (words)LOAD_GLOBAL(int, 1, codes);
#else
    return (words)as_int(vload4(0, codes));
#endif
}

INLINE void multiply_tile(PARAMS, const __global CODE *codes, const __global words *panel, lookahead *ahead,
                          words *results) {
    words sums[TILE_ROWS][TILE_VECTORS];
    EACH_ROW(i) {
        EACH_VECTOR(j) sums[i][j] = panel[j];
    }
    NO_UNROLL for (idx run = 0; run < KERNEL_H * ROW_RUNS; run++) {
        const __global CODE *next =
            codes + run / ROW_RUNS * DILATION_H * PITCH + run % ROW_RUNS * DILATION_W * CHANNELS;
        NO_UNROLL for (idx step = 0; step < RUN_STEPS; step++, next += 4) {
            panel += TILE_VECTORS;
            PREFETCH(ahead->next);
            ahead->next += ahead->piece;
            UNROLL for (int part = 0; part < PARTS; part++) {
                words right[TILE_VECTORS];
                EACH_VECTOR(j) right[j] = weights_part(panel[j], part);
                EACH_ROW(i) {
                    const words left = broadcast_word(next + i * STRIDE_W * CHANNELS + 2 * part);
                    EACH_VECTOR(j) sums[i][j] = add_dot(sums[i][j], left, right[j]);
                }
            }
        }
    }
    EACH_ROW(i) {
        EACH_VECTOR(j) results[i * TILE_VECTORS + j] = sums[i][j];
    }
}

INLINE void multiply_panel(PARAMS, const task *t, idx panel, const __global CODE *block) {
    const __global words *own = (const __global words *)weights + panel * PANEL_VECTORS;
    const idx group = GROUPS == 1 ? 0 : panel / PANELS, first_slot = (panel - group * PANELS) * TILE_VECTORS;
    const idx tiles = t->height * CEIL_DIV(t->width, TILE_ROWS);
    lookahead ahead = {(const __global uchar *)(own + PANEL_VECTORS),
                       min(CEIL_DIV(4 * PANEL, tiles), (idx)64)};
    NO_UNROLL for (idx row = 0; row < t->height; row++) {
        const idx first_pixel = (t->image * OUT_H + t->top + row) * OUT_W + t->left;
        NO_UNROLL for (idx column = 0; column < t->width; column += TILE_ROWS) {
            words results[TILE_ROWS * TILE_VECTORS];
            multiply_tile(ARGS,
                          block + row * STRIDE_H * PITCH + column * STRIDE_W * CHANNELS + group * INPUTS, own,
                          &ahead, results);
            const idx rows = min(t->width - column, (idx)TILE_ROWS);
            NO_UNROLL for (idx i = 0; i < rows; i++) {
                EACH_VECTOR(j) {
                    if (j == 0 || OUTPUTS % PANEL == 0 || (first_slot + j) * WIDTH < OUTPUTS)
                        epilogue(ARGS, first_pixel + column + i,
                                 group * OUTPUTS + FIRST_FILTER(first_slot + j),
                                 results[i * TILE_VECTORS + j]);
                }
            }
        }
    }
}

KERNEL {
    BIND_ARGS;
    __global CODE *block = (__global CODE *)OWN_BYTES;
    task t;
    for (idx turn = 0, copied = -1; next_task(ARGS, &turn, &t); copied = t.block) {
        if (t.block != copied) copy_block(ARGS, &t, block);
        NO_UNROLL for (idx panel = t.first_panel; panel < t.end_panel; panel++)
            multiply_panel(ARGS, &t, panel, block);
    }
}
