#include "train/report/layer_log.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/clock.h"
#include "train/report/log.h"
#include "train/trainer.h"

/* Looking reads all weights and gradients, so a run does it for at most one part in this many of its time. */
#define TIME_SHARE 50

void hk_layer_log_free(hk_layer_log *log) {
    for (int i = 0; i < log->count; i++) free(log->layers[i].name);
    free(log->layers);
    *log = (hk_layer_log){0};
}

static hk_histogram histogram_of(const float *values, int64_t count) {
    hk_histogram result = {.least = INFINITY, .most = -INFINITY};
    for (int64_t i = 0; i < count; i++) {
        double value = values[i];
        if (!isfinite(value)) continue;
        if (value < result.least) result.least = value;
        if (value > result.most) result.most = value;
        result.count++;
        result.sum += value;
        result.squares += value * value;
    }
    if (result.count == 0) return (hk_histogram){0};
    double scale = result.most > result.least ? HK_HISTOGRAM_BINS / (result.most - result.least) : 0;
    for (int64_t i = 0; i < count; i++)
        if (isfinite(values[i]))
            result.bins[hk_min((int64_t)((values[i] - result.least) * scale), HK_HISTOGRAM_BINS - 1)]++;
    return result;
}

static husk_status read_histogram(hk_variable *parameter, hk_histogram *histogram) {
    float *values = hk_resize(NULL, hk_variable_bytes(parameter), 1);
    husk_status status = values ? hk_variable_read(parameter, values) : hk_failure();
    if (status == HUSK_OK) *histogram = histogram_of(values, husk_shape_count(parameter->shape));
    free(values);
    return status;
}

/* A layer's parameters have one name up to the last dot. Mostly it is the layer after the `previous` one. */
static hk_logged_layer *layer_of(hk_layer_log *log, const char *parameter, int previous) {
    const char *dot = strrchr(parameter, '.');
    size_t length = dot && dot > parameter ? (size_t)(dot - parameter) : strlen(parameter);
    for (int i = 0; i < log->count; i++) {
        hk_logged_layer *layer = &log->layers[(previous + i) % log->count];
        if (strncmp(layer->name, parameter, length) == 0 && layer->name[length] == '\0') return layer;
    }
    char *name = hk_reserve(&log->layers, &log->capacity, log->count + 1, sizeof *log->layers)
                     ? hk_strdup(parameter)
                     : NULL;
    if (!name) return NULL;
    name[length] = '\0';
    hk_logged_layer *layer = &log->layers[log->count++];
    *layer = (hk_logged_layer){.name = name};
    for (int point = 0; point < log->point_count; point++) layer->norms[point] = NAN;
    return layer;
}

/* Returns the new point, at which no layer has a norm yet. */
static int add_point(hk_layer_log *log, int64_t step) {
    if (log->point_count == HK_LAYER_POINTS) {
        log->point_count /= 2;
        for (int point = 0; point < log->point_count; point++) {
            log->steps[point] = log->steps[2 * point];
            for (int i = 0; i < log->count; i++)
                log->layers[i].norms[point] = log->layers[i].norms[2 * point];
        }
    }
    log->steps[log->point_count] = step;
    for (int i = 0; i < log->count; i++) log->layers[i].norms[log->point_count] = NAN;
    return log->point_count++;
}

static const char *tag_of(hk_text *tag, const char *group, const char *name) {
    tag->length = 0;
    hk_text_printf(tag, "%s/%s", group, name);
    return hk_text_chars(tag);
}

static husk_status log_layers(husk_logger *log, const husk_trainer *trainer, double *norms, hk_text *tag) {
    for (int i = 0; i < trainer->selection.trained_count; i++)
        HK_TRY(hk_trainer_gradient_norm(trainer, i, &norms[i]));
    int64_t step = husk_trainer_steps(trainer);
    int point = add_point(&log->layers, step), previous = 0;
    for (int i = 0; i < trainer->selection.trained_count; i++) {
        const hk_trained *trained = &trainer->selection.trained[i];
        hk_histogram histogram;
        HK_TRY(read_histogram(trained->parameter->variable, &histogram));
        HK_TRY(hk_events_histogram(&log->events, tag_of(tag, "weights", trained->name), step, &histogram));
        hk_logged_layer *layer = layer_of(&log->layers, trained->name, previous);
        if (!layer) return hk_failure();
        previous = (int)(layer - log->layers.layers);
        bool is_first = isnan(layer->norms[point]);
        if (is_first || histogram.count > layer->weights.count) layer->weights = histogram;
        layer->parameters = (is_first ? 0 : layer->parameters) + hk_count(trained->parameter);
        layer->norms[point] = (float)hypot(is_first ? 0 : layer->norms[point], norms[i]);
    }
    for (int i = 0; i < log->layers.count; i++) {
        const hk_logged_layer *layer = &log->layers.layers[i];
        if (!isnan(layer->norms[point]))
            HK_TRY(hk_events_scalar(&log->events, tag_of(tag, "gradient_norm", layer->name), step,
                                    layer->norms[point]));
    }
    return tag->failed ? HUSK_ERR_MEMORY : HUSK_OK;
}

husk_status husk_log_layers(husk_logger *log, const husk_trainer *trainer) {
    if (!log || !trainer) return hk_null_handle(log ? "trainer" : "logger");
    double *norms = hk_alloc((size_t)trainer->selection.trained_count, sizeof *norms);
    hk_text tag = {0};
    husk_status status = norms ? log_layers(log, trainer, norms, &tag) : hk_failure();
    hk_text_free(&tag);
    free(norms);
    return status;
}

husk_status hk_log_layers_when_due(husk_logger *log, const husk_progress *progress) {
    const husk_trainer *trainer = progress->trainer;
    if (!trainer || !trainer->has_stepped || trainer->counters.pending_steps > 0 ||
        progress->event == HUSK_FIT_END)
        return HUSK_OK;
    hk_layer_log *layers = &log->layers;
    double start = hk_seconds();
    if (layers->point_count > 0) {
        int64_t steps = progress->step - layers->steps[layers->point_count - 1];
        bool is_due = start >= layers->due_seconds && steps >= progress->steps / HK_LAYER_POINTS;
        if (steps == 0 || (!is_due && progress->step < progress->steps)) return HUSK_OK;
    }
    husk_status status = husk_log_layers(log, trainer);
    layers->due_seconds = start + TIME_SHARE * (hk_seconds() - start);
    return status;
}
