/* Reading sound files. */
#include "io/file.h"
#include "io/audio/sound.h"

#include <stdlib.h>

bool hk_is_sound_name(const char *name) {
    static const char *const endings[] = {".wav",  ".wave", ".flac", ".ogg",  ".oga",
                                          ".opus", ".mp3",  ".aif",  ".aiff", ".au"};
    for (int i = 0; i < HK_COUNT(endings); i++) {
        if (hk_ends_with_ignoring_case(name, endings[i])) return true;
    }
    return false;
}

void husk_sound_free(husk_sound *sound) {
    free(sound);
}

#ifdef HUSK_HAVE_SOUND

#include <pthread.h>
#include <sndfile.h>

/* libsndfile keeps the cause of a failed opening in one variable for the whole process. */
static pthread_mutex_t opening_lock = PTHREAD_MUTEX_INITIALIZER;

static husk_status check_header(const char *path, const SF_INFO *info) {
    if (info->frames <= 0) return hk_fail(HUSK_ERR_FORMAT, "%s: holds no sound", path);
    if (info->samplerate < HK_MIN_SOUND_RATE || info->samplerate > HK_MAX_SOUND_RATE)
        return hk_fail(HUSK_ERR_FORMAT, "%s: has a rate of %d Hz; the limits are %d and %d", path,
                       info->samplerate, HK_MIN_SOUND_RATE, HK_MAX_SOUND_RATE);
    if (info->frames > HK_MAX_SOUND_SAMPLES / info->channels)
        return hk_fail(HUSK_ERR_FORMAT,
                       "%s: has more than %lld samples, or does not say how many; cut it into clips", path,
                       (long long)HK_MAX_SOUND_SAMPLES);
    return HUSK_OK;
}

static SNDFILE *open_sound(const char *path, husk_sound *sound) {
    int descriptor;
    uint64_t size;
    if (hk_file_open(path, &descriptor, &size) != HUSK_OK) return NULL;
    SF_INFO info = {0};
    pthread_mutex_lock(&opening_lock);
    SNDFILE *file = sf_open_fd(descriptor, SFM_READ, &info, SF_TRUE);
    if (!file)
        hk_set_error(HUSK_ERR_FORMAT, "%s: is not a sound file, or a damaged one: %s", path,
                     sf_strerror(NULL));
    pthread_mutex_unlock(&opening_lock);
    *sound = (husk_sound){.frames = info.frames, .rate = info.samplerate, .channels = info.channels};
    if (!file || check_header(path, &info) == HUSK_OK) return file;
    sf_close(file);
    return NULL;
}

husk_status hk_sound_describe(const char *path, husk_sound *sound) {
    SNDFILE *file = open_sound(path, sound);
    if (!file) return hk_failure();
    sf_close(file);
    return HUSK_OK;
}

husk_sound *husk_sound_load(const char *path) {
    husk_sound header;
    SNDFILE *file = open_sound(path, &header);
    if (!file) return NULL;
    husk_sound *sound =
        hk_resize(NULL, sizeof *sound + (size_t)(header.frames * header.channels) * sizeof(float), 1);
    if (sound) {
        *sound = header;
        sound->samples = sound + 1;
        sound->frames = sf_readf_float(file, (float *)(sound + 1), header.frames);
    }
    if (sound && (sound->frames <= 0 || sf_error(file) != SF_ERR_NO_ERROR)) {
        hk_set_error(HUSK_ERR_FORMAT, "%s: the sound is damaged or cut off", path);
        free(sound);
        sound = NULL;
    }
    sf_close(file);
    return sound;
}

#else

husk_status hk_sound_describe(const char *path, husk_sound *sound) {
    (void)sound;
    return hk_fail(HUSK_ERR_UNSUPPORTED,
                   "%s: this build reads no sound; install libsndfile and libsoxr, and build again",
                   path ? path : "");
}

husk_sound *husk_sound_load(const char *path) {
    hk_sound_describe(path, NULL);
    return NULL;
}

#endif
