#include "core/base/blocks.h"

#include <math.h>
#include <string.h>

#include "core/base/memory.h"

#define HALF_BLOCK (HK_BLOCK_ELEMENTS / 2)

/* The first value of the greatest magnitude, or the first NaN. */
static float extreme_of(const float *values) {
    float extreme = values[0];
    for (int i = 1; i < HK_BLOCK_ELEMENTS && !isnan(extreme); i++) {
        if (!(fabsf(values[i]) <= fabsf(extreme))) extreme = values[i];
    }
    return extreme;
}

/* `scaled` is not finite only in a block whose stored scale is zero or not finite: any code would do. */
static uint8_t code_of(husk_dtype dtype, float scaled) {
    if (!isfinite(scaled)) return 0;
    return dtype == HUSK_Q8_0 ? (uint8_t)(int)roundf(scaled) : (uint8_t)hk_min((int)(scaled + 8.5f), 15);
}

static void quantize_block(husk_dtype dtype, const float *values, uint8_t *block) {
    float extreme = extreme_of(values);
    float scale = dtype == HUSK_Q8_0 ? fabsf(extreme) / 127 : extreme / -8;
    float inverse = scale != 0 ? 1 / scale : 0;
    uint16_t bits = hk_f16_from_float(isnan(scale) ? NAN : scale);
    block[0] = (uint8_t)bits;
    block[1] = (uint8_t)(bits >> 8);

    uint8_t *codes = block + HK_BLOCK_SCALE_BYTES;
    for (int i = 0; i < HK_BLOCK_ELEMENTS; i++) {
        /* Rounded here, whatever the compiler would like to fuse. */
        volatile float scaled = values[i] * inverse;
        uint8_t code = code_of(dtype, scaled);
        if (dtype == HUSK_Q8_0 || i < HALF_BLOCK)
            codes[i] = code;
        else
            codes[i - HALF_BLOCK] |= (uint8_t)(code << 4);
    }
}

static void dequantize_block(husk_dtype dtype, const uint8_t *block, int64_t count, float *values) {
    float scale = hk_f16_to_float((uint16_t)(block[0] | block[1] << 8));
    const uint8_t *codes = block + HK_BLOCK_SCALE_BYTES;
    for (int i = 0; i < count; i++) {
        int level = dtype == HUSK_Q8_0 ? (codes[i] ^ 128) - 128
                                       : (codes[i % HALF_BLOCK] >> (i / HALF_BLOCK * 4) & 15) - 8;
        values[i] = (float)level * scale;
    }
}

void hk_quantize_row(husk_dtype dtype, const float *values, int64_t count, void *blocks) {
    uint8_t *block = blocks;
    for (int64_t at = 0; at < count; at += HK_BLOCK_ELEMENTS, block += hk_block_bytes(dtype)) {
        float padded[HK_BLOCK_ELEMENTS] = {0};
        memcpy(padded, values + at, (size_t)hk_min(count - at, HK_BLOCK_ELEMENTS) * sizeof *values);
        quantize_block(dtype, padded, block);
    }
}

void hk_dequantize_row(husk_dtype dtype, const void *blocks, int64_t count, float *values) {
    const uint8_t *block = blocks;
    for (int64_t at = 0; at < count; at += HK_BLOCK_ELEMENTS, block += hk_block_bytes(dtype))
        dequantize_block(dtype, block, hk_min(count - at, HK_BLOCK_ELEMENTS), values + at);
}

void hk_dequantize_scalars(husk_dtype dtype, const hk_scalar *block, float *values) {
    uint8_t bytes[HK_MAX_BLOCK_BYTES] = {0};
    hk_scalars_store(bytes, block, dtype, hk_block_bytes(dtype));
    dequantize_block(dtype, bytes, HK_BLOCK_ELEMENTS, values);
}
