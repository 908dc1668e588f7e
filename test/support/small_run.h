/* A whole training run in miniature that checks only at its end, for making any one step of it fail. */
#ifndef TEST_SMALL_RUN_H
#define TEST_SMALL_RUN_H

#include "husk/device.h"

#define SMALL_RUN_RESULTS 6

/* Builds a small CNN, trains it for two steps, reads its scores and frees everything. */
husk_status small_run(husk_device *device, float scores[SMALL_RUN_RESULTS]);

#endif
