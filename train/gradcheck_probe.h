/* A private copy of the graph under a gradient check, whose leaves can be moved one element at a time. */
#ifndef HK_GRADCHECK_PROBE_H
#define HK_GRADCHECK_PROBE_H

#include "core/compiler/interpreter.h"
#include "core/compiler/program.h"

typedef struct hk_probe {
    husk_graph *graph;
    husk_tensor *y; /* f32, pinned to the mode */
    int64_t count;  /* of y */
    float *weights; /* of the elements of y in the sum that is differentiated */
    husk_tensor *weighted;
    float *floats; /* room for y */

    /* On the reference device, y runs unrounded through an interpreter of its own. */
    bool in_double;
    hk_program program;
    hk_interpreter *interpreter;
} hk_probe;

/* A probe must be freed even if this fails. */
husk_status hk_probe_open(hk_probe *probe, husk_tensor *y, husk_mode mode, uint64_t seed);
void hk_probe_free(hk_probe *probe);

/* The copy of an input or a variable of the checked graph; NULL if y does not depend on it. */
husk_tensor *hk_probe_leaf(const hk_probe *probe, const husk_tensor *original);

/* The gradients of the weighted sum for those leaves, side by side, from one backward pass. */
husk_status hk_probe_gradients(hk_probe *probe, husk_tensor *const *leaves, int count, double *gradients);

husk_status hk_probe_value(hk_probe *probe, double *y);

/* The same with element `index` of a leaf at `value`, which must be a float unless the probe is in double.
 * `values` is the leaf's row-major content, to which it goes back. */
husk_status hk_probe_at(hk_probe *probe, husk_tensor *leaf, float *values, int64_t index, double value,
                        double *y);

#endif
