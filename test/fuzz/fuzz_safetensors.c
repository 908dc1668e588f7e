/* Loading goes by content, so the corpus decides which parser this reaches: seed it with .safetensors files.
 */
#include "test/support/models.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_model(data, size);
    return 0;
}
