/* What to compute (a request), and the same lowered to primitive ops on concrete shapes (a program). */
#ifndef HK_PROGRAM_H
#define HK_PROGRAM_H

#include "core/graph/graph.h"

typedef struct hk_output {
    husk_tensor *tensor;
    /* Where the value goes, resized to fit; the request must not read it. NULL: readable until the next run.
     */
    hk_variable *destination;
} hk_output;

typedef enum hk_update_rule {
    HK_UPDATE_ASSIGN,
    HK_UPDATE_ADD,
    HK_UPDATE_OPTIMIZE,
    /* The target is a loss scale, and the value its limits. With one in a request, a gradient that is not
     * finite is no fault: the optimizers skip the run, and the scale halves. After enough good runs it
     * doubles. The request's gradient scale must be computed from it. */
    HK_UPDATE_LOSS_SCALE
} hk_update_rule;

/* A change to an f32 variable. All of a run's updates happen after all else, and none after a fault. */
typedef struct hk_update {
    hk_update_rule rule;
    hk_variable *target; /* at most once in a request */
    husk_tensor *value;  /* of the target's shape; for HK_UPDATE_OPTIMIZE, the gradient */

    /* For HK_UPDATE_OPTIMIZE. */
    hk_variable *state[2]; /* from hk_variable_new_like(target), or NULL; see hk_optimizer_kind */
    float rate_scale, weight_decay;
    int optimizer; /* among those of the run */
    /* For Muon: outputs without a destination, counted from 1. The direction has the target's elements in the
     * order in which they are stored. The factor is a scalar; without one it is 1. */
    int direction, factor;

    hk_variable *average; /* in a program: that of the target, from the request's list, or NULL */
} hk_update;

/* Whenever a run changes `of`, `average` moves towards the new value. */
typedef struct hk_average {
    hk_variable *of, *average;
} hk_average;

typedef struct hk_request {
    husk_mode mode;
    const hk_output *outputs;
    int output_count;
    const hk_update *updates;
    int update_count;
    husk_tensor *gradient_scale; /* an optional f32 scalar that multiplies every optimizer's gradient */
    const hk_average *averages;  /* not copied, so they must outlive the request's plans */
    int average_count;

    /* Whether layers in training mode add their own updates, such as running statistics. */
    bool updates_state;
    /* Whether HUSK_PRECISION_AUTO may mean TF32. */
    bool is_step;
    /* The largest batch to come, or 0 if that is not known. Kernels are chosen for the next power of two, or
     * for a prepared file's batch, and serve every smaller one. */
    int64_t nominal_batch;
} hk_request;

typedef struct hk_program {
    husk_graph *graph; /* private; holds only what the outputs and updates need */
    hk_output *outputs;
    int output_count;
    hk_update *updates; /* the request's, then the layers' */
    int update_count;
    husk_tensor *gradient_scale;
    husk_precision precision; /* never automatic */
    bool fuse;
    bool has_composites; /* those that are offered to the device have not been decomposed yet */

    /* What the lowering took from the user's graph; the program is valid while these hold. */
    struct hk_assumption *assumptions;
    int assumption_count;
} hk_program;

/* What the graph's precision option comes to on its device. */
husk_precision hk_resolve_precision(const husk_graph *graph, bool is_step);

/* Instantiates, differentiates, decomposes, folds constants and prunes. */
husk_status hk_program_lower(husk_graph *graph, const hk_request *request, hk_program *program);
/* The same, but composites with hk_op.offered stay whole until hk_program_decompose(). */
husk_status hk_program_lower_for_device(husk_graph *graph, const hk_request *request, hk_program *program);
husk_status hk_program_decompose(hk_program *program);
bool hk_program_still_holds(hk_program *program, husk_graph *graph);
void hk_program_free(hk_program *program);

/* The tensors that a program is for: its outputs, the values of its updates and the gradient scale. */
int hk_program_root_count(const hk_program *program);
husk_tensor **hk_program_root(hk_program *program, int index);

/* Adds to uses[id] how often each node is a root or an input; its extra outputs do not count. */
void hk_program_count_uses(hk_program *program, int *uses);

/* Drops what the program does not need, and renumbers. */
husk_status hk_program_prune(hk_program *program);

/* Rebuilds the program in order, and prunes it. `rule` gets each node, remade over its rewritten inputs, with
 * the node that it was made from, and returns it or a replacement of the same type and shape. What a
 * rule emits is not offered to it again. */
typedef struct hk_rewriter hk_rewriter;
typedef husk_tensor *(*hk_rewrite_rule)(hk_rewriter *rewriter, husk_tensor *node,
                                        const husk_tensor *original);
husk_status hk_program_rewrite(hk_program *program, hk_rewrite_rule rule, void *context);
void *hk_rewriter_context(const hk_rewriter *rewriter);
/* How often an original node is an input, an output or an update's value. Its extra outputs' uses do not
 * count. */
int hk_rewriter_uses(const hk_rewriter *rewriter, const husk_tensor *original);

/* What an earlier original node has become. */
husk_tensor *hk_rewriter_remade(const hk_rewriter *rewriter, const husk_tensor *original);

/* Whether a node is likely to keep its value from run to run: weights, in a program that updates nothing. */
bool hk_rewriter_is_fixed(const hk_rewriter *rewriter, const husk_tensor *node);

/* The first node of `op` that has an original node as its first input, or NULL. */
const husk_tensor *hk_rewriter_user(const hk_rewriter *rewriter, const husk_tensor *original,
                                    const hk_op *op);

#endif
