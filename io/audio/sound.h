/* What readers and classifiers need of sounds, beyond husk/sound.h. */
#ifndef HK_SOUND_H
#define HK_SOUND_H

#include "husk/sound.h"

#define HK_MIN_SOUND_RATE 100
#define HK_MAX_SOUND_RATE 768000
#define HK_MAX_SOUND_SAMPLES ((int64_t)1 << 28) /* 46 minutes of stereo at 48 kHz */

bool hk_is_sound_name(const char *name);
/* A file's frames, rate and channels, from its header alone. */
husk_status hk_sound_describe(const char *path, husk_sound *sound);

#endif
