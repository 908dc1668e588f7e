/* Each picture through its affine map (core/ops/warp.h). An item is a run of pixels in a line of the result,
 * with all their channels.
 *
 * pictures                  [samples, channels, from_height, from_width]
 * maps                      [samples, map_columns]
 * height, width             of the result
 * fill                      the value of points outside
 * RUN                       the pixels of an item
 * NEAREST                   whether to take the pixel that a point lies in, and not interpolate
 * epilogue                  takes (sample, pixel, channel) */
INLINE void warp_pixel(PARAMS, idx sample, idx pixel, float x, float y, float tiles) {
    bool inside = (x >= 0) & (x < tiles * from_width) & (y >= 0) & (y < tiles * from_height);
    int right = x >= from_width, below = y >= from_height;
    x = inside ? x - right * from_width : 0;
    y = inside ? y - below * from_height : 0;
    idx source = sample + right + 2 * below;
    while (source >= samples) source -= samples;
#if !NEAREST
    /* Between the edge and the centres of the outer pixels, those have their own values. */
    x = x < 0.5f ? 0 : x - 0.5f;
    y = y < 0.5f ? 0 : y - 0.5f;
#endif
    idx left = (idx)x, top = (idx)y;
    idx next_column = left + 1 < from_width, next_row = top + 1 < from_height ? from_width : 0;
    float across = x - left, down = y - top;
    for (idx channel = 0; channel < channels; channel++) {
        __global const pictures_type *at =
            pictures + ((source * channels + channel) * from_height + top) * from_width + left;
        float value = at[0];
#if !NEAREST
        float under = at[next_row];
        value += across * (at[next_column] - value);
        under += across * (at[next_row + next_column] - under);
        value += down * (under - value);
#endif
        epilogue(ARGS, sample, pixel, channel, inside ? value : fill);
    }
}

KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) {
        idx row = item / CEIL_DIV(width, RUN), first = (item - row * CEIL_DIV(width, RUN)) * RUN;
        idx sample = row / height, line = row - sample * height, end = min(first + RUN, (idx)width);
        __global const float *map = maps + sample * map_columns;
        float2 step = (float2)(map[0], map[3]), origin = (float2)(map[2], map[5]);
        float2 lowered = (float2)(map[1], map[4]) * ((float)line + 0.5f);
        float tiles = map[6] != 0 ? 2 : 1;
        for (idx column = first; column < end; column++) {
            float2 point = step * ((float)column + 0.5f) + lowered + origin;
            warp_pixel(ARGS, sample, line * width + column, point.x, point.y, tiles);
        }
    }
}
