/* The weight gradient of a convolution whose input is already padded. A tile's rows are (tap, input channel)
 * pairs, its vectors are filters, and the sum runs over pixels. A task sums one split of the pixels for a
 * block of the weights; the result is [split][filter][tap][input channel].
 *
 * With a POOL of 2, dy is the gradient of a max-pooled result: each of its pixels stands for the four corners
 * of a window, and `winners` says to which of them each value belongs.
 *
 * BLOCK_ROWS, BLOCK_PANELS   the rows and the panels of one task
 * SPLIT_SIZE                 the pixels of a split
 * TERM_BLOCK                 the terms that are packed at a time
 * STAGES_X, X_WIDTH          whether cpu/stage.cl computes x into scratch, and its vectors' width
 * STAGED_STRIDE              the floats between the pixels of that copy
 * and all that cpu/pass.cl and cpu/tile.cl take */
#include "codegen/worker.cl"
#include "cpu/stage.cl"
#include "cpu/tile.cl"

#define CORNERS (POOL * POOL)
#define DY_H (OUT_H / POOL)
#define DY_W (OUT_W / POOL)
#define PIXELS (BATCH * DY_H * DY_W)
#define PIXEL_BLOCK (TERM_BLOCK / CORNERS)
#define IN_PIXEL (GROUPS * INPUTS)
#define ROWS (KERNEL_H * KERNEL_W * INPUTS)
#define MOST_REQUESTED 16384

/* The terms of one block of pixels: rows[i][starts[term]] is an input. */
typedef struct {
    idx starts[TERM_BLOCK];
    target staged;
    idx first_channel; /* of the staged ones */
} terms;

#if STAGES_X
DEFINE_STAGE(stage_x, load_x, X_WIDTH)

/* A short last block of channels moves back, to be a whole vector. */
INLINE void locate_terms(PARAMS, idx first, idx count, idx first_row, idx end_row, terms *t) {
    t->first_channel = min(first_row, end_row - X_WIDTH);
    stage_x(ARGS, first, count, t->first_channel, ROWS <= BLOCK_ROWS ? ROWS : end_row - t->first_channel,
            t->staged, STAGED_STRIDE);
}

INLINE void locate_rows(PARAMS, const terms *t, idx group, idx first, source *rows) {
    EACH_ROW(i) rows[i] = t->staged + min(first + i, (idx)ROWS - 1) - t->first_channel;
}

#define TERM_START(t, i) ((i)*STAGED_STRIDE)
#define REQUEST_INPUTS(pixel, offset) request_x(ARGS, pixel, offset)
#else
/* Where the inputs of a pixel of dy start in x. */
INLINE idx start_of(PARAMS, idx pixel) {
    idx column = take(&pixel, DY_W), row = take(&pixel, DY_H);
    return ((pixel * IN_H + row * POOL * STEP_H) * IN_W + column * POOL * STEP_W) * IN_PIXEL;
}

INLINE void locate_terms(PARAMS, idx first, idx count, idx first_row, idx end_row, terms *t) {
    for (idx i = 0; i < count;) {
        idx start = start_of(ARGS, first + i), end = min(count, i + DY_W - (first + i) % DY_W);
        for (; i < end; i++, start += POOL * STEP_W * IN_PIXEL) {
            UNROLL
            for (int corner = 0; corner < CORNERS; corner++)
                t->starts[i * CORNERS + corner] =
                    start + (corner / POOL * STEP_H * IN_W + corner % POOL * STEP_W) * IN_PIXEL;
        }
    }
}

INLINE void locate_rows(PARAMS, const terms *t, idx group, idx first, source *rows) {
    EACH_ROW(i) {
        idx r = min(first + i, (idx)ROWS - 1);
        idx c = take(&r, INPUTS), s = take(&r, KERNEL_W);
        rows[i] = x + (r * DILATION_H * IN_W + s * DILATION_W) * IN_PIXEL + group * INPUTS + c;
    }
}

#define TERM_START(t, i) (t).starts[i]
#define REQUEST_INPUTS(pixel, offset)                                                                        \
    PREFETCH(x + start_of(ARGS, pixel) + (KERNEL_H - 1) * DILATION_H * IN_W * IN_PIXEL + (offset))
#endif

/* Asks for one of `shares` shares of the block of pixels from `pixel` on. Long runs would only crowd the
 * cache. */
INLINE void request_block(PARAMS, idx pixel, idx share, idx shares) {
    const long input_floats =
                   (long)PIXEL_BLOCK * CORNERS * min(STEP_H, (idx)IN_H) * min(STEP_W, (idx)IN_W) * IN_PIXEL,
               gradient_floats = (long)PIXEL_BLOCK * GROUPS * OUTPUTS;
    const idx inputs = input_floats > MOST_REQUESTED ? 0 : CEIL_DIV(input_floats, LINE_FLOATS * shares);
    const idx gradients =
        gradient_floats > MOST_REQUESTED ? 0 : CEIL_DIV(gradient_floats, LINE_FLOATS * shares);
    ROLLED for (idx i = share * inputs; i < (share + 1) * inputs; i++) REQUEST_INPUTS(pixel, i * LINE_FLOATS);
    ROLLED for (idx i = share * gradients; i < (share + 1) * gradients; i++)
        request_dy(ARGS, pixel, i * LINE_FLOATS);
}

INLINE void pack_panel(PARAMS, idx pixel, idx group, idx panel, idx count, target to) {
    for (idx i = 0; i < count; i++) {
        EACH_VECTOR(j) {
            idx channel = group * OUTPUTS + slot_start(panel * TILE_VECTORS + j, OUTPUTS);
            vec gradient = load_dy(ARGS, pixel + i, channel);
#if POOL > 1
            idx at = (pixel + i) * GROUPS * OUTPUTS + channel;
            VECTOR(int, WIDTH) winner = CONVERT(int, WIDTH, LOAD(WIDTH, winners + at));
            UNROLL
            for (int corner = 0; corner < CORNERS; corner++)
                store(winner == corner ? gradient : (vec)0.0f,
                      to + (i * CORNERS + corner) * PANEL + j * WIDTH);
#else
            store(gradient, to + i * PANEL + j * WIDTH);
#endif
        }
    }
}

INLINE void finish_panel(PARAMS, idx split, idx group, idx panel, idx first_row, idx end_row, source totals) {
    idx slots = min((idx)TILE_VECTORS, slot_count(OUTPUTS) - panel * TILE_VECTORS);
    for (idx i = 0; i < slots * WIDTH; i++) {
        idx filter = group * OUTPUTS + slot_start(panel * TILE_VECTORS + i / WIDTH, OUTPUTS) + i % WIDTH;
        for (idx row = first_row; row < end_row; row++)
            epilogue(ARGS, split, filter, row, totals[(row - first_row) * PANEL + i]);
    }
}

KERNEL {
    BIND_ARGS;
    const idx panels = CEIL_DIV(slot_count(OUTPUTS), TILE_VECTORS);
    target packed = OWN_SCRATCH;
    target block_totals = packed + TERM_BLOCK * PANEL;
    terms block;
    block.staged = block_totals + BLOCK_PANELS * BLOCK_ROWS * PANEL;

    FOR_EACH_TASK(task) {
        idx split = task;
        idx first_row = take(&split, CEIL_DIV(ROWS, BLOCK_ROWS)) * BLOCK_ROWS;
        idx first_panel = take(&split, CEIL_DIV(panels, BLOCK_PANELS)) * BLOCK_PANELS;
        idx group = take(&split, GROUPS);
        idx end_row = min(first_row + BLOCK_ROWS, (idx)ROWS);
        idx end_panel = min(first_panel + BLOCK_PANELS, panels);
        idx first_pixel = split * SPLIT_SIZE, end_pixel = min(first_pixel + SPLIT_SIZE, (idx)PIXELS);

        for (idx pixel = first_pixel; pixel < end_pixel; pixel += PIXEL_BLOCK) {
            idx count = min((idx)PIXEL_BLOCK, end_pixel - pixel);
            locate_terms(ARGS, pixel, count, first_row, end_row, &block);
            idx share = 0;
            for (idx panel = first_panel; panel < end_panel; panel++) {
                target totals = block_totals + (panel - first_panel) * BLOCK_ROWS * PANEL;
                pack_panel(ARGS, pixel, group, panel, count, packed);
                for (idx row = first_row; row < end_row; row += TILE_ROWS) {
                    source rows[TILE_ROWS];
                    locate_rows(ARGS, &block, group, row, rows);
                    request_block(ARGS, pixel + count, share++, BLOCK_PANELS * (BLOCK_ROWS / TILE_ROWS));
                    tile t;
                    tile_clear(&t);
                    for (idx i = 0; i < count * CORNERS; i++)
                        tile_step(&t, rows, TERM_START(block, i), packed + i * PANEL);
                    tile_merge(&t, totals + (row - first_row) * PANEL, PANEL, pixel == first_pixel);
                }
                if (pixel + count == end_pixel)
                    finish_panel(ARGS, split, group, panel, first_row, end_row, totals);
            }
        }
    }
}
