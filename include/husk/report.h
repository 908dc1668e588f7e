/* Records of training runs: scalars for TensorBoard, and a report as one HTML page. */
#ifndef HUSK_REPORT_H
#define HUSK_REPORT_H

#include "train.h"

/* Keeps a run's curves, in bounded memory. One thread at a time may use a logger. */
typedef struct husk_logger husk_logger;

/* With a `folder`, which is made if it is missing, the logger also writes a new TensorBoard event file there.
 * With NULL it only serves husk_write_report(). Returns NULL on failure. */
HUSK_API husk_logger *husk_logger_open(const char *folder);

/* A callback for husk_fit(), with the logger as `user`; or call it from your own. It logs train/loss and
 * train/rate, and for each epoch epoch/train_loss, epoch/train_accuracy, epoch/validation_loss and
 * epoch/validation_accuracy. It always returns true, since a failed write should not end a run: that gives
 * a notice, and is the status of husk_logger_close(). */
HUSK_API bool husk_log_progress(const husk_progress *progress, void *log);

/* Waits, and logs the norm of each trained layer's gradient, before clipping, and a histogram of each
 * parameter. Call it right after a step that updates, before the graph runs anything else.
 * husk_log_progress() does so now and then. */
HUSK_API husk_status husk_log_layers(husk_logger *log, const husk_trainer *trainer);

/* Writes a scalar of your own to the event file, if there is one. */
HUSK_API husk_status husk_log_scalar(husk_logger *log, const char *tag, int64_t step, double value);

/* Frees the logger, and gives its first failure. NULL is ignored. */
HUSK_API husk_status husk_logger_close(husk_logger *log);

/* A report has a section for each of these that is given. */
typedef struct husk_report_opts {
    const char *title;
    const husk_logger *logger;         /* the curves */
    const husk_evaluation *evaluation; /* the scores and the confusion matrix */
    const husk_dataset *data; /* that was evaluated, with `per_sample`: the worst mistakes as pictures */
    const husk_graph *model;  /* the class names; default: those of `data` */
    int mistakes;             /* how many to show; default 24 */
} husk_report_opts;

/* Writes one HTML page, atomically. It has no scripts and loads nothing. */
HUSK_API husk_status husk_write_report_sized(const char *path, const husk_report_opts *opts, size_t size);
static inline husk_status husk_write_report(const char *path, const husk_report_opts *opts) {
    return husk_write_report_sized(path, opts, sizeof *opts);
}

#endif
