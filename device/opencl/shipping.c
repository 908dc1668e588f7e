#include "device/opencl/shipping.h"

#include <stdlib.h>
#include <string.h>

#include "core/runtime/build_settings.h"
#include "core/runtime/kernel_stats.h"
#include "device/opencl/gemm/tuner.h"
#include "device/opencl/runtime/prepared.h"
#include "device/opencl/runtime/programs.h"
#include "kernels/runtime/bytes.cl.h"

enum { LONGEST_QUOTE = 400 };

/* All that must be the same where the file is used. The first line is for people. */
static void identify(const hk_cl_device *device, hk_text *text) {
    const husk_device_info *info = &device->base.info;
    hk_text_printf(text, "%s (%s, driver %s) with the %s kernels of Husk %s\n%s\n%d %d %d %d %zu", info->name,
                   info->platform, info->driver, info->kernels, husk_version_string(), device->build_options,
                   device->hardware.vector_width, device->hardware.max_group_size, info->tensor_cores,
                   (int)device->hardware.architecture, sizeof(hk_cl_tuning));
}

static int first_line_length(const char *text, size_t size) {
    int length = 0;
    while ((size_t)length < size && length < LONGEST_QUOTE && (unsigned char)text[length] >= ' ') length++;
    return length;
}

static husk_status check_device(const hk_cl_device *device, hk_cl_bytes named) {
    hk_text own = {0};
    identify(device, &own);
    husk_status status = own.failed ? HUSK_ERR_MEMORY : HUSK_OK;
    if (!own.failed && (own.length != named.size || memcmp(own.chars, named.data, named.size) != 0)) {
        const char *theirs = (const char *)named.data;
        int length = first_line_length(theirs, named.size),
            own_length = first_line_length(own.chars, own.length);
        status = length == own_length && memcmp(theirs, own.chars, (size_t)length) == 0
                     ? hk_fail(HUSK_ERR_UNSUPPORTED, "it was prepared with other settings of this device")
                     : hk_fail(HUSK_ERR_UNSUPPORTED, "it was prepared for %.*s, and this is %.*s", length,
                               theirs, own_length, own.chars);
    }
    hk_text_free(&own);
    return status;
}

/* Planning must come to the same sources as it did for the file, also on more cores or a larger cache. */
static husk_status adopt_choices(hk_cl_device *device, const hk_cl_prepared *prepared) {
    const hk_cl_prepared_choices *choices = &prepared->choices;
    HK_TRY(hk_cl_adopt_tunings(device, prepared->tunings.data, prepared->tunings.size));
    device->base.prepared_batch = choices->batch;
    device->hardware.compute_units = (int)choices->compute_units;
    device->hardware.cache_bytes = choices->cache_bytes;
    device->hardware.local_bytes = choices->local_bytes;
    atomic_store(&device->group_limit, (int)choices->group_limit);
    return HUSK_OK;
}

static husk_status adopt(void *context, const void *file, size_t size) {
    hk_cl_device *device = context;
    hk_cl_prepared *prepared = hk_cl_prepared_read(file, size);
    husk_status status = prepared ? check_device(device, prepared->device) : hk_failure();
    if (status == HUSK_OK) status = adopt_choices(device, prepared);
    if (status == HUSK_OK)
        device->prepared = prepared;
    else
        free(prepared);
    return status;
}

husk_status hk_cl_adopt_prepared(hk_cl_device *device) {
    husk_status status = hk_take_offered_kernels(adopt, device);
    if (status == HUSK_OK || status == HUSK_ERR_MEMORY) return status;
    HK_TRY(hk_allow_fallback(&device->base));
    hk_notice("%s; building the kernels instead", husk_last_error());
    return HUSK_OK;
}

husk_status hk_cl_pack_kernels(husk_device *base, hk_text *file) {
    hk_cl_device *device = hk_cl_device_of(base);
    /* Whether a run needs this one depends on the sizes of its buffers. */
    cl_kernel fill;
    HK_TRY(hk_cl_new_kernel(device, kernel_runtime_bytes, "fill_bytes", &fill));
    clReleaseKernel(fill);

    hk_text name = {0};
    identify(device, &name);
    const hk_cl_hardware *hardware = &device->hardware;
    hk_cl_prepared head = {.device = {(const unsigned char *)name.chars, name.length},
                           .choices = {base->prepared_batch, hardware->compute_units, hardware->cache_bytes,
                                       hardware->local_bytes, atomic_load(&device->group_limit),
                                       device->verdict},
                           .tunings = {(const unsigned char *)device->tunings.entries,
                                       (size_t)device->tunings.count * sizeof(hk_cl_tuning)}};
    hk_cl_prepared_begin(file, &head);
    husk_status status = name.failed ? HUSK_ERR_MEMORY : hk_cl_pack_programs(device, file);
    hk_cl_prepared_end(file);
    hk_text_free(&name);
    return file->failed ? HUSK_ERR_MEMORY : status;
}
