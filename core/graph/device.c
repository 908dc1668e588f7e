#include "core/graph/device.h"

#include <stdlib.h>

#include "core/base/memory.h"

husk_device *hk_device_retain(husk_device *device) {
    atomic_fetch_add(&device->references, 1);
    return device;
}

void husk_device_free(husk_device *device) {
    if (device && atomic_fetch_sub(&device->references, 1) == 1) device->backend->close(device);
}

husk_status husk_device_get_info_sized(const husk_device *device, husk_device_info *info, size_t size) {
    if (!device) return hk_null_handle("device");
    if (!info) return hk_fail(HUSK_ERR_ARGUMENT, "there is nowhere to put the device's description");
    hk_write_result(info, size, &device->info, sizeof device->info);
    return HUSK_OK;
}

const char *husk_device_name(const husk_device *device) {
    return device ? device->info.name : "";
}

uint64_t husk_device_peak_bytes(const husk_device *device) {
    return device ? atomic_load(&device->peak_bytes) : 0;
}

const char *husk_precision_name(husk_precision precision) {
    static const char *const names[] = {"auto", "fp32", "tf32", "bf16", "fp16"};
    return (unsigned)precision < (unsigned)HK_COUNT(names) ? names[precision] : "?";
}

husk_status hk_out_of_device_memory(const husk_device *device, size_t more_bytes) {
    uint64_t needed = atomic_load(&device->held_bytes) + more_bytes;
    return hk_fail(
        HUSK_ERR_MEMORY,
        "out of memory on %s: %llu MiB are needed, and it has %llu MiB in buffers of up to %llu MiB; "
        "try a smaller batch",
        device->info.name, (unsigned long long)(needed + (1 << 20) - 1) >> 20,
        (unsigned long long)device->info.memory_bytes >> 20,
        (unsigned long long)device->info.max_buffer_bytes >> 20);
}

static husk_status allocate(husk_device *device, size_t bytes, void **handle) {
    /* Some drivers grant any allocation and fail only at a launch. */
    if (bytes > device->info.max_buffer_bytes ||
        atomic_load(&device->held_bytes) + bytes > device->info.memory_bytes)
        return hk_out_of_device_memory(device, bytes);
    HK_TRY(device->backend->allocate(device, bytes, handle));
    uint_fast64_t held = atomic_fetch_add(&device->held_bytes, bytes) + bytes;
    uint_fast64_t peak = atomic_load(&device->peak_bytes);
    while (held > peak && !atomic_compare_exchange_weak(&device->peak_bytes, &peak, held)) continue;
    return HUSK_OK;
}

hk_buffer *hk_buffer_new(husk_device *device, size_t bytes) {
    hk_buffer *buffer = hk_alloc(1, sizeof *buffer);
    if (!buffer) return NULL;
    /* A kernel may load the whole aligned word in which a tensor ends. */
    buffer->bytes = bytes > HK_ALIGNMENT ? bytes + (0 - bytes) % sizeof(uint64_t) : HK_ALIGNMENT;
    if (allocate(device, buffer->bytes, &buffer->handle) != HUSK_OK) {
        free(buffer);
        return NULL;
    }
    buffer->device = hk_device_retain(device);
    atomic_init(&buffer->references, 1);
    return buffer;
}

hk_buffer *hk_buffer_retain(hk_buffer *buffer) {
    atomic_fetch_add(&buffer->references, 1);
    return buffer;
}

void hk_buffer_release(hk_buffer *buffer) {
    if (!buffer || atomic_fetch_sub(&buffer->references, 1) != 1) return;
    husk_device *device = buffer->device;
    device->backend->release(device, buffer->handle);
    atomic_fetch_sub(&device->held_bytes, buffer->bytes);
    free(buffer);
    husk_device_free(device);
}

static int32_t clamp_to_32_bits(int64_t value) {
    return (int32_t)hk_max(hk_min(value, INT32_MAX), INT32_MIN);
}

void hk_raise_fault(const hk_evaluation *evaluation, hk_fault_kind kind, int64_t value, int64_t limit) {
    if (evaluation->fault->kind != HK_FAULT_NONE) return;
    *evaluation->fault =
        (hk_fault){kind, evaluation->args->step, clamp_to_32_bits(value), clamp_to_32_bits(limit)};
}
