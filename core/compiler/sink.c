/* Fusion's first step: deciding which maps their users compute. core/compiler/fusion.h gives the overview. */
#include <stdlib.h>

#include "core/compiler/fusion.h"

#define SEVERAL (-2)

/* These bound the nodes behind a value that is computed twice. The first admits a batch norm, and the second
 * an activation such as hard swish after it. */
#define SHORT_CHAIN 8
#define LONG_CHAIN 24

typedef struct usage {
    int root;        /* the root that all users of the node belong to; or HK_NONE, or SEVERAL */
    bool in_memory;  /* some user cannot take it from a register */
    int repeat_cost; /* the operands that computing it again would read; 0 if it must be computed only once */
    const husk_tensor *origin;            /* the one large tensor that it would be computed from; or itself */
    const husk_tensor *chain[LONG_CHAIN]; /* those operands and the maps between */
    int chain_length;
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

static bool is_large_for(const husk_tensor *node, const husk_tensor *input) {
    return hk_nominal_count(input) == hk_nominal_count(node) &&
           (!hk_is(input, HK_SOURCE) || input->op->random);
}

/* False if the chain would be too long. */
static bool add_to_chain(usage *use, const husk_tensor *member, bool is_operand, int longest) {
    for (int i = 0; i < use->chain_length; i++) {
        if (use->chain[i] == member) return true;
    }
    if (use->chain_length == longest) return false;
    use->chain[use->chain_length++] = member;
    use->repeat_cost += is_operand;
    return true;
}

static bool join_chains(const hk_fuser *pass, const usage *usages, const husk_tensor *node, usage *use) {
    int longest = pass->repeats_activations ? LONG_CHAIN : SHORT_CHAIN;
    bool fits = add_to_chain(use, node, false, longest);
    for (int i = 0; i < node->input_count; i++) {
        const husk_tensor *input = node->inputs[i];
        const usage *own = &usages[input->id];
        /* A value for each channel, say, is read from memory whatever computed it. */
        if (own->chain_length == 0 || !(is_large_for(node, input) || hk_nominal_count(input) == 1)) {
            fits &= add_to_chain(use, input, true, longest);
            continue;
        }
        for (int j = 0; j < own->chain_length; j++) {
            const husk_tensor *member = own->chain[j];
            bool is_map = usages[member->id].chain_length > 0 && is_large_for(input, member);
            fits &= add_to_chain(use, member, !is_map, longest);
        }
    }
    return fits;
}

/* Computing a cheap map twice is free if it reads no more bytes than its stored result would have. */
static void price_repeating(const hk_fuser *pass, usage *usages, const husk_tensor *node) {
    usage use = usages[node->id] = (usage){.root = HK_NONE, .origin = node};
    if (!hk_is(node, HK_MAP) || !(node->op->cheap || (node->op->activation && pass->repeats_activations)))
        return;
    if (hk_fused_value(pass, node)->in_prologue) {
        usages[node->id].repeat_cost = input_cost(usages, node);
        return;
    }
    size_t bytes = 0, saved = husk_dtype_size(node->dtype);
    for (int i = 0; i < node->input_count; i++) {
        const husk_tensor *input = node->inputs[i], *origin = usages[input->id].origin;
        if (!is_large_for(node, input) || origin == use.origin) continue;
        bytes += husk_dtype_size(input->dtype);
        use.origin = origin;
        /* A mask within an activation: whoever needs it computes the rest of the chain too. */
        if (node->dtype == HUSK_BOOL && origin != input && pass->repeats_activations) saved = sizeof(float);
    }
    if (bytes <= saved && join_chains(pass, usages, node, &use)) usages[node->id] = use;
}

/* Sinks a map that has users if it can, and charges its operands to its root. */
static bool try_to_sink(hk_fuser *pass, const usage *usages, const husk_tensor *node) {
    const usage *use = &usages[node->id];
    if (!hk_is(node, HK_MAP) || use->in_memory || hk_fused_value(pass, node)->stored) return false;
    if (node->op->shrinks) return false;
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
                                             .last_reducer = HK_NONE,
                                             .last_group = HK_NONE};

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
    for (int id = 0; id < graph->node_count; id++) price_repeating(pass, usages, graph->nodes[id]);
    for (int id = graph->node_count - 1; id >= 0; id--) decide(pass, usages, graph->nodes[id]);
    free(usages);
    return HUSK_OK;
}

void hk_begin_collecting(hk_fuser *pass) {
    pass->visit++;
    pass->members.count = pass->operands.count = pass->source_count = 0;
}

static void collect_inputs(hk_fuser *pass, const husk_tensor *node) {
    for (int i = 0; i < node->input_count; i++) {
        husk_tensor *input = node->inputs[i];
        hk_fusion_node *state = &pass->nodes[input->id];
        if (state->visit == pass->visit) continue;
        state->visit = pass->visit;
        pass->source_count += hk_is(input, HK_SOURCE);
        if (hk_is(input, HK_SOURCE)) continue;
        hk_node_list *list = state->sunk ? &pass->members : &pass->operands;
        list->nodes[list->count++] = input;
    }
}

void hk_collect(hk_fuser *pass, const husk_tensor *root) {
    int next = pass->members.count;
    collect_inputs(pass, root);
    while (next < pass->members.count) collect_inputs(pass, pass->members.nodes[next++]);
}
