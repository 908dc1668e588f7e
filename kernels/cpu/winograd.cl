/* Winograd convolution, and its data gradient. For a block of image tiles, a worker transforms the inputs,
 * makes a matrix product for each point and transforms the results back, all in its own scratch memory. A
 * tile's rows are image tiles, and its vectors are output channels.
 *
 * BLOCK_ROWS, BLOCK_PANELS   the image tiles that are transformed at a time, and the panels of a task
 * RUN_SIZE                   the image tiles of a task
 * WEIGHTS_STRIDE             the floats between the points of the weights
 * STREAMS_WEIGHTS            whether they are too many to stay in the cache
 * IN_CHUNKS, QUANTIZED       whether cpu/winograd_chunks.cl transforms them, and whether they are blocks
 * FLIPPED, OUTPUT_STRIDE     the layout of `plain_weights`, as in cpu/winograd_weights.cl
 * and all that cpu/winograd_tiles.cl and cpu/tile.cl take */
#include "codegen/worker.cl"
#include "cpu/tile.cl"
#include "cpu/winograd_tiles.cl"

#if IN_CHUNKS
#include "cpu/winograd_chunks.cl"
#else
#define CHUNK INPUTS
#endif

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

/* The chunk of input channels from `channel` on. With STREAMS_WEIGHTS, the tiles together ask for the panels
 * of the next point. */
INLINE void multiply(PARAMS, source inputs, idx count, idx channel, source panels, idx panel_count,
                     target products) {
    const idx share = min(CEIL_DIV(PANEL * TILE_ROWS, BLOCK_ROWS), (idx)LINE_FLOATS);
    const idx steps = min((idx)CHUNK, INPUTS - channel);
    for (idx panel = 0; panel < panel_count; panel++) {
        source own = panels + panel * CHUNK * PANEL, ahead = own + WEIGHTS_STRIDE;
        for (idx row = 0; row < count; row += TILE_ROWS, ahead += steps * share) {
            source rows[TILE_ROWS];
            EACH_ROW(i) rows[i] = inputs + (row + i) * INPUT_ROW + channel;
            tile t;
            tile_clear(&t);
#if STREAMS_WEIGHTS
            tile_accumulate_ahead(&t, rows, own, steps, ahead, share);
#else
            tile_accumulate(&t, rows, 1, own, PANEL, steps);
#endif
            tile_merge(&t, products + row * OUTPUT_ROW + panel * PANEL, OUTPUT_ROW, channel == 0);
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

INLINE vec plain_vector(PARAMS, idx filter, idx channel, int tap) {
#if QUANTIZED
    return gather_blocks(BLOCKS_AT(filter, 0), ROW_BYTES, channel * TAPS + tap);
#else
    const int stored = FLIPPED ? TAPS_H * TAPS_W - 1 - tap : tap;
    return gather(plain_weights + filter * OUTPUT_STRIDE + channel * INPUT_STRIDE +
                      stored / TAPS_W * ROW_STRIDE + stored % TAPS_W * COLUMN_STRIDE,
                  OUTPUT_STRIDE);
#endif
}

INLINE vec direct_sum(PARAMS, idx image, idx out_y, idx out_x, idx channel) {
    vec sum = 0.0f;
    ROLLED for (int tap = 0; tap < TAPS_H * TAPS_W; tap++) {
        idx row = out_y + ORIGIN_H + tap / TAPS_W, column = out_x + ORIGIN_W + tap % TAPS_W;
        if (!within(row, IN_H) || !within(column, IN_W)) continue;
        source pixel = x + ((image * IN_H + row) * IN_W + column) * INPUTS;
        ROLLED for (idx c = 0; c < INPUTS; c++) {
            /* This keeps a run that has diverged from crawling. */
            if (isnan(pixel[c])) return NAN;
            sum = madd(pixel[c], plain_vector(ARGS, channel, c, tap), sum);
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

/* What a worker has in its scratch: the first image tile of the inputs, and the first panel of the weights.
 */
typedef struct {
    target inputs, products;
    idx first, first_panel;
} held;

/* For image tiles [first, first + count), of a run that ends at `end`. */
INLINE void multiply_points(PARAMS, held *own, idx first, idx count, idx end, idx first_panel,
                            idx panel_count) {
    if (first != own->first) transform_inputs(ARGS, first, count, own->inputs);
    own->first = first;
    ROLLED for (idx chunk = 0; chunk < (IN_CHUNKS ? CEIL_DIV(INPUTS, CHUNK) : 1); chunk++) {
        const idx channel = chunk * CHUNK;
#if IN_CHUNKS
        target panels = own->products + POINTS * POINTS * OUTPUTS_STRIDE;
        if (INPUTS > CHUNK || first_panel != own->first_panel)
            transform_chunk(ARGS, first_panel, panel_count, channel, panels);
        own->first_panel = first_panel;
        region next = chunk_of(ARGS, first_panel, channel + CHUNK);
#else
        source panels = weights + first_panel * INPUTS * PANEL;
#endif
        ROLLED for (int point = 0; point < POINTS * POINTS; point++) {
#if IN_CHUNKS
            if (channel + CHUNK < INPUTS) request_lines(&next, CEIL_DIV(CHUNK_LINES, POINTS * POINTS));
#endif
            request_inputs(ARGS, first + count, min(first + 2 * count, end), point);
            request_results(ARGS, first, first + count, point);
            multiply(ARGS, own->inputs + point * INPUTS_STRIDE, count, channel,
                     panels + point * WEIGHTS_STRIDE, panel_count, own->products + point * OUTPUTS_STRIDE);
        }
    }
}

KERNEL {
    BIND_ARGS;
    const idx panels = CEIL_DIV(slot_count(OUTPUTS), TILE_VECTORS);
    held own = {OWN_SCRATCH, OWN_SCRATCH + POINTS * POINTS * INPUTS_STRIDE, -1, -1};

    FOR_EACH_TASK(task) {
        idx rest = task;
        idx first_image_tile = take(&rest, CEIL_DIV(IMAGE_TILES, RUN_SIZE)) * RUN_SIZE;
        idx end_image_tile = min(first_image_tile + RUN_SIZE, (idx)IMAGE_TILES);
        idx first_panel = rest * BLOCK_PANELS, panel_count = min((idx)BLOCK_PANELS, panels - first_panel);
        idx first_slot = first_panel * TILE_VECTORS;
        idx slots = min(panel_count * TILE_VECTORS, slot_count(OUTPUTS) - first_slot);

        for (idx first = first_image_tile; first < end_image_tile; first += BLOCK_ROWS) {
            idx count = min((idx)BLOCK_ROWS, end_image_tile - first);
            multiply_points(ARGS, &own, first, count, end_image_tile, first_panel, panel_count);
            for (idx i = 0; i < count; i++) {
                image_tile p = image_tile_at(ARGS, first + i);
                ROLLED for (idx slot = 0; slot < slots; slot++)
                    finish_image_tile(ARGS, p, slot_start(first_slot + slot, OUTPUTS),
                                      own.products + i * OUTPUT_ROW + slot * WIDTH);
            }
        }
    }
}
