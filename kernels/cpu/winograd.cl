/* Winograd convolution, and its data gradient. For a block of image tiles, a worker transforms the inputs,
 * makes a matrix product for each point and transforms the results back, all in its own scratch memory. A
 * tile's rows are image tiles, and its vectors are output channels.
 *
 * BLOCK_ROWS, BLOCK_PANELS   the image tiles that are transformed at a time, and the panels of a task
 * RUN_SIZE                   the image tiles of a task
 * WEIGHTS_STRIDE             the floats between the points of the weights
 * FLIPPED, OUTPUT_STRIDE     the layout of `plain_weights`, as in cpu/winograd_weights.cl
 * and all that cpu/winograd_tiles.cl and cpu/tile.cl take */
#include "codegen/worker.cl"
#include "cpu/tile.cl"
#include "cpu/winograd_tiles.cl"

/* Scratch: inputs [point][image tile][INPUT_ROW], then products [point][image tile][OUTPUT_ROW]. */
#define INPUT_ROW (slot_count(INPUTS) * WIDTH)
#define OUTPUT_ROW (BLOCK_PANELS * PANEL)

/* Spare rows of the last tile repeat the last image tile. */
INLINE void transform_inputs(PARAMS, idx first, idx count, target inputs) {
    for (idx i = 0; i < CEIL_DIV(count, TILE_ROWS) * TILE_ROWS; i++) {
        image_tile p = image_tile_at(ARGS, first + min(i, count - 1));
        source rows[POINTS];
        locate_inputs(ARGS, p, rows);
        ROLLED for (idx slot = 0; slot < slot_count(INPUTS); slot++) {
            idx channel = slot_start(slot, INPUTS);
            spread_inputs(ARGS, p, rows, channel, inputs + i * INPUT_ROW + channel, INPUTS_STRIDE);
        }
    }
}

INLINE void multiply(PARAMS, source inputs, idx count, source panels, idx panel_count, target products) {
    for (idx panel = 0; panel < panel_count; panel++) {
        for (idx row = 0; row < count; row += TILE_ROWS) {
            source rows[TILE_ROWS];
            EACH_ROW(i) rows[i] = inputs + (row + i) * INPUT_ROW;
            tile t;
            tile_clear(&t);
            tile_accumulate(&t, rows, 1, panels + panel * INPUTS * PANEL, PANEL, INPUTS);
            tile_store(&t, products + row * OUTPUT_ROW + panel * PANEL, OUTPUT_ROW);
        }
    }
}

/* Like request_inputs(), for what the epilogue of these image tiles will touch. */
INLINE void request_results(PARAMS, idx first, idx end, int point) {
    if (OUTPUTS > REQUESTED_CHANNELS || point % POINTS >= IMAGE_TILE_H) return;
    for (idx i = first + point / POINTS; i < end; i += POINTS) {
        image_tile p = image_tile_at(ARGS, i);
        for (idx c = 0; c < IMAGE_TILE_W * OUTPUTS; c += LINE_FLOATS)
            request_result(ARGS, (p.image * OUT_H + p.y + point % POINTS) * OUT_W + p.x, c);
    }
}

/* The transforms spread an infinity or a NaN over its image tile, so such a tile is summed directly. Every
 * input reaches one of the four corner points, in every output channel. */
INLINE bool is_finite(PARAMS, source products) {
    source last_row = products + (POINTS - 1) * POINTS * OUTPUTS_STRIDE;
    idx last = (POINTS - 1) * OUTPUTS_STRIDE;
    return isfinite(products[0] + products[last] + last_row[0] + last_row[last]);
}

INLINE vec direct_sum(PARAMS, idx image, idx out_y, idx out_x, idx channel) {
    vec sum = 0.0f;
    ROLLED for (int tap = 0; tap < TAPS_H * TAPS_W; tap++) {
        idx row = out_y + ORIGIN_H + tap / TAPS_W, column = out_x + ORIGIN_W + tap % TAPS_W;
        if (!within(row, IN_H) || !within(column, IN_W)) continue;
        source pixel = x + ((image * IN_H + row) * IN_W + column) * INPUTS;
        int stored = FLIPPED ? TAPS_H * TAPS_W - 1 - tap : tap;
        source filters = plain_weights + channel * OUTPUT_STRIDE + stored / TAPS_W * ROW_STRIDE +
                         stored % TAPS_W * COLUMN_STRIDE;
        ROLLED for (idx c = 0; c < INPUTS; c++) {
            /* This keeps a run that has diverged from crawling. */
            if (isnan(pixel[c])) return NAN;
            sum = madd(pixel[c], gather(filters + c * INPUT_STRIDE, OUTPUT_STRIDE), sum);
        }
    }
    return sum;
}

INLINE void finish_image_tile(PARAMS, image_tile p, idx channel, source products) {
    vec results[POINTS][POINTS];
    if (is_finite(ARGS, products)) {
        collect_both(products, OUTPUTS_STRIDE, IMAGE_TILE_H, IMAGE_TILE_W, false, results);
    } else {
        ROLLED for (int at = 0; at < IMAGE_TILE_H * IMAGE_TILE_W; at++) {
            int i = at / IMAGE_TILE_W, j = at % IMAGE_TILE_W;
            results[i][j] = direct_sum(ARGS, p.image, p.y + i, p.x + j, channel);
        }
    }
    idx height = min((idx)IMAGE_TILE_H, OUT_H - p.y);
    ROLLED for (idx i = 0; i < height; i++) {
        EACH(j, IMAGE_TILE_W) {
            if (OUT_W % IMAGE_TILE_W == 0 || p.x + j < OUT_W)
                epilogue(ARGS, (p.image * OUT_H + p.y + i) * OUT_W + p.x + j, channel, results[i][j]);
        }
    }
}

KERNEL {
    BIND_ARGS;
    const idx panels = CEIL_DIV(slot_count(OUTPUTS), TILE_VECTORS);
    target inputs = OWN_SCRATCH;
    target products = inputs + POINTS * POINTS * INPUTS_STRIDE;

    FOR_EACH_TASK(task) {
        idx rest = task;
        idx first_image_tile = take(&rest, CEIL_DIV(IMAGE_TILES, RUN_SIZE)) * RUN_SIZE;
        idx end_image_tile = min(first_image_tile + RUN_SIZE, (idx)IMAGE_TILES);
        idx first_panel = rest * BLOCK_PANELS, panel_count = min((idx)BLOCK_PANELS, panels - first_panel);
        idx first_slot = first_panel * TILE_VECTORS;
        idx slots = min(panel_count * TILE_VECTORS, slot_count(OUTPUTS) - first_slot);

        for (idx first = first_image_tile; first < end_image_tile; first += BLOCK_ROWS) {
            idx count = min((idx)BLOCK_ROWS, end_image_tile - first);
            transform_inputs(ARGS, first, count, inputs);
            ROLLED for (int point = 0; point < POINTS * POINTS; point++) {
                request_inputs(ARGS, first + count, min(first + 2 * count, end_image_tile), point);
                request_results(ARGS, first, first + count, point);
                multiply(ARGS, inputs + point * INPUTS_STRIDE, count,
                         weights + point * WEIGHTS_STRIDE + first_panel * INPUTS * PANEL, panel_count,
                         products + point * OUTPUTS_STRIDE);
            }
            for (idx i = 0; i < count; i++) {
                image_tile p = image_tile_at(ARGS, first + i);
                ROLLED for (idx slot = 0; slot < slots; slot++)
                    finish_image_tile(ARGS, p, slot_start(first_slot + slot, OUTPUTS),
                                      products + i * OUTPUT_ROW + slot * WIDTH);
            }
        }
    }
}
