/* The report: its frame and the scores. The task adds its own sections. */
#include "train/report/page.h"

#include "io/data/dataset.h"
#include "train/tasks/type.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char style[] =
    ":root{color-scheme:light dark;--ink:#1c2330;--soft:#667085;--line:#d9dee7;--paper:#fff}\n"
    "@media(prefers-color-scheme:dark){:root{--ink:#e6e9ef;--soft:#9aa4b5;--line:#39414f;--paper:#161a21}}\n"
    "body{font:15px/1.45 system-ui,sans-serif;color:var(--ink);background:var(--paper);max-width:1150px;"
    "margin:2em auto;padding:0 1em;overflow-wrap:anywhere}\n"
    "h2{margin-top:1.6em;border-bottom:1px solid var(--line)}figure{margin:0}p,small{color:var(--soft)}\n"
    ".scores{display:flex;flex-wrap:wrap;gap:.5em 3em}.scores b{display:block;font-size:1.9em}\n"
    ".charts{display:grid;grid-template-columns:repeat(auto-fill,minmax(330px,1fr));gap:1em}\n"
    "svg text{fill:var(--soft);font-size:12px}.grid{stroke:var(--line)}\n"
    "polyline{fill:none;stroke:var(--c);stroke-width:2}circle{fill:var(--c)}\n"
    ".s0{--c:#98a2b3}.s1{--c:#2474d6}.s2{--c:#e07b12}\n"
    ".key{font-size:13px;margin-left:.6em;border-bottom:3px solid var(--c)}\n"
    "table{border-collapse:collapse;font-variant-numeric:tabular-nums;overflow-wrap:normal}\n"
    "td,th{padding:.25em .7em;text-align:right}.list tr{border-bottom:1px solid var(--line)}\n"
    ".wide{overflow-x:auto}.matrix td{text-align:center;border:1px solid var(--line)}\n"
    ".matrix th{font-weight:500;vertical-align:bottom}\n"
    ".matrix thead th span{writing-mode:vertical-rl;transform:rotate(180deg)}\n"
    ".mistakes{display:grid;grid-template-columns:repeat(auto-fill,minmax(128px,1fr));gap:1.2em;font-size:"
    "13px}\n"
    ".pairs{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(520px,100%),1fr));gap:1.2em}\n"
    ".pairs span{position:relative;display:inline-block;width:49%;margin-right:1%}\n"
    ".pairs img{display:block;width:100%}.pairs img+img{opacity:.45}\n"
    ".pairs img+*{position:absolute;top:0;width:100%;height:100%}\n"
    ".pairs rect{fill:none;stroke:var(--c);stroke-width:1.5}\n"
    ".pairs text{fill:var(--c);stroke:#000;stroke-width:2;paint-order:stroke}\n"
    ".mistakes img{width:112px;height:112px;object-fit:contain;image-rendering:pixelated;display:block}\n";

void hk_html_text(hk_text *page, const char *text) {
    for (size_t left = strlen(text), length; left > 0; text += length, left -= length) {
        length = hk_utf8_length(text, left);
        if (length == 0 || (uint8_t)*text < ' ') {
            hk_text_printf(page, "&#xfffd;");
            length = 1;
        } else if (strchr("&<>\"'", *text)) {
            hk_text_printf(page, "&%s;",
                           *text == '&'   ? "amp"
                           : *text == '<' ? "lt"
                           : *text == '>' ? "gt"
                           : *text == '"' ? "quot"
                                          : "#39");
        } else {
            hk_text_append(page, text, length);
        }
    }
}

const char *hk_short_name(const char *path) {
    const char *start = path + strlen(path);
    for (int slashes = 0; start > path && (!hk_is_separator(start[-1]) || ++slashes < 2);) start--;
    return start;
}

hk_number_chars hk_percent_text(double fraction, int decimals) {
    hk_number_chars text = hk_fixed_text(100 * fraction, decimals);
    size_t length = strlen(text.chars);
    snprintf(text.chars + length, sizeof text.chars - length, "%%");
    return text;
}

static void put_scores(hk_text *page, const husk_report_opts *opts, const hk_task_type *type) {
    const husk_evaluation *result = opts->evaluation;
    hk_text_printf(page, "<div class=scores>\n");
    if (result->metric_count == 0 && result->classes > 0)
        hk_text_printf(page, "<div><b>%s</b>accuracy</div>\n", hk_percent_text(result->accuracy, 2).chars);
    for (int i = 1; i < result->metric_count; i++) {
        const hk_metric_type *metric = hk_metric_at(type, i);
        double value = result->metrics[i].value;
        if (!isnan(value))
            hk_text_printf(page, "<div><b>%s</b>%s</div>\n",
                           (metric->is_share ? hk_percent_text(value, 2) : hk_number_text(value, 4)).chars,
                           metric->title);
    }
    if (result->top_k > 1 && result->top_k < result->classes)
        hk_text_printf(page, "<div><b>%s</b>top-%d accuracy</div>\n",
                       hk_percent_text(result->top_k_accuracy, 2).chars, result->top_k);
    hk_text_printf(page, "<div><b>%s</b>loss</div>\n<div><b>%lld</b>samples</div>\n</div>\n",
                   hk_fixed_text(result->loss, 4).chars, (long long)result->samples);
    if (result->on_training_data || (opts->data && opts->data->info.is_training_data))
        hk_text_printf(page, "<p>These figures are on the training data, so they flatter the model.</p>\n");
    if (result->no_better_than_guessing)
        hk_text_printf(page, "<p>The model is no better than %s.</p>\n", type->guess);
}

static husk_status put_page(hk_text *page, const husk_report_opts *opts) {
    const char *title = opts->title ? opts->title : "Training report";
    hk_text_printf(page, "<!DOCTYPE html>\n<html lang=en>\n<head>\n<meta charset=utf-8>\n"
                         "<meta name=viewport content=\"width=device-width,initial-scale=1\">\n<title>");
    hk_html_text(page, title);
    hk_text_printf(page, "</title>\n<style>\n%s</style>\n</head>\n<body>\n<h1>", style);
    hk_html_text(page, title);
    hk_text_printf(page, "</h1>\n");

    const husk_evaluation *result = opts->evaluation;
    const hk_task_type *type =
        result ? hk_task_type_of(result->task ? result->task : HUSK_TASK_CLASSIFY) : NULL;
    if (result && !type) return hk_failure();
    if (result) put_scores(page, opts, type);
    if (opts->logger) hk_html_curves(page, opts->logger);
    if (result) HK_TRY(type->report(page, opts));
    if (opts->logger) hk_html_layers(page, &opts->logger->layers);
    hk_text_printf(page, "</body>\n</html>\n");
    return page->failed ? HUSK_ERR_MEMORY : HUSK_OK;
}

husk_status husk_write_report_sized(const char *path, const husk_report_opts *opts, size_t size) {
    husk_report_opts options;
    HK_TRY(hk_read_opts(&options, sizeof options, opts, size));
    if (!options.logger && !options.evaluation)
        return hk_fail(HUSK_ERR_ARGUMENT, "a report needs a logger or an evaluation");
    if (options.mistakes < 0) return hk_fail(HUSK_ERR_ARGUMENT, "the number of mistakes to show is negative");
    hk_text page = {0};
    husk_status status = put_page(&page, &options);
    if (status == HUSK_OK) status = hk_file_write(path, page.chars, page.length);
    hk_text_free(&page);
    return status;
}
