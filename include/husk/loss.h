/* Losses. */
#ifndef HUSK_LOSS_H
#define HUSK_LOSS_H

#include "graph.h"

#endif
