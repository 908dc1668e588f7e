/* The largest code of each window, over channels-last images. An item is a piece of a pixel's channels, or on
 * a CPU a row of pixels.
 *
 * CHANNELS         of a pixel
 * LANES, VECTORS   make up a piece; on a CPU the last one moves back to end with the pixel
 * and all that codegen/window.cl takes */
#include "codegen/window.cl"

#define PIECE (LANES * VECTORS)
#define EACH_VECTOR(j) UNROLL for (int j = 0; j < VECTORS; j++)

typedef VECTOR(uchar, LANES) codes;

INLINE void pool_piece(PARAMS, idx line, idx output, idx channel) {
    const __global uchar *image = x + line / OUTPUT_H * INPUT_H * INPUT_W * CHANNELS + channel;
    codes best[VECTORS];
    EACH_VECTOR(j) best[j] = 0;
    FOR_EACH_TAP(H, line % OUTPUT_H, r, row) {
        FOR_EACH_TAP(W, output, s, column) {
            EACH_VECTOR(j) {
                const __global uchar *from = image + (row * INPUT_W + column) * CHANNELS + j * LANES;
                const codes own =
                    FAMILY_CPU ? LOAD_GLOBAL(uchar, LANES, from) : *(const __global codes *)from;
                best[j] = own > best[j] ? own : best[j];
            }
        }
    }
    EACH_VECTOR(j)
    epilogue(ARGS, line * OUTPUT_W + output, channel + j * LANES, CONVERT(int, LANES, best[j]));
}

KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) {
#if FAMILY_CPU
        for (idx output = 0; output < OUTPUT_W; output++) {
            for (idx channel = 0; channel < CHANNELS; channel += PIECE)
                pool_piece(ARGS, item, output, min(channel, (idx)(CHANNELS - PIECE)));
        }
#else
        const idx pixel = item / (CHANNELS / PIECE);
        pool_piece(ARGS, pixel / OUTPUT_W, pixel % OUTPUT_W, item % (CHANNELS / PIECE) * PIECE);
#endif
    }
}
