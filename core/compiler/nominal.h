/* Choosing the size of each symbol that kernels are chosen for. core/graph/open_dims.h says what that means.
 */
#ifndef HK_NOMINAL_H
#define HK_NOMINAL_H

#include "core/compiler/program.h"

/* The mark for the dimensions that are symbol `index` of the user's graph, whose size in this run is `size`.
 * The symbol joins the open symbols of the private graph `planned`. */
hk_size hk_open_symbol(husk_graph *planned, husk_graph *source, const hk_request *request, int index,
                       int64_t size);

#endif
