/* Element types on the host. */
#ifndef HK_DTYPE_H
#define HK_DTYPE_H

#include "husk/tensor.h"

/* One element of any type, widened: `f` for floating-point types, `i` for integers and bool. */
typedef union hk_scalar {
    double f;
    int64_t i;
} hk_scalar;

static inline bool hk_is_float(husk_dtype dtype) {
    return dtype == HUSK_F32 || dtype == HUSK_F16 || dtype == HUSK_BF16;
}

/* The distance from 1 to the next value of a floating-point type; 0 for any other. */
static inline double hk_dtype_epsilon(husk_dtype dtype) {
    return dtype == HUSK_F32 ? 0x1p-23 : dtype == HUSK_F16 ? 0x1p-10 : dtype == HUSK_BF16 ? 0x1p-7 : 0;
}

#define HK_BLOCK_ELEMENTS 32

static inline bool hk_is_quantized(husk_dtype dtype) {
    return dtype == HUSK_Q8_0 || dtype == HUSK_Q4_0;
}

/* Memory, kernels and scalars see a tensor as units: its elements, or for a block type its bytes. */
size_t hk_unit_size(husk_dtype dtype);
int64_t hk_unit_count(husk_dtype dtype, husk_shape shape);

/* Checks that the type exists, that the shape is within the limits, and that the two go together. */
husk_status hk_type_check(husk_dtype dtype, husk_shape shape);

/* Conversions round to nearest even. */
uint16_t hk_f16_from_float(float value);
float hk_f16_to_float(uint16_t bits);
uint16_t hk_bf16_from_float(float value);
float hk_bf16_to_float(uint16_t bits);

/* Widens and narrows `count` elements; `data` needs no alignment. Narrowing rounds floats (through fp32)
 * and wraps integers. */
void hk_scalars_load(hk_scalar *scalars, const void *data, husk_dtype dtype, int64_t count);
void hk_scalars_store(void *data, const hk_scalar *scalars, husk_dtype dtype, int64_t count);
/* Narrows and widens again, in place. */
void hk_scalars_round(hk_scalar *scalars, husk_dtype dtype, int64_t count);

/* The root mean square of the finite ones among floating-point scalars. */
double hk_typical_size(const hk_scalar *scalars, int64_t count);

/* `value` as a scalar of `dtype`. Integers truncate and saturate at the range of i64; NaN gives 0. */
hk_scalar hk_scalar_from_double(double value, husk_dtype dtype);

static inline double hk_scalar_to_double(hk_scalar scalar, husk_dtype dtype) {
    return hk_is_float(dtype) ? scalar.f : (double)scalar.i;
}

#endif
