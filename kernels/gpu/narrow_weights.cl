/* Casts several weights into one tensor of 16 bits. An item is eight elements.
 *
 * WEIGHTS   WEIGHT(pointer, its start in the result, its elements) for each, in order */
#include "gpu/narrow.cl"

KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) {
        const idx at = item * 8;
        __global const float *from = 0;
        idx within = -1;
#define WEIGHT(weight, start, count)                                                                         \
    if (at >= start && at < start + count) from = weight, within = at - start;
        WEIGHTS
        if (within < 0) continue;
        const float8 values = *(__global const float8 *)(from + within);
        *(__global ushort8 *)(result + at) = ROUND_TO_NARROW(8, values);
    }
}
