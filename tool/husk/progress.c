#include "tool/husk/progress.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/clock.h"
#include "core/base/console.h"
#include "tool/husk/output.h"

enum { WIDEST_BAR = 30, NARROWEST_BAR = 5, SECONDS_BETWEEN_LINES = 10 };

static label metrics_label(const husk_metrics *metrics) {
    label l;
    if (isnan(metrics->accuracy))
        snprintf(l.text, sizeof l.text, "loss %.4g", metrics->loss);
    else
        snprintf(l.text, sizeof l.text, "loss %.4f  accuracy %.2f%%", metrics->loss, 100 * metrics->accuracy);
    return l;
}

/* The bar takes the room that the figures leave, since a line that wraps cannot be overwritten. */
static void draw_bar(const char *epoch, const char *figures, double done, int columns) {
    int width = columns - (int)(strlen(epoch) + strlen(figures) + strlen(" []  ") + 1);
    char bar[WIDEST_BAR + 4] = "", line[1024];
    if (width >= NARROWEST_BAR) {
        if (width > WIDEST_BAR) width = WIDEST_BAR;
        memcpy(bar, " [", 3);
        for (int i = 0; i < width; i++) bar[2 + i] = i < done * width ? '#' : '.';
        bar[2 + width] = ']';
    }
    snprintf(line, sizeof line, "%s%s  %s", epoch, bar, figures);
    if (columns <= (int)sizeof line) line[columns - 1] = '\0';
    say_for_now(line);
}

static void display_step(progress_display *display, const husk_progress *p) {
    double done = (double)p->train.samples / (double)p->epoch_samples;
    char epoch[32], speed[320] = "", figures[640];
    snprintf(epoch, sizeof epoch, "%d/%d", p->epoch, p->epochs);
    if (p->samples_per_second > 0)
        snprintf(speed, sizeof speed, "  %.0f %s/s  %s left", p->samples_per_second, display->unit,
                 duration_label(p->seconds_left).text);
    snprintf(figures, sizeof figures, "%s%s", metrics_label(&p->train).text, speed);

    int columns = hk_terminal_columns();
    if (columns > 0) {
        draw_bar(epoch, figures, done, columns);
    } else if (p->seconds >= display->last_line_seconds + SECONDS_BETWEEN_LINES) {
        say("epoch %s at %.0f%%  %s", epoch, 100 * done, figures);
        display->last_line_seconds = p->seconds;
    }
}

static void display_epoch(progress_display *display, const husk_progress *p) {
    const husk_epoch *epoch = &p->history[p->history_count - 1];
    bool validated = epoch->validation.samples > 0;
    say("epoch %d/%d  %s  %.0f %s/s  %s%s%s", p->epoch, p->epochs, metrics_label(&epoch->train).text,
        (double)epoch->train.samples / epoch->seconds, display->unit, duration_label(epoch->seconds).text,
        validated ? "  |  held out: " : "", validated ? metrics_label(&epoch->validation).text : "");
    display->last_line_seconds = p->seconds;
}

void display_progress(progress_display *display, const husk_progress *progress) {
    if (progress->event == HUSK_FIT_PROGRESS) display_step(display, progress);
    if (progress->event == HUSK_FIT_EPOCH) display_epoch(display, progress);
}

void display_builds(int built, int total, void *user) {
    (void)user;
    static double last_line_time;
    char line[64];
    snprintf(line, sizeof line, "building kernels %d/%d", built, total);
    if (built == 0) last_line_time = hk_seconds();
    if (hk_terminal_columns() > 0) {
        say_for_now(built < total ? line : "");
    } else if (total > 1 && (built == 0 || hk_seconds() >= last_line_time + SECONDS_BETWEEN_LINES)) {
        say("%s", line);
        last_line_time = hk_seconds();
    }
}
