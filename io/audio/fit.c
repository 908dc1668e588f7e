/* Fitting a sound to a model's rate and length. */
#include "core/base/memory.h"
#include "io/audio/sound.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#ifdef HUSK_HAVE_SOUND
#include <soxr.h>
#endif

typedef struct track {
    float *samples;
    int64_t length;
} track;

static bool is_rate(int rate) {
    return rate >= HK_MIN_SOUND_RATE && rate <= HK_MAX_SOUND_RATE;
}

static husk_status check(const husk_sound *sound, int rate) {
    if (!sound) return hk_null_handle("sound");
    if (!sound->samples || sound->frames < 1 || sound->channels < 0)
        return hk_fail(HUSK_ERR_ARGUMENT, "the sound has no samples");
    if (!is_rate(sound->rate) || !is_rate(rate))
        return hk_fail(HUSK_ERR_ARGUMENT, "a rate is from %d to %d Hz, not %d", HK_MIN_SOUND_RATE,
                       HK_MAX_SOUND_RATE, is_rate(rate) ? sound->rate : rate);
    if (sound->frames > HK_MAX_SOUND_SAMPLES / hk_max(sound->channels, 1) ||
        sound->frames * rate / sound->rate > HK_MAX_SOUND_SAMPLES)
        return hk_fail(HUSK_ERR_ARGUMENT, "the sound has more than %lld samples; cut it into clips",
                       (long long)HK_MAX_SOUND_SAMPLES);
    return HUSK_OK;
}

static husk_status mix(const husk_sound *sound, track *mono) {
    *mono = (track){hk_alloc((size_t)sound->frames, sizeof(float)), sound->frames};
    if (!mono->samples) return HUSK_ERR_MEMORY;
    int64_t channels = hk_max(sound->channels, 1);
    for (int64_t frame = 0; frame < sound->frames; frame++) {
        float sum = 0;
        for (int64_t i = frame * channels; i < (frame + 1) * channels; i++)
            sum += sound->is_pcm16 ? (float)((const int16_t *)sound->samples)[i] / 32768
                                   : ((const float *)sound->samples)[i];
        if (!isfinite(sum))
            return hk_fail(HUSK_ERR_FORMAT, "frame %lld of the sound is not finite", (long long)frame);
        mono->samples[frame] = sum / (float)channels;
    }
    return HUSK_OK;
}

static husk_status resample(track *mono, int from, int to) {
#ifdef HUSK_HAVE_SOUND
    size_t room = (size_t)hk_ceil_div(mono->length * to, from), length = 0;
    float *samples = hk_alloc(room, sizeof *samples);
    if (!samples) return HUSK_ERR_MEMORY;
    soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
    soxr_error_t error = soxr_oneshot(from, to, 1, mono->samples, (size_t)mono->length, NULL, samples, room,
                                      &length, NULL, &quality, NULL);
    free(mono->samples);
    *mono = (track){samples, (int64_t)length};
    return error ? hk_fail(HUSK_ERR_MEMORY, "cannot resample: %s", error) : HUSK_OK;
#else
    (void)mono;
    return hk_fail(
        HUSK_ERR_UNSUPPORTED,
        "this build cannot resample from %d to %d Hz; install libsndfile and libsoxr, and build again", from,
        to);
#endif
}

static double energy_at(const track *mono, int64_t index) {
    return (double)mono->samples[index] * mono->samples[index];
}

/* A word in a long silence fits into many stretches. The middle one of the first run of those that are nearly
 * the loudest has it in its centre, where a short clip has it too. */
static int64_t loudest_start(const track *mono, int64_t length) {
    const double nearly = 0.99;
    double opening = 0;
    for (int64_t i = 0; i < length; i++) opening += energy_at(mono, i);
    double most = opening, energy = opening;
    for (int64_t start = 0; start + length < mono->length; start++) {
        energy += energy_at(mono, start + length) - energy_at(mono, start);
        most = fmax(most, energy);
    }
    int64_t first = -1, start = 0;
    for (energy = opening;; start++) {
        bool is_loud = energy >= nearly * most;
        if (is_loud && first < 0) first = start;
        if (start + length == mono->length || (!is_loud && first >= 0)) break;
        energy += energy_at(mono, start + length) - energy_at(mono, start);
    }
    return (hk_max(first, 0) + start) / 2;
}

static void place(const track *mono, float *values, int64_t length) {
    if (mono->length > length) {
        memcpy(values, mono->samples + loudest_start(mono, length), (size_t)length * sizeof *values);
        return;
    }
    memset(values, 0, (size_t)length * sizeof *values);
    memcpy(values + (length - mono->length) / 2, mono->samples, (size_t)mono->length * sizeof *values);
}

husk_status husk_sound_fit(const husk_sound *sound, int rate, float *values, int64_t length) {
    HK_TRY(check(sound, rate));
    if (!values || length < 1) return hk_fail(HUSK_ERR_ARGUMENT, "there is no room for the fitted sound");
    track mono;
    husk_status status = mix(sound, &mono);
    if (status == HUSK_OK && sound->rate != rate) status = resample(&mono, sound->rate, rate);
    if (status == HUSK_OK) place(&mono, values, length);
    free(mono.samples);
    return status;
}
