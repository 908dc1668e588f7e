/* Sound: reading it, and the front end that a network hears it through. */
#ifndef HUSK_SOUND_H
#define HUSK_SOUND_H

#include "graph.h"

/* A view of samples in memory. This struct will not grow. */
typedef struct husk_sound {
    const void *samples; /* `frames` times `channels` of them, interleaved */
    int64_t frames;
    int rate;      /* frames a second */
    int channels;  /* 0 means 1 */
    bool is_pcm16; /* the samples are int16_t, and not floats from -1 to 1 */
} husk_sound;

/* Reads a file that libsndfile knows, such as WAV or FLAC, as floats. NULL on failure. Release the result
 * with husk_sound_free(), which ignores NULL. */
HUSK_API husk_sound *husk_sound_load(const char *path);
HUSK_API void husk_sound_free(husk_sound *sound);

/* Writes `length` floats: the mean of the channels, resampled to `rate`. A shorter sound is centred in
 * silence, and of a longer one the loudest stretch is taken. */
HUSK_API husk_status husk_sound_fit(const husk_sound *sound, int rate, float *values, int64_t length);

typedef struct husk_log_mel_opts {
    int rate;        /* of the samples; 16000 by default */
    int window, hop; /* in samples; 25 and 10 ms by default */
    int bands;       /* 40 by default */
    float low, high; /* the frequencies that the bands span; 0 and half the rate by default */
    float floor;     /* added to each band's power before the logarithm; 1e-6 by default */
} husk_log_mel_opts;

/* Waveforms [n, length] to the natural logarithm of their mel spectrograms, [n, bands, frames]. The window is
 * a periodic Hann window as long as the transform, the scale is HTK's, and nothing is padded: there are
 * 1 + (length - window) / hop frames. The length must be a size, not a symbol. */
HUSK_API husk_tensor *husk_log_mel_sized(husk_tensor *x, const husk_log_mel_opts *opts, size_t size);
static inline husk_tensor *husk_log_mel(husk_tensor *x, const husk_log_mel_opts *opts) {
    return husk_log_mel_sized(x, opts, sizeof *opts);
}

#endif
