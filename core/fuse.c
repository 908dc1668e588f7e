/* Fusion, in two passes.
 *
 * Backwards, each map sinks into its user, and a cheap one into all of its users. What does not sink is a
 * head: a kernel, a reduction, or a map that several others read.
 *
 * Forwards, each head joins a task that produces one of its operands, if it reads that task's values element
 * for element; or a task that reads the same operands. Otherwise it starts a task. Sinking first keeps the
 * maps of a backward pass from being hoisted into the forward pass, where they would have to be stored. */
#include <stdlib.h>

#include "core/ops/reduce.h"
#include "core/scheduling.h"

#define NONE (-1)
#define SEVERAL (-2)

/* These bound a program's build time, and what is computed twice. */
#define MAX_TASK_NODES 256
#define MAX_REPEATED_OPERANDS 4

typedef struct node_state {
    int user;           /* the head that all users belong to, NONE or SEVERAL */
    bool in_memory;     /* some user cannot take it from a register */
    bool sunk;          /* computed where it is used */
    int repeat_cost;    /* the operands of the cheap maps that end here; 0 if it must not be computed twice */
    int operands, size; /* for a head: upper bounds for it and what has sunk into it */
    bool finishes;      /* a reduction, or a map in its epilogue */
    int next_head;      /* of the same task */
    int reducer;        /* the latest task with reductions to read it */
    int visit;
} node_state;

typedef struct draft {
    hk_task task;
    int position; /* tasks run in this order */
    int first_head;
    int operands, size;
    bool has_users; /* it can no longer move later */
    const husk_tensor *reduction;
} draft;

typedef struct fuser {
    hk_schedule *schedule;
    husk_graph *graph;
    int max_operands;
    node_state *nodes;
    draft *drafts;
    int draft_count, latest, latest_scalar; /* the last to run, and the last that maps single elements */
    int visit;
    husk_tensor **members, **operands; /* filled by gather() */
    int member_count, operand_count;
} fuser;

static hk_value *value_of(const fuser *pass, const husk_tensor *node) {
    return &pass->schedule->values[node->id];
}

static husk_shape domain_of(const husk_tensor *head) {
    return hk_is(head, HK_REDUCE) ? head->inputs[0]->shape : head->shape;
}

/* --- Sinking ------------------------------------------------------------------------------------------ */

static int cost_of(const fuser *pass, const husk_tensor *node) {
    return (int)hk_max(pass->nodes[node->id].repeat_cost, 1);
}

static int input_cost(const fuser *pass, const husk_tensor *node) {
    int cost = 0;
    for (int i = 0; i < node->input_count; i++) cost += cost_of(pass, node->inputs[i]);
    return cost;
}

/* Computing a map twice is free if it reads no more than its own result would be to read. */
static int repeat_cost(const fuser *pass, const husk_tensor *node) {
    if (!hk_is(node, HK_MAP) || !node->op->cheap) return 0;
    if (value_of(pass, node)->in_prologue) return input_cost(pass, node);
    int64_t bytes = 0;
    for (int i = 0; i < node->input_count; i++) {
        const husk_tensor *input = node->inputs[i];
        if (hk_count(input) == hk_count(node) && (!hk_is(input, HK_SOURCE) || input->op->random))
            bytes += (int64_t)husk_dtype_size(input->dtype);
    }
    /* A unary chain counts too, so that it stays short. */
    int cost = input_cost(pass, node) + (node->input_count == 1);
    return bytes <= (int64_t)husk_dtype_size(node->dtype) && cost <= MAX_REPEATED_OPERANDS ? cost : 0;
}

static bool sinks(fuser *pass, const husk_tensor *node) {
    const node_state *state = &pass->nodes[node->id];
    if (!hk_is(node, HK_MAP) || state->in_memory || value_of(pass, node)->stored) return false;
    if (state->user == SEVERAL) return state->repeat_cost > 0;
    node_state *head = &pass->nodes[state->user];
    int operands = head->operands + input_cost(pass, node) - cost_of(pass, node);
    if (operands > pass->max_operands || head->size >= MAX_TASK_NODES) return false;
    head->operands = operands;
    head->size++;
    return true;
}

static bool takes_from_register(const fuser *pass, const husk_tensor *user, const husk_tensor *input) {
    if (!pass->schedule->program->fuse || (!hk_is(user, HK_MAP) && !hk_is(user, HK_REDUCE))) return false;
    if (value_of(pass, user)->invariant != value_of(pass, input)->invariant) return false;
    return hk_shape_equal(domain_of(user), input->shape) || (hk_count(input) == 1 && input->op->cheap);
}

static void sink_maps(fuser *pass) {
    for (int id = 0; id < pass->graph->node_count; id++) {
        pass->nodes[id] = (node_state){.user = NONE, .next_head = NONE, .reducer = NONE};
        pass->nodes[id].repeat_cost = repeat_cost(pass, pass->graph->nodes[id]);
    }
    for (int id = pass->graph->node_count - 1; id >= 0; id--) {
        const husk_tensor *node = pass->graph->nodes[id];
        node_state *state = &pass->nodes[id];
        bool in_prologue = value_of(pass, node)->in_prologue;
        /* Nothing dear may follow it into a kernel, which can load a value many times. */
        if (in_prologue) state->user = SEVERAL;
        state->sunk = hk_is(node, HK_SOURCE) || in_prologue || (state->user != NONE && sinks(pass, node));
        state->operands = input_cost(pass, node) + 1;
        state->size = 1;
        int head = state->sunk ? state->user : id;
        for (int i = 0; i < node->input_count; i++) {
            node_state *input = &pass->nodes[node->inputs[i]->id];
            input->user = input->user == NONE || input->user == head ? head : SEVERAL;
            input->in_memory |= !takes_from_register(pass, node, node->inputs[i]);
        }
    }
}

/* --- Joining heads into tasks ------------------------------------------------------------------------- */

static void begin_gathering(fuser *pass) {
    pass->visit++;
    pass->member_count = pass->operand_count = 0;
}

static void visit(fuser *pass, husk_tensor *node) {
    node_state *state = &pass->nodes[node->id];
    if (state->visit == pass->visit || hk_is(node, HK_SOURCE)) return;
    state->visit = pass->visit;
    if (state->sunk)
        pass->members[pass->member_count++] = node;
    else
        pass->operands[pass->operand_count++] = node;
}

/* Adds the maps that have sunk into `head` to the members, and the rest that it reads to the operands. */
static void gather(fuser *pass, const husk_tensor *head) {
    int next = pass->member_count;
    for (const husk_tensor *node = head; node;
         node = next < pass->member_count ? pass->members[next++] : NULL) {
        for (int i = 0; i < node->input_count; i++) visit(pass, node->inputs[i]);
    }
}

static int producer_of(const fuser *pass, const husk_tensor *operand) {
    return value_of(pass, hk_base_of(pass->schedule, operand))->task;
}

static bool reduce_alike(const husk_tensor *a, const husk_tensor *b) {
    const hk_reduce_attrs *left = a->attrs, *right = b->attrs;
    return left->axes == right->axes && hk_shape_equal(a->shape, b->shape);
}

/* Whether the gathered head can be part of the task's first loop or, with `finishes`, of its last. */
static bool fits(const fuser *pass, const husk_tensor *head, int index, bool finishes) {
    const draft *into = &pass->drafts[index];
    const node_state *state = &pass->nodes[head->id];
    if (into->task.cached != value_of(pass, head)->invariant) return false;
    if (into->operands + state->operands > pass->max_operands || into->size + state->size > MAX_TASK_NODES)
        return false;
    if (finishes && (!into->reduction || hk_is(head, HK_REDUCE))) return false;
    husk_shape shape = finishes ? into->reduction->shape : into->task.domain;
    if (!hk_shape_equal(domain_of(head), shape)) return false;

    const hk_traits *traits = into->task.kernel ? &value_of(pass, into->task.kernel)->traits : NULL;
    if (traits && !traits->epilogue) return false;
    if (hk_is(head, HK_REDUCE) && (traits || (into->reduction && !reduce_alike(into->reduction, head))))
        return false;
    for (int i = 0; i < pass->operand_count; i++) {
        const husk_tensor *operand = pass->operands[i];
        int producer = producer_of(pass, operand);
        if (producer == index) {
            if (hk_is(operand, HK_VIEW) || hk_is(operand, HK_SIBLING) ||
                pass->nodes[operand->id].finishes != finishes)
                return false;
        } else if (producer != NONE && pass->drafts[producer].position > into->position && into->has_users) {
            return false;
        }
    }
    return true;
}

static void join(fuser *pass, const husk_tensor *head, int index, bool finishes) {
    draft *into = &pass->drafts[index];
    node_state *state = &pass->nodes[head->id];
    value_of(pass, head)->task = index;
    state->finishes = finishes || hk_is(head, HK_REDUCE);
    state->next_head = into->first_head;
    into->first_head = head->id;
    into->operands += state->operands;
    into->size += state->size;
    if (hk_is(head, HK_REDUCE)) into->reduction = head;

    for (int i = 0; i < pass->operand_count; i++) {
        int producer = producer_of(pass, pass->operands[i]);
        if (into->reduction && !finishes) pass->nodes[pass->operands[i]->id].reducer = index;
        if (producer == NONE || producer == index) continue;
        pass->drafts[producer].has_users = true;
        if (pass->drafts[producer].position > into->position) into->position = head->id;
    }
    if (into->position == head->id) pass->latest = index;
    if (!into->task.kernel && !into->task.cached && husk_shape_count(into->task.domain) == 1)
        pass->latest_scalar = index;
}

static bool join_producer(fuser *pass, const husk_tensor *head) {
    int best = NONE;
    bool finishes = false;
    for (int i = 0; i < pass->operand_count; i++) {
        int producer = producer_of(pass, pass->operands[i]);
        if (producer == NONE ||
            (best != NONE && pass->drafts[producer].position <= pass->drafts[best].position))
            continue;
        if (!fits(pass, head, producer, pass->nodes[pass->operands[i]->id].finishes)) continue;
        best = producer;
        finishes = pass->nodes[pass->operands[i]->id].finishes;
    }
    if (best != NONE) join(pass, head, best, finishes);
    return best != NONE;
}

/* Reductions of the same data share a pass over it. Maps join only the task just before them, since moving
 * one far would keep its result alive for long; for a scalar that does not matter. */
static bool join_neighbour(fuser *pass, const husk_tensor *head) {
    int neighbour = NONE;
    if (hk_is(head, HK_MAP) && pass->latest != NONE) {
        const draft *latest = &pass->drafts[pass->latest];
        const hk_layout *layout = &value_of(pass, pass->graph->nodes[latest->first_head])->layout;
        bool alike = !latest->task.kernel && !latest->reduction && fits(pass, head, pass->latest, false) &&
                     hk_layout_is_dense(&value_of(pass, head)->layout, head->shape,
                                        hk_layout_order(layout, head->shape));
        if (alike) neighbour = pass->latest;
    }
    if (hk_is(head, HK_MAP) && pass->latest_scalar != NONE && fits(pass, head, pass->latest_scalar, false))
        neighbour = pass->latest_scalar;
    for (int i = 0; hk_is(head, HK_REDUCE) && neighbour == NONE && i < pass->operand_count; i++) {
        int reducer = pass->nodes[pass->operands[i]->id].reducer;
        bool shares_data = hk_shape_equal(pass->operands[i]->shape, domain_of(head));
        if (shares_data && reducer != NONE && !pass->drafts[reducer].has_users &&
            fits(pass, head, reducer, false))
            neighbour = reducer;
    }
    if (neighbour != NONE) join(pass, head, neighbour, false);
    return neighbour != NONE;
}

static husk_status place_head(fuser *pass, husk_tensor *head) {
    if (hk_is(head, HK_SIBLING)) {
        int index = value_of(pass, head->inputs[head->input_count - 1])->task;
        if (pass->drafts[index].task.sibling)
            return hk_fail(HUSK_ERR_UNSUPPORTED, "a kernel has one sibling, and %s is another",
                           head->op->name);
        pass->drafts[index].task.sibling = head;
        value_of(pass, head)->task = index;
        value_of(pass, head)->stored = true;
        return HUSK_OK;
    }
    begin_gathering(pass);
    gather(pass, head);
    bool may_join = pass->schedule->program->fuse && !hk_is(head, HK_KERNEL);
    if (may_join && (join_producer(pass, head) || join_neighbour(pass, head))) return HUSK_OK;
    pass->drafts[pass->draft_count] = (draft){
        .task = {.kernel = hk_is(head, HK_KERNEL) ? head : NULL,
                 .domain = domain_of(head),
                 .cached = value_of(pass, head)->invariant},
        .position = head->id,
        .first_head = NONE,
    };
    join(pass, head, pass->draft_count++, false);
    return HUSK_OK;
}

/* --- Writing the tasks out ---------------------------------------------------------------------------- */

static int compare_ids(const void *a, const void *b) {
    return (*(husk_tensor *const *)a)->id - (*(husk_tensor *const *)b)->id;
}

static husk_status keep_sorted(fuser *pass, husk_tensor **nodes, int count, hk_node_list *list) {
    qsort(nodes, (size_t)count, sizeof *nodes, compare_ids);
    *list = (hk_node_list){hk_pool_copy(&pass->schedule->pool, nodes, (size_t)count, sizeof *nodes), count};
    return list->nodes ? HUSK_OK : HUSK_ERR_MEMORY;
}

static husk_status list_maps(fuser *pass, const draft *from, bool finishes, hk_node_list *list) {
    begin_gathering(pass);
    for (int id = from->first_head; id != NONE; id = pass->nodes[id].next_head) {
        husk_tensor *head = pass->graph->nodes[id];
        if (hk_is(head, HK_KERNEL) || (hk_is(head, HK_MAP) && pass->nodes[id].finishes) != finishes) continue;
        gather(pass, head);
        if (hk_is(head, HK_MAP)) pass->members[pass->member_count++] = head;
    }
    return keep_sorted(pass, pass->members, pass->member_count, list);
}

static husk_status list_reductions_and_operands(fuser *pass, draft *from, int index) {
    begin_gathering(pass);
    for (int id = from->first_head; id != NONE; id = pass->nodes[id].next_head)
        gather(pass, pass->graph->nodes[id]);
    int count = 0;
    for (int i = 0; i < pass->operand_count; i++) {
        husk_tensor *operand = pass->operands[i], *base = hk_base_of(pass->schedule, operand);
        if (value_of(pass, base)->task == index) continue;
        value_of(pass, base)->stored = !base->variable;
        pass->operands[count++] = operand;
    }
    HK_TRY(keep_sorted(pass, pass->operands, count, &from->task.operands));
    count = 0;
    for (int id = from->first_head; id != NONE; id = pass->nodes[id].next_head) {
        if (hk_is(pass->graph->nodes[id], HK_REDUCE)) pass->members[count++] = pass->graph->nodes[id];
    }
    return keep_sorted(pass, pass->members, count, &from->task.reductions);
}

/* A kernel's own order, that of what is reduced, or that of the last map, which is always stored. */
static hk_order walking_order(const fuser *pass, const hk_task *task) {
    const husk_tensor *guide = task->kernel                 ? task->kernel
                               : task->reductions.count > 0 ? task->reductions.nodes[0]->inputs[0]
                                                            : task->maps.nodes[task->maps.count - 1];
    return hk_layout_order(&value_of(pass, guide)->layout, task->domain);
}

static int compare_positions(const void *left, const void *right) {
    const draft *a = left, *b = right;
    /* Cached tasks read only variables and each other, so they can all go first. */
    return a->task.cached != b->task.cached ? b->task.cached - a->task.cached : a->position - b->position;
}

static husk_status write_tasks(fuser *pass) {
    hk_schedule *schedule = pass->schedule;
    for (int index = 0; index < pass->draft_count; index++) {
        draft *next = &pass->drafts[index];
        HK_TRY(list_maps(pass, next, false, &next->task.maps));
        HK_TRY(list_maps(pass, next, true, &next->task.finish));
        HK_TRY(list_reductions_and_operands(pass, next, index));
        next->task.order = walking_order(pass, &next->task);
        hk_value *kernel = next->task.kernel ? value_of(pass, next->task.kernel) : NULL;
        if (kernel && !kernel->traits.epilogue) kernel->stored = true;
    }
    qsort(pass->drafts, (size_t)pass->draft_count, sizeof *pass->drafts, compare_positions);
    schedule->tasks = hk_pool_alloc(&schedule->pool, (size_t)pass->draft_count, sizeof *schedule->tasks);
    if (!schedule->tasks) return HUSK_ERR_MEMORY;
    for (int index = 0; index < pass->draft_count; index++) {
        const draft *next = &pass->drafts[index];
        schedule->tasks[schedule->task_count++] = next->task;
        for (int id = next->first_head; id != NONE; id = pass->nodes[id].next_head)
            schedule->values[id].task = index;
        if (next->task.sibling) value_of(pass, next->task.sibling)->task = index;
    }
    return HUSK_OK;
}

static husk_status fuse(fuser *pass) {
    sink_maps(pass);
    for (int id = 0; id < pass->graph->node_count; id++) {
        husk_tensor *node = pass->graph->nodes[id];
        if (!pass->nodes[id].sunk && !hk_is(node, HK_LEAF) && !hk_is(node, HK_VIEW))
            HK_TRY(place_head(pass, node));
    }
    return write_tasks(pass);
}

husk_status hk_fuse(hk_schedule *schedule, const hk_scheduler *scheduler) {
    size_t count = (size_t)schedule->program->graph->node_count;
    hk_pool pool = {0};
    fuser pass = {
        .schedule = schedule,
        .graph = schedule->program->graph,
        .max_operands = scheduler->max_operands,
        .nodes = hk_pool_alloc(&pool, count, sizeof *pass.nodes),
        .drafts = hk_pool_alloc(&pool, count, sizeof *pass.drafts),
        .members = hk_pool_alloc(&pool, count, sizeof *pass.members),
        .operands = hk_pool_alloc(&pool, count, sizeof *pass.operands),
        .latest = NONE,
        .latest_scalar = NONE,
    };
    husk_status status =
        pass.nodes && pass.drafts && pass.members && pass.operands ? fuse(&pass) : HUSK_ERR_MEMORY;
    hk_pool_free(&pool);
    return status;
}
