/* Compiled requests, cached in their graph and replayed. */
#ifndef HK_PLAN_H
#define HK_PLAN_H

#include "core/runtime/executor.h"

typedef struct hk_plan hk_plan;

/* The plan for `request` and the shapes that the inputs have now: from the cache, which allocates nothing,
 * or else compiled. Valid until the next hk_plan_get() on this graph. */
husk_status hk_plan_get(husk_graph *graph, const hk_request *request, hk_plan **plan);

/* Brings the values behind the cuts that `request` needs up to date; see core/ops/cut.h. hk_plan_get() does
 * so too. */
husk_status hk_plan_run_cuts(husk_graph *graph, const hk_request *request);

/* Only looks in the cache; NULL if the plan is not there. */
hk_plan *hk_plan_find(husk_graph *graph, const hk_request *request);

/* Has the device build the plan's kernels while it does other work, where it can. The inputs need their
 * shapes. This is only a head start: whatever fails here is reported by hk_plan_get(). */
void hk_plan_build_ahead(husk_graph *graph, const hk_request *request);

/* Starts a run and does not wait for it. `args` may be NULL. */
husk_status hk_plan_run(hk_plan *plan, const hk_run_args *args);
/* Runs, waits, and fills in hk_plan_launch_count() entries. */
husk_status hk_plan_profile(hk_plan *plan, const hk_run_args *args, hk_launch_profile *profile);

/* After a run: waits, reports a fault, and copies an output that has no destination. */
husk_status hk_plan_read(hk_plan *plan, int output, void *data, size_t bytes);

/* Where that output lies until the graph's next run. */
hk_buffer *hk_plan_output_memory(const hk_plan *plan, int output, size_t *offset);

/* The 2-norm of the value of an update of `request`, which must be the last that the graph has run. Waits. */
husk_status hk_last_update_norm(husk_graph *graph, const hk_request *request, int update, double *norm);

/* Reports and clears a fault of the graph's runs. Waits only if one of them could raise one. */
husk_status hk_report_fault(husk_graph *graph);

/* Finds and stores the fastest kernels for the plan's shapes, where the device has a choice. */
husk_status hk_plan_tune(hk_plan *plan, const hk_tuning_opts *opts);

husk_shape hk_plan_output_shape(const hk_plan *plan, int output);
int hk_plan_launch_count(const hk_plan *plan);
husk_precision hk_plan_precision(const hk_plan *plan);

/* Drops the cached plans that write to `variable`, and with them their hold on it. NULL drops all. */
void hk_plans_forget(husk_graph *graph, const hk_variable *variable);
/* Before `count` nodes from the id `first` on leave the graph: drops the plans that ask for one. */
void hk_plans_forget_nodes(husk_graph *graph, int first, int count);

#endif
