/* What a device hands to the `launch` function of a program's own op. The public calls go through it, so
 * programs that use them also link with a library that has no such device. */
#ifndef HK_CUSTOM_LAUNCHER_H
#define HK_CUSTOM_LAUNCHER_H

#include "husk/kernel_op.h"

typedef struct hk_launcher {
    husk_launcher limits; /* first, so that the program's pointer leads here */
    void (*launch)(husk_launcher *launcher, const husk_launch_opts *opts, size_t size);
    void (*zero)(husk_launcher *launcher, husk_arg memory);
    husk_arg (*scratch)(husk_launcher *launcher, husk_dtype dtype, int64_t count);
    void (*define)(husk_launcher *launcher, const char *name, int64_t value);
} hk_launcher;

#endif
