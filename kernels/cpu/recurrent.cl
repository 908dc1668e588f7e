/* The time loop with a task for TILE_ROWS sequences, which no other task waits for. The packed weight stays
 * in the core's cache from step to step.
 *
 * WIDTH, TILE_ROWS, TILE_VECTORS   the tile of cpu/tile.cl
 * SEQUENCES                        how many there are
 * PITCH                            floats for a row of scratch: the sums of all gates fit, in whole panels
 * packed                           from ops/recurrent_pack.cl; and all that ops/recurrent_cell.cl takes */
#include "codegen/worker.cl"
#include "cpu/tile.cl"
#include "ops/recurrent_cell.cl"

#define TERMS (BACKWARD ? SUMS : UNITS)
#define COLUMNS (BACKWARD ? UNITS : SUMS)
#define EACH_UNIT(row, unit)                                                                                 \
    ROLLED for (int row = 0; row < rows; row++) ROLLED for (int unit = 0; unit < UNITS; unit += CELL_WIDTH)

/* A weight that is larger than the cache still leaves its end there, so every other step starts from the end.
 */
INLINE void multiply(target products, source left, source packed, bool from_end) {
    const int panels = CEIL_DIV(COLUMNS, PANEL);
    source rows[TILE_ROWS];
    EACH_ROW(i) rows[i] = left + i * PITCH;
    ROLLED for (int done = 0; done < panels; done++) {
        const idx column = (from_end ? panels - 1 - done : done) * PANEL;
        tile t;
        tile_clear(&t);
        tile_accumulate(&t, rows, 1, packed + column * TERMS, PANEL, TERMS);
        tile_store(&t, products + column, PITCH);
    }
}

INLINE state state_at(source hidden, source cell, int at) {
    const state found = {load_units(hidden + at), load_units(cell + at)};
    return found;
}

INLINE void set_state(target hidden, target cell, int at, state value) {
    store_units(value.hidden, hidden + at);
    store_units(value.cell, cell + at);
}

KERNEL {
    BIND_ARGS;
    target hidden = OWN_SCRATCH, cell = hidden + TILE_ROWS * PITCH, products = cell + TILE_ROWS * PITCH,
           slopes = products + TILE_ROWS * PITCH;
    FOR_EACH_TASK(task) {
        const idx first = task * TILE_ROWS, rows = min((idx)TILE_ROWS, SEQUENCES - first);
        for (int i = 0; i < 4 * TILE_ROWS * PITCH; i++) hidden[i] = 0;
        EACH_UNIT(row, unit)
        set_state(hidden, cell, row * PITCH + unit, first_state(ARGS, (first + row) * UNITS + unit));
        for (idx done = 0; done < STEPS; done++) {
            const idx time = descends ? STEPS - 1 - done : done;
            if (!BACKWARD) multiply(products, hidden, packed, done % 2);
            EACH_UNIT(row, unit) {
                const idx step = (first + row) * STEPS + time, at = row * PITCH + unit;
                const bool counts = time < length_of(ARGS, first + row);
                units by_gate[GATES];
#if BACKWARD
                set_state(hidden, cell, at,
                          retreat(ARGS, step, unit, counts, operands_of(ARGS, step, unit), by_gate,
                                  state_at(hidden, cell, at)));
                EACH_GATE(g) store_units(by_gate[g], slopes + at + g * UNITS);
#else
                EACH_GATE(g) by_gate[g] = load_units(products + at + g * UNITS);
                set_state(hidden, cell, at,
                          advance(ARGS, step, unit, counts, operands_of(ARGS, step, unit), by_gate,
                                  state_at(hidden, cell, at)));
#endif
            }
            if (!BACKWARD) continue;
            multiply(products, slopes, packed, done % 2);
            EACH_UNIT(row, unit)
            store_units(load_units(hidden + row * PITCH + unit) + load_units(products + row * PITCH + unit),
                        hidden + row * PITCH + unit);
        }
        EACH_UNIT(row, unit)
        keep_state(ARGS, (first + row) * UNITS + unit, state_at(hidden, cell, row * PITCH + unit));
    }
}
