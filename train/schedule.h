/* Learning-rate schedules. */
#ifndef HK_TRAIN_SCHEDULE_H
#define HK_TRAIN_SCHEDULE_H

#include "husk/train.h"

/* Checks a schedule and fills in its defaults. */
husk_status hk_rate_schedule_complete(husk_schedule *schedule);

/* The factor of a completed schedule. */
double hk_rate_factor(const husk_schedule *schedule, int64_t update);

#endif
