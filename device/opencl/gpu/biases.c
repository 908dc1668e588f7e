/* Has the GEMM for a weight's gradient also sum the gradient of the layer's bias. */
#include "core/ops/pool.h"
#include "core/ops/reduce.h"
#include "core/ops/view.h"
#include "device/opencl/codegen/taken_sums.h"
#include "device/opencl/gpu/groups.h"
#include "device/opencl/gpu/tiling.h"

/* Unpooling only moves values about within a channel. */
static const husk_tensor *with_same_sums(husk_tensor *x) {
    x = hk_cl_beneath_casts(x);
    return x->op == &hk_op_unpool ? hk_cl_beneath_casts(x->inputs[0]) : x;
}

/* A reshape that keeps the length of the rows keeps the sums of the columns. */
static const husk_tensor *with_same_elements(husk_tensor *x) {
    x = hk_cl_beneath_casts(x);
    return x->op == &hk_op_reshape ? with_same_elements(x->inputs[0]) : x;
}

static bool is_matmul(const husk_tensor *gemm) {
    return ((const hk_gpu_attrs *)gemm->attrs)->problem.kind == HK_GEMM_MATMUL;
}

/* The tensor whose rows, or whose pixels, a side's k runs over; or NULL. */
static const husk_tensor *summed_by(const husk_tensor *gemm, int side) {
    husk_tensor *operand = hk_cl_beneath_casts(gemm->inputs[side]);
    if (((const hk_gpu_attrs *)gemm->attrs)->problem.kind == HK_GEMM_WEIGHT_GRAD)
        return side == 0 ? with_same_sums(operand) : NULL;
    if (!is_matmul(gemm) || operand->shape.rank != 2) return NULL;
    if (side == 1) return with_same_elements(operand);
    return hk_is_transposed(operand) ? with_same_elements(operand->inputs[0]) : NULL;
}

static void note_reader(const hk_cl_target *target, husk_tensor *node, husk_tensor **readers) {
    (void)target;
    const hk_gpu_attrs *attrs = node->attrs;
    if (node->op != &hk_gpu_op_gemm || !hk_gpu_uses_tensor_cores(&attrs->problem) ||
        attrs->problem.batches != 1 || attrs->grouping || hk_is_open(attrs->sizes.rows) ||
        hk_is_open(attrs->sizes.columns))
        return;
    for (int side = 0; side < 2; side++) {
        const husk_tensor *summed = summed_by(node, side);
        if (summed) readers[summed->id] = node;
    }
}

static husk_tensor *partial_sums(const hk_cl_target *target, const husk_tensor *sum, husk_tensor **readers) {
    (void)target;
    husk_tensor *x = sum->inputs[0];
    bool of_images = x->shape.rank == 4 && hk_reduces_to_channels(sum);
    if (!of_images &&
        (x->shape.rank < 2 || ((const hk_reduce_attrs *)sum->attrs)->axes != (1 << (x->shape.rank - 1)) - 1))
        return NULL;
    const husk_tensor *terms = of_images ? with_same_sums(x) : with_same_elements(x);
    husk_tensor *gemm = readers[terms->id];
    if (!gemm || is_matmul(gemm) == of_images) return NULL;
    const hk_gemm_problem *problem = &((const hk_gpu_attrs *)gemm->attrs)->problem;
    int64_t side = summed_by(gemm, 0) != terms;
    if (hk_count(sum) != (side == 0 ? problem->rows : problem->columns)) return NULL;
    /* A GEMM has room for one such output. */
    for (int i = 0; i < 2; i++) {
        if (summed_by(gemm, i)) readers[summed_by(gemm, i)->id] = NULL;
    }
    husk_shape shape = HUSK_SHAPE(((const hk_gpu_attrs *)gemm->attrs)->tiling.splits, hk_count(sum));
    return hk_extra_output(
        gemm,
        (hk_node_spec){.op = &hk_gpu_op_operand_sums, .attrs = &side, .dtype = HUSK_F32, .shape = shape});
}

static husk_status take_sums(const hk_cl_target *target, hk_program *program) {
    return hk_cl_take_sums(target, program, (hk_cl_sum_taker){note_reader, partial_sums});
}

const hk_cl_kernel_group hk_gpu_biases_group = {.transform = take_sums};
