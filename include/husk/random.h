/* Random tensors, from Threefry-4x32 with 20 rounds.
 *
 * A value depends only on the graph's seed, on which random tensor of the graph this is, on the element's
 * index and on a counter that husk_graph_advance_random() and each training step advance. So reading twice
 * gives the same values, and so does every device: bit for bit, but for Gaussians, which agree to rounding.
 * Shapes may hold symbols. */
#ifndef HUSK_RANDOM_H
#define HUSK_RANDOM_H

#include "graph.h"

/* f32 in [low, high), from 24 random bits each. Equal bounds give that value. */
HUSK_API husk_tensor *husk_uniform(husk_graph *graph, husk_shape shape, float low, float high);

/* Gaussian f32. */
HUSK_API husk_tensor *husk_normal(husk_graph *graph, husk_shape shape, float mean, float std);

/* Bool that is true with `probability`. */
HUSK_API husk_tensor *husk_bernoulli(husk_graph *graph, husk_shape shape, float probability);

/* i64 in [low, high), each value equally likely. */
HUSK_API husk_tensor *husk_random_int(husk_graph *graph, husk_shape shape, int64_t low, int64_t high);

/* i32 of 32 random bits. */
HUSK_API husk_tensor *husk_random_bits(husk_graph *graph, husk_shape shape);

/* The i64 numbers 0 to count - 1 in a random order. */
HUSK_API husk_tensor *husk_permutation(husk_graph *graph, int64_t count);

#endif
