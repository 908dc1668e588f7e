/* Prepared kernels, in files and in memory. What they hold is the device's own business. */
#include <stdlib.h>

#include "core/runtime/build_settings.h"
#include "core/runtime/executor.h"
#include "io/file.h"

/* The kernels of a large network take a few tens of megabytes. */
#define MOST_BYTES ((size_t)1 << 30)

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

husk_status husk_save_kernels(husk_device *device, const char *path) {
    if (!path) return hk_fail(HUSK_ERR_ARGUMENT, "the kernels need a path");
    void *data = NULL;
    size_t bytes = 0;
    HK_TRY(husk_save_kernels_memory(device, &data, &bytes));
    husk_status status = hk_file_write(path, data, bytes);
    free(data);
    return status;
}

husk_status husk_use_kernels_memory(const void *data, size_t bytes) {
    return hk_offer_kernels("the kernels in memory", data, bytes);
}

husk_status husk_use_kernels(const char *path) {
    if (!path) return hk_offer_kernels(NULL, NULL, 0);
    hk_bytes file = {0};
    HK_TRY(hk_file_map(path, &file));
    husk_status status = file.size > MOST_BYTES
                             ? hk_fail(HUSK_ERR_FORMAT, "%s: no file of prepared kernels exceeds 1 GiB", path)
                             : hk_offer_kernels(path, file.data, file.size);
    hk_bytes_free(&file);
    return status;
}
