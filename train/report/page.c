/* The report: its frame, the scores, the confusion matrix and the worst mistakes. */
#include "train/report/page.h"

#include "io/data/dataset.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_MISTAKES 24
#define MAX_MATRIX_CLASSES 50
#define LISTED_CONFUSIONS 30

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

hk_number_chars hk_percent_text(double fraction, int decimals) {
    hk_number_chars text = hk_fixed_text(100 * fraction, decimals);
    size_t length = strlen(text.chars);
    snprintf(text.chars + length, sizeof text.chars - length, "%%");
    return text;
}

static void put_class(hk_text *page, const husk_report_opts *opts, int label) {
    const char *name = husk_class_count(opts->model) > 0 ? husk_class_name(opts->model, label)
                                                         : husk_dataset_class_name(opts->data, label);
    if (name)
        hk_html_text(page, name);
    else
        hk_text_printf(page, "%d", label);
}

static void put_scores(hk_text *page, const husk_report_opts *opts) {
    const husk_evaluation *result = opts->evaluation;
    hk_text_printf(page, "<div class=scores>\n");
    if (result->classes > 0)
        hk_text_printf(page, "<div><b>%s</b>accuracy</div>\n", hk_percent_text(result->accuracy, 2).chars);
    if (result->top_k > 1 && result->top_k < result->classes)
        hk_text_printf(page, "<div><b>%s</b>top-%d accuracy</div>\n",
                       hk_percent_text(result->top_k_accuracy, 2).chars, result->top_k);
    hk_text_printf(page, "<div><b>%s</b>loss</div>\n<div><b>%lld</b>samples</div>\n</div>\n",
                   hk_fixed_text(result->loss, 4).chars, (long long)result->samples);
    if (opts->data && opts->data->info.is_training_data)
        hk_text_printf(page, "<p>These figures are on the training data, so they flatter the model.</p>\n");
}

/* --- Confusion --------------------------------------------------------------------------------------- */

static void put_matrix_row(hk_text *page, const husk_report_opts *opts, int label) {
    int classes = opts->evaluation->classes;
    const int64_t *counts = opts->evaluation->confusion + label * classes;
    int64_t total = 0;
    for (int i = 0; i < classes; i++) total += counts[i];
    hk_text_printf(page, "<tr><th scope=row>");
    put_class(page, opts, label);
    for (int i = 0; i < classes; i++) {
        /* The root lets rare mistakes show. */
        double shade = counts[i] > 0 ? 0.6 * sqrt((double)counts[i] / (double)total) : 0;
        hk_text_printf(page, "<td style=\"background:rgba(%s,%s)\">%lld",
                       i == label ? "36,116,214" : "224,70,50", hk_fixed_text(shade, 2).chars,
                       (long long)counts[i]);
    }
    hk_text_printf(page, "<th>%s\n",
                   total > 0 ? hk_percent_text((double)counts[label] / (double)total, 1).chars : "");
}

static void put_matrix(hk_text *page, const husk_report_opts *opts) {
    hk_text_printf(page, "<h2>Confusion matrix</h2>\n<p>Rows are the labels, columns the predictions.</p>\n"
                         "<div class=wide><table class=matrix><thead><tr><th>");
    for (int i = 0; i < opts->evaluation->classes; i++) {
        hk_text_printf(page, "<th scope=col><span>");
        put_class(page, opts, i);
        hk_text_printf(page, "</span>");
    }
    hk_text_printf(page, "<th>recall\n<tbody>\n");
    for (int i = 0; i < opts->evaluation->classes; i++) put_matrix_row(page, opts, i);
    hk_text_printf(page, "</table></div>\n");
}

/* The places of the largest weights so far, from the largest down; of equal ones, the first. */
typedef struct leader {
    int64_t place;
    double weight;
} leader;

static void offer(leader *leaders, int *count, int capacity, leader candidate) {
    if (*count == capacity && candidate.weight <= leaders[capacity - 1].weight) return;
    int at = *count < capacity ? (*count)++ : capacity - 1;
    for (; at > 0 && leaders[at - 1].weight < candidate.weight; at--) leaders[at] = leaders[at - 1];
    leaders[at] = candidate;
}

static void put_confusions(hk_text *page, const husk_report_opts *opts) {
    int classes = opts->evaluation->classes, count = 0;
    leader leaders[LISTED_CONFUSIONS];
    for (int64_t i = 0; i < (int64_t)classes * classes; i++) {
        int64_t samples = opts->evaluation->confusion[i];
        if (samples > 0 && i / classes != i % classes)
            offer(leaders, &count, LISTED_CONFUSIONS, (leader){i, (double)samples});
    }
    hk_text_printf(page,
                   "<h2>Confusion matrix</h2>\n<p>Of %d classes, these are confused most often.</p>\n"
                   "<table class=list><tr><th>label<th>prediction<th>samples\n",
                   classes);
    for (int i = 0; i < count; i++) {
        hk_text_printf(page, "<tr><td>");
        put_class(page, opts, (int)(leaders[i].place / classes));
        hk_text_printf(page, "<td>");
        put_class(page, opts, (int)(leaders[i].place % classes));
        hk_text_printf(page, "<td>%lld\n", (long long)leaders[i].weight);
    }
    hk_text_printf(page, "</table>\n");
}

/* --- Mistakes ---------------------------------------------------------------------------------------- */

/* A picture's name with its class folder, and without the path above. */
static const char *short_name(const char *path) {
    const char *start = path + strlen(path);
    for (int slashes = 0; start > path && (start[-1] != '/' || ++slashes < 2);) start--;
    return start;
}

static husk_status put_mistake(hk_text *page, const husk_report_opts *opts, int64_t index) {
    const husk_prediction *guess = &opts->evaluation->predictions[index];
    hk_text_printf(page, "<figure>");
    HK_TRY(hk_html_sample(page, opts->data, index));
    hk_text_printf(page, "<figcaption>is <b>");
    put_class(page, opts, guess->label);
    hk_text_printf(page, "</b> (%s)<br>taken for <b>", hk_percent_text(guess->label_probability, 1).chars);
    put_class(page, opts, guess->predicted);
    hk_text_printf(page, "</b> (%s)<br><small>", hk_percent_text(guess->predicted_probability, 1).chars);
    const char *name = husk_dataset_sample_name(opts->data, index);
    if (name)
        hk_html_text(page, short_name(name));
    else
        hk_text_printf(page, "sample %lld", (long long)index);
    hk_text_printf(page, "</small></figcaption></figure>\n");
    return HUSK_OK;
}

static husk_status put_mistakes(hk_text *page, const husk_report_opts *opts) {
    const husk_evaluation *result = opts->evaluation;
    if (result->samples != opts->data->info.count)
        return hk_fail(HUSK_ERR_ARGUMENT, "the evaluation is of %lld samples, but the dataset has %lld",
                       (long long)result->samples, (long long)opts->data->info.count);
    int capacity = (int)hk_min(opts->mistakes ? opts->mistakes : DEFAULT_MISTAKES, result->samples),
        count = 0;
    leader *leaders = hk_alloc((size_t)capacity, sizeof *leaders);
    if (!leaders) return HUSK_ERR_MEMORY;
    int64_t wrong = 0;
    for (int64_t i = 0; i < result->samples; i++) {
        if (result->predictions[i].label == result->predictions[i].predicted) continue;
        offer(leaders, &count, capacity, (leader){i, -result->predictions[i].label_probability});
        wrong++;
    }
    hk_text_printf(page, "<h2>Worst mistakes</h2>\n");
    if (wrong == 0)
        hk_text_printf(page, "<p>Every sample is classified correctly.</p>\n");
    else
        hk_text_printf(page,
                       "<p>%d of %lld, starting with the one whose label the model believed least.</p>\n",
                       count, (long long)wrong);
    hk_text_printf(page, "<div class=mistakes>\n");
    husk_status status = HUSK_OK;
    for (int i = 0; i < count && status == HUSK_OK; i++) status = put_mistake(page, opts, leaders[i].place);
    hk_text_printf(page, "</div>\n");
    free(leaders);
    return status;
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
    if (result) put_scores(page, opts);
    if (opts->logger) hk_html_curves(page, opts->logger);
    if (result && result->confusion)
        (result->classes <= MAX_MATRIX_CLASSES ? put_matrix : put_confusions)(page, opts);
    if (result && result->predictions && opts->data) HK_TRY(put_mistakes(page, opts));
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
