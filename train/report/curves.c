/* A run's curves as SVG charts, and its epochs as a table. */
#include "train/report/page.h"

#include <math.h>

#define LEFT 56
#define RIGHT 388
#define TOP 10
#define BOTTOM 210
#define MAX_TICKS 12
#define MAX_DOTS 40
#define MAX_OPEN_EPOCHS 20
#define MAX_SERIES 3

typedef enum measure { LOSS, ACCURACY, RATE } measure;
typedef enum origin { STEPS, TRAINING, VALIDATION } origin;

typedef struct point {
    double x, y;
} point;

typedef struct axis {
    double low, high, tick;
} axis;

static int point_count(const husk_logger *log, origin from) {
    return from == STEPS ? log->point_count : log->epoch_count;
}

/* y is NaN where nothing was measured. */
static point point_at(const husk_logger *log, measure what, origin from, int index) {
    if (from == STEPS) {
        hk_curve_point sums = log->points[index];
        double y = what == LOSS ? sums.loss : what == RATE ? sums.rate : NAN;
        return (point){sums.step / (double)sums.events, y / (double)sums.events};
    }
    const husk_epoch *epoch = &log->epochs[index];
    const husk_metrics *metrics = from == TRAINING ? &epoch->train : &epoch->validation;
    double y = what == LOSS ? metrics->loss : what == ACCURACY ? 100 * metrics->accuracy : NAN;
    return (point){(double)epoch->step, metrics->samples > 0 ? y : NAN};
}

/* Widens a range to ticks of 1, 2 or 5 times a power of ten. */
static axis round_axis(double low, double high, double least_tick) {
    double span = fmax(high - low, fmax(fabs(high) * 1e-3, 1e-12)), unit = pow(10, floor(log10(span / 5)));
    double tick = fmax(unit * (span <= 6 * unit    ? 1
                               : span <= 12 * unit ? 2
                               : span <= 30 * unit ? 5
                                                   : 10),
                       least_tick);
    axis result = {floor(low / tick) * tick, ceil(high / tick) * tick, tick};
    if (result.high <= result.low) result.low -= tick;
    return result;
}

static hk_number_chars place(axis along, double value, int from, int to) {
    return hk_fixed_text(from + (to - from) * (value - along.low) / (along.high - along.low), 1);
}

static double tick_value(axis along, int index) {
    double value = along.low + index * along.tick;
    return fabs(value) < along.tick / 2 ? 0 : value;
}

static void put_axes(hk_text *page, axis x, axis y, measure what) {
    for (int i = 0; i < MAX_TICKS && tick_value(y, i) < y.high + y.tick / 2; i++) {
        hk_number_chars at = place(y, tick_value(y, i), BOTTOM, TOP);
        hk_text_printf(page,
                       "<path class=grid d=\"M%d %sH%d\"/><text x=%d y=%s dy=4 text-anchor=end>%s%s</text>\n",
                       LEFT, at.chars, RIGHT, LEFT - 6, at.chars, hk_number_text(tick_value(y, i), 6).chars,
                       what == ACCURACY ? "%" : "");
    }
    for (int i = 0; i < MAX_TICKS && tick_value(x, i) < x.high + x.tick / 2; i++)
        hk_text_printf(page, "<text x=%s y=%d text-anchor=middle>%s</text>\n",
                       place(x, tick_value(x, i), LEFT, RIGHT).chars, BOTTOM + 16,
                       hk_number_text(tick_value(x, i), 10).chars);
    hk_text_printf(page, "<text x=%d y=%d text-anchor=middle>step</text>\n", (LEFT + RIGHT) / 2, BOTTOM + 32);
}

static void put_series(hk_text *page, const husk_logger *log, measure what, origin from, axis x, axis y) {
    int count = point_count(log, from);
    hk_text_printf(page, "<g class=s%d><polyline points=\"", (int)from);
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < count; i++) {
            point at = point_at(log, what, from, i);
            if (!isfinite(at.y)) continue;
            hk_text_printf(page, pass == 0 ? "%s,%s " : "<circle cx=\"%s\" cy=\"%s\" r=\"3\"/>",
                           place(x, at.x, LEFT, RIGHT).chars, place(y, at.y, BOTTOM, TOP).chars);
        }
        if (pass == 0) hk_text_printf(page, "\"/>");
        if (count > (from == STEPS ? 1 : MAX_DOTS)) break;
    }
    hk_text_printf(page, "</g>\n");
}

static void put_chart(hk_text *page, const husk_logger *log, measure what, const char *title) {
    static const char *const names[MAX_SERIES] = {"steps", "training", "validation"};
    bool shown[MAX_SERIES] = {false};
    double last_step = 1, low = what == RATE ? 0 : INFINITY, high = -INFINITY;
    for (origin from = STEPS; from < MAX_SERIES; from++) {
        for (int i = 0; i < point_count(log, from); i++) {
            point at = point_at(log, what, from, i);
            last_step = fmax(last_step, at.x);
            if (!isfinite(at.y)) continue;
            shown[from] = true;
            low = fmin(low, at.y);
            high = fmax(high, at.y);
        }
    }
    if (low > high) return;

    hk_text_printf(page, "<figure class=chart><figcaption><b>%s</b>", title);
    for (origin from = STEPS; from < MAX_SERIES; from++) {
        if (shown[from] && what != RATE)
            hk_text_printf(page, " <span class=\"key s%d\">%s</span>", (int)from, names[from]);
    }
    hk_text_printf(page, "</figcaption><svg viewBox=\"0 0 410 246\" role=img aria-label=\"%s\">\n", title);
    axis x = round_axis(0, last_step, 1), y = round_axis(low, high, 0);
    put_axes(page, x, y, what);
    for (origin from = STEPS; from < MAX_SERIES; from++) {
        if (shown[from]) put_series(page, log, what, from, x, y);
    }
    hk_text_printf(page, "</svg></figure>\n");
}

static void put_metrics(hk_text *page, const husk_metrics *metrics) {
    bool measured = metrics->samples > 0;
    hk_text_printf(page, "<td>%s<td>%s", measured ? hk_fixed_text(metrics->loss, 4).chars : "",
                   measured && !isnan(metrics->accuracy) ? hk_percent_text(metrics->accuracy, 2).chars : "");
}

static void put_epochs(hk_text *page, const husk_logger *log) {
    hk_text_printf(page,
                   "<details%s><summary>Epochs</summary><table class=list><tr><th>epoch<th>loss<th>accuracy"
                   "<th>validation loss<th>validation accuracy<th>seconds\n",
                   log->epoch_count <= MAX_OPEN_EPOCHS ? " open" : "");
    for (int i = 0; i < log->epoch_count; i++) {
        hk_text_printf(page, "<tr><td>%d", i + 1);
        put_metrics(page, &log->epochs[i].train);
        put_metrics(page, &log->epochs[i].validation);
        hk_text_printf(page, "<td>%s\n", hk_fixed_text(log->epochs[i].seconds, 1).chars);
    }
    hk_text_printf(page, "</table></details>\n");
}

void hk_html_curves(hk_text *page, const husk_logger *log) {
    if (log->point_count == 0 && log->epoch_count == 0) return;
    hk_text_printf(page, "<h2>Training</h2>\n<div class=charts>\n");
    put_chart(page, log, LOSS, "Loss");
    put_chart(page, log, ACCURACY, "Accuracy");
    put_chart(page, log, RATE, "Learning rate");
    hk_text_printf(page, "</div>\n");
    if (log->epoch_count > 0) put_epochs(page, log);
}
