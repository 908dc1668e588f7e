/* Taking nodes out of a graph again: all after a mark, or those of an object that is freed. */
#ifndef HK_HISTORY_H
#define HK_HISTORY_H

#include "core/graph/graph.h"

typedef struct hk_mark {
    int64_t number;
    int node_count, symbol_count, role_counts[HK_ROLE_COUNT];
    hk_pool pool;
    const char *layer;
} hk_mark;

/* The mark of that number, if the graph can go back to it; otherwise NULL, with a cause. */
const hk_mark *hk_find_mark(const husk_graph *graph, int64_t number);
/* No plan may need the nodes after the mark. */
void hk_go_back_to_mark(husk_graph *graph, const hk_mark *mark);

/* Nodes that an object such as a trainer records for itself, in memory of its own. They get no names, and no
 * other node is computed from them. A zeroed struct holds none. */
typedef struct hk_own_nodes {
    hk_pool pool;
    husk_tensor *first;
    int count;
} hk_own_nodes;

/* What is recorded between these two belongs to `own`, which must be empty. */
void hk_own_nodes_begin(hk_own_nodes *own, husk_graph *graph);
void hk_own_nodes_end(hk_own_nodes *own, husk_graph *graph);
/* No plan may need them. */
void hk_own_nodes_free(hk_own_nodes *own);

#endif
