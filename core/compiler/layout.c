/* Choosing layouts. Kernels say what they need; maps follow their inputs; a mismatch gets a copy, which
 * fusion then usually turns into the producer storing its result the other way round. */
#include <string.h>

#include "core/compiler/schedule_passes.h"
#include "core/ops/elementwise.h"
#include "core/ops/join.h"
#include "core/ops/leaf.h"
#include "core/ops/pad.h"
#include "core/ops/reduce.h"

/* Per-channel arithmetic on weights and small grids of places are kept between runs; whole tensors are not.
 */
#define LARGEST_KEPT_MAP 16384

typedef struct chooser {
    hk_schedule *schedule;
    const hk_scheduler *scheduler;
    husk_tensor **ordered; /* the nodes so far, copies among them */
    int count;
    husk_tensor **next_copy; /* by id: chains a node's copies */
    bool *written;           /* by id: a leaf that the program changes */
} chooser;

static hk_value *value_of(const chooser *pass, const husk_tensor *node) {
    return &pass->schedule->values[node->id];
}

static hk_value *settle(chooser *pass, husk_tensor *node, hk_order order) {
    hk_value *value = value_of(pass, node);
    value->layout = hk_layout_dense(node->shape, order);
    value->base = node;
    value->storage = value->fusion = -1;
    pass->ordered[pass->count++] = node;
    return value;
}

static husk_tensor *new_copy(chooser *pass, husk_tensor *node, hk_order order) {
    node->graph->layer = node->layer;
    husk_tensor *copy = hk_node(&hk_op_copy, NULL, node);
    if (copy) settle(pass, copy, order);
    return copy;
}

static bool lies_dense(const chooser *pass, const husk_tensor *node, hk_order order) {
    const hk_layout *layout = &value_of(pass, node)->layout;
    return node->op->op_class != HK_SOURCE && hk_layout_is_dense(layout, node->shape, order) &&
           layout->offset * (int64_t)husk_dtype_size(node->dtype) % HK_ALIGNMENT == 0;
}

/* `node` or a copy of it, dense in `order`. */
static husk_tensor *conform(chooser *pass, husk_tensor *node, hk_order order) {
    husk_tensor *last = node;
    for (; !lies_dense(pass, last, order); last = pass->next_copy[last->id]) {
        if (pass->next_copy[last->id]) continue;
        husk_tensor *copy = new_copy(pass, node, order);
        if (!copy) return NULL;
        value_of(pass, copy)->invariant = value_of(pass, node)->invariant && node->op->op_class != HK_SOURCE;
        pass->next_copy[last->id] = copy;
    }
    return last;
}

static hk_order order_for(hk_layout_rule rule, int rank) {
    return rule == HK_CHANNELS_LAST ? hk_order_channels_last(rank) : hk_order_row_major();
}

static husk_status conform_input(chooser *pass, husk_tensor *node, int index, hk_layout_rule rule) {
    husk_tensor *input = node->inputs[index];
    if (rule == HK_LOADED || (rule == HK_STRIDED && input->op->op_class != HK_SOURCE)) return HUSK_OK;
    input = conform(pass, input, order_for(rule, input->shape.rank));
    if (!input) return hk_failure();
    node->inputs[index] = input;
    return HUSK_OK;
}

static hk_order result_order(const chooser *pass, const husk_tensor *node, hk_layout_rule rule) {
    const husk_tensor *first = node->input_count > 0 ? node->inputs[0] : NULL;
    for (int i = 1; node->op == &hk_op_concat && i < node->input_count; i++) {
        if (hk_nominal_count(node->inputs[i]) > hk_nominal_count(first)) first = node->inputs[i];
    }
    if (rule == HK_STRIDED && first && first->shape.rank == node->shape.rank)
        return hk_layout_order(&value_of(pass, first)->layout, first->shape);
    return order_for(rule, node->shape.rank);
}

static bool inputs_are_invariant(const chooser *pass, const husk_tensor *node) {
    for (int i = 0; i < node->input_count; i++) {
        if (!value_of(pass, node->inputs[i])->invariant) return false;
    }
    return true;
}

static husk_status lay_out_kernel(chooser *pass, husk_tensor *node) {
    hk_traits traits = {0};
    HK_TRY(pass->scheduler->choose_kernel(pass->scheduler->context, node, &traits));
    for (int i = 0; i < node->input_count; i++)
        HK_TRY(conform_input(pass, node, i, traits.inputs[hk_min(i, HK_TRAIT_INPUTS - 1)]));
    hk_value *value = settle(pass, node, result_order(pass, node, traits.result));
    value->traits = traits;
    bool worth_keeping = node->op->packs || traits.keeps_result ||
                         (node->op == &hk_op_pad && hk_nominal_count(node) <= LARGEST_KEPT_MAP);
    value->invariant = worth_keeping && inputs_are_invariant(pass, node);
    return HUSK_OK;
}

static husk_status lay_out_extra_output(chooser *pass, husk_tensor *node) {
    const husk_tensor *kernel = hk_kernel_of(node);
    if (kernel->op->op_class != HK_KERNEL || kernel->input_count != node->input_count - 1)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "%s cannot come from %s", node->op->name, kernel->op->name);
    memcpy(node->inputs, kernel->inputs, (size_t)kernel->input_count * sizeof *node->inputs);
    hk_value *value =
        settle(pass, node, result_order(pass, node, value_of(pass, kernel)->traits.extra_outputs));
    value->invariant = value_of(pass, kernel)->invariant;
    return HUSK_OK;
}

static husk_status lay_out_view(chooser *pass, husk_tensor *node) {
    hk_layout layout;
    HK_TRY(conform_input(pass, node, 0, HK_STRIDED));
    if (!node->op->view(node, &value_of(pass, node->inputs[0])->layout, &layout)) {
        HK_TRY(conform_input(pass, node, 0, HK_ROW_MAJOR));
        if (!node->op->view(node, &value_of(pass, node->inputs[0])->layout, &layout))
            return hk_fail(HUSK_ERR_UNSUPPORTED, "%s is not a view of a row-major tensor", node->op->name);
    }
    const hk_value *input = value_of(pass, node->inputs[0]);
    hk_value *value = settle(pass, node, hk_order_row_major());
    value->layout = layout;
    value->base = input->base;
    value->invariant = input->invariant;
    return HUSK_OK;
}

/* An input that spans the whole result and is not row-major was laid out for a kernel's sake. */
static hk_order map_order(const chooser *pass, const husk_tensor *node) {
    for (int i = 0; i < node->input_count; i++) {
        const husk_tensor *input = node->inputs[i];
        const hk_value *value = value_of(pass, input);
        if (!hk_shapes_always_equal(input, node) || hk_count(value->base) < hk_count(node)) continue;
        hk_order order = hk_layout_order(&value->layout, input->shape);
        hk_layout dense = hk_layout_dense(node->shape, order);
        if (!hk_layout_is_dense(&dense, node->shape, hk_order_row_major())) return order;
    }
    return hk_order_row_major();
}

static void lay_out_map(chooser *pass, husk_tensor *node) {
    bool narrows =
        node->op == &hk_op_cast && husk_dtype_size(node->dtype) < husk_dtype_size(node->inputs[0]->dtype);
    bool can_fault =
        node->op == &hk_op_check_finite || (!hk_is_float(node->dtype) && node->dtype != HUSK_BOOL);
    bool worth_keeping = !can_fault && (narrows || hk_nominal_count(node) <= LARGEST_KEPT_MAP);
    settle(pass, node, map_order(pass, node))->invariant = worth_keeping && inputs_are_invariant(pass, node);
}

/* The dimensions that remain keep their order. */
static hk_order reduction_order(const chooser *pass, const husk_tensor *node) {
    const hk_reduce_attrs *attrs = node->attrs;
    const husk_tensor *input = node->inputs[0];
    hk_order order = hk_layout_order(&value_of(pass, input)->layout, input->shape);
    if (attrs->keep_dims) return order;
    hk_order result = hk_order_row_major();
    for (int i = 0, kept = 0; i < input->shape.rank; i++) {
        int axis = order.axes[i];
        if (!(attrs->axes >> axis & 1))
            result.axes[kept++] = axis - __builtin_popcountll((uint64_t)attrs->axes & ((1u << axis) - 1));
    }
    return result;
}

static bool program_writes(const hk_program *program, const hk_variable *variable) {
    for (int i = 0; i < program->update_count; i++) {
        const hk_update *update = &program->updates[i];
        if (update->target == variable || update->state[0] == variable || update->state[1] == variable)
            return true;
    }
    for (int i = 0; i < program->output_count; i++) {
        if (program->outputs[i].destination == variable) return true;
    }
    return false;
}

static husk_status lay_out(chooser *pass, husk_tensor *node) {
    switch (node->op->op_class) {
    case HK_LEAF:
        pass->written[node->id] = program_writes(pass->schedule->program, node->variable);
        settle(pass, node, hk_variable_order(node->variable))->invariant =
            node->op != &hk_op_input && !pass->written[node->id];
        return HUSK_OK;
    case HK_SOURCE:
        settle(pass, node, hk_order_row_major())->invariant =
            node->op == &hk_op_fill || node->op == &hk_op_iota;
        return HUSK_OK;
    case HK_MAP: lay_out_map(pass, node); return HUSK_OK;
    case HK_REDUCE: settle(pass, node, reduction_order(pass, node)); return HUSK_OK;
    case HK_VIEW: return lay_out_view(pass, node);
    case HK_EXTRA_OUTPUT: return lay_out_extra_output(pass, node);
    default: return lay_out_kernel(pass, node);
    }
}

/* Makes `*root` dense in `order` and stored by this run: in `destination`, or else in the arena. */
static husk_status store_output(chooser *pass, husk_tensor **root, hk_order order, hk_variable *destination) {
    const hk_value *value = value_of(pass, *root);
    const hk_value *base = value_of(pass, value->base);
    bool usable =
        lies_dense(pass, *root, order) && !value->base->variable && !base->invariant && !base->destination;
    if (destination)
        usable =
            usable && !base->stored && hk_count(value->base) == hk_count(*root) && value->layout.offset == 0;
    husk_tensor *stored = usable ? *root : new_copy(pass, *root, order);
    if (!stored) return hk_failure();
    *root = stored;
    hk_value *memory = value_of(pass, value_of(pass, stored)->base);
    memory->stored = true;
    memory->destination = destination;
    return HUSK_OK;
}

/* An update may read a variable in place, unless the same launch changes it. */
static husk_status store_for_update(chooser *pass, husk_tensor **root, hk_order order) {
    bool usable = lies_dense(pass, *root, order) && !pass->written[value_of(pass, *root)->base->id];
    husk_tensor *stored = usable ? *root : new_copy(pass, *root, order);
    if (!stored) return hk_failure();
    *root = stored;
    husk_tensor *base = value_of(pass, stored)->base;
    value_of(pass, base)->stored = !base->variable;
    return HUSK_OK;
}

/* The target's order, behind any leading dimensions of parts. */
static hk_order update_order(const hk_update *update) {
    hk_order order = hk_order_row_major(), target = hk_variable_order(update->target);
    int leading = update->value->shape.rank - update->target->shape.rank;
    for (int i = 0; update->target->channels_last && i < update->target->shape.rank; i++)
        order.axes[leading + i] = leading + target.axes[i];
    return order;
}

static husk_status store_roots(chooser *pass) {
    hk_program *program = pass->schedule->program;
    for (int i = 0; i < program->output_count; i++) {
        hk_output *output = &program->outputs[i];
        hk_order order = output->destination && output->destination->channels_last
                             ? hk_order_channels_last(output->tensor->shape.rank)
                             : hk_order_row_major();
        HK_TRY(store_output(pass, &output->tensor, order, output->destination));
    }
    for (int i = 0; i < program->update_count; i++)
        HK_TRY(store_for_update(pass, &program->updates[i].value, update_order(&program->updates[i])));
    return program->gradient_scale ? store_for_update(pass, &program->gradient_scale, hk_order_row_major())
                                   : HUSK_OK;
}

/* Keeping a map pays only if it spares a launch or feeds something larger. Otherwise it fuses with its users.
 */
static husk_status drop_needless_invariance(chooser *pass) {
    bool *pays = hk_pool_alloc(&pass->schedule->pool, (size_t)pass->count, sizeof *pays);
    if (!pays) return HUSK_ERR_MEMORY;
    for (int i = pass->count - 1; i >= 0; i--) {
        const husk_tensor *node = pass->ordered[i];
        hk_value *value = value_of(pass, node);
        hk_op_class op_class = node->op->op_class;
        if (op_class == HK_MAP && !pays[node->id]) value->invariant = false;
        for (int j = 0; j < node->input_count; j++) {
            bool fuses = op_class == HK_REDUCE ||
                         (op_class == HK_MAP && hk_shapes_always_equal(node, node->inputs[j]));
            if (value->invariant || !fuses) pays[node->inputs[j]->id] = true;
        }
    }
    return HUSK_OK;
}

/* Copies were appended at the end; this puts each before its users. */
static husk_status renumber(chooser *pass, husk_graph *graph) {
    hk_value *values = hk_pool_alloc(&pass->schedule->pool, (size_t)pass->count, sizeof *values);
    if (!values) return HUSK_ERR_MEMORY;
    for (int id = 0; id < pass->count; id++) {
        husk_tensor *node = pass->ordered[id];
        values[id] = *value_of(pass, node);
        node->id = id;
        graph->nodes[id] = node;
    }
    pass->schedule->values = values;
    return HUSK_OK;
}

husk_status hk_choose_layouts(hk_schedule *schedule, const hk_scheduler *scheduler) {
    husk_graph *graph = schedule->program->graph;
    int original_count = graph->node_count;
    size_t room = (size_t)original_count + (size_t)hk_program_root_count(schedule->program);
    for (int id = 0; id < original_count; id++) {
        if (graph->nodes[id]->op->op_class != HK_MAP) room += 2 * (size_t)graph->nodes[id]->input_count;
    }
    chooser pass = {
        .schedule = schedule,
        .scheduler = scheduler,
        .ordered = hk_pool_alloc(&schedule->pool, room, sizeof *pass.ordered),
        .next_copy = hk_pool_alloc(&schedule->pool, room, sizeof *pass.next_copy),
        .written = hk_pool_alloc(&schedule->pool, room, sizeof *pass.written),
    };
    schedule->values = hk_pool_alloc(&schedule->pool, room, sizeof *schedule->values);
    if (!pass.ordered || !pass.next_copy || !pass.written || !schedule->values) return HUSK_ERR_MEMORY;

    for (int id = 0; id < original_count; id++) HK_TRY(lay_out(&pass, graph->nodes[id]));
    HK_TRY(drop_needless_invariance(&pass));
    HK_TRY(store_roots(&pass));
    return renumber(&pass, graph);
}
