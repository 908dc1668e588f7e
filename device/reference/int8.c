/* Rounding to 8-bit codes, and their exact convolution. */
#include <math.h>

#include "core/ops/integer_conv.h"
#include "device/reference/cursor.h"
#include "device/reference/reference.h"

static husk_status to_code(const hk_evaluation *e) {
    hk_cursor steps = hk_cursor_over(e->node->shape, e->node->inputs[0]->shape);
    hk_cursor zeros = hk_cursor_over(e->node->shape, e->node->inputs[1]->shape);
    for (int64_t i = 0, count = hk_count(e->node); i < count; i++) {
        double code =
            nearbyint(e->inputs[0][hk_cursor_next(&steps)].f) + e->inputs[1][hk_cursor_next(&zeros)].f;
        e->result[i].i = (int64_t)fmin(fmax(code, 0), UINT8_MAX);
    }
    return HUSK_OK;
}

/* What one input channel of an image adds to the result at (row, column). */
static int64_t window_sum(const hk_evaluation *e, const hk_conv_geometry *g, const hk_scalar *plane,
                          const hk_scalar *taps, int64_t row, int64_t column) {
    int64_t zero = ((const hk_int8_conv_attrs *)e->node->attrs)->zero, sum = 0;
    int64_t weight_zero = e->node->inputs[1]->dtype == HUSK_U8 ? HK_INT8_SHIFT : 0;
    for (int64_t r = 0; r < g->window.kernel[0]; r++) {
        for (int64_t s = 0; s < g->window.kernel[1]; s++, taps++) {
            int64_t y = hk_window_position(&g->window, 0, row, r);
            int64_t x = hk_window_position(&g->window, 1, column, s);
            if (y >= 0 && y < g->h && x >= 0 && x < g->w)
                sum += (plane[y * g->w + x].i - zero) * (taps->i - weight_zero);
        }
    }
    return sum;
}

static husk_status int8_conv(const hk_evaluation *e) {
    hk_conv_geometry g = hk_int8_conv_geometry(e->node);
    int64_t inputs = g.c / g.groups, taps = g.window.kernel[0] * g.window.kernel[1];
    for (int64_t i = 0, count = hk_count(e->node); i < count; i++) {
        int64_t filter = i / (g.p * g.q) % g.k, image = i / (g.p * g.q * g.k);
        int64_t first_plane = image * g.c + filter / (g.k / g.groups) * inputs;
        for (int64_t c = 0; c < inputs; c++)
            e->result[i].i += window_sum(e, &g, e->inputs[0] + (first_plane + c) * g.h * g.w,
                                         e->inputs[1] + (filter * inputs + c) * taps, i / g.q % g.p, i % g.q);
    }
    return HUSK_OK;
}

const hk_reference_kernel hk_reference_int8[] = {
    {&hk_op_to_code, to_code}, {&hk_op_int8_conv, int8_conv}, {0}};
