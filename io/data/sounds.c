/* The samples of class folders that hold sounds: waveforms of one rate and length. */
#include "io/audio/sound.h"
#include "io/data/reader.h"

#include <math.h>
#include <stdlib.h>

#define MAX_PROBES 512
#define HIGHEST_USUAL_RATE 16000
#define SHORTEST_SECONDS 0.25
#define LONGEST_SECONDS 10.0
#define COVERED_SHARE 0.98 /* of the sounds fit whole */
#define MAX_LENGTH (1 << 22)

static husk_status read_sounds(const husk_dataset *dataset, int64_t first, int64_t count, void *samples,
                               void *targets) {
    (void)targets;
    for (int64_t i = 0; i < count; i++) {
        const char *path = dataset->sample_names[first + i];
        husk_sound *sound = husk_sound_load(path);
        if (!sound) return hk_failure();
        husk_status status =
            husk_sound_fit(sound, dataset->sample_rate, hk_row(samples, i, dataset->sample_bytes),
                           dataset->info.shape.dims[0]);
        husk_sound_free(sound);
        HK_TRY(hk_in_file(path, status));
    }
    return HUSK_OK;
}

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Judged by some from all over the list. A broken file is reported when it is read. */
static husk_status probe_sounds(const char *const *paths, int64_t count, int *rate, double *duration) {
    double rates[MAX_PROBES], durations[MAX_PROBES];
    size_t sound_count = 0;
    for (int64_t i = 0, probes = hk_min(count, MAX_PROBES); i < probes; i++) {
        husk_sound sound;
        if (hk_sound_describe(paths[i * count / probes], &sound) != HUSK_OK) continue;
        rates[sound_count] = sound.rate;
        durations[sound_count++] = (double)sound.frames / sound.rate;
    }
    if (sound_count == 0) return hk_failure();
    qsort(rates, sound_count, sizeof *rates, compare_doubles);
    qsort(durations, sound_count, sizeof *durations, compare_doubles);
    if (*rate == 0) *rate = (int)fmin(rates[(sound_count - 1) / 2], HIGHEST_USUAL_RATE);
    double covered = durations[(size_t)(COVERED_SHARE * (double)sound_count)];
    if (*duration == 0) *duration = fmin(fmax(ceil(covered * 20) / 20, SHORTEST_SECONDS), LONGEST_SECONDS);
    return HUSK_OK;
}

husk_status hk_describe_sounds(husk_dataset *dataset, int64_t count, const husk_dataset_opts *opts,
                               const hk_model_info *schema) {
    dataset->source->read = read_sounds;
    int trained_rate = schema->sample_rate, rate = opts->sample_rate ? opts->sample_rate : trained_rate;
    if (trained_rate > 0 && rate != trained_rate)
        return hk_fail(HUSK_ERR_ARGUMENT, "the model was trained on sound at %d Hz, not %d", trained_rate,
                       rate);
    husk_shape input = hk_model_sample_shape(opts->model);
    int64_t length =
        input.rank > 0 && husk_shape_count(input) > 0 ? husk_shape_count(input) : schema->sound_length;
    if (opts->duration != 0) length = 0;
    double duration = opts->duration;
    if (rate == 0 || (duration == 0 && length == 0))
        HK_TRY(probe_sounds(dataset->sample_names, count, &rate, &duration));
    if (rate < HK_MIN_SOUND_RATE || rate > HK_MAX_SOUND_RATE ||
        !(duration >= 0 && duration * rate <= MAX_LENGTH))
        return hk_fail(HUSK_ERR_ARGUMENT, "sounds have %d to %d samples a second, and at most %d in all",
                       HK_MIN_SOUND_RATE, HK_MAX_SOUND_RATE, MAX_LENGTH);
    dataset->sample_rate = rate;
    return hk_dataset_set_samples(dataset, count, HUSK_SHAPE(length ? length : llround(duration * rate)),
                                  HUSK_F32);
}
