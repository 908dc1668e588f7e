/* Each picture through its affine map (core/ops/warp.h). An item is one pixel of the result, with all its
 * channels.
 *
 * pictures                  [samples, channels, from_height, from_width]
 * maps                      [samples, map_columns]
 * height, width             of the result
 * fill                      the value of points outside
 * NEAREST                   whether to take the pixel that a point lies in, and not interpolate
 * epilogue                  takes (sample, pixel, channel) */
KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) {
        idx sample = item / (height * width), pixel = item - sample * (height * width), line = pixel / width;
        __global const float *map = maps + sample * map_columns;
        float to_x = (float)(pixel - line * width) + 0.5f, to_y = (float)line + 0.5f;
        float x = map[0] * to_x + map[1] * to_y + map[2], y = map[3] * to_x + map[4] * to_y + map[5];
        float tiles = map[6] != 0 ? 2 : 1;
        bool inside = x >= 0 && x < tiles * from_width && y >= 0 && y < tiles * from_height;
        int right = x >= from_width, below = y >= from_height;
        x = inside ? x - right * from_width : 0;
        y = inside ? y - below * from_height : 0;
        idx source = right + below > 0 ? (sample + right + 2 * below) % samples : sample;
#if !NEAREST
        /* Between the edge and the centres of the outer pixels, those have their own values. */
        x = x < 0.5f ? 0 : x - 0.5f;
        y = y < 0.5f ? 0 : y - 0.5f;
#endif
        idx left = (idx)x, top = (idx)y;
        idx next_column = left + 1 < from_width, next_row = top + 1 < from_height ? from_width : 0;
        float across = x - left, down = y - top;
        for (idx channel = 0; channel < channels; channel++) {
            __global const pictures_type *at = pictures + ((source * channels + channel) * from_height + top) * from_width + left;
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
}
