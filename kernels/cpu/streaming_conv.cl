/* Direct convolution for layers whose weights outweigh their pixels, and for quantized weights. A task has
 * one panel, and reads each of its weights once: all tiles pass over a chunk of the input channels, while
 * they ask for the next chunk.
 *
 * Float weights come as [panel][tap][input channel][PANEL]. Blocks are expanded into scratch, chunk by chunk.
 *
 * BLOCK_ROWS, CHUNK   the pixels of one task, and the channels of a chunk
 * QUANTIZED           whether the weights are as cpu/block_panels.cl takes them
 * and all that cpu/pass.cl and cpu/tile.cl take, with one group and one phase */
#include "codegen/worker.cl"
#include "cpu/finish.cl"
#include "cpu/region.cl"
#if QUANTIZED
#include "cpu/block_panels.cl"
#endif

#define PIXELS (BATCH * OUT_H * OUT_W)
#define TAPS (KERNEL_H * KERNEL_W)
#define PANELS CEIL_DIV(slot_count(OUTPUTS), TILE_VECTORS)
#define PADDING (-1)

/* Where each tap of each tile reads, as [tile][tap][row]. Spare rows repeat the last pixel. */
INLINE void list_places(PARAMS, idx first, idx count, __global idx *places) {
    ROLLED for (idx i = 0; i < CEIL_DIV(count, TILE_ROWS) * TILE_ROWS; i++) {
        idx image = first + min(i, count - 1);
        const idx left = take(&image, OUT_W) * STEP_W + ORIGIN_W,
                  top = take(&image, OUT_H) * STEP_H + ORIGIN_H;
        __global idx *next = places + i / TILE_ROWS * TAPS * TILE_ROWS + i % TILE_ROWS;
        ROLLED for (idx r = 0; r < KERNEL_H; r++) {
            ROLLED for (idx s = 0; s < KERNEL_W; s++, next += TILE_ROWS) {
                const idx row = top + r * DILATION_H, column = left + s * DILATION_W;
                const bool inside = within(row, IN_H) & within(column, IN_W);
                *next = inside ? ((image * IN_H + row) * IN_W + column) * INPUTS : PADDING;
            }
        }
    }
}

typedef struct {
    source images, padding; /* from its first channel on */
    source weights;
    idx channels, taps, tap_stride;
    bool is_first;
    /* The next chunk: floats lie like these, and each step asks for some. Of blocks, each tap does. */
    source next_floats;
    region next_blocks;
    idx share;
} chunk;

ISOLATED void multiply(chunk *c, const __global idx *places, target totals) {
    tile t;
    tile_clear(&t);
    ROLLED for (idx tap = 0; tap < c->taps; tap++, places += TILE_ROWS) {
        source rows[TILE_ROWS], panel = c->weights + tap * c->tap_stride;
        EACH_ROW(i) rows[i] = places[i] == PADDING ? c->padding : c->images + places[i];
#if QUANTIZED
        request_lines(&c->next_blocks, c->share);
        tile_accumulate(&t, rows, 1, panel, PANEL, c->channels);
#else
        tile_accumulate_ahead(&t, rows, panel, c->channels, c->next_floats + tap * c->tap_stride, c->share);
#endif
    }
    c->next_floats += c->channels * c->share;
    tile_merge(&t, totals, PANEL, c->is_first);
}

#if QUANTIZED
INLINE void take_weights(PARAMS, chunk *c, idx panel, idx channel, idx next_panel, idx next_channel,
                         idx tiles, bool is_held, target expanded) {
    ROLLED for (int j = 0; j < TILE_VECTORS && !is_held; j++)
        expand_blocks(BLOCKS_AT(slot_start(panel * TILE_VECTORS + j, OUTPUTS), channel), ROW_BYTES,
                      c->channels, TAPS, expanded + j * WIDTH, CHUNK * PANEL, PANEL);
    c->weights = expanded;
    c->tap_stride = CHUNK * PANEL;
    c->next_blocks = CHUNK_REGION(next_panel * PANEL, PANEL, next_channel);
    c->share = CEIL_DIV(PANEL * CEIL_DIV(CHUNK_RUN, LINE_FLOATS), tiles * TAPS);
}
#else
INLINE void take_weights(PARAMS, chunk *c, idx panel, idx channel, idx next_panel, idx next_channel,
                         idx tiles, bool is_held, target expanded) {
    c->weights = weights + (panel * TAPS * INPUTS + channel) * PANEL;
    c->tap_stride = INPUTS * PANEL;
    c->next_floats = weights + (next_panel * TAPS * INPUTS + next_channel) * PANEL;
    c->share = min(CEIL_DIV(PANEL, tiles), (idx)LINE_FLOATS);
}
#endif

KERNEL {
    BIND_ARGS;
    target totals = OWN_SCRATCH, expanded = totals + BLOCK_ROWS * PANEL;
    __global idx *places = (__global idx *)(expanded + QUANTIZED * TAPS * CHUNK * PANEL);
    idx listed = -1, held_panel = -1;

    FOR_EACH_TASK(task) {
        const idx panel = task % PANELS, first = task / PANELS * BLOCK_ROWS;
        const idx count = min((idx)BLOCK_ROWS, PIXELS - first), tiles = CEIL_DIV(count, TILE_ROWS);
        if (first != listed) list_places(ARGS, first, count, places);
        listed = first;
        ROLLED for (idx channel = 0; channel < INPUTS; channel += CHUNK) {
            const bool ends = channel + CHUNK >= INPUTS;
            chunk c = {x + channel, (source)zeros, 0, min((idx)CHUNK, INPUTS - channel), TAPS,
                       0,           channel == 0};
            take_weights(ARGS, &c, panel, channel, ends ? LIKELY_AFTER(task) % PANELS : panel,
                         ends ? 0 : channel + CHUNK, tiles, panel == held_panel, expanded);
            ROLLED for (idx i = 0; i < tiles; i++) {
                const idx pixel = first + i * TILE_ROWS;
                target sums = totals + (INPUTS > CHUNK ? i * TILE_FLOATS : 0);
                if (ends) request_pixels(ARGS, pixel, panel);
                multiply(&c, places + i * TAPS * TILE_ROWS, sums);
                if (ends) finish_pixels(ARGS, pixel, min((idx)TILE_ROWS, first + count - pixel), panel, sums);
            }
        }
        if (INPUTS <= CHUNK) held_panel = panel;
    }
}
