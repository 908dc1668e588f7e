/* A classification in the report: the confusion matrix and the worst mistakes. */
#include "train/report/page.h"

#include "io/data/dataset.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_MISTAKES 24
#define MAX_MATRIX_CLASSES 50
#define LISTED_CONFUSIONS 30

static void put_class(hk_text *page, const husk_report_opts *opts, int label) {
    const char *name = husk_class_count(opts->model) > 0 ? husk_class_name(opts->model, label)
                                                         : husk_dataset_class_name(opts->data, label);
    if (name)
        hk_html_text(page, name);
    else
        hk_text_printf(page, "%d", label);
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
        hk_html_text(page, hk_short_name(name));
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

husk_status hk_html_classes(hk_text *page, const husk_report_opts *opts) {
    const husk_evaluation *result = opts->evaluation;
    if (result->confusion) (result->classes <= MAX_MATRIX_CLASSES ? put_matrix : put_confusions)(page, opts);
    return result->predictions && opts->data ? put_mistakes(page, opts) : HUSK_OK;
}
