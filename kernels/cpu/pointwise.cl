/* A convolution of 1 x 1 without stride, padding or groups, and its data gradient: a matrix product over
 * pixels. Such a layer does little work for each byte, so every tile asks for a share of the memory of the
 * tiles to come. The weights come as [panel][input channel][PANEL].
 *
 * BLOCK_ROWS, BLOCK_PANELS   the pixels and the panels of one task
 * STAGES_X, X_WIDTH          whether cpu/stage.cl computes x into scratch, and its vectors' width
 * ONE_PIXEL                  whether there is only one
 * and all that cpu/pass.cl and cpu/tile.cl take */
#include "codegen/worker.cl"
#include "cpu/finish.cl"
#include "cpu/stage.cl"

#define PIXELS (BATCH * OUT_H * OUT_W)

#if STAGES_X
DEFINE_STAGE(stage_x, load_x, X_WIDTH)
#endif

/* The last tile's spare rows repeat the last pixel. */
INLINE void locate_rows(PARAMS, idx pixel, idx count, target staged, source *rows) {
#if STAGES_X
    stage_x(ARGS, pixel, count, 0, INPUTS, staged, INPUTS);
    EACH_ROW(i) rows[i] = staged + min((idx)i, count - 1) * INPUTS;
#else
    EACH_ROW(i) rows[i] = x + (pixel + min((idx)i, count - 1)) * INPUTS;
#endif
}

INLINE void request_next(PARAMS, idx pixel, idx panel, idx share, idx shares) {
    const idx lines = CEIL_DIV(TILE_ROWS * INPUTS, LINE_FLOATS * shares);
    ROLLED for (idx line = share * lines; line < (share + 1) * lines; line++)
        request_x(ARGS, pixel, line * LINE_FLOATS);
    /* Memory comes fastest in order, which takes a task that has all the channels. */
    const bool in_order = BLOCK_PANELS * PANEL >= OUTPUTS;
    EACH_ROW(i) {
        UNROLL for (int c = 0; c < PANEL; c += LINE_FLOATS) {
            if (in_order)
                request_result(ARGS, pixel, panel * TILE_FLOATS + i * PANEL + c);
            else
                request_result(ARGS, pixel + i, panel * PANEL + c);
        }
    }
}

KERNEL {
    BIND_ARGS;
    const idx panels = CEIL_DIV(slot_count(OUTPUTS), TILE_VECTORS);
    target sums = OWN_SCRATCH, staged = sums + TILE_FLOATS;

    FOR_EACH_TASK(task) {
        idx rest = task;
        idx first_pixel = take(&rest, CEIL_DIV(PIXELS, BLOCK_ROWS)) * BLOCK_ROWS;
        idx end_pixel = min(first_pixel + BLOCK_ROWS, (idx)PIXELS);
        idx first_panel = rest * BLOCK_PANELS, end_panel = min(first_panel + BLOCK_PANELS, panels);

        for (idx pixel = first_pixel; pixel < end_pixel; pixel += TILE_ROWS) {
            idx count = min((idx)TILE_ROWS, end_pixel - pixel);
            source rows[TILE_ROWS];
            locate_rows(ARGS, pixel, count, staged, rows);
            ROLLED for (idx panel = first_panel; panel < end_panel; panel++) {
                request_next(ARGS, pixel + TILE_ROWS, panel, panel - first_panel, BLOCK_PANELS);
                tile t;
                tile_clear(&t);
#if ONE_PIXEL
                tile_accumulate_one_row(&t, rows[0], weights + panel * INPUTS * PANEL, INPUTS);
#else
                tile_accumulate(&t, rows, 1, weights + panel * INPUTS * PANEL, PANEL, INPUTS);
#endif
                tile_store(&t, sums, PANEL);
                finish_pixels(ARGS, pixel, count, panel, sums);
            }
        }
    }
}
