/* An integer convolution, and the order of its packed weights.
 *
 * A filter is read in runs, each of which lies in one piece in a channels-last image: the channels of one
 * tap, or those of a row of taps. A run is filled up with zeros to words of four weights, and a step takes
 * one word. Weights are packed as [group][panel][1 + STEPS][PANEL] words. The first of a filter is what its
 * sum starts from, which takes the zero point out.
 *
 * GROUPS, INPUTS, OUTPUTS   the groups, and the channels of each
 * KERNEL_H, KERNEL_W        the taps
 * JOINS_TAPS                whether a run is a row of taps
 * TILE_VECTORS              the vectors of a panel
 * SLOT                      the filters of a vector: WIDTH, unless a group has fewer
 * ZERO                      the code that stands for 0, and that fills the padding
 * Convolutions also get IMAGES, CHANNELS, IN_H, OUT_H, STRIDE_H, DILATION_H and PAD_H; likewise _W. */
#ifndef INT8_PROBLEM_CL
#define INT8_PROBLEM_CL

#include "int8/dot.cl"

#define PANEL (TILE_VECTORS * WIDTH)
#define PANELS CEIL_DIV(OUTPUTS, TILE_VECTORS *SLOT)
#define RUN_TAPS (JOINS_TAPS ? KERNEL_W : 1)
#define RUN_STEPS CEIL_DIV(RUN_TAPS *INPUTS, 4)
#define ROW_RUNS (JOINS_TAPS ? 1 : KERNEL_W)
#define STEPS (KERNEL_H * ROW_RUNS * RUN_STEPS)

/* The first filter of a group's vector `slot`. The last vector moves back to end with the group, so that no
 * access needs a mask. */
#define FIRST_FILTER(slot) min((idx)((slot)*SLOT), (idx)(OUTPUTS - SLOT))

#define NO_UNROLL _Pragma("nounroll")

/* Splits the fastest-running part, of `count` values, off an index. */
INLINE idx split_off(idx *index, idx count) {
    idx part = (uidx)*index % (uidx)count;
    *index = (uidx)*index / (uidx)count;
    return part;
}

#endif
