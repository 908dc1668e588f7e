/* Debug mode: looking at each run, and adding to the report of its fault. */
#ifndef HK_DEBUG_H
#define HK_DEBUG_H

#include "core/runtime/plan.h"

/* Whether $HUSK_DEBUG asks for it. */
bool hk_debug_is_in_environment(void);

/* After a run that left the fault `kind`. If it made NaN, or an infinite loss or gradient, says in `finding`
 * where that began. A run without updates has no fault to wait for, so it fails at once. */
husk_status hk_debug_run(hk_plan *plan, const hk_request *request, const hk_run_args *args,
                         hk_fault_kind kind, hk_text *finding);

/* hk_fault_report(), with the finding or with how to get one. Empties `finding`. */
husk_status hk_debug_report(const hk_fault *fault, hk_text *finding);

#endif
