/* The host's side of kernels/gpu/halo.cl: how many pixels a run of windows covers. */
#include "device/opencl/gpu/gemm.h"

bool hk_gpu_canvas_of(const hk_gemm_problem *problem, hk_gpu_canvas *canvas) {
    const hk_conv_geometry *g = &problem->conv;
    const hk_window *w = &g->window;
    if (problem->kind == HK_GEMM_MATMUL || problem->precision == HUSK_PRECISION_FP32) return false;
    if (hk_gemm_has_few_channels(problem) || w->kernel[0] * w->kernel[1] == 1) return false;
    bool backward = problem->kind == HK_GEMM_DATA_GRAD;
    int64_t in[2] = {g->h, g->w}, out[2] = {g->p, g->q};
    canvas->channels = (backward ? g->k : g->c) / g->groups;
    for (int axis = 0; axis < 2; axis++) {
        int64_t reach = (w->kernel[axis] - 1) * w->dilation[axis];
        int64_t before = backward ? reach - w->pad_before[axis] : w->pad_before[axis];
        if (before < 0 || (backward && w->stride[axis] > 1)) return false;
        canvas->source[axis] = backward ? out[axis] : in[axis];
        canvas->windows[axis] = backward ? in[axis] : out[axis];
        canvas->pad_before[axis] = before;
        int64_t last_corner = (canvas->windows[axis] - 1) * w->stride[axis];
        canvas->size[axis] =
            hk_max(canvas->source[axis] + before, last_corner + 1 + hk_max(reach - before, 0));
    }
    return canvas->size[0] < HK_GEMM_LARGEST / canvas->size[1] / (g->n + 1);
}

/* corner_position() in kernels/gpu/halo.cl. */
static int64_t corner_position(const hk_gemm_problem *problem, const hk_gpu_canvas *canvas, int64_t window) {
    int64_t side = problem->pooled ? 2 : 1, cell = window / (side * side);
    int64_t height = canvas->windows[0] / side, width = canvas->windows[1] / side;
    int64_t y = cell / width % height * side + window / side % side, x = cell % width * side + window % side;
    const int64_t *stride = problem->conv.window.stride;
    return (cell / (height * width) * canvas->size[0] + y * stride[0]) * canvas->size[1] + x * stride[1];
}

int64_t hk_gpu_halo_pixels(const hk_gemm_problem *problem, const hk_gpu_canvas *canvas, int64_t run) {
    const hk_window *w = &problem->conv.window;
    int64_t windows = problem->kind == HK_GEMM_WEIGHT_GRAD ? problem->depth : problem->rows;
    int64_t per_image = windows / problem->conv.n, period = per_image / hk_gcd(per_image, run) * run,
            longest = 0;
    for (int64_t first = 0; first < hk_min(windows, period); first += run) {
        int64_t last = hk_min(first + run, windows) - 1;
        longest =
            hk_max(longest, corner_position(problem, canvas, last) - corner_position(problem, canvas, first));
    }
    return longest + (w->kernel[0] - 1) * w->dilation[0] * canvas->size[1] +
           (w->kernel[1] - 1) * w->dilation[1] + 1;
}
