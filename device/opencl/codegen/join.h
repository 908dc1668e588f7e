/* Joining short launches on PoCL, whose threads go to sleep between two launches. Waking them can take as
 * long as a layer does, whereas between the steps of one launch they spin. */
#ifndef HK_CL_JOIN_H
#define HK_CL_JOIN_H

#include "device/opencl/runtime/executable.h"

/* Gives each run of launches that ask for it, and of the maps and reductions among them, one program and
 * one launch. Inference that is bound by its launches joins all kinds. Each keeps its command, so that a
 * profile can still run it alone. */
husk_status hk_cl_join_launches(hk_cl_executable *self);

#endif
