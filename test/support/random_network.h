/* Seeded stacks of layers in training mode. They reach the rewrites and fusions around convolutions. */
#ifndef TEST_RANDOM_NETWORK_H
#define TEST_RANDOM_NETWORK_H

#include "husk/graph.h"

#define RANDOM_NETWORK_RESULTS 3

/* The same seed records the same network in any graph. The results are its output, the gradient of its input,
 * and the gradients of all parameters in one vector.
 *
 * Returns the least distance of any value from a kink of a ReLU or of max pooling. Where that is as small as
 * a rounding error, devices may rightly disagree about a gradient. */
husk_tensor *build_random_network(husk_graph *graph, uint64_t seed,
                                  husk_tensor *results[RANDOM_NETWORK_RESULTS]);

#endif
