/* Husk trains and runs small neural networks on any OpenCL device. This header includes the whole API. */
#ifndef HUSK_H
#define HUSK_H

#include "base.h"
#include "blas.h"
#include "boxes.h"
#include "classifier.h"
#include "custom.h"
#include "data.h"
#include "device.h"
#include "experts.h"
#include "gguf.h"
#include "gradcheck.h"
#include "graph.h"
#include "image.h"
#include "kernels.h"
#include "layers.h"
#include "loss.h"
#include "math.h"
#include "model.h"
#include "networks.h"
#include "nn.h"
#include "npy.h"
#include "quantize.h"
#include "random.h"
#include "reduce.h"
#include "report.h"
#include "shape.h"
#include "tensor.h"
#include "train.h"
#include "volume.h"

#endif
