/* The kernels of pooling, resizing, im2col, cross-entropy and users' ops, and what they share. */
#ifndef HK_CL_LAYER_TOPICS_H
#define HK_CL_LAYER_TOPICS_H

#include "core/ops/window.h"
#include "device/opencl/kernel.h"

extern const hk_cl_topic hk_cl_pool_topic, hk_cl_resize_topic, hk_cl_im2col_topic;
extern const hk_cl_topic hk_cl_loss_topic, hk_cl_custom_topic;

/* The two halves of a launch of kernels/common/pixels.cl over the job's result. Input 0 is `source`.
 * `taps` is a rough count of the inputs that one result reads. */
hk_cl_builder *hk_cl_begin_pixels(const hk_cl_job *job, const char *source);
husk_status hk_cl_launch_pixels(const hk_cl_job *job, hk_cl_builder *builder, int64_t taps);

/* Declares "<name>_H" and "<name>_W". */
void hk_cl_size_pair(hk_cl_builder *builder, const char *name, const int64_t *pair);

/* Declares the sizes of kernels/common/window.cl, for a window with explicit padding. */
void hk_cl_window(hk_cl_builder *builder, const hk_window *window, const int64_t *input,
                  const int64_t *output);

#endif
