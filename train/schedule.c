#include "train/schedule.h"

#include <math.h>

#include "core/base/memory.h"
#include "train/optimizer.h"

#define ONE_CYCLE_START (1.0 / 25)

static husk_status check_fields(const husk_schedule *schedule) {
    if ((unsigned)schedule->kind > HUSK_SCHEDULE_LINEAR)
        return hk_fail(HUSK_ERR_ARGUMENT, "there is no schedule of kind %d", (int)schedule->kind);
    if (schedule->updates < 0 || schedule->period < 0)
        return hk_fail(HUSK_ERR_ARGUMENT, "a schedule's length and period cannot be negative");
    HK_TRY(hk_check_amount("the schedule's gamma", schedule->gamma));
    HK_TRY(hk_check_amount("the schedule's end", schedule->end));
    HK_TRY(hk_check_share("the schedule's warm-up", schedule->warmup));
    return hk_check_reserved("schedule", schedule->reserved, HK_COUNT(schedule->reserved));
}

husk_status hk_rate_schedule_complete(husk_schedule *schedule) {
    HK_TRY(check_fields(schedule));
    if (schedule->kind == HUSK_SCHEDULE_DEFAULT) schedule->kind = HUSK_SCHEDULE_CONSTANT;
    if (schedule->kind == HUSK_SCHEDULE_CONSTANT) return HUSK_OK;

    bool periodic = schedule->kind == HUSK_SCHEDULE_STEP || schedule->kind == HUSK_SCHEDULE_EXPONENTIAL;
    if (schedule->updates == 0 && !(periodic && schedule->period > 0))
        return hk_fail(HUSK_ERR_ARGUMENT, "the schedule needs its length in `updates`%s",
                       periodic ? ", or a `period`" : "");
    if (periodic && schedule->period == 0) schedule->period = (schedule->updates - 1) / 3 + 1;
    if (periodic && schedule->gamma == 0) schedule->gamma = 0.1;
    if (schedule->kind == HUSK_SCHEDULE_ONE_CYCLE) {
        if (schedule->warmup == 0) schedule->warmup = 0.3;
        if (schedule->end == 0) schedule->end = ONE_CYCLE_START / 1e4;
    }
    return HUSK_OK;
}

/* From `from` to `to` along half a cosine, as `part` goes from 0 to 1. */
static double anneal(double from, double to, double part) {
    return to + (from - to) * (1 + cos(M_PI * fmin(part, 1))) / 2;
}

static double rise_and_fall(const husk_schedule *schedule, double t) {
    double rise = floor(schedule->warmup * (double)schedule->updates);
    if (t < rise) return (t + 1) / rise;
    double part = fmin((t - rise) / fmax((double)schedule->updates - rise, 1), 1);
    return schedule->kind == HUSK_SCHEDULE_LINEAR ? 1 + (schedule->end - 1) * part
                                                  : anneal(1, schedule->end, part);
}

/* The peak and the end lie where PyTorch's OneCycleLR has them. A run too short to rise starts at the peak.
 */
static double one_cycle(const husk_schedule *schedule, double t) {
    double peak = fmax(schedule->warmup * (double)schedule->updates - 1, 0);
    double last = (double)schedule->updates - 1;
    if (t < peak) return anneal(ONE_CYCLE_START, 1, t / peak);
    return t == peak ? 1 : anneal(1, schedule->end, last > peak ? (t - peak) / (last - peak) : 1);
}

double hk_rate_factor(const husk_schedule *schedule, int64_t update) {
    double t = (double)update;
    switch (schedule->kind) {
    case HUSK_SCHEDULE_STEP: return pow(schedule->gamma, floor(t / (double)schedule->period));
    case HUSK_SCHEDULE_EXPONENTIAL: return pow(schedule->gamma, t / (double)schedule->period);
    case HUSK_SCHEDULE_COSINE:
    case HUSK_SCHEDULE_LINEAR: return rise_and_fall(schedule, t);
    case HUSK_SCHEDULE_ONE_CYCLE: return one_cycle(schedule, t);
    default: return 1;
    }
}

double husk_schedule_factor(husk_schedule schedule, int64_t update) {
    if (hk_rate_schedule_complete(&schedule) != HUSK_OK) return NAN;
    return hk_rate_factor(&schedule, hk_max(update, 0));
}
