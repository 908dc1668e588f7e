/* What `husk tune` asks of a device, and what it hears back. */
#ifndef HK_TUNING_H
#define HK_TUNING_H

#include "core/graph/device.h"

/* What came of one product. Times are in microseconds. */
typedef struct hk_tuning_result {
    const char *kernel, *layer; /* `layer` may be NULL */
    int64_t rows, columns, depth;
    int tried, failed;
    double default_time, best_time, baseline_time; /* 0 for a baseline that was not timed */
} hk_tuning_result;

typedef struct hk_tuning_opts {
    int candidates; /* tilings to try for each product */
    bool baseline;  /* whether to try CLBlast too */
    void (*report)(const hk_tuning_result *result, void *context);
    void *context;
} hk_tuning_opts;

#endif
