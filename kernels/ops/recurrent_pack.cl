/* A recurrent weight [SUMS, UNITS] as the right operand of a step's product: [panels][TERMS][PANEL], with
 * zeros to fill up.
 *
 * BACKWARD          whether the product takes the weight as it is, and not transposed
 * TERMS, COLUMNS    of the product. Backwards with more columns than units, each gate has columns of its own.
 */
KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(i) {
        const idx term = i / PANEL % TERMS, column = i / PANEL / TERMS * PANEL + i % PANEL;
        const bool exists = column < COLUMNS && term < (BACKWARD && COLUMNS == UNITS ? SUMS : UNITS);
        const idx at =
            BACKWARD ? (column / UNITS * UNITS + term) * UNITS + column % UNITS : column * UNITS + term;
        packed[i] = exists ? weight[at] : 0;
    }
}
