/* A regression in the report: predicted against actual values. */
#include "train/report/page.h"

#include <math.h>

#define MOST_PLOTS 6
#define MOST_POINTS 2000
#define SIDE 280 /* of the square that holds the points */
#define LEFT 70
#define TOP 12

typedef struct range {
    double low, high;
} range;

/* Both axes have one range, so that right answers lie on the diagonal. */
static range range_of(const husk_evaluation *result, int64_t target) {
    range all = {INFINITY, -INFINITY};
    for (int64_t i = target; i < result->samples * result->target_count; i += result->target_count) {
        double predicted = isfinite(result->predicted[i]) ? result->predicted[i] : result->actual[i];
        all.low = fmin(all.low, fmin(predicted, result->actual[i]));
        all.high = fmax(all.high, fmax(predicted, result->actual[i]));
    }
    double margin = all.high > all.low ? (all.high - all.low) / 25 : fmax(fabs(all.low), 1);
    return (range){all.low - margin, all.high + margin};
}

static int offset_of(range shown, double value) {
    return (int)lround(SIDE * fmin(fmax((value - shown.low) / (shown.high - shown.low), 0), 1));
}

/* Lines at round values: 1, 2 or 5 times a power of ten apart. */
static void put_grid(hk_text *page, range shown) {
    double rough = (shown.high - shown.low) / 5, power = pow(10, floor(log10(rough)));
    double step = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : 2);
    for (int i = 0; i < 10 && (ceil(shown.low / step) + i) * step <= shown.high; i++) {
        double value = (ceil(shown.low / step) + i) * step + 0.0;
        int x = LEFT + offset_of(shown, value), y = TOP + SIDE - offset_of(shown, value);
        hk_text_printf(
            page,
            "<path class=grid d=\"M%d %dv%dM%d %dh%d\"/><text x=%d y=%d text-anchor=middle>%s</text>"
            "<text x=%d y=%d text-anchor=end>%s</text>\n",
            x, TOP, SIDE, LEFT, y, SIDE, x, TOP + SIDE + 16, hk_number_text(value, 6).chars, LEFT - 6, y + 4,
            hk_number_text(value, 6).chars);
    }
}

static void put_plot(hk_text *page, const husk_evaluation *result, int64_t target) {
    range shown = range_of(result, target);
    hk_text_printf(page,
                   "<figure><svg viewBox=\"0 0 %d %d\" role=img aria-label=\"predicted against actual\">\n",
                   LEFT + SIDE + 20, TOP + SIDE + 40);
    put_grid(page, shown);
    hk_text_printf(page,
                   "<text x=%d y=%d text-anchor=middle>actual</text>"
                   "<text transform=\"translate(12 %d) rotate(-90)\" text-anchor=middle>predicted</text>\n"
                   "<polyline class=s0 points=\"%d,%d %d,%d\"/>\n<g class=s1 fill-opacity=0.6>\n",
                   LEFT + SIDE / 2, TOP + SIDE + 34, TOP + SIDE / 2, LEFT, TOP + SIDE, LEFT + SIDE, TOP);
    for (int64_t sample = 0; sample < result->samples; sample += hk_ceil_div(result->samples, MOST_POINTS)) {
        int64_t i = sample * result->target_count + target;
        hk_text_printf(page, "<circle cx=%d cy=%d r=2.5 />\n", LEFT + offset_of(shown, result->actual[i]),
                       TOP + SIDE - offset_of(shown, result->predicted[i]));
    }
    hk_text_printf(page, "</g></svg>");
    if (result->target_count > 1) hk_text_printf(page, "<figcaption>target %d</figcaption>", (int)target + 1);
    hk_text_printf(page, "</figure>\n");
}

husk_status hk_html_regression(hk_text *page, const husk_report_opts *opts) {
    const husk_evaluation *result = opts->evaluation;
    if (!result->predicted) return HUSK_OK;
    hk_text_printf(page, "<h2>Predicted against actual</h2>\n<p>Right answers lie on the line.</p>\n"
                         "<div class=charts>\n");
    for (int64_t target = 0; target < hk_min(result->target_count, MOST_PLOTS); target++)
        put_plot(page, result, target);
    hk_text_printf(page, "</div>\n");
    return HUSK_OK;
}
