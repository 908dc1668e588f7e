/* The one table of op cases. A row records a small graph; the same row is compared with the reference device,
 * has its gradients checked against finite differences, and is timed.
 *
 * To add rows, put an array of them in a file of this folder and list it in table.c. */
#ifndef CASES_H
#define CASES_H

#include <stdio.h>

#include "husk/graph.h"

typedef enum case_scale {
    CASE_TINY,   /* a few elements: for gradient checks and for Oclgrind */
    CASE_USUAL,  /* odd sizes, past each tile and work-group */
    CASE_RANDOM, /* sizes from 1 to twice the usual, drawn from the seed */
    CASE_LARGE   /* beyond the caches: for the benchmark */
} case_scale;

#define CASE_MAX_TENSORS 64

typedef struct case_graph {
    husk_graph *graph;
    case_scale scale;
    const void *detail; /* the row's */
    double bytes;       /* read and written; a row may set it if that is not all inputs and outputs */

    uint64_t random_state;
    int input_count, output_count;
    husk_tensor *inputs[CASE_MAX_TENSORS], *outputs[CASE_MAX_TENSORS];
} case_graph;

typedef enum case_flag {
    CASE_NO_GRADIENT = 1, /* only the values are compared */
    CASE_TRAINS = 2,      /* it runs in training mode */
    CASE_TIMED = 4,       /* the benchmark runs it */
    CASE_WIDE_ONLY = 8,   /* left to the wide sweep, since it builds programs much like another row's */
    CASE_ESSENTIAL = 16,  /* nearly every network needs it, so a device's check starts with it */
    CASE_TF32 = 32,       /* it runs in that precision, where the device has tensor cores */
    CASE_BF16 = 64,
    CASE_FP16 = 128
} case_flag;

typedef struct op_case {
    const char *name;
    void (*build)(case_graph *c);
    const void *detail;
    unsigned flags;
    double tolerance; /* for largest_difference(); 0 means 1e-5, or for f16 and bf16 two roundings */
} op_case;

/* A tolerance that allows no difference. */
#define CASE_EXACT 1e-300

/* --- For rows. A row must make the same calls on every device. ----------------------------------------- */

int64_t case_size(case_graph *c, int64_t tiny, int64_t usual, int64_t large);

/* An input that is written with seeded values from [low, high), and an f32 one from [-1, 1). The gradients of
 * all float inputs, and of all parameters that layers make, are checked. */
husk_tensor *case_values(case_graph *c, husk_dtype dtype, husk_shape shape, double low, double high);
husk_tensor *case_input(case_graph *c, husk_shape shape);

void case_output(case_graph *c, husk_tensor *tensor);

/* --- For runners. On failure, husk_last_error() names the row, the seed and the worst element. --------- */

int case_count(void);
const op_case *case_at(int index);

/* Records a row in a new graph, which the caller frees even after a failure. */
husk_status case_build(case_graph *c, const op_case *row, husk_device *device, case_scale scale,
                       uint64_t seed);

/* Compares the outputs, and the gradients of a randomly weighted sum of them. */
husk_status case_compare(const op_case *row, husk_device *device, husk_device *reference, case_scale scale,
                         uint64_t seed);

/* Checks the gradient rules against finite differences, in double on the reference device. */
husk_status case_check_gradients(const op_case *row, husk_device *reference, uint64_t seed);

#endif
