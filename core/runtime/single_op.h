/* Computing one primitive by itself with the device's own kernels, for checks that go op by op. */
#ifndef HK_SINGLE_OP_H
#define HK_SINGLE_OP_H

#include "core/graph/graph.h"

/* An hk_evaluator. It plans anew for each call, in fp32, so it is slow. */
husk_status hk_evaluate_on_device(const hk_evaluation *evaluation);

#endif
