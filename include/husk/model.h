/* Saving and loading models. */
#ifndef HUSK_MODEL_H
#define HUSK_MODEL_H

#include "graph.h"

#endif
