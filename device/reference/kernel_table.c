/* Finding a node's reference kernel, and the kernels of the ops that have no inputs. */
#include "core/ops/leaf.h"
#include "device/reference/reference.h"

static husk_status fill(const hk_evaluation *run) {
    hk_cell value = ((const hk_fill_attrs *)run->node->attrs)->value;
    for (int64_t i = 0, count = hk_count(run->node); i < count; i++) run->result[i] = value;
    return HUSK_OK;
}

static husk_status iota(const hk_evaluation *run) {
    husk_shape shape = run->node->shape;
    int axis = (int)((const hk_iota_attrs *)run->node->attrs)->axis;
    int64_t inner = hk_shape_product(shape, axis + 1, shape.rank);
    for (int64_t i = 0, count = hk_count(run->node); i < count; i++) {
        int64_t index = i / inner % shape.dims[axis];
        run->result[i] = hk_cell_from_double((double)index, run->node->dtype);
    }
    return HUSK_OK;
}

static husk_status run_scalar(const hk_evaluation *run) {
    run->result[0].i = run->args->scalars[((const hk_run_scalar_attrs *)run->node->attrs)->slot];
    return HUSK_OK;
}

static const hk_reference_kernel sources[] = {
    {&hk_op_fill, fill}, {&hk_op_iota, iota}, {&hk_op_run_scalar, run_scalar}, {NULL, NULL}};
static const hk_reference_kernel *const core_topics[] = {sources, NULL};

husk_status hk_reference_evaluate(const hk_evaluation *evaluation) {
    const hk_reference_kernel *const *const groups[] = {core_topics, hk_reference_tensor_topics,
                                                        hk_reference_layer_topics};
    const hk_op *op = evaluation->node->op->custom ? &hk_op_custom : evaluation->node->op;
    for (int group = 0; group < HK_COUNT(groups); group++) {
        for (int topic = 0; groups[group][topic]; topic++) {
            for (const hk_reference_kernel *kernel = groups[group][topic]; kernel->op; kernel++) {
                if (kernel->op == op) return kernel->evaluate(evaluation);
            }
        }
    }
    return hk_fail(HUSK_ERR_UNSUPPORTED, "the reference device cannot compute %s", op->name);
}
