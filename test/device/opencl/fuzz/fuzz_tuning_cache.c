#include "test/device/opencl/support/cache_fuzzing.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_tuning_cache(data, size);
    return 0;
}
