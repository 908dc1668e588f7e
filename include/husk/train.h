/* Optimizers, trainers and husk_fit. */
#ifndef HUSK_TRAIN_H
#define HUSK_TRAIN_H

#include "graph.h"

#endif
