/* Checking gradients against finite differences. */
#ifndef HUSK_GRADCHECK_H
#define HUSK_GRADCHECK_H

#include "graph.h"

#endif
