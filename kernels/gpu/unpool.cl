/* hk_op_unpool with a stride. A work-item takes LANES channels of a block of STRIDE_H x STRIDE_W pixels, so
 * it loads each window over them once. The blocks tile the padded input, and the window at a block's corner
 * is the last that reaches it.
 *
 * KERNEL_H, STRIDE_H, PAD_H   the window, which is not dilated; likewise _W
 * INPUT_H, OUTPUT_H           the pixels and the windows
 * BLOCKS_H, VECTORS           the blocks, and the vectors of one pixel
 * TAP                         the type of `taps`
 * load(), finish()            a window's value, and the epilogue */
typedef VECTOR(float, LANES) floats;
typedef VECTOR(int, LANES) ints;

#define REACH(axis) CEIL_DIV(KERNEL_##axis, STRIDE_##axis)
#define FOR_EACH_PIXEL(r, s)                                                                                 \
    UNROLL for (int r = 0; r < STRIDE_H; r++) UNROLL for (int s = 0; s < STRIDE_W; s++)

INLINE void spread(PARAMS, const idx image, const idx block_row, const idx block_column, const idx channel) {
    floats sums[STRIDE_H][STRIDE_W];
    FOR_EACH_PIXEL(r, s) sums[r][s] = (floats)(0.0f);
    UNROLL for (int up = 0; up < REACH(H); up++) {
        UNROLL for (int left = 0; left < REACH(W); left++) {
            /* A branch around each load would make them wait for each other. */
            const idx p = clamp(block_row - up, (idx)0, OUTPUT_H - 1);
            const idx q = clamp(block_column - left, (idx)0, OUTPUT_W - 1);
            const idx at = ((image * OUTPUT_H + p) * OUTPUT_W + q) * (VECTORS * LANES) + channel;
            const floats value = load(ARGS, image, p * OUTPUT_W + q, channel);
            ints winner = CONVERT(int, LANES, *(__global const VECTOR(TAP, LANES) *)(taps + at));
            if (p != block_row - up || q != block_column - left) winner = (ints)(-1);
            FOR_EACH_PIXEL(r, s) {
                const int tap_row = up * STRIDE_H + r, tap_column = left * STRIDE_W + s;
                if (tap_row < KERNEL_H && tap_column < KERNEL_W)
                    sums[r][s] += winner == (ints)(tap_row * KERNEL_W + tap_column) ? value : (floats)(0.0f);
            }
        }
    }

    const idx top = block_row * STRIDE_H - PAD_H, first = block_column * STRIDE_W - PAD_W;
    /* Without branches between them, the epilogues' loads start together. */
    if (top >= 0 && first >= 0 && top + STRIDE_H <= INPUT_H && first + STRIDE_W <= INPUT_W) {
        FOR_EACH_PIXEL(r, s) finish(ARGS, image, (top + r) * INPUT_W + first + s, channel, sums[r][s]);
        return;
    }
    _Pragma("unroll 1") for (int pixel = 0; pixel < STRIDE_H * STRIDE_W; pixel++) {
        const idx row = top + pixel / STRIDE_W, column = first + pixel % STRIDE_W;
        floats sum = sums[0][0];
        FOR_EACH_PIXEL(r, s) sum = pixel == r * STRIDE_W + s ? sums[r][s] : sum;
        if (row >= 0 && column >= 0 && row < INPUT_H && column < INPUT_W)
            finish(ARGS, image, row * INPUT_W + column, channel, sum);
    }
}

KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) {
        const idx block = item / VECTORS, line = block / BLOCKS_W;
        spread(ARGS, line / BLOCKS_H, line % BLOCKS_H, block % BLOCKS_W, item % VECTORS * LANES);
    }
}
