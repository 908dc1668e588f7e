/* The weight gradient by Winograd's method. A task sums one split of the image tiles for a block of the
 * weights: at each point, a tile's rows are filters and its vectors are input channels. It transforms the
 * totals back once, into [split][filter][tap][input channel].
 *
 * SPLIT_SIZE, IMAGE_TILE_BLOCK   the image tiles of a split, and those that are transformed at a time
 * BLOCK_SLOTS, BLOCK_PANELS      a block's vectors of filters, and its panels of input channels
 * TOTALS_STRIDE                  the floats between the points of its totals
 * and all that cpu/winograd_tiles.cl and cpu/tile.cl take */
#include "codegen/worker.cl"
#include "cpu/tile.cl"
#include "cpu/winograd_tiles.cl"

/* Scratch: inputs [point][image tile][INPUT_ROW], gradients [point][image tile][OUTPUT_ROW], then totals
 * [point][filter][INPUT_ROW]. Rows of the first two are whole slots. */
#define INPUT_ROW (BLOCK_PANELS * PANEL)
#define OUTPUT_ROW (BLOCK_SLOTS * WIDTH)

typedef struct {
    idx first_input, panels; /* the first slot of input channels, and how many panels of them */
    idx first_output, output_slots;
} block;

INLINE void evaluate_gradients(PARAMS, image_tile p, idx filter, target to) {
    vec values[POINTS][POINTS];
    EACH(i, IMAGE_TILE_H) {
        EACH(j, IMAGE_TILE_W) {
            bool inside = (OUT_H % IMAGE_TILE_H == 0 || p.y + i < OUT_H) &&
                          (OUT_W % IMAGE_TILE_W == 0 || p.x + j < OUT_W);
            idx pixel = (p.image * OUT_H + p.y + i) * OUT_W + p.x + j;
            values[i][j] = inside ? load(dy + pixel * OUTPUTS + filter) : (vec)0.0f;
        }
    }
    evaluate_both(values, IMAGE_TILE_H, IMAGE_TILE_W, false, to, OUTPUTS_STRIDE);
}

INLINE void request_gradients(PARAMS, idx first, idx end, int point) {
    if (OUTPUTS > REQUESTED_CHANNELS || point % POINTS >= IMAGE_TILE_H) return;
    for (idx i = first + point / POINTS; i < end; i += POINTS) {
        image_tile p = image_tile_at(ARGS, i);
        request_run(dy + ((p.image * OUT_H + p.y + point % POINTS) * OUT_W + p.x) * OUTPUTS,
                    IMAGE_TILE_W * OUTPUTS);
    }
}

INLINE void transform_image_tile(PARAMS, block b, image_tile p, target inputs, target gradients) {
    source rows[POINTS];
    locate_inputs(ARGS, p, rows);
    ROLLED for (idx slot = 0; slot < b.panels * TILE_VECTORS; slot++) spread_inputs(
        ARGS, p, rows, slot_start(b.first_input + slot, INPUTS), inputs + slot * WIDTH, INPUTS_STRIDE);
    ROLLED for (idx slot = 0; slot < b.output_slots; slot++)
        evaluate_gradients(ARGS, p, slot_start(b.first_output + slot, OUTPUTS), gradients + slot * WIDTH);
}

INLINE void multiply(PARAMS, block b, source inputs, source gradients, idx count, target totals, bool first) {
    idx filters = b.output_slots * WIDTH;
    for (idx row = 0; row < filters; row += TILE_ROWS) {
        source rows[TILE_ROWS];
        EACH_ROW(i) rows[i] = gradients + min(row + i, filters - 1);
        for (idx panel = 0; panel < b.panels; panel++) {
            tile t;
            tile_clear(&t);
            tile_accumulate(&t, rows, OUTPUT_ROW, inputs + panel * PANEL, INPUT_ROW, count);
            tile_merge(&t, totals + row * INPUT_ROW + panel * PANEL, INPUT_ROW, first);
        }
    }
}

/* The transforms spread an infinity or a NaN over all taps, so such a filter is summed directly. */
INLINE vec direct_sum(PARAMS, idx first, idx end, idx filter, int tap, idx channel) {
    vec sum = 0.0f;
    /* Ending early keeps a run that has diverged from crawling. */
    ROLLED for (idx index = first; index < end && any_lane(sum == sum); index++) {
        image_tile p = image_tile_at(ARGS, index);
        ROLLED for (int at = 0; at < IMAGE_TILE_H * IMAGE_TILE_W; at++) {
            idx out_y = p.y + at / IMAGE_TILE_W, out_x = p.x + at % IMAGE_TILE_W;
            idx row = out_y + ORIGIN_H + tap / TAPS_W, column = out_x + ORIGIN_W + tap % TAPS_W;
            if (out_y >= OUT_H || out_x >= OUT_W || !within(row, IN_H) || !within(column, IN_W)) continue;
            sum = madd(dy[((p.image * OUT_H + out_y) * OUT_W + out_x) * OUTPUTS + filter],
                       load(x + ((p.image * IN_H + row) * IN_W + column) * INPUTS + channel), sum);
        }
    }
    return sum;
}

/* The split sums the image tiles [first, end). */
INLINE void finish_block(PARAMS, block b, idx split, idx first, idx end, source totals) {
    idx slots = min(b.panels * TILE_VECTORS, slot_count(INPUTS) - b.first_input);
    for (idx row = 0; row < b.output_slots * WIDTH; row++) {
        idx filter = slot_start(b.first_output + row / WIDTH, OUTPUTS) + row % WIDTH;
        ROLLED for (idx slot = 0; slot < slots; slot++) {
            vec taps[POINTS][POINTS];
            collect_both(totals + row * INPUT_ROW + slot * WIDTH, TOTALS_STRIDE, TAPS_H, TAPS_W, true, taps);
            idx channel = slot_start(b.first_input + slot, INPUTS);
            vec corners =
                taps[0][0] + taps[0][TAPS_W - 1] + taps[TAPS_H - 1][0] + taps[TAPS_H - 1][TAPS_W - 1];
            bool finite = !any_lane(corners - corners != 0.0f);
            ROLLED for (int tap = 0; tap < TAPS_H * TAPS_W; tap++) {
                vec sum = taps[tap / TAPS_W][tap % TAPS_W];
                if (!finite)
                    sum = sum - sum == 0.0f ? sum : direct_sum(ARGS, first, end, filter, tap, channel);
                epilogue(ARGS, split, filter, tap * INPUTS + channel, sum);
            }
        }
    }
}

KERNEL {
    BIND_ARGS;
    const idx panels = CEIL_DIV(slot_count(INPUTS), TILE_VECTORS);
    target inputs = OWN_SCRATCH;
    target gradients = inputs + POINTS * POINTS * INPUTS_STRIDE;
    target totals = gradients + POINTS * POINTS * OUTPUTS_STRIDE;

    FOR_EACH_TASK(task) {
        idx split = task;
        idx first_panel = take(&split, CEIL_DIV(panels, BLOCK_PANELS)) * BLOCK_PANELS;
        block b;
        b.first_input = first_panel * TILE_VECTORS;
        b.panels = min((idx)BLOCK_PANELS, panels - first_panel);
        b.first_output = take(&split, CEIL_DIV(slot_count(OUTPUTS), BLOCK_SLOTS)) * BLOCK_SLOTS;
        b.output_slots = min((idx)BLOCK_SLOTS, slot_count(OUTPUTS) - b.first_output);
        idx first_image_tile = split * SPLIT_SIZE,
            end_image_tile = min(first_image_tile + SPLIT_SIZE, (idx)IMAGE_TILES);

        for (idx first = first_image_tile; first < end_image_tile; first += IMAGE_TILE_BLOCK) {
            idx count = min((idx)IMAGE_TILE_BLOCK, end_image_tile - first);
            for (idx i = 0; i < count; i++)
                transform_image_tile(ARGS, b, image_tile_at(ARGS, first + i), inputs + i * INPUT_ROW,
                                     gradients + i * OUTPUT_ROW);
            idx next_end = min(first + 2 * count, end_image_tile);
            ROLLED for (int point = 0; point < POINTS * POINTS; point++) {
                request_inputs(ARGS, first + count, next_end, point);
                request_gradients(ARGS, first + count, next_end, point);
                multiply(ARGS, b, inputs + point * INPUTS_STRIDE, gradients + point * OUTPUTS_STRIDE, count,
                         totals + point * TOTALS_STRIDE, first == first_image_tile);
            }
        }
        finish_block(ARGS, b, split, first_image_tile, end_image_tile, totals);
    }
}
