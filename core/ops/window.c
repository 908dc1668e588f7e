#include "core/ops/window.h"

#include <inttypes.h>
#include <string.h>

husk_status hk_check_images(const husk_tensor *tensor, const char *what) {
    if (tensor->dtype != HUSK_F32)
        return hk_fail(HUSK_ERR_ARGUMENT, "the %s must be floating-point, not %s", what,
                       husk_dtype_name(tensor->dtype));
    if (tensor->shape.rank != 4)
        return hk_fail(HUSK_ERR_SHAPE, "the %s must have 4 dimensions, not %d", what, tensor->shape.rank);
    return HUSK_OK;
}

husk_tensor *hk_with_attrs(husk_tensor *node, const void *attrs) {
    if (memcmp(node->attrs, attrs, node->op->attr_bytes) == 0) return node;
    hk_node_spec spec = hk_spec_of(node);
    spec.attrs = attrs;
    return hk_node_new(&spec);
}

static husk_status check_pair(const char *what, const int64_t *pair, int64_t least) {
    for (int axis = 0; axis < 2; axis++)
        if (pair[axis] < least || pair[axis] > HK_WINDOW_LIMIT)
            return hk_fail(HUSK_ERR_ARGUMENT,
                           "the %s is {%" PRId64 ", %" PRId64 "}, but both must be from %" PRId64
                           " to %" PRId64,
                           what, pair[0], pair[1], least, HK_WINDOW_LIMIT);
    return HUSK_OK;
}

husk_status hk_window_check(const hk_window *window) {
    HK_TRY(check_pair("kernel", window->kernel, 1));
    HK_TRY(check_pair("stride", window->stride, 1));
    HK_TRY(check_pair("dilation", window->dilation, 1));
    HK_TRY(check_pair("padding before", window->pad_before, 0));
    HK_TRY(check_pair("padding after", window->pad_after, 0));
    HK_TRY(check_pair("dilated kernel", (int64_t[]){hk_window_extent(window, 0), hk_window_extent(window, 1)},
                      1));
    if (window->pad_mode < HUSK_PAD_EXPLICIT || window->pad_mode > HUSK_PAD_SAME_LOWER)
        return hk_fail(HUSK_ERR_ARGUMENT, "there is no padding mode %" PRId64, window->pad_mode);
    bool padded =
        window->pad_before[0] || window->pad_before[1] || window->pad_after[0] || window->pad_after[1];
    if (padded && window->pad_mode != HUSK_PAD_EXPLICIT)
        return hk_fail(HUSK_ERR_ARGUMENT, "give either an amount of padding or HUSK_PAD_SAME, not both");
    return HUSK_OK;
}

/* Zero if not even one window fits. */
static int64_t count_positions(const hk_window *window, int axis, int64_t size) {
    int64_t stride = window->stride[axis];
    if (window->pad_mode != HUSK_PAD_EXPLICIT) return hk_ceil_div(size, stride);
    int64_t slack =
        size + window->pad_before[axis] + window->pad_after[axis] - hk_window_extent(window, axis);
    if (window->ceil_mode) slack += stride - 1;
    if (slack < 0) return 0;
    int64_t count = slack / stride + 1;
    if (window->ceil_mode && hk_window_position(window, axis, count - 1, 0) >= size) count--;
    return count;
}

husk_status hk_window_output(const hk_window *window, const int64_t *size, int64_t *output) {
    HK_TRY(hk_window_check(window));
    for (int axis = 0; axis < 2; axis++) {
        output[axis] = size[axis] < 0 ? HUSK_UNKNOWN : count_positions(window, axis, size[axis]);
        if (output[axis] == 0)
            return hk_fail(HUSK_ERR_SHAPE,
                           "a window of %" PRId64 " does not fit a %s of %" PRId64 " with %" PRId64
                           " of padding",
                           hk_window_extent(window, axis), axis ? "width" : "height", size[axis],
                           window->pad_before[axis] + window->pad_after[axis]);
    }
    return HUSK_OK;
}

husk_status hk_window_check_output(const hk_window *window, const int64_t *size, const husk_tensor *outputs) {
    int64_t output[2];
    if (size[0] < 0 || size[1] < 0 || size[0] > HK_MAX_ELEMENTS || size[1] > HK_MAX_ELEMENTS)
        return hk_fail(HUSK_ERR_SHAPE, "the size of the images is out of range");
    HK_TRY(hk_window_output(window, size, output));
    if (!hk_dims_agree(output[0], outputs->shape.dims[2]) ||
        !hk_dims_agree(output[1], outputs->shape.dims[3]))
        return hk_fail(HUSK_ERR_SHAPE, "the window has %" PRId64 " x %" PRId64 " positions", output[0],
                       output[1]);
    return HUSK_OK;
}

hk_window hk_window_explicit(hk_window window, const int64_t *size) {
    for (int axis = 0; axis < 2 && window.pad_mode != HUSK_PAD_EXPLICIT; axis++) {
        int64_t last = (count_positions(&window, axis, size[axis]) - 1) * window.stride[axis];
        int64_t total = hk_max(last + hk_window_extent(&window, axis) - size[axis], 0);
        window.pad_before[axis] = window.pad_mode == HUSK_PAD_SAME ? total / 2 : total - total / 2;
        window.pad_after[axis] = total - window.pad_before[axis];
    }
    if (window.pad_mode != HUSK_PAD_EXPLICIT) window.ceil_mode = 0;
    window.pad_mode = HUSK_PAD_EXPLICIT;

    hk_window floored = window;
    floored.ceil_mode = 0;
    for (int axis = 0; axis < 2; axis++)
        if (count_positions(&floored, axis, size[axis]) != count_positions(&window, axis, size[axis]))
            return window;
    return floored;
}

husk_status hk_pair_from_opts(const char *what, const int64_t *given, int rank, int64_t flat, int64_t *pair) {
    if (rank == 3 && given[1] != 0)
        return hk_fail(HUSK_ERR_ARGUMENT, "a sequence takes one number for the %s, not two", what);
    pair[0] = rank == 3 ? flat : given[0];
    pair[1] = rank == 3 ? given[0] : given[1];
    return HUSK_OK;
}

/* A stride or a dilation: all ones unless it is given. */
static husk_status step_from_opts(const char *what, const int64_t *given, int rank, int64_t *pair) {
    pair[0] = pair[1] = 1;
    return given[0] || given[1] ? hk_pair_from_opts(what, given, rank, 1, pair) : HUSK_OK;
}

husk_status hk_window_from_opts(hk_window_opts opts, int rank, hk_window *window) {
    int64_t both[2];
    *window = (hk_window){.pad_mode = opts.pad};
    HK_TRY(hk_pair_from_opts("kernel", opts.kernel, rank, 1, window->kernel));
    HK_TRY(step_from_opts("stride", opts.stride, rank, window->stride));
    HK_TRY(step_from_opts("dilation", opts.dilation, rank, window->dilation));
    HK_TRY(hk_pair_from_opts("padding", opts.padding, rank, 0, both));
    HK_TRY(hk_pair_from_opts("padding before", opts.pad_before, rank, 0, window->pad_before));
    HK_TRY(hk_pair_from_opts("padding after", opts.pad_after, rank, 0, window->pad_after));
    HK_TRY(check_pair("padding", both, 0));
    HK_TRY(check_pair("padding before", window->pad_before, 0));
    HK_TRY(check_pair("padding after", window->pad_after, 0));
    for (int axis = 0; axis < 2; axis++) {
        window->pad_before[axis] += both[axis];
        window->pad_after[axis] += both[axis];
    }
    return HUSK_OK;
}
