/* Ops that a program defines. */
#ifndef HUSK_CUSTOM_H
#define HUSK_CUSTOM_H

#include "graph.h"

#endif
