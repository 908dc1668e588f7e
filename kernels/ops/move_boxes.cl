/* Moves each box as its picture is moved (core/ops/augment.h). An item is a box of the result.
 *
 * boxes                   [samples, count, 6]
 * maps                    [samples, MAP_COLUMNS]
 * result                  [samples, pictures, count, 6]
 * width, height, from_width, from_height, least_visible, smallest    as floats */
KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(row) {
        const idx sample = row / count / pictures, picture = row / count % pictures;
        __global const float *map = maps + sample * MAP_COLUMNS;
        __global const float *box = boxes + ((sample + picture) % samples * count + row % count) * 6;
        const float4 sides = vload4(0, box);
        const float2 origin = (float2)(picture % 2 ? from_width : 0, picture / 2 ? from_height : 0);
        const float2 centre = (sides.lo + sides.hi) / 2 + origin - (float2)(map[2], map[5]);
        const float2 radii = (sides.hi - sides.lo) / 2;

        /* The columns of the map's inverse. */
        const float determinant = map[0] * map[4] - map[1] * map[3];
        const float2 by_x = (float2)(map[4], -map[3]) / determinant,
                     by_y = (float2)(-map[1], map[0]) / determinant;
        const float2 middle = by_x * centre.x + by_y * centre.y,
                     reach = fabs(by_x) * radii.x + fabs(by_y) * radii.y;
        const float2 low = fmax(middle - reach, 0.0f), high = fmin(middle + reach, (float2)(width, height));
        const float2 seen = high - low;
        const bool stays = (picture == 0 || map[6] != 0) && fmin(seen.x, seen.y) >= smallest &&
                           seen.x * seen.y >= least_visible * 4 * reach.x * reach.y;
        vstore4(stays ? (float4)(low, high) : (float4)0, 0, result + 6 * row);
        vstore2(stays ? vload2(2, box) : (float2)0, 2, result + 6 * row);
    }
}
