/* Choosing variables by name; husk/train.h defines the patterns. */
#ifndef HK_TRAIN_PATTERN_H
#define HK_TRAIN_PATTERN_H

#include "core/graph/graph.h"

bool hk_pattern_matches(const char *pattern, const char *name);

/* Fails if one of the globs matches no parameter or variable of the graph. `what` names the option. */
husk_status hk_pattern_check(const char *pattern, const husk_graph *graph, const char *what);

#endif
