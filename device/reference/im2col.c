#include "core/ops/im2col.h"
#include "device/reference/reference.h"

/* A line of the columns holds one tap of one channel, for every patch. */
static void move_line(const hk_evaluation *evaluation, const hk_im2col_geometry *g, int64_t line) {
    const int64_t *kernel = g->window.kernel;
    int64_t s = line % kernel[1], r = line / kernel[1] % kernel[0], plane = line / kernel[1] / kernel[0];
    for (int64_t patch = 0; patch < g->p * g->q; patch++) {
        int64_t row = hk_window_position(&g->window, 0, patch / g->q, r);
        int64_t column = hk_window_position(&g->window, 1, patch % g->q, s);
        if (row < 0 || row >= g->h || column < 0 || column >= g->w) continue;
        int64_t in_image = (plane * g->h + row) * g->w + column, in_columns = line * g->p * g->q + patch;
        if (evaluation->node->op == &hk_op_im2col)
            evaluation->result[in_columns] = evaluation->inputs[0][in_image];
        else
            evaluation->result[in_image].f += evaluation->inputs[0][in_columns].f;
    }
}

static husk_status evaluate(const hk_evaluation *evaluation) {
    hk_im2col_geometry g = hk_im2col_geometry_of(evaluation->node);
    int64_t lines = g.n * g.c * g.window.kernel[0] * g.window.kernel[1];
    for (int64_t line = 0; line < lines; line++) move_line(evaluation, &g, line);
    return HUSK_OK;
}

const hk_reference_kernel hk_reference_im2col[] = {{&hk_op_im2col, evaluate}, {&hk_op_col2im, evaluate}, {0}};
