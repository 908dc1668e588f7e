/* Copies images into a channels-last frame of zeros, cutting off what does not fit. An item is one row of
 * the result, and lengths along a row are in floats.
 *
 * IN_H, OUT_H, TOP              the rows of an image and of its frame, and the rows of zeros above it
 * IN_LENGTH, OUT_LENGTH, LEFT   the same along a row
 * CHANNELS                      0 if x is channels-last; otherwise it has the strides X_IMAGE, X_CHANNEL,
 * X_ROW and X_COLUMN */
#include "cpu/vector.cl"

KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) {
        idx image = item;
        idx row = take(&image, OUT_H) - TOP;
        target to = padded + item * OUT_LENGTH;
        idx first = min((idx)LEFT, (idx)OUT_LENGTH);
        idx end = within(row, IN_H) ? min(first + IN_LENGTH, (idx)OUT_LENGTH) : first;
        idx i = 0;
        for (; i < first; i++) to[i] = 0.0f;
#if CHANNELS
        const idx from = image * X_IMAGE + row * X_ROW, pixels = (end - first) / CHANNELS;
        for (idx column = 0; column < pixels; column++) {
            UNROLL for (int c = 0; c < CHANNELS; c++) to[first + column * CHANNELS + c] =
                x[from + column * X_COLUMN + c * X_CHANNEL];
        }
        i = end;
#else
        const idx from = (image * IN_H + row) * IN_LENGTH - first;
        for (; i + WIDTH <= end; i += WIDTH) store(load(x + (from + i)), to + i);
        for (; i < end; i++) to[i] = x[from + i];
#endif
        for (; i < OUT_LENGTH; i++) to[i] = 0.0f;
    }
}
