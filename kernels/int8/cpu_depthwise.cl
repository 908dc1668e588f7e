/* Integer depthwise convolution on a CPU. A panel is one vector of channels. A worker widens a block of those
 * into its scratch memory, padding and all, and slides the taps over it.
 *
 * With a dot product instruction, a lane holds the codes of its pixel and of the next three, so one
 * instruction takes four taps. Otherwise it holds a float, since sums below 2^24 are exact.
 *
 * TAPS_H, TAPS_W   the taps, as constants
 * DILATED          whether those of a row are not neighbours
 * TILE_ROWS        the pixels that are summed at once
 * PITCH            the vectors from one widened row to the next
 * and all that int8/tasks.cl takes */
#include "int8/tasks.cl"

#if (defined(DOT_INSTRUCTION) || SIGNED_CODES) && !DILATED
#define LANE_TAPS 4
typedef words lanes;
#define with_pixel(before, codes) (AS(int, WIDTH, AS(uint, WIDTH, before) << 8) | (codes))
#define weight_lanes(filter, r, s) (filter)[1 + (r)*CEIL_DIV(TAPS_W, 4) + (s)]
#define add_taps add_dot
#define from_words(sums) (sums)
#else
#define LANE_TAPS 1
typedef VECTOR(float, WIDTH) lanes;
#define with_pixel(before, codes) from_words(((codes) ^ CODE_FLIP) - CODE_FLIP)
#define weight_lanes(filter, r, s)                                                                           \
    from_words(SIGNED_BYTE((filter)[1 + (r)*CEIL_DIV(TAPS_W, 4) + (s) / 4], (s) % 4))
#define from_words(sums) CONVERT(float, WIDTH, sums)

INLINE lanes add_taps(lanes sums, lanes codes, lanes weights) {
#pragma OPENCL FP_CONTRACT ON
    return codes * weights + sums;
}
#endif

#define ROW_STEPS CEIL_DIV(TAPS_W, LANE_TAPS)
#define EACH_ROW(i) UNROLL for (int i = 0; i < TILE_ROWS; i++)

/* From the right, so that each pixel pushes the ones after it up by a byte. */
INLINE void widen_block(PARAMS, const task *t, idx channel, __global lanes *to) {
    const idx left = t->left * STRIDE_W - PAD_W, width = REACH(W, t->width);
    const words padding = ZERO ^ CODE_FLIP;
    NO_UNROLL for (idx row = 0; row < REACH(H, t->height); row++, to += PITCH) {
        const idx y = t->top * STRIDE_H - PAD_H + row;
        const idx begin = y < 0 || y >= IN_H ? width : clamp(-left, (idx)0, width);
        const idx end = clamp(IN_W - left, begin, width);
        const __global uchar *from = x + ((t->image * IN_H + y) * IN_W + left) * CHANNELS + channel;
        lanes held = 0;
        idx i = width;
        NO_UNROLL while (i > end) to[--i] = held = with_pixel(held, padding);
        _Pragma("unroll 2") for (; i > begin; i--) {
            const words codes = CONVERT(int, WIDTH, LOAD_GLOBAL(uchar, WIDTH, from + (i - 1) * CHANNELS));
            to[i - 1] = held = with_pixel(held, codes ^ CODE_FLIP);
        }
        NO_UNROLL while (i > 0) to[--i] = held = with_pixel(held, padding);
    }
}

INLINE void convolve_block(PARAMS, const task *t, idx panel, const __global lanes *block) {
    const __global words *filter = (const __global words *)weights + panel * (1 + STEPS);
    const lanes start = from_words(filter[0]);
    lanes taps[TAPS_H][ROW_STEPS];
    UNROLL for (int r = 0; r < TAPS_H; r++) {
        UNROLL for (int s = 0; s < ROW_STEPS; s++) taps[r][s] = weight_lanes(filter, r, s);
    }
    NO_UNROLL for (idx row = 0; row < t->height; row++) {
        const idx first_pixel = (t->image * OUT_H + t->top + row) * OUT_W + t->left;
        NO_UNROLL for (idx column = 0; column < t->width; column += TILE_ROWS) {
            lanes sums[TILE_ROWS];
            EACH_ROW(i) sums[i] = start;
            UNROLL for (int r = 0; r < TAPS_H; r++) {
                const __global lanes *line =
                    block + (row * STRIDE_H + r * DILATION_H) * PITCH + column * STRIDE_W;
                UNROLL for (int s = 0; s < ROW_STEPS; s++) {
                    EACH_ROW(i)
                    sums[i] = add_taps(sums[i], line[i * STRIDE_W + s * LANE_TAPS * DILATION_W], taps[r][s]);
                }
            }
            EACH_ROW(i) {
                if (i == 0 || OUT_W % TILE_ROWS == 0 || column + i < t->width)
                    epilogue(ARGS, first_pixel + column + i, FIRST_FILTER(panel),
                             CONVERT(int, WIDTH, sums[i]));
            }
        }
    }
}

KERNEL {
    BIND_ARGS;
    __global lanes *block = (__global lanes *)OWN_BYTES;
    task t;
    for (range_walk walk = OWN_WALK; take_task(ARGS, &walk, &t);) {
        NO_UNROLL for (idx panel = t.first_panel; panel < t.end_panel; panel++) {
            widen_block(ARGS, &t, FIRST_FILTER(panel), block);
            convolve_block(ARGS, &t, panel, block);
        }
    }
}
