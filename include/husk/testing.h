/* Testing a layer in one line, in CMocka or in any other harness. docs/custom-ops.md has an example.
 * This header is not part of husk.h. */
#ifndef HUSK_TESTING_H
#define HUSK_TESTING_H

#include "graph.h"

/* Records the layer on `x`, an f32 input of a new graph, which has been written. Further inputs that it makes
 * and does not write get random values too: floats like those of `x`, and integers of 0 and 1. */
typedef husk_tensor *(*husk_layer_fn)(husk_tensor *x, void *user);

typedef struct husk_layer_test {
    /* The range of each dimension of `x`; give both or neither. By default [1, 1] to [9, 131]. A first
     * dimension that varies is HUSK_ANY. */
    husk_shape smallest, largest;
    int shapes;      /* how many to try: the largest, the smallest, and then odd ones between them; 6 */
    uint64_t seed;   /* of the shapes and the values */
    float low, high; /* the range of the values of `x`; -1 to 1 */

    husk_mode mode;
    bool forward_only; /* for a layer without a gradient */
    /* An element may differ by this share of itself or of the tensor's typical element, and by a tenth of it
     * in absolute terms; 1e-4. */
    double tolerance;

    /* What the reference device runs in place of the layer, with parameters of the same names: say, the same
     * function from built-in ops. The layer's own ops then need no `reference`. */
    husk_layer_fn like;

    const char *device; /* as for husk_device_open() */
    void *user;
} husk_layer_test;

/* For each shape, with parameters moved away from their first values, it checks that
 *   - the result and the gradients for all f32 inputs and parameters are those of the reference device;
 *   - no kernel writes past a tensor, or uses memory that lies past one or that nothing wrote;
 *   - the reference's gradients agree with finite differences, in double;
 *   - after a save and a load, the layer gives the same bits.
 * If a check fails, it shrinks the shape for as long as one does, and returns HUSK_ERR_FAULT. Then
 * husk_last_error() names that shape and the element. Any other status means that the layer did not run. */
HUSK_API husk_status husk_test_layer_sized(husk_layer_fn layer, const husk_layer_test *test, size_t size);
static inline husk_status husk_test_layer(husk_layer_fn layer, const husk_layer_test *test) {
    return husk_test_layer_sized(layer, test, sizeof *test);
}

/* How HUSK_ASSERT_LAYER fails: as a CMocka test if <cmocka.h> comes before this header, or else by printing
 * and aborting. For another harness, define it first. */
#if !defined(HUSK_TEST_FAIL) && defined(fail_msg)
#define HUSK_TEST_FAIL(message) fail_msg("%s", message)
#elif !defined(HUSK_TEST_FAIL)
#include <stdio.h>
#include <stdlib.h>
#define HUSK_TEST_FAIL(message) (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, message), abort())
#endif

/* HUSK_ASSERT_LAYER(my_layer, NULL), with the arguments of husk_test_layer(). */
#define HUSK_ASSERT_LAYER(...)                                                                               \
    do {                                                                                                     \
        if (husk_test_layer(__VA_ARGS__) != HUSK_OK) HUSK_TEST_FAIL(husk_last_error());                      \
    } while (0)

#endif
