/* Built-in networks. */
#ifndef HUSK_NETWORKS_H
#define HUSK_NETWORKS_H

#include "graph.h"

#endif
