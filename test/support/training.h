/* A tiny classification problem and models for it, for the tests of training. */
#ifndef TEST_TRAINING_H
#define TEST_TRAINING_H

#include "husk/husk.h"
#include "test/support/support.h"

/* For tests of the host's logic: a device_test() on the reference device, which has no programs to build. */
int new_reference_graph(void **state);
#define reference_test(test) cmocka_unit_test_setup_teardown(test, new_reference_graph, free_test_graph)

#define TOY_CLASSES 3
#define TOY_SIDE 4
#define TOY_PIXELS (TOY_SIDE * TOY_SIDE)

/* Sample `index`: a byte picture [1, TOY_SIDE, TOY_SIDE] of noise, whose row `label` is brighter. */
int32_t toy_sample(int64_t index, uint8_t pixels[TOY_PIXELS]);
/* Samples `first` to `first + count - 1`, in memory. */
husk_dataset *toy_dataset(int64_t first, int64_t count);

typedef enum toy_kind {
    TOY_SMOOTH, /* dense "hidden", tanh, dense "fc" */
    TOY_RICH    /* with a batch norm "norm" and dropout between them */
} toy_kind;

/* A new graph from the input "image" to the output "logits". */
husk_graph *toy_model(husk_device *device, toy_kind kind, uint64_t seed);
/* Adds the input "label" and returns the cross-entropy. */
husk_tensor *toy_loss(husk_graph *model);
/* Writes samples to "image", scaled to 0..1, and to "label". */
void write_toy_batch(husk_graph *model, int64_t first, int64_t count);

/* All parameters and variables agree. A tolerance of 0 asks for the same values exactly. */
void assert_same_weights(husk_graph *got, husk_graph *want, double tolerance);
/* Whether the tensor of that name has other values in the two graphs. */
bool weights_differ(husk_graph *a, husk_graph *b, const char *name);

/* A path in a folder of this process's own. The group teardown removes the file and the folder. */
const char *scratch_checkpoint(void);
int remove_scratch_folder(void **state);

/* Collects notices from now on. The text stays valid, and the next call empties it. */
const char *collect_notices(void);

#endif
