/* Measuring a run and reporting it. The clock decides only when the host waits, never a result. */
#include <math.h>
#include <stdio.h>

#include "core/base/clock.h"
#include "core/runtime/kernel_stats.h"
#include "train/fit.h"

/* The host runs about this far ahead of the device, which is also how long a stop request takes. */
#define LOOK_SECONDS 0.1
#define EVENT_SECONDS 0.15
/* Speed is averaged over about this long. */
#define MEMORY_SECONDS 5.0

void hk_meter_resume(hk_run *run) {
    hk_meter *meter = &run->meter;
    meter->stride = hk_max(meter->stride, 1);
    meter->look_time = hk_seconds();
    meter->look_build_seconds = hk_build_seconds(run->model->device);
    meter->look_step = husk_trainer_steps(run->trainer);
    meter->look_position = run->place.position;
}

husk_status hk_meter_look(hk_run *run, husk_metrics *metrics) {
    hk_meter *meter = &run->meter;
    HK_TRY(husk_trainer_metrics(run->trainer, metrics));
    double building = hk_build_seconds(run->model->device) - meter->look_build_seconds;
    double seconds = fmax(hk_seconds() - meter->look_time - building, 1e-9);
    int64_t steps = husk_trainer_steps(run->trainer) - meter->look_step;
    run->place.epoch_seconds += seconds;
    if (steps > 0) {
        double fading = exp(-seconds / MEMORY_SECONDS);
        if (meter->warm) {
            meter->samples = meter->samples * fading + (double)(run->place.position - meter->look_position);
            meter->seconds = meter->seconds * fading + seconds;
        }
        meter->warm = true;
        meter->stride = (int64_t)fmin(LOOK_SECONDS * (double)steps / seconds, 8.0 * (double)meter->stride);
    }
    hk_meter_resume(run);
    return HUSK_OK;
}

bool hk_meter_is_fixed_step(const hk_run *run) {
    return run->opts.progress_steps > 0 && husk_trainer_steps(run->trainer) % run->opts.progress_steps == 0;
}

husk_status hk_meter_step(hk_run *run) {
    const hk_meter *meter = &run->meter;
    bool fixed = hk_meter_is_fixed_step(run);
    if (!fixed && husk_trainer_steps(run->trainer) - meter->look_step < meter->stride) return HUSK_OK;
    husk_metrics metrics;
    HK_TRY(hk_meter_look(run, &metrics));
    bool timely = run->opts.progress_steps == 0 && meter->look_time - meter->event_time >= EVENT_SECONDS;
    if (fixed || (timely && metrics.samples > 0)) hk_run_report(run, HUSK_FIT_PROGRESS, metrics);
    return HUSK_OK;
}

static double recent_loss(husk_metrics before, husk_metrics now) {
    if (before.samples == 0 || now.samples <= before.samples) return now.loss;
    return (now.loss * (double)now.samples - before.loss * (double)before.samples) /
           (double)(now.samples - before.samples);
}

void hk_run_report(hk_run *run, husk_fit_event event, husk_metrics metrics) {
    if (!run->opts.callback || run->ranks.rank != 0) return;
    hk_meter *meter = &run->meter;
    const hk_run_place *place = &run->place;
    int64_t count = run->training.sample_count, epochs = run->opts.epochs;
    bool between_epochs = place->position == 0 && event != HUSK_FIT_BEGIN;
    double speed = meter->seconds > 0 ? meter->samples / meter->seconds : 0;
    double samples_left = fmax((double)((epochs - place->history_count) * count - place->position), 0);
    husk_progress progress = {
        .event = event,
        .epoch = (int)hk_max(hk_min(place->history_count + !between_epochs, epochs),
                             hk_max(place->history_count, 1)),
        .epochs = (int)epochs,
        .step = husk_trainer_steps(run->trainer),
        .steps = epochs * hk_ceil_div(count, run->opts.batch),
        .epoch_samples = count,
        .train = metrics,
        .recent_loss = recent_loss(meter->event_metrics, metrics),
        .rate = hk_trainer_rate_at(run->trainer, hk_max(run->trainer->counters.updates - 1, 0)),
        .seconds = hk_seconds() - meter->start,
        .samples_per_second = speed,
        .seconds_left = speed > 0 && event != HUSK_FIT_END ? samples_left / speed : 0,
        .precision = hk_resolve_precision(run->model, true),
        .history = place->history,
        .history_count = place->history_count,
        .best_epoch = (int)place->best_epoch,
        .trainer = run->trainer};
    meter->event_time = hk_seconds();
    meter->event_metrics = place->position > 0 ? metrics : (husk_metrics){0};
    run->model->random_counter = run->training.graph->random_counter;
    if (!run->opts.callback(&progress, run->opts.user)) run->callback_is_done = true;
}

static void print_metrics(FILE *out, const char *label, husk_metrics metrics) {
    if (metrics.samples == 0) return;
    fprintf(out, "%sloss %.4f", label, metrics.loss);
    if (!isnan(metrics.accuracy)) fprintf(out, ", accuracy %.2f%%", 100 * metrics.accuracy);
}

bool husk_print_epochs(const husk_progress *progress, void *user) {
    if (!progress || progress->event != HUSK_FIT_EPOCH) return true;
    FILE *out = user ? user : stderr;
    const husk_epoch *epoch = &progress->history[progress->history_count - 1];
    fprintf(out, "epoch %d/%d", progress->epoch, progress->epochs);
    print_metrics(out, ": ", epoch->train);
    print_metrics(out, "; validation ", epoch->validation);
    fprintf(out, " (%.1f s)\n", epoch->seconds);
    fflush(out);
    return true;
}
