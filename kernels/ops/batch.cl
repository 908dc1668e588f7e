/* A batch of samples and their targets, by the picks that start at the first run scalar (core/ops/batch.h).
 * An item is one element of a sample, and the first items of each also copy its target.
 *
 * sample_size, target_size   their elements; there are targets if HAS_TARGETS
 * PICK_COLUMNS               the numbers of a pick: its row, and then any mirroring and shift
 * height, width              of a sample that is moved so, whose pixels lie PIXEL_SIZE elements apart
 * REFLECTS                   whether a shift brings the picture's reflection into view, and not zeros */
KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) {
        idx row = item / sample_size, element = item - row * sample_size;
        __global const int *pick = picks + ((idx)run.s6 + row) * PICK_COLUMNS;
        idx source = pick[0], from = element;
        bool inside = true;
#if PICK_COLUMNS > 1
        idx pixel = element / PIXEL_SIZE, line = pixel / width, x = pixel - line * width, y = line % height;
        idx from_y = y + pick[1], from_x = (pick[3] ? width - 1 - x : x) + pick[2];
        if (REFLECTS) {
            from_y = from_y < 0 ? -from_y : from_y >= height ? 2 * (height - 1) - from_y : from_y;
            from_x = from_x < 0 ? -from_x : from_x >= width ? 2 * (width - 1) - from_x : from_x;
        }
        inside = from_y >= 0 && from_y < height && from_x >= 0 && from_x < width;
        from += ((from_y - y) * width + from_x - x) * PIXEL_SIZE;
#endif
        epilogue(ARGS, row, element, inside ? (float)samples[source * sample_size + from] : 0.0f);
#if HAS_TARGETS
        for (idx i = element; i < target_size; i += sample_size)
            batch_targets[row * target_size + i] = targets[source * target_size + i];
#endif
    }
}
