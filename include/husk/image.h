/* Pictures. */
#ifndef HUSK_IMAGE_H
#define HUSK_IMAGE_H

#include "graph.h"

#endif
