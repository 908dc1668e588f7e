#ifndef HK_OPS_COPY_H
#define HK_OPS_COPY_H

#include "core/graph/graph.h"

/* A new graph with the outputs, what they need, and the names of all that. It shares the variables, and
 * borrows the model info, so it must be freed first. */
husk_graph *hk_graph_of_outputs(const husk_graph *graph);

#endif
