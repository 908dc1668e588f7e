/* Matrix products and BLAS. */
#ifndef HUSK_BLAS_H
#define HUSK_BLAS_H

#include "graph.h"

#endif
