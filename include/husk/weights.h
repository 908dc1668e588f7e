/* Changing variables on the device: assigning, and copying or averaging the weights of one network into
 * another. docs/sharing-weights.md has the patterns. None of these waits for the device. */
#ifndef HUSK_WEIGHTS_H
#define HUSK_WEIGHTS_H

#include "graph.h"

/* Computes `value`, in evaluation mode, and makes it the value of a parameter or variable of the same graph,
 * type and shape. It may be computed from that variable. As with a read, the plan is cached: record `value`
 * once. */
HUSK_API husk_status husk_assign(husk_tensor *variable, husk_tensor *value);
/* Computes all the values before it changes any variable. */
HUSK_API husk_status husk_assign_many(int count, husk_tensor *const *variables, husk_tensor *const *values);

/* Weights are the parameters and variables, running statistics among them. Those of two networks are paired
 * by name, after these prefixes: with "target" and "online", "target.fc.weight" goes with "online.fc.weight".
 */
typedef struct husk_pairing {
    const char *to_prefix, *from_prefix;
} husk_pairing;

/* Gives each weight of `to` the value of its partner in `from`, which may be the same graph. If one has no
 * partner of its type and shape, nothing changes. Between two devices the values go through the host, which
 * waits. */
HUSK_API husk_status husk_copy_weights_sized(husk_graph *to, husk_graph *from, const husk_pairing *pairing,
                                             size_t size);
static inline husk_status husk_copy_weights(husk_graph *to, husk_graph *from, const husk_pairing *pairing) {
    return husk_copy_weights_sized(to, from, pairing, sizeof *pairing);
}

/* Keeps the weights of `to` a moving average of their partners on the same device. It holds on to `to`, and
 * to the weights of `from`. Making it changes no value. Returns NULL on failure. */
typedef struct husk_average husk_average;

HUSK_API husk_average *husk_average_new_sized(husk_graph *to, husk_graph *from, const husk_pairing *pairing,
                                              size_t size);
static inline husk_average *husk_average_new(husk_graph *to, husk_graph *from, const husk_pairing *pairing) {
    return husk_average_new_sized(to, from, pairing, sizeof *pairing);
}

/* to += share * (from - to), for a share from 0 to 1, in one launch. Weights that are not f32 are copied. */
HUSK_API husk_status husk_average_update(husk_average *average, double share);

/* NULL is ignored. */
HUSK_API void husk_average_free(husk_average *average);

#endif
