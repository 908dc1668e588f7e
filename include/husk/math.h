/* Elementwise maths. */
#ifndef HUSK_MATH_H
#define HUSK_MATH_H

#include "graph.h"

#endif
