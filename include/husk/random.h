/* Random tensors. */
#ifndef HUSK_RANDOM_H
#define HUSK_RANDOM_H

#include "graph.h"

#endif
