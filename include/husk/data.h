/* Datasets. */
#ifndef HUSK_DATA_H
#define HUSK_DATA_H

#include "graph.h"

#endif
