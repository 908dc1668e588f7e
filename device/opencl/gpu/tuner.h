/* Timing the candidates for a program's products, and the winners that are kept for a device. */
#ifndef HK_GPU_TUNER_H
#define HK_GPU_TUNER_H

#include "device/opencl/gpu/product.h"
#include "device/tuning.h"

/* A tiling of zeros leaves the op to im2col and CLBlast. */
typedef struct hk_gpu_tunings {
    hk_gpu_attrs *entries;
    int count, capacity;
} hk_gpu_tunings;

/* Reads the winners that are stored for the device, if any. Release their entries with free(). */
void hk_gpu_load_tunings(struct hk_cl_device *device);
/* The stored winner, or NULL. It may not fit the kernels that are usable now. */
const hk_gpu_tiling *hk_gpu_tuned(const struct hk_cl_device *device, const hk_gpu_problem *problem);

/* Tunes each distinct product of a compiled program, and stores the winners after each. Plans are then
 * compiled anew. No other thread may use the device meanwhile. */
husk_status hk_gpu_tune(hk_executable *executable, const hk_tuning_opts *opts);

#endif
