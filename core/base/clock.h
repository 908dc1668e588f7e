/* Time. */
#ifndef HK_CLOCK_H
#define HK_CLOCK_H

#include <time.h>

/* Seconds since some fixed moment; never goes back. */
static inline double hk_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#endif
