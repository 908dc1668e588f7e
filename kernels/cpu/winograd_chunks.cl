/* Weights that cpu/winograd.cl transforms as it goes, since they are quantized, or four times as many would
 * be slow to fetch. A worker does CHUNK input channels of its panels at a time, into
 * [point][panel][channel][PANEL] in its scratch. They come as cpu/block_panels.cl takes them, or as floats
 * [panel][tap][input channel][PANEL]. */
#ifndef CPU_WINOGRAD_CHUNKS_CL
#define CPU_WINOGRAD_CHUNKS_CL

#include "cpu/region.cl"
#include "cpu/tile.cl"
#include "cpu/winograd_points.cl"

#define TAPS (TAPS_H * TAPS_W)

/* Like evaluate_both(), but unrolled, since it is run for every weight each time. */
ISOLATED void transform_filters(source from, idx tap_stride, idx channel_stride, idx channels, target to,
                                idx stride) {
    ROLLED for (idx c = 0; c < channels; c++, from += channel_stride, to += PANEL) {
        vec across[TAPS_H][POINTS];
        EACH(r, TAPS_H) {
            vec taps[POINTS];
            EACH(s, TAPS_W) taps[s] = load(from + (r * TAPS_W + s) * tap_stride);
            evaluate(taps, TAPS_W, across[r]);
        }
        EACH(j, POINTS) {
            vec column[POINTS], e[POINTS];
            EACH(r, TAPS_H) column[r] = across[r][j];
            evaluate(column, TAPS_H, e);
            EACH(i, POINTS) store(e[i] * scale(i, j), to + (i * POINTS + j) * stride);
        }
    }
}

#if QUANTIZED
#include "cpu/block_panels.cl"

#define CHUNK_LINES (BLOCK_PANELS * PANEL * CEIL_DIV(CHUNK_RUN, LINE_FLOATS))

INLINE region chunk_of(PARAMS, idx panel, idx channel) {
    return CHUNK_REGION(panel * PANEL, BLOCK_PANELS * PANEL, channel);
}

INLINE void transform_vector(PARAMS, idx slot, idx first, idx channels, target expanded, target to) {
    ROLLED for (idx c = 0; c < channels; c += BLOCK_ELEMENTS) {
        const idx count = min((idx)BLOCK_ELEMENTS, channels - c);
        expand_blocks(BLOCKS_AT(slot_start(slot, OUTPUTS), first + c), ROW_BYTES, count * TAPS, 1, expanded,
                      0, WIDTH);
        transform_filters(expanded, WIDTH, TAPS * WIDTH, count, to + c * PANEL, WEIGHTS_STRIDE);
    }
}

#else

#define CHUNK_LINES (BLOCK_PANELS * TAPS * CEIL_DIV(CHUNK * PANEL, LINE_FLOATS))

INLINE region chunk_of(PARAMS, idx panel, idx channel) {
    return region_of(weights + (panel * TAPS * INPUTS + channel) * PANEL, BLOCK_PANELS * TAPS, INPUTS * PANEL,
                     CHUNK * PANEL, 1);
}

INLINE void transform_vector(PARAMS, idx slot, idx first, idx channels, target expanded, target to) {
    source from =
        weights + (slot / TILE_VECTORS * TAPS * INPUTS + first) * PANEL + slot % TILE_VECTORS * WIDTH;
    transform_filters(from, INPUTS * PANEL, PANEL, channels, to, WEIGHTS_STRIDE);
}

#endif

/* Blocks pass through the scratch behind the points. */
INLINE void transform_chunk(PARAMS, idx first_panel, idx panels, idx channel, target to) {
    target expanded = to + POINTS * POINTS * WEIGHTS_STRIDE;
    ROLLED for (idx slot = 0; slot < panels * TILE_VECTORS; slot++)
        transform_vector(ARGS, first_panel * TILE_VECTORS + slot, channel, min((idx)CHUNK, INPUTS - channel),
                         expanded, to + slot / TILE_VECTORS * CHUNK * PANEL + slot % TILE_VECTORS * WIDTH);
}

#endif
