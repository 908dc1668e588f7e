/* Neural-network functions that take their weights as tensors. */
#ifndef HUSK_NN_H
#define HUSK_NN_H

#include "graph.h"

#endif
