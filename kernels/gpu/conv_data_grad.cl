/* A convolution's data gradient: rows are input pixels, columns are channels, and k runs over filters and
 * then taps. Under a stride, which taps reach a pixel depends on its position modulo the stride: its phase.
 * Each phase of each group is a batch of its own that sums over those taps only, which lie TAP_STEP apart.
 *
 * It takes the macros of gpu/window.cl and gpu/gemm.cl. */
#include "gpu/window.cl"

#define PHASES (STRIDE_H * STRIDE_W)
#define PHASE_H CEIL_DIV(IN_H, STRIDE_H)
#define PHASE_W CEIL_DIV(IN_W, STRIDE_W)

/* One axis of a phase. Its i-th pixel gets tap first_tap + j * TAP_STEP from output i + shift - j * OUT_STEP.
 */
typedef struct {
    uint first_tap, taps;
    int shift;
} reach;

#define OUT_STEP_H (TAP_STEP_H * DILATION_H / STRIDE_H)
#define OUT_STEP_W (TAP_STEP_W * DILATION_W / STRIDE_W)

INLINE reach reach_of(int padded_phase, int taps, int stride, int dilation, int tap_step) {
    reach result = {0, 0, 0};
    for (int tap = 0; tap < min(tap_step, taps); tap++) {
        int distance = padded_phase - tap * dilation;
        if (distance % stride != 0) continue;
        result.first_tap = tap;
        result.taps = CEIL_DIV(taps - tap, tap_step);
        result.shift = distance / stride;
    }
    return result;
}

INLINE reach reach_down(uint batch) {
    return reach_of(batch / STRIDE_W % STRIDE_H + PAD_H, TAPS_H, STRIDE_H, DILATION_H, TAP_STEP_H);
}

INLINE reach reach_right(uint batch) {
    return reach_of(batch % STRIDE_W + PAD_W, TAPS_W, STRIDE_W, DILATION_W, TAP_STEP_W);
}

INLINE uint depth_of(PARAMS, uint batch) {
    return reach_down(batch).taps * reach_right(batch).taps * FILTERS;
}

/* The phase's tap that k belongs to, as (j across, j down). A row has one of two lengths, and dividing by
 * each constant costs less than dividing by a variable. */
INLINE uint2 tap_of(uint batch, uint k) {
    const uint most = CEIL_DIV(TAPS_W, TAP_STEP_W), fewest = MAX(TAPS_W / TAP_STEP_W, 1);
    uint tap = k / FILTERS;
    return reach_right(batch).taps == most ? (uint2)(tap % most, tap / most)
                                           : (uint2)(tap % fewest, tap / fewest);
}

INLINE bool within_depth(PARAMS, uint batch, uint k) {
    return FILTERS % TILE_K == 0 || (PHASES == 1 && DEPTH % TILE_K == 0) || k < depth_of(ARGS, batch);
}

#define window_pixel(row) pixel_at(row, PHASE_H, PHASE_W)

/* Without a stride, this is a convolution of dy with the taps in reverse. */
#if A_HALO
#define FLIPPED 1
#include "gpu/halo.cl"
#endif

INLINE place locate_a(PARAMS, uint batch, uint row, uint k) {
    pixel in = window_pixel(row);
    uint2 back = tap_of(batch, k) * (uint2)(OUT_STEP_W, OUT_STEP_H);
    uint y = in.y + reach_down(batch).shift, x = in.x + reach_right(batch).shift;
    uint corner = (((in.image * OUT_H + y) * OUT_W + x) * GROUPS + batch / PHASES) * FILTERS;
    uint inner = k % FILTERS - (back.y * OUT_W + back.x) * (GROUPS * FILTERS);
    return place_at(corner + inner, INSIDE(row, ROWS, TILE_M) & within_depth(ARGS, batch, k) &
                                        (y - back.y < OUT_H) & (x - back.x < OUT_W));
}

INLINE place locate_b(PARAMS, uint batch, uint channel, uint k) {
    uint2 j = tap_of(batch, k);
    uint tap = (reach_down(batch).first_tap + j.y * TAP_STEP_H) * TAPS_W + reach_right(batch).first_tap +
               j.x * TAP_STEP_W;
    uint filter = batch / PHASES * FILTERS + k % FILTERS;
    return place_at((filter * TAPS + tap) * CHANNELS + channel,
                    WITHIN(channel, CHANNELS, TILE_N) & within_depth(ARGS, batch, k));
}

#ifdef PACKS
#include "gpu/pack.cl"
#else
INLINE result_place locate_result(PARAMS, uint batch, uint row, uint channel) {
    pixel in = window_pixel(row);
    uint y = in.y * STRIDE_H + batch / STRIDE_W % STRIDE_H, x = in.x * STRIDE_W + batch % STRIDE_W;
    return result_at(PHASES == 1 ? row : (in.image * IN_H + y) * IN_W + x,
                     batch / PHASES * CHANNELS + channel,
                     WITHIN(y, IN_H, STRIDE_H) && WITHIN(x, IN_W, STRIDE_W));
}

#include "gpu/gemm.cl"
#endif
