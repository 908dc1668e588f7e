/* What the portable integer kernels share. A work-item reads words of codes straight from the images, and
 * sums four neighbouring filters at a time.
 *
 * WHOLE_WORDS, WHOLE_QUADS   whether 4 divides INPUTS, and OUTPUTS
 * and all that int8/problem.cl takes */
#ifndef INT8_QUADS_CL
#define INT8_QUADS_CL

#include "int8/problem.cl"

#define PIXELS (IMAGES * OUT_H * OUT_W)

typedef struct {
    idx image, top, left;
} window;

INLINE window window_of(PARAMS, idx pixel) {
    const idx column = split_off(&pixel, OUT_W), row = split_off(&pixel, OUT_H);
    return (window){pixel, row * STRIDE_H - PAD_H, column * STRIDE_W - PAD_W};
}

/* Four codes of tap (r, s) from `channel` on, of which `count` exist. */
INLINE int load_word(PARAMS, window at, idx r, idx s, idx channel, idx count) {
    const idx y = at.top + r * DILATION_H, column = at.left + s * DILATION_W;
    if (y < 0 || y >= IN_H || column < 0 || column >= IN_W) return as_int((uchar4)ZERO);
    const __global uchar *codes = x + ((at.image * IN_H + y) * IN_W + column) * CHANNELS + channel;
    if (WHOLE_WORDS || DEPTHWISE) return *(const __global int *)codes;
    return as_int(
        (uchar4)(codes[0], count > 1 ? codes[1] : 0, count > 2 ? codes[2] : 0, count > 3 ? codes[3] : 0));
}

/* The word of a group's inputs that a step multiplies. */
INLINE int load_step(PARAMS, window at, idx group, idx step) {
    const idx channel = 4 * split_off(&step, RUN_STEPS), s = split_off(&step, KERNEL_W);
    return load_word(ARGS, at, step, s, group * INPUTS + channel, INPUTS - channel);
}

INLINE int4 add_dots(int4 sums, int codes, int4 weights) {
    return (int4)(add_dot(sums.x, codes, weights.x), add_dot(sums.y, codes, weights.y),
                  add_dot(sums.z, codes, weights.z), add_dot(sums.w, codes, weights.w));
}

INLINE void finish_quad(PARAMS, idx pixel, idx group, idx filter, int4 sums) {
#if WHOLE_QUADS
    if (filter < OUTPUTS) epilogue(ARGS, pixel, group * OUTPUTS + filter, sums);
#else
    NO_UNROLL for (idx i = filter; i < min(filter + 4, (idx)OUTPUTS); i++, sums = sums.yzwx)
        epilogue(ARGS, pixel, group * OUTPUTS + i, sums.x);
#endif
}

#endif
