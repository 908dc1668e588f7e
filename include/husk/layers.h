/* Layers, which create their own parameters. */
#ifndef HUSK_LAYERS_H
#define HUSK_LAYERS_H

#include "graph.h"

#endif
