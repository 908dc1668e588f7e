/* The weight gradient of a convolution whose input is already padded. A tile's rows are (tap, input channel)
 * pairs, its vectors are filters, and the sum runs over pixels. A task sums one part of the pixels for a
 * block of the weights; the result is [part][filter][tap][input channel].
 *
 * With a POOL of 2, dy is the gradient of a max-pooled result: each of its pixels stands for the four corners
 * of a window, and `winners` says to which of them each value belongs. */
#include "cpu/tile.cl"
#include "cpu/worker.cl"

#define CORNERS (POOL * POOL)
#define DY_H (OUT_H / POOL)
#define DY_W (OUT_W / POOL)
#define PIXELS (BATCH * DY_H * DY_W)
#define PIXEL_BLOCK (TERM_BLOCK / CORNERS)
#define IN_PIXEL (GROUPS * INPUTS)
#define ROWS (KERNEL_H * KERNEL_W * INPUTS)

/* Where the inputs of a pixel of dy start in x. */
INLINE idx start_of(PARAMS, idx pixel) {
    idx column = take(&pixel, DY_W), row = take(&pixel, DY_H);
    return ((pixel * IN_H + row * POOL * STEP_H) * IN_W + column * POOL * STEP_W) * IN_PIXEL;
}

INLINE void locate_terms(PARAMS, idx first, idx count, idx *starts) {
    for (idx i = 0; i < count;) {
        idx start = start_of(ARGS, first + i), end = min(count, i + DY_W - (first + i) % DY_W);
        for (; i < end; i++, start += POOL * STEP_W * IN_PIXEL) {
            UNROLL
            for (int corner = 0; corner < CORNERS; corner++)
                starts[i * CORNERS + corner] =
                    start + (corner / POOL * STEP_H * IN_W + corner % POOL * STEP_W) * IN_PIXEL;
        }
    }
}

INLINE void locate_rows(PARAMS, idx group, idx first, source *rows) {
    EACH_ROW(i) {
        idx r = min(first + i, (idx)ROWS - 1);
        idx c = take(&r, INPUTS), s = take(&r, KERNEL_W);
        rows[i] = x + (r * DILATION_H * IN_W + s * DILATION_W) * IN_PIXEL + group * INPUTS + c;
    }
}

INLINE void pack_panel(PARAMS, idx offset, idx panel, idx count, target to) {
    for (idx i = 0; i < count; i++) {
        EACH_VECTOR(j) {
            idx at = offset + i * GROUPS * OUTPUTS + slot_start(panel * TILE_VECTORS + j, OUTPUTS);
            vec gradient = load(dy + at);
#if POOL > 1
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

INLINE void finish_panel(PARAMS, idx part, idx group, idx panel, idx first_row, idx end_row, source totals) {
    idx slots = min((idx)TILE_VECTORS, slot_count(OUTPUTS) - panel * TILE_VECTORS);
    for (idx i = 0; i < slots * WIDTH; i++) {
        idx filter = group * OUTPUTS + slot_start(panel * TILE_VECTORS + i / WIDTH, OUTPUTS) + i % WIDTH;
        for (idx row = first_row; row < end_row; row++)
            epilogue(ARGS, part, filter, row, totals[(row - first_row) * PANEL + i]);
    }
}

KERNEL {
    BIND_ARGS;
    const idx panels = CEIL_DIV(slot_count(OUTPUTS), TILE_VECTORS);
    target packed = OWN_SCRATCH;
    target block_totals = packed + TERM_BLOCK * PANEL;

    FOR_EACH_TASK(task) {
        idx part = task;
        idx first_row = take(&part, CEIL_DIV(ROWS, BLOCK_ROWS)) * BLOCK_ROWS;
        idx first_panel = take(&part, CEIL_DIV(panels, BLOCK_PANELS)) * BLOCK_PANELS;
        idx group = take(&part, GROUPS);
        idx end_row = min(first_row + BLOCK_ROWS, (idx)ROWS);
        idx end_panel = min(first_panel + BLOCK_PANELS, panels);
        idx first_pixel = part * PART_SIZE, end_pixel = min(first_pixel + PART_SIZE, (idx)PIXELS);

        for (idx pixel = first_pixel; pixel < end_pixel; pixel += PIXEL_BLOCK) {
            idx count = min((idx)PIXEL_BLOCK, end_pixel - pixel);
            idx starts[TERM_BLOCK];
            locate_terms(ARGS, pixel, count, starts);
            /* Each tile asks for a share of the next block's memory. */
            idx tiles = (end_panel - first_panel) * CEIL_DIV(end_row - first_row, TILE_ROWS);
            idx next = start_of(ARGS, pixel + count),
                last_tap = (KERNEL_H - 1) * DILATION_H * IN_W * IN_PIXEL;
            requests inputs = requests_for(x + next + last_tap, next - starts[0], tiles);
            requests gradients =
                requests_for(dy + (pixel + count) * GROUPS * OUTPUTS, count * GROUPS * OUTPUTS, tiles);

            for (idx panel = first_panel; panel < end_panel; panel++) {
                target totals = block_totals + (panel - first_panel) * BLOCK_ROWS * PANEL;
                pack_panel(ARGS, (pixel * GROUPS + group) * OUTPUTS, panel, count, packed);
                for (idx row = first_row; row < end_row; row += TILE_ROWS) {
                    source rows[TILE_ROWS];
                    locate_rows(ARGS, group, row, rows);
                    request_share(&inputs);
                    request_share(&gradients);
                    tile t;
                    tile_clear(&t);
                    for (idx i = 0; i < count * CORNERS; i++)
                        tile_step(&t, rows, starts[i], packed + i * PANEL);
                    tile_merge(&t, totals + (row - first_row) * PANEL, PANEL, pixel == first_pixel);
                }
                if (pixel + count == end_pixel)
                    finish_panel(ARGS, part, group, panel, first_row, end_row, totals);
            }
        }
    }
}
