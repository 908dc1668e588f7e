/* ONNX's element types. Husk has some of them, and carries most others in a type that holds their values. */
#ifndef HK_ONNX_TYPES_H
#define HK_ONNX_TYPES_H

#include "core/base/dtype.h"

/* Which bit patterns of a small float are no finite numbers. */
typedef enum hk_onnx_specials {
    HK_ONNX_ALL_FINITE,
    HK_ONNX_LARGEST_IS_NAN,
    HK_ONNX_MINUS_ZERO_IS_NAN,
    HK_ONNX_AS_IEEE
} hk_onnx_specials;

typedef struct hk_onnx_carried {
    int32_t type;
    husk_dtype carrier;
    int bits;
    double lowest, highest;

    /* For floats of 8 bits and fewer. */
    int mantissa_bits, exponent_bias;
    hk_onnx_specials specials;
} hk_onnx_carried;

/* Doubles are the one type whose carrier, f32, does not hold every value. */
#define HK_ONNX_DOUBLE 11

/* NULL for a type that Husk has, or does not read at all. */
const hk_onnx_carried *hk_onnx_carried_type(int64_t type);
/* Husk's type for ONNX's, or else its carrier. False if there is neither. */
bool hk_onnx_dtype(int64_t type, husk_dtype *dtype);
int32_t hk_onnx_type(husk_dtype dtype);
const char *hk_onnx_type_name(int64_t type);

/* Element `index` of `packed`, where elements of fewer than 8 bits fill each byte from its low end. */
double hk_onnx_carried_element(const hk_onnx_carried *carried, const void *packed, int64_t index);

#endif
