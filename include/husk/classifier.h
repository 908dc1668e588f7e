/* Classifying pixels in memory. */
#ifndef HUSK_CLASSIFIER_H
#define HUSK_CLASSIFIER_H

#include "graph.h"

#endif
