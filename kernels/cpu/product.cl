/* One block of a matrix product. For each DEPTH_BLOCK steps of the sum it packs its columns of b into panels,
 * which stay in the second-level cache, and passes each tile's rows of a along them. A worker whose next
 * block has the same panels keeps them.
 *
 * COLUMNS                    of the whole result
 * BLOCK_ROWS, BLOCK_PANELS   the rows and the panels of one block
 * COPIES_ROWS                whether a is read through a copy, since its rows do not lie in one piece
 * REQUESTS                   whether it asks for memory ahead: A_LINES and B_LINES in each SECTION of steps
 * A_ROW, A_STEP              the strides of a, along its rows and along the sum; B_COLUMN and B_STEP for b
 * B_PIECES                   ROWS_IN_ONE_PIECE, COLUMNS_IN_ONE_PIECE, or 0 for any other strides of b
 * QUANTIZED                  whether each column of b is a row of blocks, B_COLUMN bytes long
 * and all that cpu/tile.cl takes */
#ifndef CPU_PRODUCT_CL
#define CPU_PRODUCT_CL

#include "codegen/worker.cl"
#include "cpu/region.cl"
#include "cpu/tile.cl"
#if QUANTIZED
#include "cpu/block_panels.cl"
#else
#include "cpu/transpose.cl"
#endif

/* The spare step keeps the panels out of each other's cache sets. */
#define PANEL_FLOATS ((DEPTH_BLOCK + 1) * PANEL)
#define ROW_GROUP (TILE_ROWS * WIDTH)
#define ROW_STEP (COPIES_ROWS ? ROW_GROUP : 1)
#define ALL_PANELS CEIL_DIV(slot_count(COLUMNS), TILE_VECTORS)

#define ROWS_IN_ONE_PIECE 1
#define COLUMNS_IN_ONE_PIECE 2
#define NO_STRIP (-1)

typedef struct {
    idx matrix, first_row, rows, first_panel, panels, depth;
    idx strip;                    /* the same for blocks that have the same panels; or NO_STRIP */
    source left;                  /* its first row of a */
    const __global b_type *right; /* its matrix of b */
} block;

INLINE void take_panels(PARAMS, block *own, idx *task) {
    own->first_panel = take(task, CEIL_DIV(ALL_PANELS, BLOCK_PANELS)) * BLOCK_PANELS;
    own->panels = min((idx)BLOCK_PANELS, ALL_PANELS - own->first_panel);
}

#define SLOT_IN(panels, slot)                                                                                \
    ((panels) + (slot) / TILE_VECTORS * PANEL_FLOATS + (slot) % TILE_VECTORS * WIDTH)

#if QUANTIZED

INLINE block_source step_of(PARAMS, const block *own, idx k) {
    return own->right + k / BLOCK_ELEMENTS * BLOCK_BYTES;
}

INLINE region columns_of(PARAMS, block_source from, idx steps, idx column, idx count) {
    const idx floats = steps > 0 ? steps / BLOCK_ELEMENTS * BLOCK_BYTES / 4 + LINE_FLOATS : 0;
    return region_of((source)(from + (size_t)column * B_COLUMN), floats > 0 ? count : 0, B_COLUMN / 4, floats,
                     1);
}

INLINE void pack_columns(PARAMS, block_source from, idx first_slot, idx count, idx steps, target panels) {
    ROLLED for (idx slot = 0; slot < count * TILE_VECTORS; slot++)
        expand_blocks(from + (size_t)slot_start(first_slot + slot, COLUMNS) * B_COLUMN, B_COLUMN, steps, 1,
                      SLOT_IN(panels, slot), 0, PANEL);
}

#else

INLINE source step_of(PARAMS, const block *own, idx k) {
    return own->right + k * B_STEP;
}

INLINE region columns_of(PARAMS, source from, idx steps, idx column, idx count) {
    return region_of(from + column * B_COLUMN, steps, B_STEP, count, B_COLUMN);
}

INLINE void pack_columns(PARAMS, source from, idx first_slot, idx count, idx steps, target panels) {
#if B_PIECES == ROWS_IN_ONE_PIECE
    ROLLED for (idx k = 0; k < steps; k++) {
        ROLLED for (idx panel = 0; panel < count; panel++) {
            EACH_VECTOR(j)
            store(load(from + k * B_STEP + slot_start(first_slot + panel * TILE_VECTORS + j, COLUMNS)),
                  panels + panel * PANEL_FLOATS + k * PANEL + j * WIDTH);
        }
    }
#else
    ROLLED for (idx slot = 0; slot < count * TILE_VECTORS; slot++) {
        source columns = from + slot_start(first_slot + slot, COLUMNS) * B_COLUMN;
        if (B_PIECES == COLUMNS_IN_ONE_PIECE) {
            transpose_rows(columns, B_COLUMN, steps, SLOT_IN(panels, slot), PANEL);
        } else {
            ROLLED for (idx k = 0; k < steps; k++)
                store(gather(columns + k * B_STEP, B_COLUMN), SLOT_IN(panels, slot) + k * PANEL);
        }
    }
#endif
}

#endif

/* Copies up to ROW_GROUP rows of a, side by side. */
INLINE void pack_rows(PARAMS, source from, idx rows, idx steps, target copy) {
    ROLLED for (idx k = 0; k < steps; k++) {
        source step = from + k * A_STEP;
        if (A_ROW == 1 && rows >= WIDTH) {
            EACH_ROW(i) store(load(step + slot_start(i, rows)), copy + k * ROW_GROUP + slot_start(i, rows));
        } else {
            ROLLED for (idx i = 0; i < rows; i++) copy[k * ROW_GROUP + i] = step[i * A_ROW];
        }
    }
}

/* Points at a tile's rows: where they are, or into the copy, which the first tile of each group makes. The
 * sums of spare rows are never used. */
INLINE void find_rows(PARAMS, source from, idx row, idx block_rows, idx steps, target copy, source *rows) {
#if COPIES_ROWS
    if (row % ROW_GROUP == 0)
        pack_rows(ARGS, from + row * A_ROW, min((idx)ROW_GROUP, block_rows - row), steps, copy);
    EACH_ROW(i) rows[i] = copy + row % ROW_GROUP + i;
#else
    EACH_ROW(i) rows[i] = from + min(row + i, block_rows - 1) * A_ROW;
#endif
}

/* One copy of the epilogue is as fast as several, and quicker to build. */
INLINE void finish_tile(PARAMS, idx matrix, idx row, idx rows, idx first_slot, source totals) {
    const idx end = min(first_slot + TILE_VECTORS, slot_count(COLUMNS));
    ROLLED for (idx i = 0; i < rows; i++, totals += PANEL) {
        ROLLED for (idx slot = first_slot; slot < end; slot++) epilogue(
            ARGS, matrix, row + i, slot_start(slot, COLUMNS), load(totals + (slot - first_slot) * WIDTH));
    }
}

/* What comes after the steps in hand. */
typedef struct {
    block next;
    idx k, steps;
    region of_a, of_b;
} outlook;

INLINE outlook look_ahead(PARAMS, const block *own, const block *next, idx k) {
    outlook o;
    const bool ends = k + DEPTH_BLOCK >= own->depth;
    o.next = ends ? *next : *own;
    o.k = ends ? 0 : k + DEPTH_BLOCK;
    o.steps = min((idx)DEPTH_BLOCK, o.next.depth - o.k);
    const idx column = o.next.first_panel * PANEL;
    o.of_b = columns_of(ARGS, step_of(ARGS, &o.next, o.k), o.steps, column,
                        min(o.next.panels * PANEL, COLUMNS - column));
    o.of_a.runs = 0;
    return o;
}

/* Rows of a are first read a tile at a time, or else when their group is copied. */
INLINE void look_past_row(PARAMS, outlook *o, const block *own, idx row, idx k, idx steps) {
    const idx group = COPIES_ROWS ? ROW_GROUP : TILE_ROWS;
    if (row % group != 0) return;
    const bool ends = row + group >= own->rows;
    o->of_a = region_of(ends ? o->next.left + o->k * A_STEP : own->left + (row + group) * A_ROW + k * A_STEP,
                        group, A_ROW, ends ? o->steps : steps, A_STEP);
}

/* Between sections it asks for what is to come, and for the `results` rows that its epilogue will touch. */
INLINE void multiply(PARAMS, tile *t, const source *rows, source panel, idx steps, outlook *o, idx matrix,
                     idx row, idx results, idx column) {
#if REQUESTS
    ROLLED for (idx k = 0, asked = 0; k < steps; k += SECTION) {
        request_lines(&o->of_a, A_LINES);
        request_lines(&o->of_b, B_LINES);
        ROLLED for (; asked < results && asked * steps < (k + SECTION) * TILE_ROWS; asked++) {
            UNROLL for (int c = 0; c < PANEL; c += LINE_FLOATS)
                request_result(ARGS, matrix, row + asked, column + c);
        }
        tile_accumulate_range(t, rows, ROW_STEP, panel, PANEL, k, min(k + SECTION, steps));
    }
#else
    tile_accumulate(t, rows, ROW_STEP, panel, PANEL, steps);
#endif
}

/* `next` is the block that is likely to follow, and `held_strip` the one whose panels the worker has. */
INLINE void multiply_block(PARAMS, block own, block next, idx *held_strip) {
    target panels = OWN_SCRATCH;
    target row_copy = panels + BLOCK_PANELS * PANEL_FLOATS;
    target block_totals = row_copy + ROW_GROUP * DEPTH_BLOCK;

    ROLLED for (idx k = 0; k < max(own.depth, (idx)1); k += DEPTH_BLOCK) {
        const idx steps = min((idx)DEPTH_BLOCK, own.depth - k);
        const bool ends = k + steps == own.depth;
        if (own.strip == NO_STRIP || own.strip != *held_strip)
            pack_columns(ARGS, step_of(ARGS, &own, k), own.first_panel * TILE_VECTORS, own.panels, steps,
                         panels);
        *held_strip = own.depth <= DEPTH_BLOCK ? own.strip : NO_STRIP;
        outlook ahead = look_ahead(ARGS, &own, &next, k);
        if (*held_strip != NO_STRIP && ahead.next.strip == *held_strip) ahead.of_b.runs = 0;

        target totals = block_totals;
        ROLLED for (idx row = 0; row < own.rows; row += TILE_ROWS) {
            source rows[TILE_ROWS];
            find_rows(ARGS, own.left + k * A_STEP, row, own.rows, steps, row_copy, rows);
            if (REQUESTS) look_past_row(ARGS, &ahead, &own, row, k, steps);
            ROLLED for (idx panel = 0; panel < own.panels; panel++) {
                const idx first_slot = (own.first_panel + panel) * TILE_VECTORS;
                tile t;
                tile_clear(&t);
                multiply(ARGS, &t, rows, panels + panel * PANEL_FLOATS, steps, &ahead, own.matrix,
                         own.first_row + row, ends ? TILE_ROWS : 0, first_slot * WIDTH);
                tile_merge(&t, totals, PANEL, k == 0);
                if (ends)
                    finish_tile(ARGS, own.matrix, own.first_row + row, min((idx)TILE_ROWS, own.rows - row),
                                first_slot, totals);
                if (own.depth > DEPTH_BLOCK) totals += TILE_FLOATS;
            }
        }
    }
}

#endif
