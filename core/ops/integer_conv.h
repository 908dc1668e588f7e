/* Exact convolutions and products of 8-bit codes. Matrices [rows, depth] and [outputs, depth] count as images
 * and filters of one pixel, and give [rows, outputs]. */
#ifndef HK_OPS_INTEGER_CONV_H
#define HK_OPS_INTEGER_CONV_H

#include "core/ops/conv.h"
#include "core/ops/int8.h"

/* Sums of more products of bytes than this may not fit in 32 bits. */
#define HK_INT8_MAX_DEPTH 32768

/* A composite with hk_conv_attrs: (x, weights, the zero point of x, that of the weights) -> i32, the
 * convolution of the codes less their zero points. Those have their codes' type, u8 or i8, and broadcast
 * against the result. */
extern const hk_op hk_op_integer_conv;

typedef struct hk_int8_conv_attrs {
    hk_conv_attrs conv; /* with its kernel and explicit padding */
    int64_t zero;       /* from 0 to 255 */
} hk_int8_conv_attrs;

/* What that comes to: (u8 x, weights) -> i32, the sums of (x - zero) * weight, to which padding adds nothing.
 * A weight is an i8, or a u8 less 128. */
extern const hk_op hk_op_int8_conv;

/* For a concrete node of either op. */
hk_conv_geometry hk_int8_conv_geometry(const husk_tensor *node);

#endif
