/* A trainer's step as a plan, for benchmarks, profiles and tuning. */
#ifndef HK_TRAIN_PROFILE_H
#define HK_TRAIN_PROFILE_H

#include "core/runtime/plan.h"
#include "husk/train.h"

/* The plan of the next step, valid as hk_plan_get() says. With accumulation or several ranks it leaves the
 * update out. */
husk_status hk_trainer_plan(husk_trainer *trainer, hk_plan **plan);

/* Takes a step and waits for it, filling in an entry for each launch of that plan. */
husk_status hk_trainer_profile(husk_trainer *trainer, hk_launch_profile *profile);

typedef struct hk_profile_order {
    int64_t step; /* from 1 */
    void (*show)(const hk_launch_profile *launches, int count);
} hk_profile_order;

/* Has one later step profiled, whoever takes it. That changes no result. */
void hk_trainer_order_profile(husk_trainer *trainer, hk_profile_order order);

#endif
