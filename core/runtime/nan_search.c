#include "core/runtime/nan_search.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "core/ops/custom.h"
#include "core/ops/elementwise.h"
#include "core/ops/leaf.h"
#include "core/runtime/single_op.h"

#define MOST_LISTED_INPUTS 4

/* What is kept of a node's value. */
typedef struct summary {
    double least, most; /* of the elements that are not NaN */
    int64_t nans, infinities, first_nan, first_infinity;
    const char *after_layer; /* the latest layer that it is computed from */
    hk_scalar *scalars;      /* until its last use */
    int uses_left;
} summary;

typedef struct search {
    const husk_graph *source;
    hk_program program;
    hk_run_args args;
    summary *nodes;
} search;

/* --- Computing ----------------------------------------------------------------------------------------- */

static void summarize(summary *value, const husk_tensor *node) {
    value->least = INFINITY;
    value->most = -INFINITY;
    for (int64_t i = 0, count = hk_is_quantized(node->dtype) ? 0 : hk_count(node); i < count; i++) {
        double element = hk_scalar_to_double(value->scalars[i], node->dtype);
        if (isnan(element) && value->nans++ == 0) value->first_nan = i;
        if (isinf(element) && value->infinities++ == 0) value->first_infinity = i;
        if (element < value->least) value->least = element;
        if (element > value->most) value->most = element;
    }
}

/* Products would take the host too long, and a program's own kernel may be the very cause. The host does the
 * rest, which spares building a program for each op. */
static hk_evaluator evaluator_for(const husk_tensor *node) {
    const husk_device *device = node->graph->device;
    bool is_product = node->op->op_class == HK_KERNEL && node->op->flops && !node->op->random;
    bool on_device = device->info.kind != HUSK_DEVICE_REFERENCE && (is_product || hk_custom_kernel_of(node));
    return on_device ? hk_evaluate_on_device : device->evaluate;
}

static husk_status evaluate(search *self, const husk_tensor *node, hk_pool *pool) {
    hk_scalar *result = self->nodes[node->id].scalars;
    if (node->variable) {
        void *bytes = hk_pool_alloc(pool, hk_tensor_bytes(node), 1);
        return bytes ? hk_variable_read_scalars(node->variable, result, bytes) : hk_failure();
    }
    const hk_scalar **inputs = hk_pool_alloc(pool, (size_t)node->input_count, sizeof *inputs);
    if (!inputs) return hk_failure();
    for (int i = 0; i < node->input_count; i++) inputs[i] = self->nodes[node->inputs[i]->id].scalars;
    HK_TRY(evaluator_for(node)(&(hk_evaluation){node, inputs, result, &self->args, &(hk_fault){0}, false}));
    hk_scalars_round(result, node->dtype, hk_units(node));
    return HUSK_OK;
}

static void release_if_unused(summary *value) {
    if (value->uses_left > 0) return;
    free(value->scalars);
    value->scalars = NULL;
}

static husk_status compute(search *self, const husk_tensor *node) {
    summary *value = &self->nodes[node->id];
    value->scalars = hk_alloc((size_t)hk_units(node), sizeof *value->scalars);
    if (!value->scalars) return hk_failure();
    hk_pool pool = {0};
    husk_status status = hk_count(node) > 0 ? evaluate(self, node, &pool) : HUSK_OK;
    hk_pool_free(&pool);
    HK_TRY(status);
    summarize(value, node);
    for (int i = 0, latest = -1; i < node->input_count; i++) {
        summary *input = &self->nodes[node->inputs[i]->id];
        if (input->after_layer && node->inputs[i]->id > latest) {
            value->after_layer = input->after_layer;
            latest = node->inputs[i]->id;
        }
        input->uses_left--;
        release_if_unused(input);
    }
    if (node->layer) value->after_layer = node->layer;
    release_if_unused(value);
    return HUSK_OK;
}

/* Gives the first node that must be finite and is not, or NULL. A result of the forward pass may hold
 * infinities. */
static husk_status find_bad_result(search *self, const husk_tensor **bad) {
    const husk_graph *graph = self->program.graph;
    for (int id = 0; id < graph->node_count; id++) {
        for (int i = 0; i < graph->nodes[id]->input_count; i++)
            self->nodes[graph->nodes[id]->inputs[i]->id].uses_left++;
    }
    for (int id = 0; id < graph->node_count; id++) {
        const husk_tensor *node = *bad = graph->nodes[id];
        HK_TRY(compute(self, node));
        if (node->op == &hk_op_check_finite && self->nodes[id].nans + self->nodes[id].infinities > 0)
            return HUSK_OK;
    }
    *bad = NULL;
    for (int i = 0; i < hk_program_root_count(&self->program); i++) {
        const husk_tensor *root = *hk_program_root(&self->program, i);
        const summary *value = &self->nodes[root->id];
        bool is_gradient = root->gradient_of || i >= self->program.output_count;
        if ((value->nans > 0 || (is_gradient && value->infinities > 0)) && (!*bad || root->id < (*bad)->id))
            *bad = root;
    }
    return HUSK_OK;
}

/* --- Explaining ---------------------------------------------------------------------------------------- */

/* A further result of a kernel is not computed from the first, which is its last input. */
static int operand_count(const husk_tensor *node) {
    return node->input_count - (node->op->op_class == HK_EXTRA_OUTPUT);
}

/* Follows NaN, or infinity, back through the earliest input that has it. One that leads to no bad result is
 * so left alone, like the minus infinity of a mask or the NaN of a missing value. */
static const husk_tensor *origin_of(const search *self, const husk_tensor *node, bool nan) {
    for (;;) {
        const husk_tensor *earlier = NULL;
        for (int i = 0; i < operand_count(node); i++) {
            const husk_tensor *input = node->inputs[i];
            const summary *value = &self->nodes[input->id];
            if ((nan ? value->nans : value->infinities) > 0 && input->op != &hk_op_fill &&
                (!earlier || input->id < earlier->id))
                earlier = input;
        }
        if (!earlier) return node;
        node = earlier;
    }
}

static void append_op_name(const husk_tensor *node, hk_text *text) {
    const husk_tensor *kernel = hk_custom_kernel_of(node);
    if (kernel && kernel != node) hk_text_printf(text, "result %d of ", node->op->output_index);
    hk_text_printf(text, "%s", (kernel ? kernel : node)->op->name);
}

static void append_leaf(const search *self, const husk_tensor *leaf, hk_text *text) {
    const hk_named_list *names = &self->source->roles[HUSK_NAMED];
    for (int i = 0; i < names->count; i++) {
        if (names->items[i].tensor->variable != leaf->variable) continue;
        hk_text_printf(text, "the %s '%s'", leaf->op->name, names->items[i].name);
        return;
    }
    hk_text_printf(text, leaf->op == &hk_op_constant ? "a constant" : "stored data");
}

static void append_input(const search *self, const husk_tensor *input, hk_text *text) {
    const summary *value = &self->nodes[input->id];
    if (input->op == &hk_op_fill) {
        hk_text_printf(text, "%g", value->least);
        return;
    }
    const husk_tensor *maker = input;
    while (maker->op->op_class == HK_VIEW) maker = maker->inputs[0];
    if (maker->variable)
        append_leaf(self, maker, text);
    else
        append_op_name(maker, text);
    hk_text_printf(text, " %s", hk_shape_text(input->shape).chars);
    if (value->least <= value->most) hk_text_printf(text, " from %.4g to %.4g", value->least, value->most);
}

static void append_op(const search *self, const husk_tensor *node, hk_text *text) {
    const char *after = self->nodes[node->id].after_layer;
    append_op_name(node, text);
    hk_text_printf(text, ", in the ");
    if (node->gradient_of)
        hk_text_printf(text, "backward pass of %s", node->gradient_of->name);
    else
        hk_text_printf(text, "forward pass");
    if (after) hk_text_printf(text, " %s layer '%s'", node->layer ? "of" : "after", after);
    hk_text_printf(text, ",");
}

static void append_origin(const search *self, const husk_tensor *node, bool nan, hk_text *text) {
    const summary *value = &self->nodes[node->id];
    if (node->variable)
        append_leaf(self, node, text);
    else
        append_op(self, node, text);
    hk_text_printf(text, " %s %s", node->variable ? "holds" : "gave", nan ? "NaN" : "infinity");
    if (hk_count(node) > 1)
        hk_text_printf(
            text, " in %" PRId64 " of %" PRId64 " elements, first at %s",
            nan ? value->nans : value->infinities, hk_count(node),
            hk_shape_text(hk_shape_place(node->shape, nan ? value->first_nan : value->first_infinity)).chars);
    int inputs = operand_count(node);
    for (int i = 0; i < inputs && i < MOST_LISTED_INPUTS; i++) {
        hk_text_printf(text, i > 0 ? ", and " : inputs > 1 ? "; its inputs were " : "; its input was ");
        append_input(self, node->inputs[i], text);
    }
}

static void explain(const search *self, const husk_tensor *bad, hk_text *text) {
    if (!bad) {
        hk_text_printf(text, "computed op by op in fp32, the same run stays finite: try HUSK_PRECISION_FP32, "
                             "and then `no_fusion`");
        return;
    }
    bool has_nan = self->nodes[bad->id].nans > 0;
    const husk_tensor *first_nan = has_nan ? origin_of(self, bad, true) : NULL;
    const husk_tensor *first_infinity = origin_of(self, has_nan ? first_nan : bad, false);
    if (first_infinity != first_nan) append_origin(self, first_infinity, false, text);
    if (first_nan && first_infinity != first_nan) hk_text_printf(text, "; then ");
    if (first_nan) append_origin(self, first_nan, true, text);
}

husk_status hk_search_for_nan(husk_graph *graph, const hk_request *request, const hk_run_args *args,
                              hk_text *finding) {
    search self = {.source = graph, .args = *args};
    HK_TRY(hk_program_lower(graph, request, &self.program));
    int count = self.program.graph->node_count;
    self.nodes = hk_alloc((size_t)count, sizeof *self.nodes);
    const husk_tensor *bad = NULL;
    husk_status status = self.nodes ? find_bad_result(&self, &bad) : hk_failure();
    if (status == HUSK_OK) explain(&self, bad, finding);
    for (int id = 0; self.nodes && id < count; id++) free(self.nodes[id].scalars);
    free(self.nodes);
    hk_program_free(&self.program);
    return status;
}
