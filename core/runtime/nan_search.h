/* Debug mode's search for the op in which a NaN or an infinity began. */
#ifndef HK_NAN_SEARCH_H
#define HK_NAN_SEARCH_H

#include "core/base/text.h"
#include "core/compiler/program.h"

/* Computes the request again, op by op, and appends what it finds. That gives the values of a run which has
 * just failed, since such a run changes no weight and random tensors draw the same again. */
husk_status hk_search_for_nan(husk_graph *graph, const hk_request *request, const hk_run_args *args,
                              hk_text *finding);

#endif
