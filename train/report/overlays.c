/* The sections of segmentation and detection: a score for each class, and the first pictures with their
 * labels and predictions laid over them. */
#include "train/report/page.h"

#include "io/data/dataset.h"
#include "io/image/draw.h"
#include "layers/detection.h"
#include "train/tasks/type.h"

#include <math.h>
#include <stdlib.h>

#define SHOWN_SIDE 320

static const char *class_name(const husk_report_opts *opts, int label) {
    const char *name = husk_class_name(opts->model, label);
    if (!name) name = husk_dataset_class_name(opts->data, label);
    return name ? name : "?";
}

static void put_class_scores(hk_text *page, const husk_report_opts *opts, const char *title) {
    const husk_evaluation *result = opts->evaluation;
    hk_text_printf(page, "<h2>Classes</h2>\n<table class=list><tr><th>class<th>%s\n", title);
    for (int c = 0; result->class_scores && c < result->classes; c++) {
        hk_text_printf(page, "<tr><td><span class=key style=\"--c:#%06x\">", (unsigned)hk_class_colour(c));
        hk_html_text(page, class_name(opts, c));
        hk_text_printf(page, "</span><td>%s\n",
                       isnan(result->class_scores[c]) ? "none"
                                                      : hk_percent_text(result->class_scores[c], 1).chars);
    }
    hk_text_printf(page, "</table>\n");
}

/* Appends what lies over a sample: its target, or with `predicted` what the model made of it. */
typedef husk_status (*overlay_fn)(hk_text *page, const husk_report_opts *opts, const void *rows,
                                  bool predicted);

static husk_status put_pair(hk_text *page, const husk_report_opts *opts, int64_t index, const void *target,
                            const void *prediction, overlay_fn put_overlay) {
    hk_text_printf(page, "<figure>");
    for (int predicted = 0; predicted < 2; predicted++) {
        hk_text_printf(page, "<span>");
        HK_TRY(hk_html_sample_within(page, opts->data, index, SHOWN_SIDE));
        HK_TRY(put_overlay(page, opts, predicted ? prediction : target, predicted));
        hk_text_printf(page, "</span>");
    }
    const char *name = husk_dataset_sample_name(opts->data, index);
    hk_text_printf(page, "<figcaption><small>");
    hk_html_text(page, name ? hk_short_name(name) : "");
    hk_text_printf(page, "</small></figcaption></figure>\n");
    return HUSK_OK;
}

static husk_status put_examples(hk_text *page, const husk_report_opts *opts, size_t prediction_bytes,
                                overlay_fn put_overlay) {
    const hk_scoring *scoring = (const hk_scoring *)opts->evaluation;
    if (opts->evaluation->samples != opts->data->info.count ||
        opts->evaluation->task != opts->data->info.task)
        return hk_fail(HUSK_ERR_ARGUMENT, "the evaluation is not of this dataset");
    if (scoring->shown_count == 0) return HUSK_OK;
    void *target = hk_alloc(1, opts->data->target_bytes);
    husk_status status = target ? HUSK_OK : HUSK_ERR_MEMORY;
    hk_text_printf(page, "<h2>Pictures</h2>\n<p>The labels are on the left, and the predictions on the "
                         "right.</p>\n<div class=pairs>\n");
    for (int64_t i = 0; status == HUSK_OK && i < scoring->shown_count; i++) {
        status = husk_dataset_read(opts->data, i, 1, NULL, target);
        if (status == HUSK_OK)
            status = put_pair(page, opts, i, target,
                              (const char *)scoring->shown + (size_t)i * prediction_bytes, put_overlay);
    }
    hk_text_printf(page, "</div>\n");
    free(target);
    return status;
}

static husk_status put_mask(hk_text *page, const husk_report_opts *opts, const void *rows, bool predicted) {
    (void)predicted;
    int64_t height = opts->data->info.target_shape.dims[0], width = opts->data->info.target_shape.dims[1];
    int64_t step = hk_ceil_div(hk_max(height, width), SHOWN_SIDE);
    husk_image *mask = hk_image_new((int)hk_ceil_div(width, step), (int)hk_ceil_div(height, step), 1);
    if (!mask) return HUSK_ERR_MEMORY;
    for (int y = 0; y < mask->height; y++) {
        for (int x = 0; x < mask->width; x++)
            hk_image_row(mask, y)[x] = ((const uint8_t *)rows)[(y * width + x) * step];
    }
    hk_palette palette = {.count = HK_PALETTE_COLOURS};
    for (int i = 0; i < 3 * HK_IGNORED_LABEL; i++)
        palette.colours[i / 3][i % 3] = (uint8_t)(hk_class_colour(i / 3) >> (16 - 8 * (i % 3)));
    husk_status status = hk_html_image(page, mask, &palette, "mask");
    husk_image_free(mask);
    return status;
}

husk_status hk_html_masks(hk_text *page, const husk_report_opts *opts) {
    put_class_scores(page, opts, "IoU");
    return opts->data ? put_examples(page, opts, opts->data->target_bytes, put_mask) : HUSK_OK;
}

static husk_status put_boxes(hk_text *page, const husk_report_opts *opts, const void *rows, bool predicted) {
    const int64_t *dims = opts->data->info.shape.dims;
    int64_t count = predicted ? HK_MOST_FOUND_BOXES : opts->data->info.target_shape.dims[0];
    int text_size = (int)hk_ceil_div(dims[2], 30);
    hk_text_printf(page, "<svg viewBox=\"0 0 %lld %lld\">", (long long)dims[2], (long long)dims[1]);
    for (const float *box = rows; box < (const float *)rows + count * HK_BOX_COLUMNS; box += HK_BOX_COLUMNS) {
        if (box[HK_RIGHT] <= box[HK_LEFT] || (predicted && box[HK_BOX_SCORE] < HK_USUAL_MIN_SCORE)) continue;
        long left = lroundf(box[HK_LEFT]), top = lroundf(box[HK_TOP]);
        hk_text_printf(page,
                       "<g style=\"--c:#%06x\"><rect x=\"%ld\" y=\"%ld\" width=\"%ld\" height=\"%ld\"/><text "
                       "x=\"%ld\" y=\"%ld\" style=\"font-size:%dpx\">",
                       (unsigned)hk_class_colour((int)box[HK_BOX_CLASS]), left, top,
                       lroundf(box[HK_RIGHT]) - left, lroundf(box[HK_BOTTOM]) - top, left + 2,
                       top + text_size, text_size);
        hk_html_text(page, class_name(opts, (int)box[HK_BOX_CLASS]));
        hk_text_printf(page, " %s</text></g>", predicted ? hk_percent_text(box[HK_BOX_SCORE], 0).chars : "");
    }
    hk_text_printf(page, "</svg>");
    return HUSK_OK;
}

husk_status hk_html_boxes(hk_text *page, const husk_report_opts *opts) {
    put_class_scores(page, opts, "AP at 0.5");
    return opts->data
               ? put_examples(page, opts, sizeof(float[HK_MOST_FOUND_BOXES][HK_BOX_COLUMNS]), put_boxes)
               : HUSK_OK;
}
