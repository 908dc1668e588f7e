/* The log-mel front end, as two convolutions with constant weights. So it runs on the kernels that the rest
 * of a network runs on, and any format can store it. */
#include "husk/sound.h"

#include <math.h>
#include <stdlib.h>

#include "husk/math.h"
#include "husk/nn.h"
#include "husk/shape.h"
#include "layers/common.h"

#define MAX_WINDOW 4096
#define MAX_BANDS 1024

static husk_status complete(husk_log_mel_opts *o, const husk_tensor *x) {
    if (o->rate == 0) o->rate = 16000;
    if (o->window == 0) o->window = o->rate / 40;
    if (o->hop == 0) o->hop = o->rate / 100;
    if (o->bands == 0) o->bands = 40;
    if (o->high == 0) o->high = (float)o->rate / 2;
    if (o->floor == 0) o->floor = 1e-6f;
    if (o->window < 2 || o->window > MAX_WINDOW || o->hop < 1 || o->hop > MAX_WINDOW || o->bands < 1 ||
        o->bands > MAX_BANDS)
        return hk_fail(HUSK_ERR_ARGUMENT,
                       "log_mel: the window and the hop are at most %d samples, and the bands at most %d",
                       MAX_WINDOW, MAX_BANDS);
    if (!(o->low >= 0 && o->low < o->high && o->high <= (float)o->rate / 2 && o->floor > 0))
        return hk_fail(HUSK_ERR_ARGUMENT,
                       "log_mel: the bands must lie from 0 to half the rate, and the floor above 0");
    if (x->shape.rank != 2 || x->shape.dims[1] < o->window)
        return hk_fail(HUSK_ERR_SHAPE, "log_mel: takes waveforms [n, length] of at least %d samples, not %s",
                       o->window, hk_shape_text(x->shape).chars);
    return HUSK_OK;
}

static int bin_count(const husk_log_mel_opts *o) {
    return o->window / 2 + 1;
}

/* The waveform is cut into hops, whose samples become channels. A window then spans `taps` of those. The
 * filters are the cosine and the sine of each bin in turn. */
static float fourier_weight(const husk_log_mel_opts *o, int64_t filter, int64_t channel, int64_t tap) {
    int64_t sample = tap * o->hop + channel;
    if (sample >= o->window) return 0;
    double step = 2 * M_PI / o->window, angle = step * (double)(filter / 2 * sample % o->window);
    return (float)((0.5 - 0.5 * cos(step * (double)sample)) * (filter % 2 ? sin(angle) : cos(angle)));
}

/* Point `index` of bands + 2 that are evenly spaced in mels, in hertz. */
static double band_edge(const husk_log_mel_opts *o, int64_t index) {
    const double corner = 700;
    double low = log1p(o->low / corner), high = log1p(o->high / corner);
    return corner * expm1(low + (high - low) * (double)index / (o->bands + 1));
}

static float mel_weight(const husk_log_mel_opts *o, int64_t band, int64_t channel, int64_t tap) {
    (void)tap;
    int64_t bin = channel / 2;
    double hertz = (double)bin * o->rate / o->window;
    double left = band_edge(o, band), peak = band_edge(o, band + 1), right = band_edge(o, band + 2);
    return (float)fmax(fmin((hertz - left) / (peak - left), (right - hertz) / (right - peak)), 0);
}

static husk_tensor *convolve(husk_tensor *x, const husk_log_mel_opts *o, int64_t filters, int64_t taps,
                             float (*weight)(const husk_log_mel_opts *, int64_t, int64_t, int64_t)) {
    if (!x) return NULL;
    int64_t channels = x->shape.dims[1], count = filters * channels * taps;
    float *values = hk_alloc((size_t)count, sizeof *values);
    if (!values) return hk_graph_failed(x->graph);
    for (int64_t i = 0; i < count; i++)
        values[i] = weight(o, i / taps / channels, i / taps % channels, i % taps);
    husk_tensor *weights = husk_constant(x->graph, HUSK_F32, HUSK_SHAPE(filters, channels, taps), values,
                                         (size_t)count * sizeof *values);
    free(values);
    return husk_conv(x, weights, NULL);
}

husk_tensor *husk_log_mel_sized(husk_tensor *x, const husk_log_mel_opts *opts, size_t size) {
    husk_log_mel_opts o;
    if (!HK_READ_OPTS(x, &o, opts, size) || !hk_accepts(x, complete(&o, x))) return NULL;
    int64_t rows = x->shape.dims[0], length = x->shape.dims[1], taps = hk_ceil_div(o.window, o.hop);
    int64_t hops = (length - o.window) / o.hop + taps, missing = hops * o.hop - length;
    x = hk_as_f32(x);
    if (missing > 0) x = husk_pad(x, &(husk_pad_opts){.after = {0, missing}});
    if (missing < 0) x = husk_slice(x, 1, 0, hops * o.hop, 1);
    x = husk_transpose(husk_reshape(x, HUSK_SHAPE(rows, hops, o.hop)), 1, 2);
    x = husk_square(convolve(x, &o, 2 * bin_count(&o), taps, fourier_weight));
    x = convolve(x, &o, o.bands, 1, mel_weight);
    return husk_log(husk_add(x, husk_scalar(x, o.floor)));
}
