#include "core/ops/batch.h"
#include "device/reference/reference.h"

static const hk_scalar *pick_of(const hk_evaluation *evaluation, int64_t row) {
    int64_t columns = evaluation->node->inputs[1]->shape.dims[1];
    return evaluation->inputs[1] + (evaluation->args->scalars[HK_BATCH_POSITION_SLOT] + row) * columns;
}

static int64_t reflected(int64_t place, int64_t size) {
    return place < 0 ? -place : place >= size ? 2 * (size - 1) - place : place;
}

/* Where an element of a moved picture comes from, or -1 for outside it. */
static int64_t moved_element(const husk_tensor *node, const hk_scalar *pick, int64_t element) {
    const hk_batch_attrs *attrs = node->attrs;
    hk_batch_pictures sizes = hk_pictures_of(node->shape, *attrs);
    int64_t height = sizes.height, width = sizes.width, pixel = element / sizes.pixel_size;
    int64_t plane = pixel / (height * width), y = pixel / width % height, x = pixel % width;
    if (pick[HK_PICK_MIRROR].i) x = width - 1 - x;
    y += pick[HK_PICK_DOWN].i;
    x += pick[HK_PICK_RIGHT].i;
    if (attrs->reflects) {
        y = reflected(y, height);
        x = reflected(x, width);
    }
    if (y < 0 || y >= height || x < 0 || x >= width) return -1;
    return ((plane * height + y) * width + x) * sizes.pixel_size + element % sizes.pixel_size;
}

static husk_status evaluate_batch(const hk_evaluation *evaluation) {
    const husk_tensor *node = evaluation->node;
    bool moves = node->inputs[1]->shape.dims[1] == HK_PICK_COLUMNS;
    int64_t size = hk_shape_product(node->shape, 1, node->shape.rank);
    for (int64_t row = 0; row < node->shape.dims[0]; row++) {
        const hk_scalar *pick = pick_of(evaluation, row);
        const hk_scalar *sample = evaluation->inputs[0] + pick[HK_PICK_ROW].i * size;
        for (int64_t i = 0; i < size; i++) {
            int64_t from = moves ? moved_element(node, pick, i) : i;
            if (from >= 0)
                evaluation->result[row * size + i].f =
                    hk_scalar_to_double(sample[from], node->inputs[0]->dtype);
        }
    }
    return HUSK_OK;
}

static husk_status evaluate_targets(const hk_evaluation *evaluation) {
    husk_shape shape = evaluation->node->shape;
    int64_t size = hk_shape_product(shape, 1, shape.rank);
    for (int64_t row = 0; row < shape.dims[0]; row++) {
        const hk_scalar *target = evaluation->inputs[2] + pick_of(evaluation, row)[HK_PICK_ROW].i * size;
        for (int64_t i = 0; i < size; i++) evaluation->result[row * size + i] = target[i];
    }
    return HUSK_OK;
}

const hk_reference_kernel hk_reference_batch[] = {
    {&hk_op_batch, evaluate_batch}, {&hk_op_batch_targets, evaluate_targets}, {NULL, NULL}};
