/* Rows of LENGTH floats into BLOCKS blocks each, step for step as core/base/blocks.c does it. */
#include "ops/blocks.cl"

INLINE uchar code_of(float scaled) {
    if (!isfinite(scaled)) return 0;
    return (uchar)(Q4 ? min((int)(scaled + 8.5f), 15) : (int)round(scaled));
}

KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) {
        idx row = item / BLOCKS, column = item % BLOCKS * BLOCK_ELEMENTS;
        float values[BLOCK_ELEMENTS], extreme = 0;
        for (int i = 0; i < BLOCK_ELEMENTS; i++) {
            values[i] = column + i < LENGTH ? x[row * LENGTH + column + i] : 0;
            if (i == 0 || (!isnan(extreme) && !(fabs(values[i]) <= fabs(extreme)))) extreme = values[i];
        }
        float scale = Q4 ? extreme * -0.125f : fabs(extreme) / 127;
        float inverse = scale != 0 ? 1 / scale : 0;

        __global uchar *block = blocks + (size_t)item * BLOCK_BYTES;
        if (isnan(scale))
            *(__global ushort *)block = 0x7e00;
        else
            vstore_half_rte(scale, 0, (__global half *)block);
        for (int i = 0; i < CODE_BYTES; i++) {
            uchar high = Q4 ? code_of(values[i % HALF_BLOCK + HALF_BLOCK] * inverse) : 0;
            block[SCALE_BYTES + i] = (uchar)(code_of(values[i] * inverse) | high << 4);
        }
    }
}
