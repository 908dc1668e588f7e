/* The values that an activation takes, and the 8-bit coding that loses least of them. */
#ifndef HK_QUANTIZE_HISTOGRAM_H
#define HK_QUANTIZE_HISTOGRAM_H

#include "quantize/int8_plan.h"

/* A value's bin is the top bits of its float: the sign, the exponent and six more. So one pass is enough,
 * whatever the range turns out to be. */
#define HK_HISTOGRAM_BITS 15

/* All zeros is an empty one. */
typedef struct hk_histogram {
    uint64_t counts[1 << HK_HISTOGRAM_BITS];
    float lowest, highest; /* of the values and 0 */
} hk_histogram;

/* False if a value is not finite. */
bool hk_histogram_add(hk_histogram *histogram, const float *values, int64_t count);

/* Zero always has a code of its own. */
hk_int8_coding hk_histogram_coding(const hk_histogram *histogram);

/* The lowest and the highest value of a channel, and 0. */
typedef struct hk_channel_range {
    float lowest, highest;
} hk_channel_range;

/* `values` are `count` floats, with the channels last. */
void hk_channel_ranges_add(hk_channel_range *ranges, int64_t channels, const float *values, int64_t count);

/* Narrows the coding of a whole activation to each of its channels, which share a new zero point. */
void hk_narrow_to_channels(hk_int8_activation *activation, const hk_channel_range *ranges);

#endif
