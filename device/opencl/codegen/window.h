/* Launching kernels that slide a window over images. */
#ifndef HK_CL_WINDOW_H
#define HK_CL_WINDOW_H

#include "core/ops/window.h"
#include "device/opencl/codegen/kernel.h"

/* Declares "<name>_H" and "<name>_W". */
void hk_cl_size_pair(hk_cl_builder *builder, const char *name, const int64_t *pair);

/* Declares the sizes of kernels/codegen/window.cl, for a window with explicit padding. */
void hk_cl_window(hk_cl_builder *builder, const hk_window *window, const int64_t *input,
                  const int64_t *output);

/* The two halves of a launch of kernels/codegen/pixels.cl over the job's result. Input 0 is `source`.
 * `taps` is a rough count of the inputs that one result reads. */
hk_cl_builder *hk_cl_begin_pixels(const hk_cl_job *job, const char *source);
husk_status hk_cl_launch_pixels(const hk_cl_job *job, hk_cl_builder *builder, int64_t taps);

/* The channels that such a kernel takes at once, and the coordinates of its epilogue. */
int hk_cl_pixel_lanes(const hk_cl_job *job);
extern const hk_cl_coordinates hk_cl_image_pixel_channel;

#endif
