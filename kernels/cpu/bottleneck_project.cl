/* The last stage of cpu/bottleneck.cl. The sum is cut into chunks of slots, and all tiles pass over one chunk
 * of the weights while they ask for the next. The weights come as [panel][channel][PANEL].
 *
 * OUTPUTS, CHUNK_SLOTS   the channels of the result, and the slots of a chunk
 * and all that cpu/tile.cl takes */
#define PROJECT_PANELS CEIL_DIV(CEIL_DIV(OUTPUTS, WIDTH), TILE_VECTORS)
#define PROJECTED_TILES CEIL_DIV(PROJECTED_PIXELS, TILE_ROWS)
#define SHARE_STEP min(CEIL_DIV(PANEL, PROJECTED_TILES), LINE_FLOATS)
/* A tile's gated rows of one chunk, or the means; then the totals. */
#define GATED_FLOATS (max(CHUNK_SLOTS * TILE_ROWS, SLOTS) * WIDTH)
#define PROJECT_FLOATS (GATED_FLOATS + PROJECTED_TILES * TILE_FLOATS)

/* The spare rows of the last tile read what lies behind, and are never used. */
ISOLATED void project_chunk(source middle, source gates, idx first, idx end, source panel, source ahead,
                            target gated, target totals) {
    ROLLED for (idx slot = first; EXCITES && slot < end; slot++) {
        const vec gate = load(gates + slot * WIDTH);
        EACH_ROW(i)
        store(load(middle + slot * SLOT_FLOATS + i * WIDTH) * gate,
              gated + ((slot - first) * TILE_ROWS + i) * WIDTH);
    }
    tile t;
    tile_clear(&t);
    ROLLED for (idx slot = first; slot < end; slot++) {
        source values = middle + slot * SLOT_FLOATS, rows[TILE_ROWS];
        if (!ONE_PASS) {
            EACH_ROW(i) PREFETCH(values + (TILE_ROWS + i) * WIDTH);
        }
        EACH_ROW(i) rows[i] = (EXCITES ? gated + (slot - first) * TILE_ROWS * WIDTH : values) + i * WIDTH;
        /* The last slot may repeat channels. */
        const idx channel = slot_start(slot, CHANNELS);
        source weights = panel + channel * PANEL;
        ROLLED for (size_t lane = CHANNELS % WIDTH ? slot * WIDTH - channel : 0; lane < WIDTH; lane++) {
            PREFETCH(ahead);
            ahead += SHARE_STEP;
            tile_step(&t, rows, lane, weights + lane * PANEL);
        }
    }
    tile_merge(&t, totals, PANEL, first == 0);
}

INLINE void project(PARAMS, source middle, source gates, idx first_pixel, idx pixels, idx panel,
                    idx next_panel, target scratch_of_own) {
    source weights = project_weights + panel * CHANNELS * PANEL;
    ROLLED for (idx first = 0; first < SLOTS; first += CHUNK_SLOTS) {
        const idx end = min(first + CHUNK_SLOTS, (idx)SLOTS);
        source ahead =
            end < SLOTS ? weights + end * WIDTH * PANEL : project_weights + next_panel * CHANNELS * PANEL;
        target totals = scratch_of_own + GATED_FLOATS;
        ROLLED for (idx pixel = 0; pixel < pixels; pixel += TILE_ROWS) {
            if (end == SLOTS) request_pixels(ARGS, first_pixel + pixel, panel);
            project_chunk(middle + pixel * WIDTH, gates, first, end, weights, ahead, scratch_of_own, totals);
            if (end == SLOTS)
                finish_pixels(ARGS, first_pixel + pixel, min((idx)TILE_ROWS, pixels - pixel), panel, totals);
            ahead += CHUNK_SLOTS * WIDTH * SHARE_STEP;
            if (SLOTS > CHUNK_SLOTS) totals += TILE_FLOATS;
        }
    }
}
