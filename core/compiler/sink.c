/* Fusion's first step: deciding which maps their users compute. core/compiler/fusion.h gives the overview. */
#include <stdlib.h>

#include "core/compiler/fusion.h"

#define SEVERAL (-2)

/* This bounds what is computed twice. */
#define MAX_REPEATED_OPERANDS 4

typedef struct usage {
    int root;        /* the root that all users of the node belong to; or HK_NONE, or SEVERAL */
    bool in_memory;  /* some user cannot take it from a register */
    int repeat_cost; /* the operands that computing it again would read; 0 if it must be computed only once */
} usage;

/* The operands that a user pays for: a node's own if it may be computed again, or else just the node. */
static int cost_of(const usage *usages, const husk_tensor *node) {
    return (int)hk_max(usages[node->id].repeat_cost, 1);
}

static int input_cost(const usage *usages, const husk_tensor *node) {
    int cost = 0;
    for (int i = 0; i < node->input_count; i++) cost += cost_of(usages, node->inputs[i]);
    return cost;
}

/* Computing a cheap map twice is free if it reads no more bytes than its stored result would have. */
static int repeat_cost(const hk_fuser *pass, const usage *usages, const husk_tensor *node) {
    if (!hk_is(node, HK_MAP) || !node->op->cheap) return 0;
    if (hk_fused_value(pass, node)->in_prologue) return input_cost(usages, node);
    int64_t bytes = 0;
    for (int i = 0; i < node->input_count; i++) {
        const husk_tensor *input = node->inputs[i];
        if (hk_nominal_count(input) == hk_nominal_count(node) &&
            (!hk_is(input, HK_SOURCE) || input->op->random))
            bytes += (int64_t)husk_dtype_size(input->dtype);
    }
    /* A unary map counts as one more operand, so that chains of them stay short. */
    int cost = input_cost(usages, node) + (node->input_count == 1);
    return bytes <= (int64_t)husk_dtype_size(node->dtype) && cost <= MAX_REPEATED_OPERANDS ? cost : 0;
}

/* Sinks a map that has users if it can, and charges its operands to its root. */
static bool try_to_sink(hk_fuser *pass, const usage *usages, const husk_tensor *node) {
    const usage *use = &usages[node->id];
    if (!hk_is(node, HK_MAP) || use->in_memory || hk_fused_value(pass, node)->stored) return false;
    if (use->root == SEVERAL) return use->repeat_cost > 0;
    hk_fusion_node *root = &pass->nodes[use->root];
    int operands = root->operands + input_cost(usages, node) - cost_of(usages, node);
    if (operands > pass->max_operands || root->size >= HK_MAX_FUSED_NODES) return false;
    root->operands = operands;
    root->size++;
    return true;
}

/* Whether `user` could compute `input` in its own loop, element for element. */
static bool takes_from_register(const hk_fuser *pass, const husk_tensor *user, const husk_tensor *input) {
    if (!pass->schedule->program->fuse || (!hk_is(user, HK_MAP) && !hk_is(user, HK_REDUCE))) return false;
    if (hk_fused_value(pass, user)->invariant != hk_fused_value(pass, input)->invariant) return false;
    return hk_shapes_always_equal(hk_domain_of(user), input) ||
           (hk_nominal_count(input) == 1 && input->op->cheap);
}

/* All users of `node` have been decided by now, since they come later in the graph. */
static void decide(hk_fuser *pass, usage *usages, const husk_tensor *node) {
    usage *use = &usages[node->id];
    bool in_prologue = hk_fused_value(pass, node)->in_prologue;
    /* A kernel may load a value many times, so only cheap maps may follow a prologue into it. */
    if (in_prologue) use->root = SEVERAL;
    bool sunk =
        hk_is(node, HK_SOURCE) || in_prologue || (use->root != HK_NONE && try_to_sink(pass, usages, node));
    pass->nodes[node->id] = (hk_fusion_node){.sunk = sunk,
                                             .operands = input_cost(usages, node) + 1,
                                             .size = 1,
                                             .next_root = HK_NONE,
                                             .last_reducer = HK_NONE};

    int root = sunk ? use->root : node->id;
    for (int i = 0; i < node->input_count; i++) {
        usage *input = &usages[node->inputs[i]->id];
        input->root = input->root == HK_NONE || input->root == root ? root : SEVERAL;
        input->in_memory |= !takes_from_register(pass, node, node->inputs[i]);
    }
}

husk_status hk_sink_maps(hk_fuser *pass) {
    const husk_graph *graph = pass->graph;
    usage *usages = hk_alloc((size_t)graph->node_count, sizeof *usages);
    if (!usages) return HUSK_ERR_MEMORY;
    for (int id = 0; id < graph->node_count; id++)
        usages[id] = (usage){.root = HK_NONE, .repeat_cost = repeat_cost(pass, usages, graph->nodes[id])};
    for (int id = graph->node_count - 1; id >= 0; id--) decide(pass, usages, graph->nodes[id]);
    free(usages);
    return HUSK_OK;
}

void hk_begin_collecting(hk_fuser *pass) {
    pass->visit++;
    pass->members.count = pass->operands.count = 0;
}

static void collect_inputs(hk_fuser *pass, const husk_tensor *node) {
    for (int i = 0; i < node->input_count; i++) {
        husk_tensor *input = node->inputs[i];
        hk_fusion_node *state = &pass->nodes[input->id];
        if (state->visit == pass->visit || hk_is(input, HK_SOURCE)) continue;
        state->visit = pass->visit;
        hk_node_list *list = state->sunk ? &pass->members : &pass->operands;
        list->nodes[list->count++] = input;
    }
}

void hk_collect(hk_fuser *pass, const husk_tensor *root) {
    int next = pass->members.count;
    collect_inputs(pass, root);
    while (next < pass->members.count) collect_inputs(pass, pass->members.nodes[next++]);
}
