/* Rearranging tensors. */
#ifndef HUSK_SHAPE_H
#define HUSK_SHAPE_H

#include "graph.h"

#endif
