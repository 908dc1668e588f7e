/* Prepared kernels in a program's own memory, as the bytes of their file. */
#include "core/runtime/build_settings.h"
#include "core/runtime/executor.h"

husk_status husk_save_kernels_memory(husk_device *device, void **data, size_t *bytes) {
    if (!data || !bytes) return hk_fail(HUSK_ERR_ARGUMENT, "there is nowhere to put the kernels");
    *data = NULL;
    *bytes = 0;
    if (!device) return hk_null_handle("device");
    if (!device->executor->pack_kernels)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "%s builds no kernels, so it has none to save",
                       device->info.name);
    hk_text file = {0};
    husk_status status = device->executor->pack_kernels(device, &file);
    if (status != HUSK_OK) hk_text_free(&file);
    *data = file.chars;
    *bytes = file.length;
    return status;
}

husk_status husk_use_kernels_memory(const void *data, size_t bytes) {
    return hk_offer_kernels("the kernels in memory", data, bytes);
}
