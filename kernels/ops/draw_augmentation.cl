/* Turns a sample's uniforms into its row of draws (core/ops/augment.h). An item is a sample.
 * device/reference/augment.c explains each kind, and takes the uniforms in the same order.
 *
 * uniforms(ARGS, sample, column)   loads four of the UNIFORMS
 * extents                          [samples, 2], if HAS_EXTENTS
 * result                           [samples, 16]
 * flip, vflip, ..., white          the attributes of those names, with IS_SOUND; most_degrees is `rotate`
 * width, height, from_width, from_height, most_stretch    as floats */
#define NEXT (u[used++])

INLINE float between(float unit, float low, float high) {
    return low + (high - low) * unit;
}

INLINE float factor_up_to(float unit, float most) {
    return exp((2 * unit - 1) * log(most));
}

KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(sample) {
        float u[UNIFORMS];
        _Pragma("nounroll") for (int i = 0; i < UNIFORMS; i += 4)
            vstore4(uniforms(ARGS, sample, i), 0, u + i);
        int used = 0;
        const float2 size = (float2)(width, height);
#if HAS_EXTENTS
        const float2 extent = vload2(sample, extents);
#else
        const float2 extent = (float2)(from_width, from_height);
#endif
        float2 scales = factor_up_to(NEXT, 1 + zoom);
        if (IS_SOUND) scales.y = 1;
        const float side = sqrt(between(NEXT, crop, 1)), stretch = factor_up_to(NEXT, sqrt(most_stretch));
        if (crop > 0) scales *= fmin((float2)(side * stretch, side / stretch), 1.0f);
        const float across = NEXT < flip ? -scales.x : scales.x, down = NEXT < vflip ? -scales.y : scales.y;
        const float turn = between(NEXT, -most_degrees, most_degrees) / 180, cosine = cospi(turn),
                    sine = sinpi(turn);
        const bool is_mosaic = NEXT < mosaic;
        const float2 by_x = (float2)(cosine, sine) * across, by_y = (float2)(-sine, cosine) * down;
        float2 place;
        place.x = between(NEXT, -1, 1);
        place.y = between(NEXT, -1, 1);
        float2 centre = is_mosaic ? extent + place * size / 2
                                  : extent / 2 + place * (fabs(extent - scales * size) / 2 + shift * size);
        if (IS_SOUND) centre.y = 0.5f;
        const float2 origin = rint(centre - (by_x * width + by_y * height) / 2);

        const float contrast = factor_up_to(NEXT, 1 + colour);
        float gains[3];
        for (int c = 0; c < 3; c++) gains[c] = contrast * factor_up_to(NEXT, IS_SOUND ? 1 : 1 + colour / 4);
        const float offset = (1 - contrast) / 2 + between(NEXT, -colour / 3, colour / 3);

        const float most = IS_SOUND ? 0.125f : 0.5f;
        float4 erased;
        erased.x = NEXT * width;
        erased.z = between(NEXT, most / 8, most / 2) * width;
        erased.y = NEXT * height;
        erased.w = between(NEXT, most / 8, most / 2) * height;
        if (IS_SOUND) erased.w = 1;
        if (NEXT >= erase) erased.z = 0;
        const float share = between(NEXT, 0.5f, 1);

        vstore8((float8)(by_x.x, by_y.x, origin.x, by_x.y, by_y.y, origin.y, is_mosaic, gains[0]), 2 * sample,
                result);
        vstore8((float8)(gains[1], gains[2], IS_SOUND ? 0 : offset * white, erased, NEXT < mixup ? share : 1),
                2 * sample + 1, result);
    }
}
