/* Files of prepared kernels. What they hold is the device's own business. */
#include "core/runtime/build_settings.h"
#include "core/runtime/executor.h"
#include "io/file.h"

/* The kernels of a large network take a few tens of megabytes. */
#define MOST_BYTES ((size_t)1 << 30)

husk_status husk_save_kernels(husk_device *device, const char *path) {
    if (!device) return hk_null_handle("device");
    if (!path) return hk_fail(HUSK_ERR_ARGUMENT, "the kernels need a path");
    if (!device->executor->pack_kernels)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "%s builds no kernels, so it has none to save",
                       device->info.name);
    hk_text file = {0};
    husk_status status = device->executor->pack_kernels(device, &file);
    if (status == HUSK_OK) status = hk_file_write(path, file.chars, file.length);
    hk_text_free(&file);
    return status;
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
