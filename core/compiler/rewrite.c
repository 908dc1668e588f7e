/* Rebuilding and pruning programs. */
#include <stdlib.h>

#include "core/compiler/lowering.h"
#include "core/ops/leaf.h"

struct hk_rewriter {
    const hk_program *program;
    void *context;
    int *uses;
    husk_tensor **remade; /* by the original's id */
    /* Chains of the nodes that share their first input, by id: its first user, and each user's next one. */
    const husk_tensor **first_user, **next_user;
};

void *hk_rewriter_context(const hk_rewriter *rewriter) {
    return rewriter->context;
}

int hk_rewriter_uses(const hk_rewriter *rewriter, const husk_tensor *original) {
    return rewriter->uses[original->id];
}

husk_tensor *hk_rewriter_remade(const hk_rewriter *rewriter, const husk_tensor *original) {
    return rewriter->remade[original->id];
}

bool hk_rewriter_is_fixed(const hk_rewriter *rewriter, const husk_tensor *node) {
    while (node->op->op_class == HK_VIEW) node = node->inputs[0];
    return node->op->op_class == HK_LEAF && node->op != &hk_op_input && rewriter->program->update_count == 0;
}

const husk_tensor *hk_rewriter_user(const hk_rewriter *rewriter, const husk_tensor *original,
                                    const hk_op *op) {
    const husk_tensor *user = rewriter->first_user[original->id];
    while (user && user->op != op) user = rewriter->next_user[user->id];
    return user;
}

static void chain_users(const husk_graph *graph, hk_rewriter *rewriter) {
    for (int id = graph->node_count - 1; id >= 0; id--) {
        const husk_tensor *node = graph->nodes[id];
        if (node->input_count == 0) continue;
        rewriter->next_user[id] = rewriter->first_user[node->inputs[0]->id];
        rewriter->first_user[node->inputs[0]->id] = node;
    }
}

static bool *needed_nodes(hk_program *program) {
    bool *needed = hk_alloc((size_t)program->graph->node_count, sizeof *needed);
    if (!needed) return NULL;
    for (int i = 0; i < hk_program_root_count(program); i++)
        needed[(*hk_program_root(program, i))->id] = true;
    hk_mark_ancestors(program->graph, needed);
    return needed;
}

husk_status hk_program_prune(hk_program *program) {
    husk_graph *graph = program->graph;
    bool *needed = needed_nodes(program);
    if (!needed) return HUSK_ERR_MEMORY;
    int kept = 0;
    for (int id = 0; id < graph->node_count; id++) {
        husk_tensor *node = graph->nodes[id];
        if (needed[id]) {
            node->id = kept;
            graph->nodes[kept++] = node;
        } else {
            hk_variable_release(node->variable);
        }
    }
    graph->node_count = kept;
    free(needed);
    return HUSK_OK;
}

void hk_program_count_uses(hk_program *program, int *uses) {
    for (int i = 0; i < hk_program_root_count(program); i++) uses[(*hk_program_root(program, i))->id]++;
    for (int id = 0; id < program->graph->node_count; id++) {
        const husk_tensor *node = program->graph->nodes[id];
        if (node->op->op_class == HK_EXTRA_OUTPUT) continue;
        for (int i = 0; i < node->input_count; i++) uses[node->inputs[i]->id]++;
    }
}

static husk_tensor *remake(husk_graph *graph, const husk_tensor *original, husk_tensor *const *remade) {
    husk_tensor **inputs = hk_pool_alloc(&graph->pool, (size_t)original->input_count, sizeof *inputs);
    if (!inputs) return hk_graph_failed(graph);
    for (int i = 0; i < original->input_count; i++) inputs[i] = remade[original->inputs[i]->id];
    hk_node_spec spec = hk_spec_of(original);
    spec.graph = graph;
    spec.inputs = inputs;
    husk_tensor draft;
    husk_tensor *node = hk_node_prepare(&spec, &draft);
    /* Maps and views only simplify. Other ops may have looked at the mode, or changed state, the first time.
     */
    hk_op_class op_class = original->op->op_class;
    return node ? hk_lowering_add(node, op_class == HK_MAP || op_class == HK_VIEW) : NULL;
}

static husk_status remake_all(const husk_graph *from, const bool *needed, husk_graph *graph,
                              hk_rewriter *rewriter, hk_rewrite_rule rule) {
    for (int id = 0; id < from->node_count; id++) {
        const husk_tensor *original = from->nodes[id];
        if (!needed[id]) continue;
        graph->layer = original->layer;
        graph->gradient_of = original->gradient_of;
        husk_tensor *node = remake(graph, original, rewriter->remade);
        if (node && rule && node->op == original->op) node = rule(rewriter, node, original);
        if (node) HK_TRY(hk_adopt_open_dims(node, original));
        if (!node) return graph->status != HUSK_OK ? husk_graph_status(graph) : hk_failure();
        rewriter->remade[id] = node;
    }
    return HUSK_OK;
}

/* Points the program at a rebuilt graph. The old one is left to the caller; on failure nothing changes. */
static husk_status rebuild(hk_program *program, hk_rewrite_rule rule, void *context) {
    size_t count = (size_t)program->graph->node_count;
    hk_lowering lowering = {.decomposes = true, .keeps_offered = program->has_composites};
    hk_pool pool = {0};
    hk_rewriter rewriter = {
        .program = program,
        .context = context,
        .uses = hk_pool_alloc(&pool, count, sizeof(int)),
        .remade = hk_pool_alloc(&pool, count, sizeof(husk_tensor *)),
        .first_user = hk_pool_alloc(&pool, count, sizeof(husk_tensor *)),
        .next_user = hk_pool_alloc(&pool, count, sizeof(husk_tensor *)),
    };
    bool *needed = needed_nodes(program);
    husk_graph *graph = hk_lowering_begin(program->graph, &lowering);
    husk_status status = HUSK_ERR_MEMORY;
    if (graph && needed && rewriter.uses && rewriter.remade && rewriter.first_user && rewriter.next_user) {
        chain_users(program->graph, &rewriter);
        hk_program_count_uses(program, rewriter.uses);
        status = remake_all(program->graph, needed, graph, &rewriter, rule);
    }
    if (graph) hk_lowering_end(graph);
    if (status == HUSK_OK) {
        for (int i = 0; i < hk_program_root_count(program); i++) {
            husk_tensor **root = hk_program_root(program, i);
            *root = rewriter.remade[(*root)->id];
        }
        program->graph = graph;
    } else {
        husk_graph_free(graph);
    }
    free(needed);
    hk_pool_free(&pool);
    return status;
}

husk_status hk_program_rewrite(hk_program *program, hk_rewrite_rule rule, void *context) {
    husk_graph *old = program->graph;
    HK_TRY(rebuild(program, rule, context));
    husk_graph_free(old);
    return hk_program_prune(program);
}

husk_status hk_program_decompose(hk_program *program) {
    bool any = false;
    for (int id = 0; id < program->graph->node_count; id++) any |= program->graph->nodes[id]->op->offered;
    program->has_composites = false;
    return any ? hk_program_rewrite(program, NULL, NULL) : HUSK_OK;
}

husk_status hk_program_extract(husk_tensor *tensor, hk_program *program) {
    *program = (hk_program){.outputs = hk_alloc(1, sizeof(hk_output)), .output_count = 1};
    if (!program->outputs) return HUSK_ERR_MEMORY;
    program->outputs[0].tensor = tensor;
    program->graph = hk_graph_retain(tensor->graph);
    return hk_program_rewrite(program, NULL, NULL);
}
