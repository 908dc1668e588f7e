/* Counting a device's builds and fallbacks. */
#ifndef HK_KERNEL_STATS_H
#define HK_KERNEL_STATS_H

#include "core/graph/device.h"

/* Whether $HUSK_STRICT is set. */
bool hk_is_strict(void);

/* Call this before something slower stands in for what has just failed with the thread's cause. It counts the
 * fallback. Under HUSK_STRICT=1 it fails instead, and the caller must pass that failure on. */
husk_status hk_allow_fallback(husk_device *device);

void hk_add_build_seconds(husk_device *device, double seconds);
double hk_build_seconds(const husk_device *device);

#endif
