/* Husk trains and runs small neural networks on any OpenCL device. This header includes the whole API. */
#ifndef HUSK_H
#define HUSK_H

#include "base.h"

#include "device.h"

#include "graph.h"

#include "tensor.h"

#endif
