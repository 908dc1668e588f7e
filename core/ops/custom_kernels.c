/* A program's op with whole kernels and several results: husk_kernel_op_def. */
#include <math.h>
#include <string.h>

#include "core/graph/lowering_context.h"
#include "core/ops/autodiff.h"
#include "core/ops/custom.h"
#include "core/ops/leaf.h"

_Static_assert(HUSK_OP_MAX_RESULTS <= HK_MAX_OUTPUTS, "a fusion group holds all results");

static bool has_notes(const hk_custom *custom) {
    return custom->form == HK_CUSTOM_KERNELS && (custom->kernels.random || custom->kernels.depends_on_mode);
}

static size_t notes_offset(const hk_op *op) {
    return op->attr_bytes - sizeof(hk_custom_notes);
}

hk_custom_notes hk_custom_notes_of(const husk_tensor *node) {
    hk_custom_notes notes = {0};
    if (has_notes(node->op->custom))
        memcpy(&notes, (const char *)node->attrs + notes_offset(node->op), sizeof notes);
    return notes;
}

int64_t hk_custom_draws_per_row(const husk_tensor *node) {
    return hk_custom_notes_of(node).batched ? hk_shape_product(node->shape, 1, node->shape.rank) : 0;
}

static husk_tensor *take_notes(husk_tensor *node) {
    const husk_kernel_op_def *def = &node->op->custom->kernels;
    hk_custom_notes notes = {def->depends_on_mode && hk_lowering_trains(node),
                             def->random && node->shape.rank > 0 && hk_lowering_has_batch(node)};
    char *attrs = hk_pool_copy(&node->graph->pool, node->attrs, node->op->attr_bytes, 1);
    if (!attrs) return NULL;
    node->attrs = attrs;
    memcpy(attrs + notes_offset(node->op), &notes, sizeof notes);
    return node;
}

/* --- Types --------------------------------------------------------------------------------------------- */

husk_status hk_custom_types(const husk_tensor *node, husk_op_type types[HUSK_OP_MAX_RESULTS]) {
    const hk_custom *custom = node->op->custom;
    husk_op_call call = hk_custom_call(node);
    if (custom->kernels.types) call.shape = node->inputs[0]->shape;
    call.training = false; /* types are the same in both modes */
    for (int i = 0; i < HUSK_OP_MAX_RESULTS; i++) types[i] = (husk_op_type){HUSK_F32, call.shape};
    const char *complaint = custom->kernels.types ? custom->kernels.types(&call, types) : NULL;
    if (complaint) return hk_fail(HUSK_ERR_SHAPE, "%s", complaint);
    for (int i = 0; i < custom->result_count; i++) {
        HK_TRY(hk_custom_check_shape(node->graph, &types[i].shape));
        HK_TRY(hk_type_check(types[i].dtype, types[i].shape));
        if (hk_is_quantized(types[i].dtype))
            return hk_fail(HUSK_ERR_ARGUMENT, "result %d cannot be %s", i, husk_dtype_name(types[i].dtype));
    }
    return HUSK_OK;
}

static husk_status take_type(husk_tensor *node, const husk_tensor *kernel) {
    husk_op_type types[HUSK_OP_MAX_RESULTS];
    HK_TRY(hk_custom_types(kernel, types));
    node->dtype = types[node->op->output_index].dtype;
    node->shape = types[node->op->output_index].shape;
    return HUSK_OK;
}

static husk_status infer(husk_tensor *node) {
    HK_TRY(hk_custom_check_inputs(node, node->op->custom->kernels.types != NULL));
    return take_type(node, node);
}

/* --- Further results ----------------------------------------------------------------------------------- */

const husk_tensor *hk_custom_kernel_of(const husk_tensor *node) {
    if (node->op->op_class == HK_EXTRA_OUTPUT && node->input_count > 0) {
        node = hk_kernel_of(node);
        while (node->op == &hk_op_tap) node = node->inputs[0];
    }
    return node->op->custom ? node : NULL;
}

static husk_status infer_result(husk_tensor *node) {
    const husk_tensor *kernel = hk_custom_kernel_of(node);
    if (kernel && node->op->output_index < kernel->op->custom->result_count &&
        kernel->input_count + 1 == node->input_count &&
        memcmp(kernel->inputs, node->inputs, (size_t)kernel->input_count * sizeof *node->inputs) == 0)
        return take_type(node, kernel);
    return hk_fail(HUSK_ERR_ARGUMENT, "it must come from a kernel op that has a result %d",
                   node->op->output_index);
}

static husk_tensor *lower_result(husk_tensor *node) {
    return hk_count(hk_kernel_of(node)) == 0 ? hk_full_like(node, 0) : node;
}

#define RESULT_OP(index)                                                                                     \
    {                                                                                                        \
        .name = "custom_result" #index, .op_class = HK_EXTRA_OUTPUT, .input_count = HK_ANY_INPUTS,           \
        .output_index = (index), .infer = infer_result, .lower = lower_result                                \
    }

const hk_op hk_op_custom_results[] = {RESULT_OP(1), RESULT_OP(2), RESULT_OP(3), RESULT_OP(4),
                                      RESULT_OP(5), RESULT_OP(6), RESULT_OP(7)};

hk_op_list hk_custom_ops = {
    hk_op_custom_results,     hk_op_custom_results + 1, hk_op_custom_results + 2, hk_op_custom_results + 3,
    hk_op_custom_results + 4, hk_op_custom_results + 5, hk_op_custom_results + 6, NULL};

static husk_tensor *result_of(husk_tensor *first, int index) {
    return index == 0 ? first
                      : hk_extra_output(first, (hk_node_spec){.op = &hk_op_custom_results[index - 1]});
}

static int visible_result_count(const hk_custom *custom) {
    return custom->result_count - (custom->form == HK_CUSTOM_KERNELS ? custom->kernels.saved_count : 0);
}

husk_tensor *husk_op_result(husk_tensor *first, int index) {
    if (!first) return NULL;
    const hk_custom *custom = first->op->custom;
    if (!custom)
        return hk_graph_fail(first->graph, HUSK_ERR_ARGUMENT,
                             "husk_op_result() takes what husk_op_apply() returned, not a result of %s",
                             first->op->name);
    if (index >= 0 && index < visible_result_count(custom)) return result_of(first, index);
    return hk_graph_fail(first->graph, HUSK_ERR_ARGUMENT,
                         "op \"%s\" has no result %d: its `result_count` is %d", custom->name, index,
                         visible_result_count(custom));
}

/* --- Gradients ----------------------------------------------------------------------------------------- */

/* The program's rule runs once for each input. What it records the second time merges with the first. */
static husk_tensor *joint_gradient(husk_tensor *node, husk_tensor *const given[HK_MAX_OUTPUTS], int index) {
    const hk_custom *custom = node->op->custom;
    husk_tensor *y[HUSK_OP_MAX_RESULTS] = {0}, *dy[HUSK_OP_MAX_RESULTS] = {0}, *dx[HUSK_OP_MAX_INPUTS] = {0};
    for (int i = 0; i < custom->result_count; i++) {
        bool is_saved = i >= visible_result_count(custom);
        if (is_saved && given[i])
            return hk_graph_fail(
                node->graph, HUSK_ERR_UNSUPPORTED,
                "op \"%s\": a second derivative needs the gradient of its saved value %d: make "
                "that a result, and use its dy",
                custom->name, i);
        y[i] = result_of(node, i);
        if (!y[i]) return NULL;
        if (!is_saved && hk_is_float(y[i]->dtype)) dy[i] = given[i] ? given[i] : hk_full_like(y[i], 0);
    }
    husk_op_call call = hk_custom_call(node);
    custom->kernels.gradients(&call, y, dy, dx);
    return hk_custom_checked_gradient(node, dx[index], index);
}

/* --- Random numbers ------------------------------------------------------------------------------------ */

uint32_t husk_op_random_bits(const husk_op_call *call, int64_t index) {
    return call && call->draws ? hk_stream_bits(call->draws->stream, call->draws->first + (uint64_t)index)
                               : 0;
}

double husk_op_random_uniform(const husk_op_call *call, int64_t index) {
    return call && call->draws ? hk_unit_uniform(husk_op_random_bits(call, index)) : NAN;
}

double husk_op_random_normal(const husk_op_call *call, int64_t index) {
    if (!call || !call->draws) return NAN;
    uint64_t at = call->draws->first + (uint64_t)index;
    return hk_block_normal(hk_stream_block(call->draws->stream, at / 4, 0), (int)(at % 4));
}

/* --- Registering --------------------------------------------------------------------------------------- */

static husk_status check_def(const husk_kernel_op_def *def) {
    const char *name = def->name ? def->name : "";
    if (def->result_count < 1 || def->saved_count < 0 ||
        def->saved_count > HUSK_OP_MAX_RESULTS - def->result_count)
        return hk_fail(HUSK_ERR_ARGUMENT, "op \"%s\" must have 1 to %d results, with its saved values", name,
                       HUSK_OP_MAX_RESULTS);
    if ((def->launch != NULL) == (def->opencl != NULL)) return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT, "op \"%s\" needs both `launch` and `opencl`, or neither", name);
}

husk_status husk_kernel_op_register_sized(const husk_kernel_op_def *def, size_t size) {
    husk_kernel_op_def own;
    HK_TRY(hk_read_opts(&own, sizeof own, def, size));
    if (own.result_count == 0) own.result_count = 1;
    HK_TRY(check_def(&own));
    hk_custom custom = {.op = {.op_class = HK_KERNEL,
                               .input_count = own.input_count,
                               .random = own.random,
                               .infer = infer,
                               .joint_gradient = own.gradients ? joint_gradient : NULL},
                        .form = HK_CUSTOM_KERNELS,
                        .name = own.name,
                        .opencl = own.opencl,
                        .file = own.file,
                        .line = own.line,
                        .attr_bytes = own.attr_bytes,
                        .result_count = own.result_count + own.saved_count,
                        .has_reference = own.reference != NULL,
                        .user = own.user,
                        .kernels = own};
    if (has_notes(&custom)) {
        custom.op.attr_bytes = sizeof(hk_custom_notes);
        custom.op.lower = take_notes;
    }
    return hk_custom_register(&custom);
}
