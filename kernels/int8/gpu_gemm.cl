/* Integer convolution as an implicit GEMM. A work-group of 256 computes 64 pixels for a panel of 64 filters,
 * from slices of 16 steps in local memory, and each work-item has 4 x 4 sums. It takes what int8/quads.cl
 * does. */
#include "int8/quads.cl"

#define SIDE 16 /* work-items along each side, and steps in a slice */

KERNEL {
    BIND_ARGS;
    /* Rows of codes are a quad longer than they need be, which spreads a column over the banks. */
    __local int4 codes[SIDE][SIDE + 1], filters[SIDE][SIDE];
    const int across = get_local_id(0) % SIDE, down = get_local_id(0) / SIDE;
    idx tile = GROUP_ID;
    const idx panel = split_off(&tile, GROUPS * PANELS), group = panel / PANELS;
    const idx first_pixel = tile * TILE_ROWS + 4 * down;
    const __global int4 *own = (const __global int4 *)weights + panel * (1 + STEPS) * SIDE + across;

    window at[4];
    int4 sums[4];
    UNROLL for (int i = 0; i < 4; i++) {
        at[i] = window_of(ARGS, min(first_pixel + i, (idx)(PIXELS - 1)));
        sums[i] = own[0];
    }
    for (idx first = 0; first < STEPS; first += SIDE) {
        /* Steps past the last repeat its codes, with weights of zero. */
        const idx step = min(first + across, (idx)(STEPS - 1));
        codes[across][down] =
            (int4)(load_step(ARGS, at[0], group, step), load_step(ARGS, at[1], group, step),
                   load_step(ARGS, at[2], group, step), load_step(ARGS, at[3], group, step));
        filters[down][across] = first + down < STEPS ? own[(1 + first + down) * SIDE] : (int4)0;
        barrier(CLK_LOCAL_MEM_FENCE);
        _Pragma("unroll 4") for (int k = 0; k < SIDE; k++) {
            const int4 left = codes[k][down], right = filters[k][across];
            sums[0] = add_dots(sums[0], left.x, right);
            sums[1] = add_dots(sums[1], left.y, right);
            sums[2] = add_dots(sums[2], left.z, right);
            sums[3] = add_dots(sums[3], left.w, right);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    UNROLL for (int i = 0; i < 4; i++) {
        if (first_pixel + i < PIXELS)
            finish_quad(ARGS, first_pixel + i, group, panel % PANELS * PANEL + 4 * across, sums[i]);
    }
}
