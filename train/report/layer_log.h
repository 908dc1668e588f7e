/* What a log keeps of each layer: the norm of its gradient over the run, and its weights' latest histogram.
 */
#ifndef HK_LAYER_LOG_H
#define HK_LAYER_LOG_H

#include "husk/report.h"

#define HK_HISTOGRAM_BINS 30
#define HK_LAYER_POINTS 128

/* Of the finite values, in bins of one width from `least` to `most`. */
typedef struct hk_histogram {
    double least, most, count, sum, squares;
    double bins[HK_HISTOGRAM_BINS];
} hk_histogram;

typedef struct hk_logged_layer {
    char *name;
    int64_t parameters;
    hk_histogram weights; /* of its largest parameter */
    float norms[HK_LAYER_POINTS];
} hk_logged_layer;

/* A zeroed struct is empty. When the points run out, every other one is dropped. */
typedef struct hk_layer_log {
    hk_logged_layer *layers;
    int count, capacity;
    int64_t steps[HK_LAYER_POINTS];
    int point_count;
    double due_seconds; /* on hk_seconds(): looking again before then would slow the run down */
} hk_layer_log;

/* husk_log_layers() for a run of husk_fit, if it is time to look. */
husk_status hk_log_layers_when_due(husk_logger *log, const husk_progress *progress);

void hk_layer_log_free(hk_layer_log *log);

#endif
