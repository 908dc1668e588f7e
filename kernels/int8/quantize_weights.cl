/* Quantizes weights that a model stores as floats. An item is one of them.
 *
 * POSITIONS, INNER                    the size of the axis that the scales follow, and of all after it
 * load_weight, load_scale, load_zero  take an index into their tensor, which a scalar ignores
 * LOWEST                              the lowest code */
KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(i) {
        const idx position = i / INNER % POSITIONS;
        const float steps = load_weight(ARGS, i) / load_scale(ARGS, position);
        const float zero = (float)(load_zero(ARGS, position) - LOWEST);
        codes[i] = (FLOAT_to_code(float, 1, steps, zero) & 255) + LOWEST;
    }
}
