#include "core/graph/history.h"

#include <inttypes.h>

static bool stands_at(const husk_graph *graph, const hk_mark *mark) {
    return mark->pool.blocks == graph->pool.blocks && mark->pool.used == graph->pool.used &&
           mark->node_count == graph->node_count && mark->layer == graph->layer;
}

int64_t husk_graph_mark(husk_graph *graph) {
    if (!graph) {
        hk_null_handle("graph");
        return 0;
    }
    /* A loop that marks and rewinds in each turn gets the same mark. */
    if (graph->mark_count > 0 && stands_at(graph, &graph->marks[graph->mark_count - 1]))
        return graph->marks[graph->mark_count - 1].number;
    if (!hk_reserve(&graph->marks, &graph->mark_capacity, graph->mark_count + 1, sizeof *graph->marks))
        return 0;
    static atomic_int_fast64_t made;
    hk_mark *mark = &graph->marks[graph->mark_count++];
    *mark = (hk_mark){.number = atomic_fetch_add(&made, 1) + 1,
                      .node_count = graph->node_count,
                      .symbol_count = graph->symbol_count,
                      .pool = graph->pool,
                      .layer = graph->layer};
    for (int role = 0; role < HK_ROLE_COUNT; role++) mark->role_counts[role] = graph->roles[role].count;
    return mark->number;
}

const hk_mark *hk_find_mark(const husk_graph *graph, int64_t number) {
    int index = graph->mark_count - 1;
    while (index >= 0 && graph->marks[index].number > number) index--;
    if (index < 0 || graph->marks[index].number != number) {
        hk_set_error(HUSK_ERR_ARGUMENT,
                     "%" PRId64 " is not a mark of this graph, or the graph has gone back to before it",
                     number);
        return NULL;
    }
    for (int id = graph->marks[index].node_count; id < graph->node_count; id++) {
        if (!graph->nodes[id]->has_owner) continue;
        hk_set_error(HUSK_ERR_ARGUMENT, "a trainer or an average was made after the mark: free it first");
        return NULL;
    }
    return &graph->marks[index];
}

void hk_go_back_to_mark(husk_graph *graph, const hk_mark *mark) {
    hk_drop_names(graph, mark->role_counts);
    while (graph->node_count > mark->node_count)
        hk_variable_release(graph->nodes[--graph->node_count]->variable);
    graph->symbol_count = mark->symbol_count;
    graph->layer = mark->layer;
    hk_pool_rewind(&graph->pool, mark->pool);
    graph->mark_count = (int)(mark - graph->marks) + 1;
}

static void swap_pools(hk_own_nodes *own, husk_graph *graph) {
    hk_pool other = graph->pool;
    graph->pool = own->pool;
    own->pool = other;
}

void hk_own_nodes_begin(hk_own_nodes *own, husk_graph *graph) {
    swap_pools(own, graph);
    own->count = -graph->node_count;
}

void hk_own_nodes_end(hk_own_nodes *own, husk_graph *graph) {
    swap_pools(own, graph);
    own->count += graph->node_count;
    if (own->count > 0) own->first = graph->nodes[graph->node_count - own->count];
    for (int id = graph->node_count - own->count; id < graph->node_count; id++)
        graph->nodes[id]->has_owner = true;
}

static void take_out(husk_graph *graph, int first, int count) {
    for (int id = first; id < first + count; id++) hk_variable_release(graph->nodes[id]->variable);
    graph->node_count -= count;
    for (int id = first; id < graph->node_count; id++) {
        graph->nodes[id] = graph->nodes[id + count];
        graph->nodes[id]->id = id;
    }
    for (int i = graph->mark_count - 1; i >= 0 && graph->marks[i].node_count > first; i--)
        graph->marks[i].node_count -= count;
}

void hk_own_nodes_free(hk_own_nodes *own) {
    if (own->first) take_out(own->first->graph, own->first->id, own->count);
    hk_pool_free(&own->pool);
    *own = (hk_own_nodes){0};
}
