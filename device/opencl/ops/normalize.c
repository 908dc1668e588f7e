#include "core/ops/normalize.h"

#include <string.h>

#include "core/ops/elementwise.h"
#include "core/ops/reduce.h"
#include "device/opencl/codegen/taken_sums.h"
#include "device/opencl/ops/spans.h"
#include "kernels/ops/normalize.cl.h"

/* A work-item keeps up to this many vectors of each operand in registers. */
#define MOST_HELD_VECTORS 8

/* (x, dy, and optionally a weight for each column, which multiplies dy) -> dx. x and dy may have 16 bits. */
static const hk_op weighted_grad = {.name = "weighted_normalize_grad",
                                    .op_class = HK_KERNEL,
                                    .input_count = HK_ANY_INPUTS,
                                    .attr_bytes = sizeof(hk_normalize_attrs),
                                    .given_type = true};

/* Its extra outputs [work-groups, columns]: the sums over each group's rows of dy times the normalized x, and
 * of dy. */
#define SUMS_OP(name_, index)                                                                                \
    {                                                                                                        \
        .name = (name_), .op_class = HK_EXTRA_OUTPUT, .output_index = (index), .input_count = 4,             \
        .given_type = true                                                                                   \
    }
static const hk_op weight_sums = SUMS_OP("norm_weight_sums", 1), bias_sums = SUMS_OP("norm_bias_sums", 2);

#define SUMMING_GROUP_SIZE 256
#define SUMMING_GROUPS_A_UNIT 2 /* as many as the registers hold */

static int64_t summed_rows(const hk_cl_hardware *hardware, const husk_tensor *node) {
    return hk_round_up(hk_ceil_div(hk_dim(node, 0).nominal, SUMMING_GROUPS_A_UNIT * hk_cl_cores(hardware)),
                       SUMMING_GROUP_SIZE / 32);
}

/* Only where the 32 work-items that share a row are known while building. */
static int64_t held_vectors(const hk_cl_hardware *hardware, const husk_tensor *node) {
    hk_size columns = hk_dim(node, node->shape.rank - 1);
    bool has_warps =
        hardware->subgroups == HK_CL_SUBGROUPS_PTX || hardware->subgroups == HK_CL_SUBGROUPS_LOCAL;
    if (hardware->family != HK_CL_GPU || !has_warps || hardware->max_group_size < 32 || hk_is_open(columns) ||
        columns.real <= 16)
        return 0;
    int64_t vectors = hk_ceil_div(columns.real / 4, 32);
    return vectors <= MOST_HELD_VECTORS ? vectors : 0;
}

static husk_status emit(const hk_cl_job *job) {
    const husk_tensor *node = job->node;
    const hk_normalize_attrs *attrs = node->attrs;
    bool is_gradient = node->op != &hk_op_normalize;
    static const char *const names[2][2] = {{"rms_norm", "rms_norm_grad"}, {"layer_norm", "layer_norm_grad"}};
    hk_cl_builder *builder = hk_cl_begin(job, names[attrs->centres != 0][is_gradient], kernel_ops_normalize);
    hk_cl_define(builder, "CENTRES", attrs->centres != 0);
    hk_cl_define(builder, "GRADIENT", is_gradient);
    hk_cl_define(builder, "HELD_VECTORS", held_vectors(job->target->hardware, node));
    hk_cl_define(builder, "WEIGHTED", node->input_count > 2);
    if (node->input_count > 2) hk_cl_reads(builder, "weights", node->inputs[2]);
    hk_cl_float(builder, "epsilon", (float)attrs->epsilon);
    hk_cl_writes_if_used(job, builder, "SUMS_FOR_WEIGHT", "weight_sums", &weight_sums);
    hk_cl_writes_if_used(job, builder, "SUMS_FOR_BIAS", "bias_sums", &bias_sums);
    if (!hk_cl_extra_output(job, &weight_sums) && !hk_cl_extra_output(job, &bias_sums))
        return hk_cl_launch_rows(job, builder, node->shape.rank - 1);
    return hk_cl_launch_row_groups(job, builder, 1, summed_rows(job->target->hardware, node),
                                   SUMMING_GROUP_SIZE);
}

static bool is_row_of(const husk_tensor *row, const husk_tensor *x) {
    int64_t columns = x->shape.dims[x->shape.rank - 1];
    return row->shape.rank > 0 && row->shape.dims[row->shape.rank - 1] == columns &&
           hk_nominal_count(row) == columns && row->op->op_class != HK_SOURCE;
}

/* The norm's weight and the casts would each have a tensor stored. */
static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    if (node->op != &hk_op_normalize_grad) return node;
    husk_tensor *dy = node->inputs[1], *inputs[] = {hk_as_stored(node->inputs[0]), hk_as_stored(dy), NULL};
    bool is_weighted = ((const hk_cl_target *)hk_rewriter_context(rewriter))->fuse && dy->op == &hk_op_mul &&
                       hk_rewriter_uses(rewriter, original->inputs[1]) == 1 &&
                       hk_shapes_always_equal(dy->inputs[0], dy) && is_row_of(dy->inputs[1], dy);
    if (is_weighted) {
        inputs[1] = hk_as_stored(dy->inputs[0]);
        inputs[2] = dy->inputs[1];
    }
    return hk_node_new(&(hk_node_spec){.op = &weighted_grad,
                                       .input_count = 2 + is_weighted,
                                       .inputs = inputs,
                                       .attrs = node->attrs,
                                       .dtype = HUSK_F32,
                                       .shape = node->shape,
                                       .open_dims = node->open_dims});
}

static void note_reader(const hk_cl_target *target, husk_tensor *node, husk_tensor **readers) {
    if (node->op == &weighted_grad && node->input_count == 3 && node->shape.rank == 2 &&
        node->shape.dims[1] % 4 == 0 && held_vectors(target->hardware, node) > 0 &&
        target->hardware->max_group_size >= SUMMING_GROUP_SIZE)
        readers[hk_cl_beneath_casts(node->inputs[1])->id] = node;
}

static bool is_normalized_by(const husk_tensor *gradient, husk_tensor *x) {
    x = hk_cl_beneath_casts(x);
    return x->op == &hk_op_normalize && hk_as_stored(x->inputs[0]) == gradient->inputs[0] &&
           memcmp(x->attrs, gradient->attrs, sizeof(hk_normalize_attrs)) == 0;
}

static husk_tensor *partial_sums(const hk_cl_target *target, const husk_tensor *sum, husk_tensor **readers) {
    husk_tensor *terms = hk_cl_beneath_casts(sum->inputs[0]), *gradient = readers[terms->id];
    bool for_weight = !gradient && terms->op == &hk_op_mul;
    if (for_weight) gradient = readers[hk_cl_beneath_casts(terms->inputs[0])->id];
    if (!gradient || ((const hk_reduce_attrs *)sum->attrs)->axes != 1 ||
        (for_weight && !is_normalized_by(gradient, terms->inputs[1])))
        return NULL;
    hk_size dims[HUSK_MAX_RANK] = {
        hk_size_ceil_div(hk_dim(gradient, 0), summed_rows(target->hardware, gradient)), hk_dim(gradient, 1)};
    return hk_extra_output(gradient, (hk_node_spec){.op = for_weight ? &weight_sums : &bias_sums,
                                                    .dtype = HUSK_F32,
                                                    .shape = HUSK_SHAPE(dims[0].real, dims[1].real),
                                                    .open_dims = dims});
}

static husk_status take_sums(const hk_cl_target *target, hk_program *program) {
    return hk_cl_take_sums(target, program, (hk_cl_sum_taker){note_reader, partial_sums});
}

#define ANY_LAYOUT                                                                                           \
    { .inputs = {HK_STRIDED, HK_STRIDED, HK_ROW_MAJOR}, .epilogue = true }

static const hk_cl_kernel kernels[] = {
    {.name = "normalize", .op = &hk_op_normalize, .traits = ANY_LAYOUT, .emit = emit},
    {.name = "normalize_grad", .op = &weighted_grad, .traits = ANY_LAYOUT, .emit = emit},
    {0}};

const hk_cl_kernel_group hk_cl_normalize_group = {.kernels = kernels,
                                                  .rewrite = rewrite,
                                                  .rewrites_only_with = &hk_op_normalize_grad,
                                                  .transform = take_sums};
