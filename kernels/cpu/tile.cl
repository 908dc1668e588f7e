/* The innermost loop of every product: TILE_ROWS x TILE_VECTORS vectors of sums that stay in registers. */
#ifndef CPU_TILE_CL
#define CPU_TILE_CL

#include "cpu/vector.cl"

/* A panel is the right operand of a tile: PANEL floats for each step of the sum. */
#define PANEL (TILE_VECTORS * WIDTH)
#define TILE_FLOATS (TILE_ROWS * PANEL)

#define EACH_ROW(i) UNROLL for (int i = 0; i < TILE_ROWS; i++)
#define EACH_VECTOR(j) UNROLL for (int j = 0; j < TILE_VECTORS; j++)

typedef struct {
    vec sums[TILE_ROWS][TILE_VECTORS];
} tile;

INLINE void tile_clear(tile *t) {
    EACH_ROW(i) {
        EACH_VECTOR(j) t->sums[i][j] = 0.0f;
    }
}

/* sums[i] += rows[i][at] * the panel's step */
INLINE void tile_step(tile *t, const source *rows, idx at, source panel) {
    vec right[TILE_VECTORS];
    EACH_VECTOR(j) right[j] = load(panel + j * WIDTH);
    EACH_ROW(i) {
        vec left = rows[i][at];
        EACH_VECTOR(j) t->sums[i][j] = madd(left, right[j], t->sums[i][j]);
    }
}

INLINE void tile_accumulate_range(tile *t, const source *rows, idx row_step, source panel, idx panel_step,
                                  idx first, idx end) {
    _Pragma("unroll 2") for (idx k = first; k < end; k++)
        tile_step(t, rows, k * row_step, panel + k * panel_step);
}

INLINE void tile_accumulate(tile *t, const source *rows, idx row_step, source panel, idx panel_step,
                            idx steps) {
    tile_accumulate_range(t, rows, row_step, panel, panel_step, 0, steps);
}

/* The same for rows that lie in one piece. Each step also asks for memory, `ahead_step` floats further on. */
INLINE void tile_accumulate_ahead(tile *t, const source *rows, source panel, idx steps, source ahead,
                                  idx ahead_step) {
    _Pragma("unroll 2") for (idx k = 0; k < steps; k++, ahead += ahead_step) {
        PREFETCH(ahead);
        tile_step(t, rows, k, panel + k * PANEL);
    }
}

/* For a single row, whose sums end in the tile's first. It only waits for the panel, and memory delivers
 * several streams faster than one, so each row of the tile sums a part. */
INLINE void tile_accumulate_one_row(tile *t, source row, source panel, idx steps) {
    const idx part = steps / TILE_ROWS;
    ROLLED for (idx k = 0; k < part; k++) {
        EACH_ROW(i) {
            source step = panel + (i * part + k) * PANEL;
            UNROLL for (int c = 0; c < PANEL; c += LINE_FLOATS) PREFETCH(step + 512 + c);
            EACH_VECTOR(j) t->sums[i][j] = madd(row[i * part + k], load(step + j * WIDTH), t->sums[i][j]);
        }
    }
    ROLLED for (idx k = part * TILE_ROWS; k < steps; k++) {
        EACH_VECTOR(j) t->sums[0][j] = madd(row[k], load(panel + k * PANEL + j * WIDTH), t->sums[0][j]);
    }
    UNROLL for (int i = 1; i < TILE_ROWS; i++) {
        EACH_VECTOR(j) t->sums[0][j] += t->sums[i][j];
    }
}

INLINE void tile_store(const tile *t, target to, idx row_stride) {
    EACH_ROW(i) {
        EACH_VECTOR(j) store(t->sums[i][j], to + i * row_stride + j * WIDTH);
    }
}

/* Adds the tile to running totals, or starts them. Summing in two levels keeps long sums accurate. */
INLINE void tile_merge(tile *t, target totals, idx row_stride, bool first) {
    if (!first) {
        EACH_ROW(i) {
            EACH_VECTOR(j) t->sums[i][j] += load(totals + i * row_stride + j * WIDTH);
        }
    }
    tile_store(t, totals, row_stride);
}

#endif
