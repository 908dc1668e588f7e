#include "device/opencl/ops/attention.h"

#include "device/opencl/ops/spans.h"

enum { BATCH, LENGTH, HEADS, WIDTH };

hk_cl_attention hk_cl_attention_of(const husk_tensor *node) {
    const int64_t *q = node->inputs[HK_ATTENTION_QUERY]->shape.dims,
                  *v = node->inputs[HK_ATTENTION_VALUE]->shape.dims;
    return (hk_cl_attention){q[BATCH] * q[HEADS],         q[LENGTH], v[LENGTH], q[WIDTH], v[WIDTH],
                             node->op != &hk_op_attention};
}

static bool is_joined(const husk_tensor *node) {
    return node->op == &hk_cl_op_joined_attention_grad;
}

bool hk_cl_wants_key_grads(const hk_cl_job *job) {
    return is_joined(job->node) || hk_cl_extra_output(job, &hk_op_attention_key_grad) ||
           hk_cl_extra_output(job, &hk_op_attention_value_grad);
}

/* The operands that may lie in any layout: their names, and those of their four steps. */
static const struct {
    int input;
    const char *name, *steps[4];
} operands[] = {
    {HK_ATTENTION_QUERY, "q", {"q_sample", "q_position", "q_head", "q_column"}},
    {HK_ATTENTION_KEY, "k", {"k_sample", "k_position", "k_head", "k_column"}},
    {HK_ATTENTION_VALUE, "v", {"v_sample", "v_position", "v_head", "v_column"}},
    {HK_ATTENTION_DY, "dy", {"dy_sample", "dy_position", "dy_head", "dy_column"}},
};

/* Declares them, and the widest aligned load, up to `limit` elements, that suits all. */
static void declare_operands(const hk_cl_job *job, hk_cl_builder *builder, int limit) {
    int64_t multiples = limit;
    for (int i = 0; i < HK_COUNT(operands) && operands[i].input < job->node->input_count; i++) {
        const husk_tensor *operand = job->node->inputs[operands[i].input];
        const hk_layout *layout = hk_cl_layout(job, operand);
        hk_cl_reads(builder, operands[i].name, operand);
        multiples |= operand->shape.dims[WIDTH] | layout->offset | (layout->strides[WIDTH] != 1);
        for (int axis = BATCH; axis <= WIDTH; axis++) {
            int64_t step = operand->shape.dims[axis] > 1 ? layout->strides[axis] : 0;
            hk_cl_index(builder, operands[i].steps[axis], step);
            if (axis != WIDTH) multiples |= step;
        }
    }
    hk_cl_define(builder, "LOAD_WIDTH", multiples & -multiples);
}

static void declare_mask(hk_cl_builder *builder, const husk_tensor *mask) {
    static const char *const steps[] = {"MASK_SAMPLE", "MASK_HEAD", "MASK_QUERY", "MASK_KEY"};
    hk_cl_define(builder, "HAS_MASK", mask->shape.rank > 0);
    if (mask->shape.rank > 0) hk_cl_reads(builder, "mask", mask);
    for (int axis = 0; axis < mask->shape.rank; axis++)
        hk_cl_index(builder, steps[axis],
                    mask->shape.dims[axis] == 1 ? 0 : hk_shape_product(mask->shape, axis + 1, 4));
}

hk_cl_builder *hk_cl_begin_attention(const hk_cl_job *job, const char *name, const char *source,
                                     int widest_load) {
    const husk_tensor *node = job->node;
    const hk_attention_attrs *attrs = node->attrs;
    hk_cl_attention p = hk_cl_attention_of(node);
    hk_cl_builder *builder = hk_cl_begin(job, name, source);
    hk_cl_define(builder, "GRADIENT", p.is_gradient);
    hk_cl_define(builder, "JOINED", is_joined(node));
    hk_cl_define(builder, "CAUSAL", attrs->causal != 0);
    hk_cl_define(builder, "ZERO_MASKED_ROWS", attrs->zero_masked_rows != 0);
    hk_cl_define(builder, "KEY_WIDTH", p.key_width);
    hk_cl_define(builder, "VALUE_WIDTH", p.value_width);
    hk_cl_index(builder, "HEADS", node->inputs[HK_ATTENTION_QUERY]->shape.dims[HEADS]);
    hk_cl_index(builder, "QUERIES", p.queries);
    hk_cl_index(builder, "KEYS", p.keys);
    hk_cl_float(builder, "scale", (float)attrs->scale);
    declare_mask(builder, node->inputs[HK_ATTENTION_MASK]);
    declare_operands(job, builder, widest_load);
    hk_cl_writes(builder, "result", node);
    if (!p.is_gradient) {
        hk_cl_writes_if_used(job, builder, "KEEPS_STATISTICS", "statistics", &hk_op_attention_statistics);
        return builder;
    }
    hk_cl_reads(builder, "statistics", node->inputs[HK_ATTENTION_STATISTICS]);
    hk_cl_reads(builder, "y", node->inputs[HK_ATTENTION_RESULT]);
    if (is_joined(node)) return builder;
    hk_cl_writes_if_used(job, builder, "KEEPS_DK", "dk", &hk_op_attention_key_grad);
    hk_cl_writes_if_used(job, builder, "KEEPS_DV", "dv", &hk_op_attention_value_grad);
    return builder;
}
