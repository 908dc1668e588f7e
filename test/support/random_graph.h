/* Seeded tangles of maps, views, reductions, products and gradients, for testing planning. */
#ifndef TEST_RANDOM_GRAPH_H
#define TEST_RANDOM_GRAPH_H

#include "husk/graph.h"

#define RANDOM_GRAPH_RESULTS 4

/* The same seed records the same f32 ops in any graph. They are smooth and bounded, so results compare
 * tightly. */
void build_random_graph(husk_graph *graph, uint64_t seed, int op_count,
                        husk_tensor *results[RANDOM_GRAPH_RESULTS]);

#endif
