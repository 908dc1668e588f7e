/* Runs a lowered graph on the host, one node at a time, through the device's evaluator. It is the reference
 * device's engine, and computes shape-deciding tensors and the double side of gradient checks. */
#ifndef HK_INTERPRETER_H
#define HK_INTERPRETER_H

#include "core/graph/graph.h"

typedef struct hk_interpreter hk_interpreter;

/* Computes `targets` and what they need. With `wide`, floating-point results are not rounded. */
hk_interpreter *hk_interpreter_new(husk_graph *graph, husk_tensor *const *targets, int target_count,
                                   bool wide);
/* The same without memory for the values. It needs `*bytes`, which others may use between its runs. */
hk_interpreter *hk_interpreter_plan(husk_graph *graph, husk_tensor *const *targets, int target_count,
                                    size_t *bytes);
void hk_interpreter_bind(hk_interpreter *interpreter, void *memory);
void hk_interpreter_free(hk_interpreter *interpreter);

/* Reads every leaf from its variable, on whichever device that lies. */
husk_status hk_interpreter_load(hk_interpreter *interpreter);
/* Leaves stay as they are, so a caller may change their scalars between runs. */
husk_status hk_interpreter_run(hk_interpreter *interpreter, const hk_run_args *args, hk_fault *fault);

/* The row-major scalars of a leaf or a target; NULL for a node that is not needed. */
hk_scalar *hk_interpreter_scalars(hk_interpreter *interpreter, const husk_tensor *node);

/* All of the above, once: computes a node of a lowered graph into `scalars`, and reports a fault. */
husk_status hk_interpret(husk_tensor *target, hk_scalar *scalars);

/* HUSK_OK, or the fault in words. */
husk_status hk_fault_report(const hk_fault *fault);

#endif
