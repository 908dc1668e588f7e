/* The report's table of layers, with each one's gradient norms and weights as small charts. */
#include <math.h>

#include "train/report/page.h"

#define WIDTH 180
#define HEIGHT 30
#define MAX_OPEN_LAYERS 30

static void open_chart(hk_text *page, const char *label) {
    hk_text_printf(page,
                   "<td><svg class=s1 width=%d height=%d viewBox=\"-2 -2 %d %d\" role=img aria-label=\"%s\">",
                   WIDTH, HEIGHT, WIDTH + 4, HEIGHT + 4, label);
}

static bool is_drawn(float norm) {
    return norm > 0 && isfinite(norm);
}

/* On a logarithmic scale of at least one power of ten, so that noise does not look like a trend. */
static void put_norms(hk_text *page, const hk_layer_log *log, const hk_logged_layer *layer) {
    double low = INFINITY, high = -INFINITY, latest = NAN;
    for (int i = 0; i < log->point_count; i++) {
        if (!isnan(layer->norms[i])) latest = layer->norms[i];
        if (!is_drawn(layer->norms[i])) continue;
        low = fmin(low, log10f(layer->norms[i]));
        high = fmax(high, log10f(layer->norms[i]));
    }
    hk_text_printf(page, "<td>%s", hk_number_text(latest, 3).chars);
    open_chart(page, "gradient norm");
    hk_text_printf(page, "<polyline points=\"");
    double last_step = 1;
    for (int i = 0; i < log->point_count; i++) last_step = fmax(last_step, (double)log->steps[i]);
    for (int i = 0; i < log->point_count; i++) {
        if (!is_drawn(layer->norms[i])) continue;
        double up = 0.5 + (log10f(layer->norms[i]) - (low + high) / 2) / fmax(high - low, 1);
        hk_text_printf(page, "%s,%s ", hk_fixed_text(WIDTH * (double)log->steps[i] / last_step, 1).chars,
                       hk_fixed_text(HEIGHT * (1 - up), 1).chars);
    }
    hk_text_printf(page, "\"/></svg>");
}

static void put_weights(hk_text *page, const hk_histogram *weights) {
    double tallest = 1;
    for (int i = 0; i < HK_HISTOGRAM_BINS; i++) tallest = fmax(tallest, weights->bins[i]);
    hk_text_printf(page, "<td>%s", hk_number_text(weights->least, 3).chars);
    open_chart(page, "weight histogram");
    hk_text_printf(page, "<path style=\"fill:var(--c)\" d=\"M0 %d", HEIGHT);
    for (int i = 0; i < HK_HISTOGRAM_BINS; i++) {
        double height = weights->bins[i] > 0 ? fmax(HEIGHT * weights->bins[i] / tallest, 1) : 0;
        hk_text_printf(page, "V%sh%d", hk_fixed_text(HEIGHT - height, 1).chars, WIDTH / HK_HISTOGRAM_BINS);
    }
    hk_text_printf(page, "V%dz\"/></svg><td>%s", HEIGHT, hk_number_text(weights->most, 3).chars);
}

void hk_html_layers(hk_text *page, const hk_layer_log *log) {
    if (log->count == 0) return;
    hk_text_printf(
        page,
        "<h2>Layers</h2>\n<details%s><summary>%d trained</summary>\n<div class=wide><table class=list>\n"
        "<tr><th>layer<th>parameters<th>last gradient norm<th>over the run, logarithmic"
        "<th>least<th>weights<th>greatest\n",
        log->count <= MAX_OPEN_LAYERS ? " open" : "", log->count);
    for (const hk_logged_layer *layer = log->layers; layer < log->layers + log->count; layer++) {
        hk_text_printf(page, "<tr><td>");
        hk_html_text(page, layer->name);
        hk_text_printf(page, "<td>%lld", (long long)layer->parameters);
        put_norms(page, log, layer);
        put_weights(page, &layer->weights);
        hk_text_printf(page, "\n");
    }
    hk_text_printf(page, "</table></div></details>\n");
}
