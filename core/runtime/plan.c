#include "core/runtime/plan.h"

#include <stdlib.h>

#include "core/graph/ancestry.h"
#include "core/graph/history.h"
#include "core/ops/cut.h"
#include "core/ops/leaf.h"
#include "core/runtime/debug.h"

#define CACHED_PLANS 32

struct hk_plan {
    husk_graph *graph;
    hk_request request; /* a copy, with a hold on the variables that it writes */
    hk_pool pool;
    hk_program program;
    hk_executable *executable;
    int kernel_generation;
    uint64_t tuning;         /* the device's, when it was compiled */
    hk_variable **variables; /* all that a run touches */
    int variable_count;
    uint64_t bound_epoch; /* memory_epoch() at the last binding; 0 before */
    uint64_t cut_epoch;   /* for the plan of a cut: value_epoch() after its last run */
    uint64_t last_use;
};

typedef struct hk_runtime {
    hk_plan *plans[CACHED_PLANS];
    uint64_t uses;
    hk_bindings bindings;
    uint64_t arena_moves;
    bool may_have_faulted;
    int searched_nodes; /* for a cut */
    bool has_cuts;
    const hk_plan *last_run; /* whose values the arena holds, or NULL */

    bool debugs_by_environment;
    hk_text finding; /* of debug mode, for the fault that has not been reported yet */
} hk_runtime;

/* Visits the variables that a request writes, NULLs among them. */
static int written_count(const hk_request *request) {
    return request->output_count + 4 * request->update_count;
}

static hk_variable *written(const hk_request *request, int index) {
    if (index < request->output_count) return request->outputs[index].destination;
    index -= request->output_count;
    const hk_update *update = &request->updates[index % request->update_count];
    int slot = index / request->update_count;
    return slot == 0 ? update->target : slot == 3 ? update->average : update->state[slot - 1];
}

/* A program writes what its request does, and the layers' state. */
static hk_request writes_of(const hk_program *program) {
    return (hk_request){.outputs = program->outputs,
                        .output_count = program->output_count,
                        .updates = program->updates,
                        .update_count = program->update_count};
}

static void discard_executable(hk_plan *plan) {
    if (plan->graph->runtime->last_run == plan) plan->graph->runtime->last_run = NULL;
    if (plan->executable) plan->graph->device->executor->destroy(plan->executable);
    hk_program_free(&plan->program);
    free(plan->variables);
    plan->executable = NULL;
    plan->variables = NULL;
    plan->variable_count = 0;
    plan->bound_epoch = 0;
}

static void free_plan(hk_plan *plan) {
    if (!plan) return;
    discard_executable(plan);
    for (int i = 0; i < written_count(&plan->request); i++) hk_variable_release(written(&plan->request, i));
    hk_pool_free(&plan->pool);
    free(plan);
}

static husk_status list_variables(hk_plan *plan) {
    const husk_graph *lowered = plan->program.graph;
    hk_request writes = writes_of(&plan->program);
    plan->variables =
        hk_alloc((size_t)lowered->node_count + (size_t)written_count(&writes), sizeof *plan->variables);
    if (!plan->variables) return HUSK_ERR_MEMORY;
    for (int id = 0; id < lowered->node_count; id++) {
        if (lowered->nodes[id]->variable)
            plan->variables[plan->variable_count++] = lowered->nodes[id]->variable;
    }
    for (int i = 0; i < written_count(&writes); i++) {
        if (written(&writes, i)) plan->variables[plan->variable_count++] = written(&writes, i);
    }
    return HUSK_OK;
}

static bool kernels_have_changed(const hk_plan *plan) {
    return plan->kernel_generation != atomic_load(&plan->graph->device->kernel_generation);
}

/* The layers' own updates, such as running statistics, are known only in the program. */
static void attach_averages(const hk_request *request, hk_program *program) {
    for (hk_update *update = program->updates; update < program->updates + program->update_count; update++) {
        for (int i = 0; i < request->average_count && !update->average; i++)
            if (request->averages[i].of == update->target) update->average = request->averages[i].average;
    }
}

/* A device that fails on a tuned kernel disables it, so each new try has one fewer to fail on. */
static husk_status compile(hk_plan *plan) {
    husk_device *device = plan->graph->device;
    husk_status status;
    do {
        discard_executable(plan);
        plan->kernel_generation = atomic_load(&device->kernel_generation);
        plan->tuning = device->tuning;
        HK_TRY(hk_program_lower_for_device(plan->graph, &plan->request, &plan->program));
        attach_averages(&plan->request, &plan->program);
        status = device->executor->compile(device, &plan->program, &plan->executable);
    } while (status != HUSK_OK && kernels_have_changed(plan));
    if (status == HUSK_OK) status = list_variables(plan);
    if (status != HUSK_OK) discard_executable(plan);
    return status;
}

static husk_status new_plan(husk_graph *graph, const hk_request *request, hk_plan **result) {
    hk_plan *plan = hk_alloc(1, sizeof *plan);
    if (!plan) return HUSK_ERR_MEMORY;
    plan->graph = graph;
    hk_request copy = *request;
    copy.outputs =
        hk_pool_copy(&plan->pool, request->outputs, (size_t)request->output_count, sizeof(hk_output));
    copy.updates =
        hk_pool_copy(&plan->pool, request->updates, (size_t)request->update_count, sizeof(hk_update));
    husk_status status = HUSK_ERR_MEMORY;
    if (copy.outputs && copy.updates) {
        plan->request = copy;
        for (int i = 0; i < written_count(&copy); i++) hk_variable_retain(written(&copy, i));
        status = compile(plan);
    }
    if (status == HUSK_OK)
        *result = plan;
    else
        free_plan(plan);
    return status;
}

static bool same_update(const hk_update *a, const hk_update *b) {
    return a->rule == b->rule && a->target == b->target && a->value == b->value &&
           a->state[0] == b->state[0] && a->state[1] == b->state[1] && a->rate_scale == b->rate_scale &&
           a->weight_decay == b->weight_decay && a->optimizer == b->optimizer &&
           a->direction == b->direction && a->factor == b->factor;
}

static bool same_request(const hk_request *a, const hk_request *b) {
    if (a->mode != b->mode || a->output_count != b->output_count || a->update_count != b->update_count ||
        a->gradient_scale != b->gradient_scale || a->averages != b->averages ||
        a->updates_state != b->updates_state || a->is_step != b->is_step ||
        a->nominal_batch != b->nominal_batch)
        return false;
    for (int i = 0; i < a->output_count; i++) {
        if (a->outputs[i].tensor != b->outputs[i].tensor ||
            a->outputs[i].destination != b->outputs[i].destination)
            return false;
    }
    for (int i = 0; i < a->update_count; i++) {
        if (!same_update(&a->updates[i], &b->updates[i])) return false;
    }
    return true;
}

static uint64_t last_use(const hk_plan *plan) {
    return plan && plan->executable ? plan->last_use : 0;
}

hk_plan *hk_plan_find(husk_graph *graph, const hk_request *request) {
    for (int i = 0; graph->runtime && i < CACHED_PLANS; i++) {
        hk_plan *plan = graph->runtime->plans[i];
        if (plan && plan->executable && plan->tuning == graph->device->tuning &&
            same_request(&plan->request, request) && hk_program_still_holds(&plan->program, graph))
            return plan;
    }
    return NULL;
}

static void free_runtime(hk_runtime *runtime) {
    for (int i = 0; i < CACHED_PLANS; i++) free_plan(runtime->plans[i]);
    for (int i = 0; i < HK_MAX_ARENAS; i++) hk_buffer_release(runtime->bindings.arenas[i]);
    hk_buffer_release(runtime->bindings.fault);
    hk_text_free(&runtime->finding);
    free(runtime);
}

static husk_status start_runtime(husk_graph *graph) {
    graph->runtime = hk_alloc(1, sizeof *graph->runtime);
    if (!graph->runtime) return HUSK_ERR_MEMORY;
    graph->runtime->debugs_by_environment = hk_debug_is_in_environment();
    graph->free_runtime = free_runtime;
    return HUSK_OK;
}

static husk_status find_or_compile(husk_graph *graph, const hk_request *request, hk_plan **plan) {
    hk_runtime *runtime = graph->runtime;
    *plan = hk_plan_find(graph, request);
    if (!*plan) {
        HK_TRY(new_plan(graph, request, plan));
        hk_plan **oldest = runtime->plans;
        for (int i = 1; i < CACHED_PLANS; i++) {
            if (last_use(runtime->plans[i]) < last_use(*oldest)) oldest = &runtime->plans[i];
        }
        free_plan(*oldest);
        *oldest = *plan;
    }
    (*plan)->last_use = ++runtime->uses;
    return HUSK_OK;
}

/* Rises whenever a run could give another result than the last. */
static uint64_t value_epoch(const hk_plan *plan) {
    uint64_t epoch = 1 + plan->graph->random_counter;
    for (int i = 0; i < plan->variable_count; i++) epoch += plan->variables[i]->version;
    return epoch;
}

/* Each cut that the request needs is computed by a plan of its own, earlier ones first. */
static husk_status run_cuts(husk_graph *graph, const hk_request *request, hk_ancestry *needed) {
    for (int i = 0; i < request->output_count + request->update_count; i++) {
        husk_tensor *root = i < request->output_count ? request->outputs[i].tensor
                                                      : request->updates[i - request->output_count].value;
        if (root && root->graph == graph) HK_TRY(hk_ancestry_add(needed, root));
    }
    hk_ancestry_sort(needed);
    bool follows_the_step = false;
    for (int i = 0; i < needed->count; i++) {
        const husk_tensor *node = needed->nodes[i];
        follows_the_step |= node->op == &hk_op_run_scalar;
        if (node->op != &hk_op_cut) continue;
        if (follows_the_step)
            return hk_fail(HUSK_ERR_UNSUPPORTED, "a shape cannot depend on a batch that the device picks");
        hk_output result = {node->inputs[0], node->inputs[1]->variable};
        hk_plan *plan;
        HK_TRY(find_or_compile(graph,
                               &(hk_request){.mode = request->mode,
                                             .outputs = &result,
                                             .output_count = 1,
                                             .is_step = request->is_step,
                                             .nominal_batch = request->nominal_batch},
                               &plan));
        if (plan->cut_epoch != value_epoch(plan)) HK_TRY(hk_plan_run(plan, NULL));
        plan->cut_epoch = value_epoch(plan);
    }
    return HUSK_OK;
}

husk_status hk_plan_run_cuts(husk_graph *graph, const hk_request *request) {
    HK_TRY(husk_graph_status(graph));
    if (!graph->runtime) HK_TRY(start_runtime(graph));
    hk_runtime *runtime = graph->runtime;
    while (runtime->searched_nodes < graph->node_count)
        runtime->has_cuts |= graph->nodes[runtime->searched_nodes++]->op == &hk_op_cut;
    if (!runtime->has_cuts) return HUSK_OK;
    hk_ancestry needed = {0};
    husk_status status = run_cuts(graph, request, &needed);
    hk_ancestry_free(&needed);
    return status;
}

husk_status hk_plan_get(husk_graph *graph, const hk_request *request, hk_plan **plan) {
    HK_TRY(hk_plan_run_cuts(graph, request));
    return find_or_compile(graph, request, plan);
}

void hk_plan_build_ahead(husk_graph *graph, const hk_request *request) {
    husk_device *device = graph->device;
    hk_program program = {0};
    if (device->executor->build_ahead && hk_program_lower_for_device(graph, request, &program) == HUSK_OK)
        device->executor->build_ahead(device, &program);
    hk_program_free(&program);
}

static husk_status clear_fault(hk_buffer *fault) {
    return fault->device->backend->write(fault, 0, &(hk_fault){0}, sizeof(hk_fault));
}

static husk_status provide_memory(hk_runtime *runtime, husk_device *device, const hk_arena_sizes *needed) {
    hk_bindings *bindings = &runtime->bindings;
    if (!bindings->fault) {
        hk_buffer *fault = hk_buffer_new(device, sizeof(hk_fault));
        if (!fault || clear_fault(fault) != HUSK_OK) {
            hk_buffer_release(fault);
            return hk_failure();
        }
        bindings->fault = fault;
    }
    for (int i = 0; i < HK_MAX_ARENAS; i++) {
        bool fits =
            bindings->arenas[i] ? needed->bytes[i] <= bindings->arenas[i]->bytes : i > 0 && !needed->bytes[i];
        if (fits) continue;
        hk_buffer_release(bindings->arenas[i]);
        runtime->arena_moves++;
        bindings->arenas[i] = hk_buffer_new(device, needed->bytes[i]);
        if (!bindings->arenas[i]) return hk_failure();
    }
    return HUSK_OK;
}

/* Rises whenever something that the plan's kernels point at has moved. */
static uint64_t memory_epoch(const hk_plan *plan) {
    uint64_t epoch = 1 + plan->graph->runtime->arena_moves;
    for (int i = 0; i < plan->variable_count; i++) epoch += plan->variables[i]->placements;
    return epoch;
}

static husk_status bind(hk_plan *plan) {
    hk_runtime *runtime = plan->graph->runtime;
    husk_device *device = plan->graph->device;
    for (int i = 0; i < plan->program.output_count; i++) {
        const hk_output *output = &plan->program.outputs[i];
        if (output->destination) HK_TRY(hk_variable_resize(output->destination, output->tensor->shape));
    }
    HK_TRY(hk_variables_place(plan->variables, plan->variable_count));
    HK_TRY(provide_memory(runtime, device, &plan->executable->arenas));
    uint64_t epoch = memory_epoch(plan);
    if (epoch != plan->bound_epoch) HK_TRY(device->executor->bind(plan->executable, &runtime->bindings));
    plan->bound_epoch = epoch;
    return HUSK_OK;
}

static husk_status run_once(hk_plan *plan, const hk_run_args *args, hk_launch_profile *profile) {
    plan->graph->runtime->last_run = NULL;
    if (!plan->executable) HK_TRY(compile(plan));
    HK_TRY(bind(plan));
    plan->graph->runtime->may_have_faulted |= plan->executable->can_fault;
    HK_TRY(plan->graph->device->executor->run(plan->executable, args, profile));
    plan->graph->runtime->last_run = plan;
    hk_request writes = writes_of(&plan->program);
    for (int i = 0; i < written_count(&writes); i++) {
        if (written(&writes, i)) hk_variable_changed(written(&writes, i));
    }
    return HUSK_OK;
}

static husk_status read_fault(const hk_runtime *runtime, hk_fault *fault) {
    hk_buffer *buffer = runtime->bindings.fault;
    return buffer->device->backend->read(buffer, 0, fault, sizeof *fault);
}

static husk_status debug(hk_plan *plan, const hk_run_args *args) {
    hk_runtime *runtime = plan->graph->runtime;
    hk_fault fault;
    HK_TRY(read_fault(runtime, &fault));
    return hk_debug_run(plan, &plan->request, args, fault.kind & HK_FAULT_KIND_MASK, &runtime->finding);
}

husk_status hk_plan_profile(hk_plan *plan, const hk_run_args *args, hk_launch_profile *profile) {
    hk_run_args complete = args ? *args : (hk_run_args){0};
    complete.seed = plan->graph->opts.seed;
    complete.random_counter = plan->graph->random_counter;
    bool debugs =
        (plan->graph->device->debugs || plan->graph->runtime->debugs_by_environment) && !complete.is_probe;
    /* The search needs the weights as they were. */
    complete.checks_gradients |= debugs;
    husk_status status = run_once(plan, &complete, profile);
    /* Updates come last, so a run that a tuned kernel cut short has changed nothing and can be repeated. */
    bool repeatable = !profile && !complete.output_ready;
    while (status != HUSK_OK && repeatable && kernels_have_changed(plan)) {
        discard_executable(plan);
        status = run_once(plan, &complete, NULL);
    }
    return status == HUSK_OK && debugs ? debug(plan, &complete) : status;
}

husk_status hk_plan_run(hk_plan *plan, const hk_run_args *args) {
    return hk_plan_profile(plan, args, NULL);
}

husk_status hk_report_fault(husk_graph *graph) {
    hk_runtime *runtime = graph->runtime;
    if (!runtime || !runtime->may_have_faulted) return HUSK_OK;
    hk_fault fault;
    HK_TRY(read_fault(runtime, &fault));
    if (fault.kind != HK_FAULT_NONE) HK_TRY(clear_fault(runtime->bindings.fault));
    graph->reported_faults += fault.kind != HK_FAULT_NONE;
    runtime->may_have_faulted = false;
    return hk_debug_report(&fault, &runtime->finding);
}

husk_status husk_graph_wait(husk_graph *graph) {
    if (!graph) return hk_null_handle("graph");
    HK_TRY(graph->device->backend->finish(graph->device));
    return hk_report_fault(graph);
}

hk_buffer *hk_plan_output_memory(const hk_plan *plan, int output, size_t *offset) {
    hk_location at = plan->executable->outputs[output];
    *offset = at.offset;
    return plan->graph->runtime->bindings.arenas[at.arena];
}

husk_status hk_plan_read(hk_plan *plan, int output, void *data, size_t bytes) {
    const husk_tensor *tensor = plan->program.outputs[output].tensor;
    HK_TRY(hk_check_bytes(tensor->dtype, tensor->shape, data, bytes));
    size_t offset;
    hk_buffer *arena = hk_plan_output_memory(plan, output, &offset);
    if (bytes > 0) HK_TRY(plan->graph->device->backend->read(arena, offset, data, bytes));
    return hk_report_fault(plan->graph);
}

husk_shape hk_plan_output_shape(const hk_plan *plan, int output) {
    return plan->program.outputs[output].tensor->shape;
}

husk_status hk_last_update_norm(husk_graph *graph, const hk_request *request, int update, double *norm) {
    const hk_plan *plan = graph->runtime ? graph->runtime->last_run : NULL;
    if (plan && same_request(&plan->request, request) && graph->device->executor->update_norm)
        return graph->device->executor->update_norm(plan->executable, update, norm);
    return hk_fail(HUSK_ERR_ARGUMENT,
                   "gradients are known only right after an update, before the graph runs again");
}

husk_status hk_plan_tune(hk_plan *plan, const hk_tuning_opts *opts) {
    const hk_executor *executor = plan->graph->device->executor;
    return executor->tune ? executor->tune(plan->executable, opts) : HUSK_OK;
}

int hk_plan_launch_count(const hk_plan *plan) {
    return plan->executable->launch_count;
}

husk_precision hk_plan_precision(const hk_plan *plan) {
    return plan->program.precision;
}

static bool writes_to(const hk_plan *plan, const hk_variable *variable) {
    for (int i = 0; i < written_count(&plan->request); i++) {
        if (written(&plan->request, i) == variable) return true;
    }
    return false;
}

void hk_plans_forget(husk_graph *graph, const hk_variable *variable) {
    for (int i = 0; graph->runtime && i < CACHED_PLANS; i++) {
        hk_plan **slot = &graph->runtime->plans[i];
        if (!*slot || (variable && !writes_to(*slot, variable))) continue;
        free_plan(*slot);
        *slot = NULL;
    }
}

static bool is_among(const husk_tensor *node, int first, int count) {
    return node && node->id >= first && node->id - first < count;
}

static bool asks_for(const hk_request *request, int first, int count) {
    bool any = is_among(request->gradient_scale, first, count);
    for (int i = 0; i < request->output_count; i++) any |= is_among(request->outputs[i].tensor, first, count);
    for (int i = 0; i < request->update_count; i++) any |= is_among(request->updates[i].value, first, count);
    return any;
}

void hk_plans_forget_nodes(husk_graph *graph, int first, int count) {
    if (graph->runtime) graph->runtime->searched_nodes = (int)hk_min(graph->runtime->searched_nodes, first);
    for (int i = 0; graph->runtime && i < CACHED_PLANS; i++) {
        hk_plan **slot = &graph->runtime->plans[i];
        if (!*slot || !asks_for(&(*slot)->request, first, count)) continue;
        free_plan(*slot);
        *slot = NULL;
    }
}

husk_status husk_graph_rewind(husk_graph *graph, int64_t number) {
    if (!graph) return hk_null_handle("graph");
    const hk_mark *mark = hk_find_mark(graph, number);
    if (!mark) return hk_failure();
    hk_plans_forget_nodes(graph, mark->node_count, graph->node_count - mark->node_count);
    /* An assignment to a later variable may have an earlier value. */
    for (int id = mark->node_count; id < graph->node_count; id++) {
        if (graph->nodes[id]->variable) hk_plans_forget(graph, graph->nodes[id]->variable);
    }
    hk_go_back_to_mark(graph, mark);
    return HUSK_OK;
}
