#include "core/runtime/kernel_stats.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"
#include "husk/kernels.h"

bool hk_is_strict(void) {
    const char *strict = getenv("HUSK_STRICT");
    return strict && *strict && strcmp(strict, "0") != 0;
}

husk_status hk_allow_fallback(husk_device *device) {
    if (hk_is_strict()) {
        hk_add_context("HUSK_STRICT forbids a fallback");
        return hk_failure();
    }
    atomic_fetch_add(&device->fallbacks, 1);
    return HUSK_OK;
}

void hk_add_build_seconds(husk_device *device, double seconds) {
    atomic_fetch_add(&device->build_nanoseconds, (int64_t)(seconds * 1e9));
}

double hk_build_seconds(const husk_device *device) {
    return 1e-9 * (double)atomic_load(&device->build_nanoseconds);
}

husk_status husk_get_kernel_stats_sized(const husk_device *device, husk_kernel_stats *stats, size_t size) {
    if (!device) return hk_null_handle("device");
    if (!stats) return hk_fail(HUSK_ERR_ARGUMENT, "there is nowhere to put the statistics");
    husk_kernel_stats totals = {atomic_load(&device->programs_built), hk_build_seconds(device),
                                atomic_load(&device->fallbacks)};
    hk_write_result(stats, size, &totals, sizeof totals);
    return HUSK_OK;
}
