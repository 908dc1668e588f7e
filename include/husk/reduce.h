/* Reductions, softmax and scans. */
#ifndef HUSK_REDUCE_H
#define HUSK_REDUCE_H

#include "graph.h"

#endif
