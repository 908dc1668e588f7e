#include "train/report/log.h"

#include "core/base/memory.h"

#include <math.h>
#include <stdlib.h>

husk_logger *husk_logger_open(const char *folder) {
    husk_logger *log = hk_alloc(1, sizeof *log);
    if (!log) return NULL;
    log->events_per_point = 1;
    if (!folder || hk_events_open(&log->events, folder) == HUSK_OK) return log;
    husk_logger_close(log);
    return NULL;
}

husk_status husk_logger_close(husk_logger *log) {
    if (!log) return HUSK_OK;
    husk_status status = log->status;
    if (status != HUSK_OK) hk_set_error(status, "%s", log->message);
    hk_events_close(&log->events);
    hk_layer_log_free(&log->layers);
    free(log->epochs);
    free(log);
    return status;
}

husk_status husk_log_scalar(husk_logger *log, const char *tag, int64_t step, double value) {
    return log ? hk_events_scalar(&log->events, tag, step, value) : hk_null_handle("logger");
}

static hk_curve_point merged(hk_curve_point a, hk_curve_point b) {
    return (hk_curve_point){a.step + b.step, a.loss + b.loss, a.rate + b.rate, a.events + b.events};
}

static void add_point(husk_logger *log, hk_curve_point point) {
    if (log->point_count > 0 && log->points[log->point_count - 1].events < log->events_per_point) {
        log->points[log->point_count - 1] = merged(log->points[log->point_count - 1], point);
        return;
    }
    if (log->point_count == HK_CURVE_POINTS) {
        log->point_count /= 2;
        log->events_per_point *= 2;
        for (int i = 0; i < log->point_count; i++)
            log->points[i] = merged(log->points[2 * i], log->points[2 * i + 1]);
    }
    log->points[log->point_count++] = point;
}

static husk_status keep_history(husk_logger *log, const husk_progress *progress) {
    if (!hk_reserve(&log->epochs, &log->epoch_capacity, progress->history_count, sizeof *log->epochs))
        return HUSK_ERR_MEMORY;
    for (; log->epoch_count < progress->history_count; log->epoch_count++)
        log->epochs[log->epoch_count] = progress->history[log->epoch_count];
    return HUSK_OK;
}

/* NaN stands for what was not measured. */
static husk_status log_measured(husk_logger *log, const char *tag, int64_t step, double value) {
    return isnan(value) ? HUSK_OK : hk_events_scalar(&log->events, tag, step, value);
}

static husk_status log_epoch(husk_logger *log, const husk_epoch *epoch) {
    HK_TRY(log_measured(log, "epoch/train_loss", epoch->step, epoch->train.loss));
    HK_TRY(log_measured(log, "epoch/train_accuracy", epoch->step, epoch->train.accuracy));
    if (epoch->validation.samples == 0) return HUSK_OK;
    HK_TRY(log_measured(log, "epoch/validation_loss", epoch->step, epoch->validation.loss));
    return log_measured(log, "epoch/validation_accuracy", epoch->step, epoch->validation.accuracy);
}

static husk_status log_event(husk_logger *log, const husk_progress *progress) {
    bool begins = progress->event == HUSK_FIT_BEGIN;
    if (begins) {
        log->point_count = log->epoch_count = 0;
        log->events_per_point = 1;
        log->last_step = progress->step;
        hk_layer_log_free(&log->layers);
    }
    HK_TRY(keep_history(log, progress));
    if (begins) return hk_events_restart(&log->events, progress->step + 1);

    if (progress->step > log->last_step && isfinite(progress->recent_loss)) {
        log->last_step = progress->step;
        add_point(log, (hk_curve_point){(double)progress->step, progress->recent_loss, progress->rate, 1});
        HK_TRY(log_measured(log, "train/loss", progress->step, progress->recent_loss));
        HK_TRY(log_measured(log, "train/rate", progress->step, progress->rate));
    }
    HK_TRY(hk_log_layers_when_due(log, progress));
    bool ends_epoch = progress->event == HUSK_FIT_EPOCH && progress->history_count > 0;
    return ends_epoch ? log_epoch(log, &progress->history[progress->history_count - 1]) : HUSK_OK;
}

bool husk_log_progress(const husk_progress *progress, void *log) {
    husk_logger *self = log;
    husk_status status = self && progress ? log_event(self, progress) : HUSK_OK;
    if (status == HUSK_OK || self->status != HUSK_OK) return true;
    self->status = status;
    snprintf(self->message, sizeof self->message, "%s", husk_last_error());
    hk_notice("the log is incomplete: %s", self->message);
    return true;
}
