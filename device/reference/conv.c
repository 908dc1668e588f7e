/* A convolution and its gradients all sum products over the same triples of x, weight and y. */
#include "core/ops/conv.h"
#include "device/reference/reference.h"

/* The outputs [first, end) along one axis for which a tap falls inside the input. */
typedef struct range {
    int64_t first, end;
} range;

static range outputs_inside(const hk_window *window, int axis, int64_t tap, int64_t size, int64_t outputs) {
    int64_t start = hk_window_position(window, axis, 0, tap), stride = window->stride[axis];
    return (range){hk_ceil_div(hk_max(-start, 0), stride),
                   hk_min(hk_ceil_div(hk_max(size - start, 0), stride), outputs)};
}

/* `count` neighbours in y, which meet one weight and every `step`th element of x; all as flat indices. */
typedef struct run {
    int64_t x, weight, y, count, step;
} run;

static void add_run(const hk_evaluation *evaluation, run at) {
    const hk_scalar *a = evaluation->inputs[0], *b = evaluation->inputs[1];
    hk_scalar *result = evaluation->result;
    if (evaluation->node->op == &hk_op_conv) {
        double weight = b[at.weight].f;
        for (int64_t i = 0; i < at.count; i++) result[at.y + i].f += a[at.x + i * at.step].f * weight;
    } else if (evaluation->node->op == &hk_op_conv_data_grad) {
        double weight = b[at.weight].f;
        for (int64_t i = 0; i < at.count; i++) result[at.x + i * at.step].f += a[at.y + i].f * weight;
    } else {
        double sum = 0;
        for (int64_t i = 0; i < at.count; i++) sum += a[at.x + i * at.step].f * b[at.y + i].f;
        result[at.weight].f += sum;
    }
}

/* One channel of x, one filter of y and the weights between them, each given by the number of its plane. */
static void add_planes(const hk_evaluation *evaluation, const hk_conv_geometry *g, int64_t x_plane,
                       int64_t weight_plane, int64_t y_plane) {
    const hk_window *window = &g->window;
    for (int64_t r = 0; r < window->kernel[0]; r++) {
        range rows = outputs_inside(window, 0, r, g->h, g->p);
        for (int64_t s = 0; s < window->kernel[1]; s++) {
            range columns = outputs_inside(window, 1, s, g->w, g->q);
            for (int64_t p = rows.first; p < rows.end; p++) {
                int64_t row = x_plane * g->h + hk_window_position(window, 0, p, r);
                add_run(evaluation,
                        (run){.x = row * g->w + hk_window_position(window, 1, columns.first, s),
                              .weight = (weight_plane * window->kernel[0] + r) * window->kernel[1] + s,
                              .y = (y_plane * g->p + p) * g->q + columns.first,
                              .count = columns.end - columns.first,
                              .step = window->stride[1]});
            }
        }
    }
}

static husk_status evaluate(const hk_evaluation *evaluation) {
    hk_conv_geometry g = hk_conv_geometry_of(evaluation->node);
    int64_t group_channels = g.c / g.groups, group_filters = g.k / g.groups;
    for (int64_t n = 0; n < g.n; n++)
        for (int64_t k = 0; k < g.k; k++)
            for (int64_t c = 0; c < group_channels; c++)
                add_planes(evaluation, &g, n * g.c + k / group_filters * group_channels + c,
                           k * group_channels + c, n * g.k + k);
    return HUSK_OK;
}

const hk_reference_kernel hk_reference_conv[] = {
    {&hk_op_conv, evaluate}, {&hk_op_conv_data_grad, evaluate}, {&hk_op_conv_weight_grad, evaluate}, {0}};
