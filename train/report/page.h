/* The parts of the report. They append to a text, whose `failed` the caller checks once. */
#ifndef HK_PAGE_H
#define HK_PAGE_H

#include "core/base/text.h"
#include "io/image/codec.h"
#include "train/report/log.h"

/* Appends anything as text, safe in an element and in a quoted attribute. Bytes that are not UTF-8 and
 * control characters become U+FFFD. */
void hk_html_text(hk_text *page, const char *text);

/* Appends an <img> that holds a sample, or nothing if the samples are not pictures. */
husk_status hk_html_sample(hk_text *page, const husk_dataset *data, int64_t index);
/* The same, shrunk only as far as to `side` pixels. */
husk_status hk_html_sample_within(hk_text *page, const husk_dataset *data, int64_t index, int side);
/* Appends an <img> of a grey, RGB or palette image, or nothing in a build without libpng. */
husk_status hk_html_image(hk_text *page, const husk_image *image, const hk_palette *palette, const char *alt);

/* A picture's name with its folder, and without the path above. */
const char *hk_short_name(const char *path);

void hk_html_curves(hk_text *page, const husk_logger *log);
void hk_html_layers(hk_text *page, const hk_layer_log *log);

/* The sections of the tasks, for a report with an evaluation. */
husk_status hk_html_classes(hk_text *page, const husk_report_opts *opts);
husk_status hk_html_regression(hk_text *page, const husk_report_opts *opts);
husk_status hk_html_masks(hk_text *page, const husk_report_opts *opts);
husk_status hk_html_boxes(hk_text *page, const husk_report_opts *opts);

/* "91.25%" */
hk_number_chars hk_percent_text(double fraction, int decimals);

#endif
