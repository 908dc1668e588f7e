#include "core/ops/batch.h"

hk_batch_pictures hk_pictures_of(husk_shape shape, hk_batch_attrs attrs) {
    const int64_t *last = shape.dims + shape.rank - 1;
    return attrs.channels_last ? (hk_batch_pictures){last[-2], last[-1], last[0]}
                               : (hk_batch_pictures){last[-1], last[0], 1};
}

static husk_status infer_batch(husk_tensor *node) {
    const husk_tensor *samples = node->inputs[0], *picks = node->inputs[1];
    if (picks->shape.dims[1] == HK_PICK_COLUMNS && samples->shape.rank < 3)
        return hk_fail(HUSK_ERR_SHAPE, "only pictures can be shifted or mirrored");
    return HUSK_OK;
}

static husk_status infer_targets(husk_tensor *node) {
    node->dtype = node->inputs[2]->dtype;
    node->shape = node->inputs[2]->shape;
    node->shape.dims[0] = node->inputs[3]->shape.dims[0];
    return HUSK_OK;
}

const hk_op hk_op_batch = {.name = "batch",
                           .op_class = HK_KERNEL,
                           .input_count = 3,
                           .attr_bytes = sizeof(hk_batch_attrs),
                           .given_type = true,
                           .infer = infer_batch};

const hk_op hk_op_batch_targets = {.name = "batch_targets",
                                   .op_class = HK_EXTRA_OUTPUT,
                                   .output_index = 1,
                                   .input_count = 4,
                                   .infer = infer_targets};

husk_tensor *hk_batch_samples(husk_tensor *samples, husk_tensor *picks, husk_tensor *targets,
                              hk_batch_attrs attrs) {
    if (!samples) return NULL;
    husk_shape shape = samples->shape;
    shape.dims[0] = HUSK_ANY;
    return hk_node_new(&(hk_node_spec){.op = &hk_op_batch,
                                       .input_count = 3,
                                       .inputs = (husk_tensor *[]){samples, picks, targets},
                                       .attrs = &attrs,
                                       .dtype = HUSK_F32,
                                       .shape = shape});
}

husk_tensor *hk_batch_targets(husk_tensor *batch) {
    if (!batch) return NULL;
    return hk_node(&hk_op_batch_targets, NULL, batch->inputs[0], batch->inputs[1], batch->inputs[2], batch);
}
