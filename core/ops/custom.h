/* Ops that a program defined. custom.c registers and applies them, and each form has a file of its own. */
#ifndef HK_OPS_CUSTOM_H
#define HK_OPS_CUSTOM_H

#include "core/graph/graph.h"
#include "husk/kernel_op.h"

/* Put before the name that the program gave, so that no built-in op, now or later, can clash with it. */
#define HK_CUSTOM_PREFIX "custom:"

typedef enum hk_custom_form { HK_CUSTOM_ITEMS, HK_CUSTOM_MAP, HK_CUSTOM_KERNELS } hk_custom_form;

typedef struct hk_custom {
    hk_op op;
    hk_custom_form form;

    /* What all forms have. The text is a copy, which lies in the same block of memory. */
    const char *name, *opencl, *file;
    int line;
    size_t attr_bytes; /* the program's own */
    int result_count;  /* with the saved values */
    bool has_reference;
    void *user;

    /* As the program gave it, so its text may be gone. */
    union {
        husk_op_def items;
        husk_map_def map;
        husk_kernel_op_def kernels;
    };
} hk_custom;

/* Checks what all forms have, and registers a copy. */
husk_status hk_custom_register(const hk_custom *custom);

/* For the shape rules: checks the inputs' types, and without `has_rule` that they have one shape. */
husk_status hk_custom_check_inputs(husk_tensor *node, bool has_rule);
/* Checks a shape that a program's rule gave. */
husk_status hk_custom_check_shape(const husk_graph *graph, husk_shape *shape);
/* Checks what a program's rule gave for input `index`. */
husk_tensor *hk_custom_checked_gradient(const husk_tensor *node, husk_tensor *gradient, int index);

husk_op_call hk_custom_call(const husk_tensor *node);

/* The node that runs the program's code for `node`: itself, the kernel of a further result, or NULL. */
const husk_tensor *hk_custom_kernel_of(const husk_tensor *node);

/* --- Kernel ops ---------------------------------------------------------------------------------------- */

/* Their results from 1 on, by output_index - 1. */
extern const hk_op hk_op_custom_results[HUSK_OP_MAX_RESULTS - 1];

/* What planning notes behind the program's attributes, for an op that is random or depends on the mode. */
typedef struct hk_custom_notes {
    int64_t training;
    int64_t batched; /* result 0 starts with the batch */
} hk_custom_notes;

hk_custom_notes hk_custom_notes_of(const husk_tensor *node);

/* The random numbers that one row of the batch takes, or 0. A rank starts after those of the rows before it.
 */
int64_t hk_custom_draws_per_row(const husk_tensor *node);

struct husk_op_draws {
    hk_stream stream;
    uint64_t first;
};

/* The types of all results of a node whose form is HK_CUSTOM_KERNELS. */
husk_status hk_custom_types(const husk_tensor *node, husk_op_type types[HUSK_OP_MAX_RESULTS]);

#endif
