#include "core/ops/resize.h"
#include "device/reference/reference.h"

/* One result, from a plane of the input and the tables' lines for its row and its column. */
static double resample_one(const hk_evaluation *evaluation, const hk_scalar *plane, int64_t row,
                           int64_t column) {
    const hk_scalar *spans = evaluation->inputs[1], *weights = evaluation->inputs[2];
    int64_t width = evaluation->node->inputs[0]->shape.dims[3];
    int64_t taps = evaluation->node->inputs[2]->shape.dims[1];
    const hk_scalar *corner = plane + spans[2 * row].i * width + spans[2 * column].i;
    double sum = 0;
    for (int64_t r = 0; r < spans[2 * row + 1].i; r++)
        for (int64_t s = 0; s < spans[2 * column + 1].i; s++)
            sum += weights[row * taps + r].f * weights[column * taps + s].f * corner[r * width + s].f;
    return sum;
}

static husk_status resample(const hk_evaluation *evaluation) {
    const husk_tensor *node = evaluation->node;
    int64_t p = node->shape.dims[2], q = node->shape.dims[3], count = hk_count(node);
    int64_t plane_size = hk_shape_product(node->inputs[0]->shape, 2, 4);
    for (int64_t i = 0; i < count; i++)
        evaluation->result[i].f =
            resample_one(evaluation, evaluation->inputs[0] + i / q / p * plane_size, i / q % p, p + i % q);
    return HUSK_OK;
}

const hk_reference_kernel hk_reference_resize[] = {{&hk_op_resample, resample}, {0}};
