#include "quantize/histogram.h"

#include <math.h>
#include <string.h>

#include "core/ops/int8.h"

#define DROPPED_BITS (32 - HK_HISTOGRAM_BITS)
#define SIDE_BINS (1 << (HK_HISTOGRAM_BITS - 1)) /* of one sign */
/* Each end of the range is tried at the farthest value, and then ever nearer, down to a fiftieth of it. */
#define CANDIDATES 96
#define SHRINKING 0.96
/* The largest activations say more than others, and the samples have not shown the very largest. */
#define CLIPPING_WEIGHT 4

bool hk_histogram_add(hk_histogram *histogram, const float *values, int64_t count) {
    float lowest = histogram->lowest, highest = histogram->highest;
    bool are_finite = true;
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        histogram->counts[bits >> DROPPED_BITS]++;
        lowest = values[i] < lowest ? values[i] : lowest;
        highest = values[i] > highest ? values[i] : highest;
        are_finite &= isfinite(values[i]) != 0;
    }
    histogram->lowest = lowest;
    histogram->highest = highest;
    return are_finite;
}

/* The magnitudes of one sign. */
typedef struct side {
    double ends[CANDIDATES], clipping[CANDIDATES]; /* the squared error of the values beyond each end */
    double count;                                  /* without zeros, which are exact */
} side;

static side weigh_side(const uint64_t *counts, double farthest) {
    side own = {.ends = {farthest}};
    for (int i = 1; i < CANDIDATES; i++) own.ends[i] = own.ends[i - 1] * SHRINKING;
    for (uint32_t bin = 1; bin < SIDE_BINS; bin++) {
        if (counts[bin] == 0) continue;
        uint32_t bits = bin << DROPPED_BITS | 1u << (DROPPED_BITS - 1);
        float middle;
        memcpy(&middle, &bits, sizeof middle);
        own.count += (double)counts[bin];
        for (int i = 0; i < CANDIDATES; i++) {
            double beyond = fmax(fmin(middle, farthest) - own.ends[i], 0);
            own.clipping[i] += (double)counts[bin] * beyond * beyond;
        }
    }
    return own;
}

/* Rounding to steps of size s has a mean squared error of s^2 / 12. */
hk_int8_coding hk_histogram_coding(const hk_histogram *histogram) {
    side above = weigh_side(histogram->counts, histogram->highest);
    side below = weigh_side(histogram->counts + SIDE_BINS, -histogram->lowest);
    hk_int8_coding best = {1, 0};
    double least = INFINITY;
    for (int high = 0; high < CANDIDATES; high++) {
        for (int low = 0; low < CANDIDATES; low++) {
            double step = (above.ends[high] + below.ends[low]) / UINT8_MAX;
            double error = (above.count + below.count) * step * step / 12 +
                           CLIPPING_WEIGHT * (above.clipping[high] + below.clipping[low]);
            if (error >= least || step < HK_INT8_LEAST_SCALE) continue;
            least = error;
            best = (hk_int8_coding){(float)step, (int)lround(below.ends[low] / step)};
        }
    }
    return best;
}

/* --- A scale for each channel ------------------------------------------------------------------------- */

/* A channel shows far fewer values than the whole, so it gets room to spare, and more if it hardly showed
 * any. */
#define HEADROOM 1.5f
#define LEAST_SHARE (1.0f / 64)

void hk_channel_ranges_add(hk_channel_range *ranges, int64_t channels, const float *values, int64_t count) {
    for (const float *pixel = values; channels > 0 && pixel < values + count; pixel += channels) {
        for (int64_t c = 0; c < channels; c++) {
            ranges[c].lowest = pixel[c] < ranges[c].lowest ? pixel[c] : ranges[c].lowest;
            ranges[c].highest = pixel[c] > ranges[c].highest ? pixel[c] : ranges[c].highest;
        }
    }
}

/* Infinite if the zero point leaves no codes for one sign. */
static float channel_scale(hk_int8_coding whole, hk_channel_range range, int zero) {
    float below = fminf(-range.lowest * HEADROOM, whole.scale * (float)whole.zero);
    float above = fminf(range.highest * HEADROOM, whole.scale * (float)(UINT8_MAX - whole.zero));
    float scale = fmaxf(whole.scale * LEAST_SHARE, HK_INT8_LEAST_SCALE);
    if (below > 0) scale = fmaxf(scale, zero > 0 ? below / (float)zero : INFINITY);
    if (above > 0) scale = fmaxf(scale, zero < UINT8_MAX ? above / (float)(UINT8_MAX - zero) : INFINITY);
    return scale;
}

/* The best zero point loses the fewest bits, summed over the channels. */
void hk_narrow_to_channels(hk_int8_activation *activation, const hk_channel_range *ranges) {
    const hk_int8_coding whole = activation->coding;
    double least = INFINITY;
    for (int zero = 0; zero <= UINT8_MAX; zero++) {
        double bits = 0;
        for (int64_t c = 0; c < activation->channels; c++)
            bits += log2f(channel_scale(whole, ranges[c], zero));
        if (bits >= least) continue;
        least = bits;
        activation->coding.zero = zero;
    }
    for (int64_t c = 0; c < activation->channels; c++)
        activation->channel_scales[c] = channel_scale(whole, ranges[c], activation->coding.zero);
}
