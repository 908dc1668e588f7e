/* The matrix product, on operands with any strides.
 *
 * A task is a block of the result. For each DEPTH_BLOCK steps of the sum it packs its columns of b into
 * panels, which stay in the second-level cache, and passes each tile's rows of a along them.
 *
 * ROWS, COLUMNS, DEPTH       the sizes of one product
 * BLOCK_ROWS, BLOCK_PANELS   the rows and the panels of one task
 * A_ROW, A_STEP              the strides of a, along its rows and along the sum; B_COLUMN and B_STEP for b
 * A_OUTER, A_INNER           its strides between matrices, which count in two dimensions; likewise B_
 * INNER_BATCH                the size of the inner one
 * and all that cpu/tile.cl takes */
#include "codegen/worker.cl"
#include "cpu/tile.cl"

/* The spare step keeps the panels out of each other's cache sets. */
#define PANEL_FLOATS ((DEPTH_BLOCK + 1) * PANEL)

#define ROW_GROUP (TILE_ROWS * WIDTH)

INLINE target slot_in_panels(target panels, idx slot) {
    return panels + slot / TILE_VECTORS * PANEL_FLOATS + slot % TILE_VECTORS * WIDTH;
}

/* Four steps of four columns that each lie in one piece. */
INLINE void pack_transposed(source from, idx column_stride, target to) {
    float4 c0 = vload4(0, from), c1 = vload4(0, from + column_stride);
    float4 c2 = vload4(0, from + 2 * column_stride), c3 = vload4(0, from + 3 * column_stride);
    float4 low01 = (float4)(c0.x, c1.x, c0.y, c1.y), high01 = (float4)(c0.z, c1.z, c0.w, c1.w);
    float4 low23 = (float4)(c2.x, c3.x, c2.y, c3.y), high23 = (float4)(c2.z, c3.z, c2.w, c3.w);
    vstore4((float4)(low01.lo, low23.lo), 0, to);
    vstore4((float4)(low01.hi, low23.hi), 0, to + PANEL);
    vstore4((float4)(high01.lo, high23.lo), 0, to + 2 * PANEL);
    vstore4((float4)(high01.hi, high23.hi), 0, to + 3 * PANEL);
}

INLINE void pack_columns(PARAMS, source from, idx first_slot, idx slots, idx steps, target panels) {
    idx packed = WIDTH >= 4 && B_STEP == 1 ? steps / 4 * 4 : 0;
    for (idx slot = 0; slot < slots; slot++) {
        source columns = from + slot_start(first_slot + slot, COLUMNS) * B_COLUMN;
        target to = slot_in_panels(panels, slot);
        for (idx k = 0; k < packed; k += 4) {
            UNROLL
            for (int lane = 0; lane + 4 <= WIDTH; lane += 4)
                pack_transposed(columns + lane * B_COLUMN + k, B_COLUMN, to + k * PANEL + lane);
        }
    }
    for (idx k = packed; k < steps; k++) {
        for (idx slot = 0; slot < slots; slot += TILE_VECTORS) {
            target to = slot_in_panels(panels, slot) + k * PANEL;
            EACH_VECTOR(j) {
                idx column = slot_start(first_slot + slot + j, COLUMNS);
                store(gather(from + k * B_STEP + column * B_COLUMN, B_COLUMN), to + j * WIDTH);
            }
        }
    }
}

/* Copies up to ROW_GROUP rows of a, side by side. */
INLINE void pack_rows(PARAMS, source from, idx rows, idx steps, target copy) {
    for (idx k = 0; k < steps; k++) {
        if (A_ROW == 1 && rows == ROW_GROUP) {
            UNROLL
            for (int i = 0; i < ROW_GROUP; i += WIDTH)
                store(load(from + k * A_STEP + i), copy + k * ROW_GROUP + i);
        } else {
            ROLLED for (idx i = 0; i < rows; i++) copy[k * ROW_GROUP + i] = from[k * A_STEP + i * A_ROW];
        }
    }
}

/* Points at a tile's rows: where they are if each lies in one piece, and otherwise into the copy, which the
 * first tile of each group makes. Returns the distance between steps. */
INLINE idx find_rows(PARAMS, source from, idx row, idx block_rows, idx steps, target copy, source *rows) {
    if (A_STEP == 1) {
        EACH_ROW(i) rows[i] = from + min(row + i, block_rows - 1) * A_ROW;
        return 1;
    }
    if (row % ROW_GROUP == 0)
        pack_rows(ARGS, from + row * A_ROW, min((idx)ROW_GROUP, block_rows - row), steps, copy);
    EACH_ROW(i) rows[i] = copy + min(row + i, block_rows - 1) % ROW_GROUP;
    return ROW_GROUP;
}

/* Only the last panel has vectors that move back, or that lie past the end. */
INLINE void finish_tile(PARAMS, idx matrix, idx row, idx first_slot, source totals) {
    idx rows = min((idx)TILE_ROWS, ROWS - row);
    if ((first_slot + TILE_VECTORS) * WIDTH <= COLUMNS) {
        ROLLED for (idx i = 0; i < rows; i++) {
            EACH_VECTOR(j)
            epilogue(ARGS, matrix, row + i, (first_slot + j) * WIDTH, load(totals + i * PANEL + j * WIDTH));
        }
        return;
    }
    ROLLED for (idx slot = first_slot; slot < slot_count(COLUMNS); slot++, totals += WIDTH) {
        ROLLED for (idx i = 0; i < rows; i++)
            epilogue(ARGS, matrix, row + i, slot_start(slot, COLUMNS), load(totals + i * PANEL));
    }
}

KERNEL {
    BIND_ARGS;
    const idx all_panels = CEIL_DIV(slot_count(COLUMNS), TILE_VECTORS);
    target panels = OWN_SCRATCH;
    target row_copy = panels + BLOCK_PANELS * PANEL_FLOATS;
    target block_totals = row_copy + ROW_GROUP * DEPTH_BLOCK;

    FOR_EACH_TASK(task) {
        idx matrix = task;
        idx first_row = take(&matrix, CEIL_DIV(ROWS, BLOCK_ROWS)) * BLOCK_ROWS;
        idx first_panel = take(&matrix, CEIL_DIV(all_panels, BLOCK_PANELS)) * BLOCK_PANELS;
        idx end_row = min(first_row + BLOCK_ROWS, (idx)ROWS);
        idx panel_count = min((idx)BLOCK_PANELS, all_panels - first_panel);
        source left = a + matrix / INNER_BATCH * A_OUTER + matrix % INNER_BATCH * A_INNER + first_row * A_ROW;
        source right = b + matrix / INNER_BATCH * B_OUTER + matrix % INNER_BATCH * B_INNER;

        for (idx k = 0; k < DEPTH; k += DEPTH_BLOCK) {
            idx steps = min((idx)DEPTH_BLOCK, DEPTH - k);
            pack_columns(ARGS, right + k * B_STEP, first_panel * TILE_VECTORS, panel_count * TILE_VECTORS,
                         steps, panels);
            target totals = block_totals;
            for (idx row = first_row; row < end_row; row += TILE_ROWS) {
                source rows[TILE_ROWS];
                idx row_step = find_rows(ARGS, left + k * A_STEP, row - first_row, end_row - first_row, steps,
                                         row_copy, rows);
                for (idx panel = 0; panel < panel_count; panel++) {
                    tile t;
                    tile_clear(&t);
                    tile_accumulate(&t, rows, row_step, panels + panel * PANEL_FLOATS, PANEL, steps);
                    tile_merge(&t, totals, PANEL, k == 0);
                    if (k + steps == DEPTH)
                        finish_tile(ARGS, matrix, row, (first_panel + panel) * TILE_VECTORS, totals);
                    if (DEPTH > DEPTH_BLOCK) totals += TILE_FLOATS;
                }
            }
        }
    }
}
