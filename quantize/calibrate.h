/* Running a model on samples, to give its activations their codings and to find the layers that must stay in
 * floats. */
#ifndef HK_QUANTIZE_CALIBRATE_H
#define HK_QUANTIZE_CALIBRATE_H

#include "husk/data.h"
#include "quantize/int8_plan.h"

/* Completes the plan from about `samples` samples. A layer stays in floats if it alone gives the outputs an
 * error above `tolerance`. `error` gets theirs with all other layers in int8. */
husk_status hk_int8_calibrate(hk_int8_plan *plan, husk_dataset *data, int64_t samples, double tolerance,
                              double *error);

#endif
