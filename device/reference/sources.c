/* The ops that have no inputs. */
#include "core/ops/leaf.h"
#include "device/reference/reference.h"

static husk_status fill(const hk_evaluation *run) {
    hk_scalar value = ((const hk_fill_attrs *)run->node->attrs)->value;
    for (int64_t i = 0, count = hk_count(run->node); i < count; i++) run->result[i] = value;
    return HUSK_OK;
}

static husk_status iota(const hk_evaluation *run) {
    husk_shape shape = run->node->shape;
    int axis = (int)((const hk_iota_attrs *)run->node->attrs)->axis;
    int64_t inner = hk_shape_product(shape, axis + 1, shape.rank);
    for (int64_t i = 0, count = hk_count(run->node); i < count; i++) {
        int64_t index = i / inner % shape.dims[axis];
        run->result[i] = hk_scalar_from_double((double)index, run->node->dtype);
    }
    return HUSK_OK;
}

static husk_status run_scalar(const hk_evaluation *run) {
    run->result[0].i = run->args->scalars[((const hk_run_scalar_attrs *)run->node->attrs)->slot];
    return HUSK_OK;
}

const hk_reference_kernel hk_reference_sources[] = {
    {&hk_op_fill, fill}, {&hk_op_iota, iota}, {&hk_op_run_scalar, run_scalar}, {NULL, NULL}};
