/* Windows overlap, so fetching each one repeats most of the work. A halo tile holds HALO_CHANNELS channels of
 * all the pixels that a run of windows covers, once, and the engine reads every tap out of it.
 *
 * Positions count the pixels of padded images of CANVAS_H x CANVAS_W, laid end to end. One row's padding also
 * serves the end of the row before, and likewise for images. A run of windows then covers a range of at most
 * HALO_PIXELS positions, and a tap lies at the same distance from every window's corner.
 *
 * The includer defines window_pixel(), WINDOWS, the SOURCE_ macros and FLIPPED. */
#ifndef GPU_HALO_CL
#define GPU_HALO_CL

INLINE uint corner_position(uint window) {
    pixel p = window_pixel(min(window, (uint)WINDOWS - 1));
    return (p.image * CANVAS_H + p.y * STRIDE_H) * CANVAS_W + p.x * STRIDE_W;
}

INLINE uint tap_distance(uint tap) {
    if (FLIPPED) tap = TAPS - 1 - tap;
    return tap / TAPS_W * (DILATION_H * CANVAS_W) + tap % TAPS_W * DILATION_W;
}

INLINE place locate_in_halo(PARAMS, uint group, uint position, uint channel) {
    pixel p = pixel_at(position, CANVAS_H, CANVAS_W);
    uint y = p.y - SOURCE_PAD_H, x = p.x - SOURCE_PAD_W;
    return place_at((((p.image * SOURCE_H + y) * SOURCE_W + x) * GROUPS + group) * SOURCE_CHANNELS + channel,
                    (p.image < IMAGES) & (y < SOURCE_H) & (x < SOURCE_W) &
                        WITHIN(channel, SOURCE_CHANNELS, HALO_CHANNELS));
}

/* Which element of a whole window is the one numbered `within` among the taps and channels of a halo tile. */
INLINE uint window_element(uint halo, uint within) {
    uint channel = halo * HALO_CHANNELS + within % HALO_CHANNELS;
    if (!WITHIN(channel, SOURCE_CHANNELS, HALO_CHANNELS)) return TAPS * SOURCE_CHANNELS;
    return within / HALO_CHANNELS * SOURCE_CHANNELS + channel;
}

#endif
