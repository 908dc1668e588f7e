/* Integer convolution on a CPU. A worker copies the inputs of a block into its scratch memory, padding and
 * all, so that every tap lies at a fixed distance from its window's first. A run may reach past what was
 * copied, where its weights are zeros. A block is whole rows or a part of one, so its pixels follow each
 * other. A tile's rows are pixels, and its vectors are filters.
 *
 * While some weights are multiplied, the next ones are fetched. A large panel is taken in passes, between
 * which the sums lie in scratch memory. The wait for the first weights is then short, and a pass stays in the
 * first-level cache, whose fill buffers the fetching needs.
 *
 * TILE_ROWS     the pixels of a tile
 * ONE_ROW       whether the image is a single row
 * PITCH         the codes from one copied row to the next, with room to spare
 * RUN_PASSES    the passes that a run is cut into, or 0 if one pass takes all runs
 * SUMS_OFFSET   the bytes of scratch memory before the sums
 * SHORT_RUNS    the steps of a run, if they are few enough to unroll; or 0
 * PLANES        whether x is three planes, as a picture is, and not channels-last
 * and all that int8/tasks.cl takes */
#include "int8/tasks.cl"

#if PAIRS
#define CODE ushort
#else
#define CODE uchar
#endif

#define EACH_ROW(i) UNROLL for (int i = 0; i < TILE_ROWS; i++)
#define EACH_VECTOR(j) UNROLL for (int j = 0; j < TILE_VECTORS; j++)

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

#define RUNS (KERNEL_H * ROW_RUNS)
#if RUN_PASSES
#define PASSES (RUNS * RUN_PASSES)
#define PASS_RUNS 1
#define PASS_STEPS (RUN_STEPS / RUN_PASSES) /* of each run */
#else
#define PASSES 1
#define PASS_RUNS RUNS
#define PASS_STEPS RUN_STEPS
#endif
#define TILE_SUMS (TILE_ROWS * TILE_VECTORS)

#if SHORT_RUNS
#define OVER_STEPS UNROLL
#else
#define OVER_STEPS NO_UNROLL
#endif

typedef struct {
    words sums[TILE_ROWS][TILE_VECTORS];
    const __global CODE *windows[TILE_ROWS];
    idx top, bottom; /* the input rows of the first and the last window's first tap */
} tile;

/* The weights of the next pass, which arrive in a small piece for each step of this one. */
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

/* Moves `row` and `column` on to the next tile. Pixels past the block's last read what lies there. */
INLINE void locate_tile(PARAMS, const task *t, const __global CODE *block, idx *row, idx *column, tile *own) {
    own->top = (t->top + *row) * STRIDE_H - PAD_H;
    EACH_ROW(i) {
        own->bottom = (t->top + *row) * STRIDE_H - PAD_H;
        own->windows[i] = block + *row * STRIDE_H * PITCH + *column * STRIDE_W * CHANNELS;
        const bool wraps = (++*column == t->width) & !ONE_ROW;
        *column = wraps ? 0 : *column;
        *row = wraps ? min(*row + 1, t->height - 1) : *row;
    }
}

INLINE void multiply_tile(PARAMS, tile *own, idx first_run, idx first_step, const __global words *steps,
                          lookahead *ahead) {
    NO_UNROLL for (idx run = first_run; run < first_run + PASS_RUNS; run++) {
        /* Most activations follow a ReLU, so that a row of padding adds nothing. */
        const idx down = run / ROW_RUNS * DILATION_H;
        if (PAD_H > 0 && !SHORT_RUNS && ZERO == CODE_FLIP &&
            (own->bottom + down < 0 || own->top + down >= IN_H)) {
            steps += RUN_STEPS * TILE_VECTORS;
            continue;
        }
        size_t at = down * PITCH + run % ROW_RUNS * DILATION_W * CHANNELS + 4 * first_step;
        OVER_STEPS for (idx step = 0; step < (SHORT_RUNS ? SHORT_RUNS : PASS_STEPS);
                        step++, at += 4, steps += TILE_VECTORS) {
            if (!SHORT_RUNS || step == 0) PREFETCH(ahead->next);
            ahead->next += ahead->piece;
            UNROLL for (int part = 0; part < PARTS; part++) {
                words right[TILE_VECTORS];
                EACH_VECTOR(j) right[j] = weights_part(steps[j], part);
                EACH_ROW(i) {
                    const words left = broadcast_word(own->windows[i] + at + 2 * part);
                    EACH_VECTOR(j) own->sums[i][j] = add_dot(own->sums[i][j], left, right[j]);
                }
            }
        }
    }
}

INLINE void finish_tile(PARAMS, idx pixel, idx rows, idx group, idx first_slot, const __global words *sums) {
    NO_UNROLL for (idx i = 0; i < rows; i++, sums += TILE_VECTORS) {
        EACH_VECTOR(j) {
            if (j == 0 || OUTPUTS % (TILE_VECTORS * SLOT) == 0 || (first_slot + j) * SLOT < OUTPUTS)
                epilogue(ARGS, pixel + i, group * OUTPUTS + FIRST_FILTER(first_slot + j),
                         *(const __global VECTOR(int, SLOT) *)(sums + j));
        }
    }
}

INLINE void multiply_panel(PARAMS, const task *t, idx panel, const __global CODE *block) {
    const __global words *start = (const __global words *)weights + panel * (1 + STEPS) * TILE_VECTORS;
    const idx group = GROUPS == 1 ? 0 : panel / PANELS, first_slot = (panel - group * PANELS) * TILE_VECTORS;
    const idx pixels = t->height * t->width, first_pixel = (t->image * OUT_H + t->top) * OUT_W + t->left;
    /* Enough to be done after three quarters of the tiles, but no more than a cache line. */
    const idx piece = min(CEIL_DIV(4 * PANEL, CEIL_DIV(3 * pixels, 4 * TILE_ROWS)), (idx)64);
    NO_UNROLL for (idx pass = 0; pass < PASSES; pass++) {
        const idx run = pass * PASS_STEPS / RUN_STEPS, first_step = pass * PASS_STEPS % RUN_STEPS;
        const __global words *steps = start + (1 + pass * PASS_STEPS) * TILE_VECTORS;
        lookahead ahead = {(const __global uchar *)(steps + PASS_RUNS * PASS_STEPS * TILE_VECTORS), piece};
        __global words *sums = (__global words *)(OWN_BYTES + SUMS_OFFSET);
        NO_UNROLL for (idx pixel = 0, row = 0, column = 0; pixel < pixels; pixel += TILE_ROWS) {
            tile own;
            locate_tile(ARGS, t, block + group * INPUTS, &row, &column, &own);
            EACH_ROW(i) {
                const __global words *so_far = pass == 0 ? start : sums + i * TILE_VECTORS;
                EACH_VECTOR(j) own.sums[i][j] = RUN_PASSES ? so_far[j] : start[j];
            }
            multiply_tile(ARGS, &own, run, first_step, steps, &ahead);
            EACH_ROW(i) {
                EACH_VECTOR(j) sums[i * TILE_VECTORS + j] = own.sums[i][j];
            }
            if (pass + 1 == PASSES)
                finish_tile(ARGS, first_pixel + pixel, min(pixels - pixel, (idx)TILE_ROWS), group, first_slot,
                            sums);
            if (RUN_PASSES) sums += TILE_SUMS;
        }
    }
}

KERNEL {
    BIND_ARGS;
    __global CODE *block = (__global CODE *)OWN_BYTES;
    task t;
    range_walk walk = OWN_WALK;
    for (idx copied = -1; take_task(ARGS, &walk, &t); copied = t.block) {
        if (t.block != copied) copy_block(ARGS, &t, block);
        NO_UNROLL for (idx panel = t.first_panel; panel < t.end_panel; panel++)
            multiply_panel(ARGS, &t, panel, block);
    }
}
