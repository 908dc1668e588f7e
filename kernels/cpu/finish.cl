/* Handing a tile of neighbouring pixels to epilogue(pixel, channel). It takes OUTPUTS, request_result(), and
 * all that cpu/tile.cl takes. */
#ifndef CPU_FINISH_CL
#define CPU_FINISH_CL

#include "cpu/tile.cl"

INLINE void request_pixels(PARAMS, idx pixel, idx panel) {
    ROLLED for (int i = 0; i < TILE_ROWS; i++) {
        UNROLL for (int c = 0; c < PANEL; c += LINE_FLOATS)
            request_result(ARGS, pixel + i, panel * PANEL + c);
    }
}

INLINE void finish_pixels(PARAMS, idx pixel, idx count, idx panel, source sums) {
    ROLLED for (int i = 0; i < count; i++) {
        EACH_VECTOR(j) {
            const idx slot = panel * TILE_VECTORS + j;
            if (slot_count(OUTPUTS) % TILE_VECTORS == 0 || slot < slot_count(OUTPUTS))
                epilogue(ARGS, pixel + i, slot_start(slot, OUTPUTS), load(sums + i * PANEL + j * WIDTH));
        }
    }
}

#endif
