/* The parts of the report. They append to a text, whose `failed` the caller checks once. */
#ifndef HK_PAGE_H
#define HK_PAGE_H

#include "core/base/text.h"
#include "io/file.h"
#include "train/report/log.h"

/* Appends anything as text, safe in an element and in a quoted attribute. Bytes that are not UTF-8 and
 * control characters become U+FFFD. */
void hk_html_text(hk_text *page, const char *text);

/* Appends an <img> that holds a sample, or nothing if the samples are not pictures. */
husk_status hk_html_sample(hk_text *page, const husk_dataset *data, int64_t index);

void hk_html_curves(hk_text *page, const husk_logger *log);
void hk_html_layers(hk_text *page, const hk_layer_log *log);

/* The sections of the tasks, for a report with an evaluation. */
husk_status hk_html_classes(hk_text *page, const husk_report_opts *opts);
husk_status hk_html_regression(hk_text *page, const husk_report_opts *opts);

/* "91.25%" */
hk_number_chars hk_percent_text(double fraction, int decimals);

#endif
