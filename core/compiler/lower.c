/* Instantiating a request: the part of the user's graph that it needs, on concrete shapes, in its mode, with
 * gradients expanded. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/compiler/lowering.h"
#include "core/compiler/nominal.h"
#include "core/graph/ancestry.h"
#include "core/ops/autodiff.h"
#include "core/ops/elementwise.h"
#include "core/ops/leaf.h"

#define MODES 2

/* A node of the user's graph. It can be needed in both modes; what the mode does not touch is then merged. */
typedef struct instance {
    bool needed[MODES];
    bool tapped; /* a gradient is taken with respect to it */
    husk_tensor *lowered[MODES];
    bool differentiated;   /* for a grad node: its backward pass has been made */
    husk_tensor *gradient; /* and gave this; NULL is zero */
} instance;

typedef struct bound_symbol {
    bool bound;
    int64_t size;
    const husk_tensor *input; /* that gave the size, if one did */
    hk_size mark;             /* zero until a node needs it */
} bound_symbol;

typedef struct instantiation {
    husk_graph *source, *graph;
    const hk_request *request;
    hk_lowering lowering;
    hk_pool pool;
    hk_ancestry needed;  /* in some mode */
    instance *instances; /* in the same order */
    bound_symbol *symbols;
} instantiation;

/* The mode in which a node's inputs are computed. */
static int input_mode(const husk_tensor *node, int mode) {
    bool chooses = node->op == &hk_op_grad || node->op == &hk_op_in_mode;
    return chooses ? (int)((const hk_mode_attrs *)node->attrs)->mode : mode;
}

static instance *instance_of(const instantiation *work, const husk_tensor *node) {
    return &work->instances[hk_ancestry_place(&work->needed, node)];
}

static void mark_modes(instantiation *work) {
    for (int place = work->needed.count - 1; place >= 0; place--) {
        const husk_tensor *node = work->needed.nodes[place];
        for (int mode = 0; mode < MODES; mode++) {
            if (!work->instances[place].needed[mode]) continue;
            for (int i = 0; i < node->input_count; i++)
                instance_of(work, node->inputs[i])->needed[input_mode(node, mode)] = true;
            if (node->op == &hk_op_grad) instance_of(work, node->inputs[1])->tapped = true;
        }
    }
}

static husk_status bind_input(instantiation *work, const husk_tensor *input) {
    husk_shape shape = input->variable->shape;
    if (shape.rank < 0)
        return hk_fail(HUSK_ERR_ARGUMENT, "input '%s' has not been written", husk_tensor_name(input));
    for (int i = 0; i < shape.rank; i++) {
        int index = hk_symbol_index(work->source, input->shape.dims[i]);
        if (index < 0) continue;
        bound_symbol *symbol = &work->symbols[index];
        if (symbol->bound && symbol->size != shape.dims[i])
            return hk_fail(HUSK_ERR_SHAPE, "'%s' is %" PRId64 " in input '%s' but %" PRId64 " in input '%s'",
                           work->source->symbols[index].name, symbol->size, husk_tensor_name(symbol->input),
                           shape.dims[i], husk_tensor_name(input));
        *symbol = (bound_symbol){.bound = true, .size = shape.dims[i], .input = input};
    }
    return hk_assume(&work->lowering, (hk_assumption){.variable = input->variable, .shape = shape});
}

static husk_status substitute_symbols(instantiation *work, husk_shape *shape) {
    for (int i = 0; i < shape->rank; i++) {
        int index = hk_symbol_index(work->source, shape->dims[i]);
        if (index < 0) continue;
        if (!work->symbols[index].bound) {
            const hk_symbol *latest = &work->source->symbols[index];
            if (latest->size < 0)
                return hk_fail(HUSK_ERR_SHAPE, "'%s' has no size yet: write an input or call husk_set_symbol",
                               latest->name);
            HK_TRY(hk_assume(&work->lowering, (hk_assumption){.symbol = index, .size = latest->size}));
            work->symbols[index] = (bound_symbol){.bound = true, .size = latest->size};
        }
        shape->dims[i] = work->symbols[index].size;
    }
    return HUSK_OK;
}

static void mark_symbols(instantiation *work, husk_shape shape, hk_size *marks) {
    for (int i = 0; i < shape.rank; i++) {
        int index = hk_symbol_index(work->source, shape.dims[i]);
        if (index < 0 || !work->symbols[index].bound) continue;
        bound_symbol *symbol = &work->symbols[index];
        if (symbol->mark.real == 0)
            symbol->mark = hk_open_symbol(work->graph, work->source, work->request, index, symbol->size);
        marks[i] = symbol->mark;
    }
}

static bool shares_backward_pass(const husk_tensor *grad, const husk_tensor *other) {
    return other->op == &hk_op_grad && other->inputs[0] == grad->inputs[0] &&
           input_mode(other, 0) == input_mode(grad, 0);
}

/* One backward pass for `grad` and the later gradients of the same y. A target that has no instance yet
 * cannot be an ancestor of y. */
static husk_status differentiate_group(instantiation *work, const husk_tensor *grad) {
    int first = hk_ancestry_place(&work->needed, grad);
    size_t room = MODES * (size_t)(work->needed.count - first);
    husk_tensor **targets = hk_alloc(3 * room, sizeof *targets);
    if (!targets) return HUSK_ERR_MEMORY;
    husk_tensor **gradients = targets + room, **askers = gradients + room;
    int count = 0;
    for (int place = first; place < work->needed.count; place++) {
        husk_tensor *asker = work->needed.nodes[place];
        if (!shares_backward_pass(grad, asker)) continue;
        work->instances[place].differentiated = true;
        husk_tensor *const *x = instance_of(work, asker->inputs[1])->lowered;
        for (int mode = 0; mode < MODES; mode++) {
            if (!x[mode] || (mode > 0 && x[mode] == x[0])) continue;
            askers[count] = asker;
            targets[count++] = x[mode];
        }
    }
    husk_tensor *y = instance_of(work, grad->inputs[0])->lowered[input_mode(grad, 0)];
    husk_status status = hk_differentiate(y, targets, count, gradients);
    for (int i = 0; status == HUSK_OK && i < count; i++) {
        husk_tensor **sum = &instance_of(work, askers[i])->gradient;
        if (!gradients[i]) continue;
        *sum = *sum ? hk_node(&hk_op_add, NULL, *sum, gradients[i]) : gradients[i];
        if (!*sum) status = hk_failure();
    }
    free(targets);
    return status;
}

static husk_tensor *instantiate_node(instantiation *work, const husk_tensor *node, int mode) {
    husk_tensor **inputs = hk_pool_alloc(&work->pool, (size_t)node->input_count, sizeof *inputs);
    if (!inputs) return NULL;
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = instance_of(work, node->inputs[i])->lowered[input_mode(node, mode)];
    work->graph->layer = node->layer;
    work->lowering.context.mode = (husk_mode)input_mode(node, mode);
    work->lowering.context.source = node;

    if (node->op == &hk_op_in_mode) return inputs[0];
    if (node->op == &hk_op_grad) {
        const instance *grad = instance_of(work, node);
        if (!grad->differentiated && differentiate_group(work, node) != HUSK_OK) return NULL;
        return grad->gradient ? grad->gradient : hk_full_like(inputs[1], 0);
    }
    hk_node_spec spec = hk_spec_of(node);
    spec.graph = work->graph;
    spec.inputs = inputs;
    if (node->variable) spec.shape = node->variable->shape;
    if (substitute_symbols(work, &spec.shape) != HUSK_OK) return NULL;
    hk_size marks[HUSK_MAX_RANK] = {{0}};
    mark_symbols(work, node->shape, marks);
    spec.open_dims = marks;
    return hk_node_new(&spec);
}

static husk_status instantiate_all(instantiation *work) {
    husk_tensor *const *needed = work->needed.nodes;
    for (int place = 0; place < work->needed.count; place++) {
        if (needed[place]->op == &hk_op_input) HK_TRY(bind_input(work, needed[place]));
    }
    for (int place = 0; place < work->needed.count; place++) {
        instance *node = &work->instances[place];
        for (int mode = 0; mode < MODES; mode++) {
            if (!node->needed[mode]) continue;
            husk_tensor *lowered = instantiate_node(work, needed[place], mode);
            if (lowered && node->tapped) lowered = hk_node(&hk_op_tap, &(hk_tap_attrs){place}, lowered);
            if (!lowered)
                return work->graph->status != HUSK_OK ? husk_graph_status(work->graph) : hk_failure();
            node->lowered[mode] = lowered;
        }
    }
    return HUSK_OK;
}

static husk_status find_needed(instantiation *work, hk_program *program) {
    for (int i = 0; i < hk_program_root_count(program); i++) {
        husk_tensor *root = *hk_program_root(program, i);
        if (!root) return hk_null_handle("tensor");
        if (root->graph != work->source)
            return hk_fail(HUSK_ERR_ARGUMENT, "the tensors belong to different graphs");
        HK_TRY(hk_ancestry_add(&work->needed, root));
    }
    hk_ancestry_sort(&work->needed);
    return HUSK_OK;
}

static husk_status instantiate(instantiation *work, husk_mode mode, hk_program *program) {
    HK_TRY(find_needed(work, program));
    work->instances = hk_pool_alloc(&work->pool, (size_t)work->needed.count, sizeof(instance));
    work->symbols = hk_pool_alloc(&work->pool, (size_t)work->source->symbol_count, sizeof(bound_symbol));
    if (!work->instances || !work->symbols) return HUSK_ERR_MEMORY;
    for (int i = 0; i < hk_program_root_count(program); i++)
        instance_of(work, *hk_program_root(program, i))->needed[mode] = true;
    mark_modes(work);
    HK_TRY(instantiate_all(work));
    for (int i = 0; i < hk_program_root_count(program); i++) {
        husk_tensor **root = hk_program_root(program, i);
        /* Updates that layers added are lowered already. */
        if ((*root)->graph == work->source) *root = instance_of(work, *root)->lowered[mode];
    }
    return HUSK_OK;
}

static husk_status check_writes(const hk_program *program) {
    for (int i = 0; i < program->update_count; i++) {
        const hk_update *update = &program->updates[i];
        if (update->target->dtype != HUSK_F32 || update->value->dtype != HUSK_F32 ||
            !hk_shape_equal(update->target->shape, update->value->shape))
            return hk_fail(HUSK_ERR_SHAPE, "%s %s cannot update a variable of %s %s",
                           husk_dtype_name(update->value->dtype), hk_shape_text(update->value->shape).chars,
                           husk_dtype_name(update->target->dtype),
                           hk_shape_text(update->target->shape).chars);
    }
    for (int i = 0; i < program->output_count; i++) {
        const hk_output *output = &program->outputs[i];
        if (output->destination && output->destination->dtype != output->tensor->dtype)
            return hk_fail(HUSK_ERR_ARGUMENT, "%s cannot be written to a tensor of %s",
                           husk_dtype_name(output->tensor->dtype),
                           husk_dtype_name(output->destination->dtype));
    }
    return HUSK_OK;
}

static husk_status lower(husk_graph *graph, const hk_request *request, hk_program *program) {
    HK_TRY(husk_graph_status(graph));
    program->outputs = hk_alloc((size_t)request->output_count, sizeof(hk_output));
    program->updates = hk_alloc((size_t)request->update_count, sizeof(hk_update));
    if (!program->outputs || !program->updates) return HUSK_ERR_MEMORY;
    for (int i = 0; i < request->output_count; i++)
        program->outputs[program->output_count++] = request->outputs[i];
    for (int i = 0; i < request->update_count; i++)
        program->updates[program->update_count++] = request->updates[i];
    program->gradient_scale = request->gradient_scale;
    program->precision = hk_resolve_precision(graph, request->is_step);
    program->fuse = !graph->opts.no_fusion;

    instantiation work = {
        .source = graph,
        .request = request,
        .lowering = {.program = program,
                     .update_capacity = program->update_count,
                     .updates_state = request->updates_state},
    };
    program->graph = work.graph = hk_lowering_begin(graph, &work.lowering);
    if (!work.graph) return hk_failure();
    husk_status status = instantiate(&work, request->mode, program);
    hk_lowering_end(work.graph);
    hk_ancestry_free(&work.needed);
    hk_pool_free(&work.pool);
    HK_TRY(status);
    HK_TRY(check_writes(program));
    return hk_program_rewrite(program, NULL, NULL);
}

static husk_status lower_or_free(husk_graph *graph, const hk_request *request, bool keeps_composites,
                                 hk_program *program) {
    *program = (hk_program){.has_composites = keeps_composites};
    husk_status status = lower(graph, request, program);
    if (status != HUSK_OK) hk_program_free(program);
    return status;
}

husk_status hk_program_lower(husk_graph *graph, const hk_request *request, hk_program *program) {
    return lower_or_free(graph, request, false, program);
}

husk_status hk_program_lower_for_device(husk_graph *graph, const hk_request *request, hk_program *program) {
    return lower_or_free(graph, request, true, program);
}
