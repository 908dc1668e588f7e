#include "device/opencl/codegen/window.h"

#include <stdio.h>

void hk_cl_size_pair(hk_cl_builder *builder, const char *name, const int64_t *pair) {
    for (int axis = 0; axis < 2; axis++) {
        char full[32];
        (void)snprintf(full, sizeof full, "%s_%c", name, "HW"[axis]);
        hk_cl_size(builder, full, pair[axis]);
    }
}

void hk_cl_window(hk_cl_builder *builder, const hk_window *window, const int64_t *input,
                  const int64_t *output) {
    int64_t reach[2];
    bool overhangs = false;
    for (int axis = 0; axis < 2; axis++) {
        reach[axis] = hk_min(hk_ceil_div(hk_window_extent(window, axis), window->stride[axis]), output[axis]);
        int64_t last = hk_window_position(window, axis, output[axis] - 1, window->kernel[axis] - 1);
        overhangs = overhangs || window->pad_before[axis] > 0 || last >= input[axis];
    }
    hk_cl_size_pair(builder, "INPUT", input);
    hk_cl_size_pair(builder, "OUTPUT", output);
    hk_cl_size_pair(builder, "KERNEL", window->kernel);
    hk_cl_size_pair(builder, "STRIDE", window->stride);
    hk_cl_size_pair(builder, "DILATION", window->dilation);
    hk_cl_size_pair(builder, "PAD", window->pad_before);
    hk_cl_size_pair(builder, "REACH", reach);
    hk_cl_size(builder, "OVERHANGS", overhangs);
}
