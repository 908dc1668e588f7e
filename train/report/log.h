/* What a log keeps of a run, and its event file. */
#ifndef HK_LOG_H
#define HK_LOG_H

#include "core/base/error.h"
#include "train/report/layer_log.h"

#include <stdio.h>

#define HK_CURVE_POINTS 512

/* A TensorBoard event file. A zeroed struct is closed. */
typedef struct hk_events {
    FILE *stream;
    char *path;
} hk_events;

/* Close the events on failure too. Each record is flushed, so a run can be watched and may be killed. */
husk_status hk_events_open(hk_events *events, const char *folder);
husk_status hk_events_scalar(hk_events *events, const char *tag, int64_t step, double value);
husk_status hk_events_histogram(hk_events *events, const char *tag, int64_t step,
                                const hk_histogram *histogram);
/* Tells TensorBoard to forget what earlier files say from `step` on. */
husk_status hk_events_restart(hk_events *events, int64_t step);
void hk_events_close(hk_events *events);

/* The sums over some consecutive progress events. */
typedef struct hk_curve_point {
    double step, loss, rate;
    int64_t events;
} hk_curve_point;

struct husk_logger {
    hk_events events;
    husk_status status; /* the first failure in husk_log_progress() */
    char message[HK_MESSAGE_BYTES];

    /* When the points run out, neighbours merge and each takes twice as many events. */
    hk_curve_point points[HK_CURVE_POINTS];
    int point_count;
    int64_t events_per_point, last_step;

    husk_epoch *epochs;
    int epoch_count, epoch_capacity;

    hk_layer_log layers;
};

#endif
