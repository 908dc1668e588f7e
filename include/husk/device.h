/* Finding and opening devices. */
#ifndef HUSK_DEVICE_H
#define HUSK_DEVICE_H

#include "base.h"

typedef struct husk_device husk_device;

typedef enum husk_device_kind {
    HUSK_DEVICE_REFERENCE = 0, /* plain C loops: always there, exact and slow */
    HUSK_DEVICE_CPU = 1,
    HUSK_DEVICE_GPU = 2,
    HUSK_DEVICE_ACCELERATOR = 3
} husk_device_kind;

/* The arithmetic of convolutions and matrix products. Parameters and sums are always fp32. */
typedef enum husk_precision {
    HUSK_PRECISION_AUTO = 0, /* TF32 for training steps where the device has tensor cores, otherwise fp32 */
    HUSK_PRECISION_FP32 = 1,
    HUSK_PRECISION_TF32 = 2,
    HUSK_PRECISION_BF16 = 3,
    HUSK_PRECISION_FP16 = 4 /* on any GPU; training then scales the loss */
} husk_precision;

typedef struct husk_device_info {
    char name[128];
    char platform[128];
    char driver[128];
    char kernels[16]; /* the kernel family in use: "cpu", "gpu" or "reference" */
    husk_device_kind kind;
    int compute_units;
    uint64_t memory_bytes;
    uint64_t max_buffer_bytes;
    bool tensor_cores; /* whether TF32 and bf16 run as such; without, they run as fp32 */
} husk_device_info;

/* The number of devices, best first. At least 1: the reference device comes last. */
HUSK_API int husk_device_count(void);

/* Describes device `index` without opening it. */
HUSK_API husk_status husk_device_describe_sized(int index, husk_device_info *info, size_t size);
static inline husk_status husk_device_describe(int index, husk_device_info *info) {
    return husk_device_describe_sized(index, info, sizeof *info);
}

/* Opens a device by index ("1"), by kind ("cpu", "gpu", "reference") or by part of its name or platform, in
 * any case. NULL or "" means $HUSK_DEVICE, or without that the best one. Returns NULL if none matches. */
HUSK_API husk_device *husk_device_open(const char *selector);

/* Gives up the caller's hold; graphs on the device keep it alive. NULL is ignored. */
HUSK_API void husk_device_free(husk_device *device);

/* Describes an open device. */
HUSK_API husk_status husk_device_get_info_sized(const husk_device *device, husk_device_info *info,
                                                size_t size);
static inline husk_status husk_device_get_info(const husk_device *device, husk_device_info *info) {
    return husk_device_get_info_sized(device, info, sizeof *info);
}

/* The device's name, valid as long as the device. "" for NULL. */
HUSK_API const char *husk_device_name(const husk_device *device);

/* The most bytes that Husk has held on the device at one time. */
HUSK_API uint64_t husk_device_peak_bytes(const husk_device *device);

/* A sentence on how to get a faster device on this machine (install a driver, or register NVIDIA's), or
 * NULL if there is nothing to suggest. The text is static. */
HUSK_API const char *husk_device_advice(void);

/* "auto", "fp32", "tf32", "bf16" or "fp16". */
HUSK_API const char *husk_precision_name(husk_precision precision);

#endif
