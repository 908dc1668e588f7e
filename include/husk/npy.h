/* Printing tensors, and .npy files. */
#ifndef HUSK_NPY_H
#define HUSK_NPY_H

#include "graph.h"

#endif
