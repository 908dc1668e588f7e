/* Direct convolution, and its data gradient. A tile's rows are output pixels of one phase, and its vectors
 * are output channels. The weights come as [group][panel][tap][input channel][PANEL].
 *
 * With a POOL of 2, the result is max-pooled in windows of 2 x 2: a tile's rows are then windows, and a tile
 * is computed for each of their corners.
 *
 * BLOCK_ROWS, BLOCK_PANELS   the pixels and the panels of one task
 * PADDED                     whether some tap falls into the padding, and so reads `zeros`
 * KEEPS_WINNERS              whether each maximum's corner is stored
 * and all that cpu/pass.cl and cpu/tile.cl take */
#include "codegen/worker.cl"
#include "cpu/pass.cl"
#include "cpu/tile.cl"

#define RESULT_H (OUT_H / POOL)
#define RESULT_W (OUT_W / POOL)
/* The pixels of one phase form a grid of this size in each image. */
#define GRID_H CEIL_DIV(RESULT_H, PHASES_H)
#define GRID_W CEIL_DIV(RESULT_W, PHASES_W)
#define GRID_PIXELS (BATCH * GRID_H * GRID_W)
#define IN_PIXEL (GROUPS * INPUTS)

typedef struct {
    idx group, phase_y, phase_x;
    idx y[TILE_ROWS], x[TILE_ROWS]; /* in the input, before a tap's shift */
    idx start[TILE_ROWS];           /* the offset of that place */
    idx result[TILE_ROWS];          /* the output pixel, or -1 for a row that only fills the tile */
} pixels;

INLINE void locate(PARAMS, pixels *p, idx first) {
    idx image = first;
    idx column = take(&image, GRID_W), row = take(&image, GRID_H);
    EACH_ROW(i) {
        p->y[i] = row * POOL * STEP_H;
        p->x[i] = column * POOL * STEP_W;
        p->start[i] = ((image * IN_H + p->y[i]) * IN_W + p->x[i]) * IN_PIXEL + p->group * INPUTS;
        idx out_y = row * PHASES_H + p->phase_y, out_x = column * PHASES_W + p->phase_x;
        bool real =
            first + i < GRID_PIXELS && (PHASES_H * PHASES_W == 1 || (out_y < RESULT_H && out_x < RESULT_W));
        p->result[i] = real ? (image * RESULT_H + out_y) * RESULT_W + out_x : -1;
        if (first + i + 1 >= GRID_PIXELS || ++column < GRID_W) continue;
        column = 0;
        if (++row < GRID_H) continue;
        row = 0;
        image++;
    }
}

INLINE void convolve(PARAMS, const pixels *p, int corner, source panel, tile *t) {
    /* Without padding to skip, neighbouring taps may lie in one piece. */
    const bool joined = !PADDED && GROUPS == 1 && DILATION_W == 1 && PHASES_W == 1;
    const idx run = joined ? KERNEL_W : 1;
    ROLLED for (idx r = 0; r < KERNEL_H; r++) {
        idx dy, dx;
        if (!TAP_SHIFT_Y(p->phase_y, r, &dy)) continue;
        dy += corner / POOL * STEP_H;
        ROLLED for (idx s = 0; s < KERNEL_W; s += run) {
            if (!TAP_SHIFT_X(p->phase_x, s, &dx)) continue;
            dx += corner % POOL * STEP_W;
            source rows[TILE_ROWS];
            EACH_ROW(i) {
                bool inside = !PADDED || (within(p->y[i] + dy, IN_H) & within(p->x[i] + dx, IN_W));
                rows[i] = inside ? x + p->start[i] + (dy * IN_W + dx) * IN_PIXEL : (source)zeros;
            }
            tile_accumulate(t, rows, 1, panel + (r * KERNEL_W + s) * INPUTS * PANEL, PANEL, run * INPUTS);
        }
    }
}

/* The first of the largest corners wins, or the first NaN. */
INLINE void finish_vector(PARAMS, idx pixel, idx channel, source sums) {
    vec best = load(sums);
#if POOL > 1
    VECTOR(int, WIDTH) winner = 0;
    UNROLL
    for (int corner = 1; corner < POOL * POOL; corner++) {
        vec value = load(sums + corner * TILE_FLOATS);
        VECTOR(int, WIDTH) stays = (value <= best) | (best != best);
        best = stays ? best : value;
        winner = stays ? winner : corner;
    }
#if KEEPS_WINNERS
    STORE(WIDTH, CONVERT(uchar, WIDTH, winner), winners + pixel * GROUPS * OUTPUTS + channel);
#endif
#endif
    epilogue(ARGS, pixel, channel, best);
}

INLINE void finish_tile(PARAMS, const idx *results, idx group, idx first_slot, source sums) {
    ROLLED for (int i = 0; i < TILE_ROWS; i++) {
        if (results[i] < 0) continue;
        EACH_VECTOR(j) {
            if (first_slot + j < slot_count(OUTPUTS))
                finish_vector(ARGS, results[i], group * OUTPUTS + slot_start(first_slot + j, OUTPUTS),
                              sums + i * PANEL + j * WIDTH);
        }
    }
}

KERNEL {
    BIND_ARGS;
    const idx panels = CEIL_DIV(slot_count(OUTPUTS), TILE_VECTORS);
    const idx panel_floats = KERNEL_H * KERNEL_W * INPUTS * PANEL;
    target sums = OWN_SCRATCH;

    FOR_EACH_TASK(task) {
        pixels p;
        idx rest = task;
        p.phase_x = take(&rest, PHASES_W);
        p.phase_y = take(&rest, PHASES_H);
        p.group = take(&rest, GROUPS);
        idx first_row = take(&rest, CEIL_DIV(GRID_PIXELS, BLOCK_ROWS)) * BLOCK_ROWS;
        idx end_row = min(first_row + BLOCK_ROWS, (idx)GRID_PIXELS);
        idx first_panel = rest * BLOCK_PANELS, end_panel = min(first_panel + BLOCK_PANELS, panels);

        for (idx row = first_row; row < end_row; row += TILE_ROWS) {
            locate(ARGS, &p, row);
            for (idx panel = first_panel; panel < end_panel; panel++) {
                ROLLED for (int corner = 0; corner < POOL * POOL; corner++) {
                    tile t;
                    tile_clear(&t);
                    convolve(ARGS, &p, corner, weights + (p.group * panels + panel) * panel_floats, &t);
                    tile_store(&t, sums + corner * TILE_FLOATS, PANEL);
                }
                finish_tile(ARGS, p.result, p.group, panel * TILE_VECTORS, sums);
            }
        }
    }
}
