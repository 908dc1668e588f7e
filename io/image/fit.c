#include "io/image/fit.h"

#include "io/model_info.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define WEIGHT_BITS 22
#define HALF (1 << (WEIGHT_BITS - 1))
#define MAX_SUPPORT 2

/* --- Memory ------------------------------------------------------------------------------------------ */

/* Shrinking by s gives each output at most 2 * support * s + 3 taps, enlarging 2 * support + 1. */
static size_t taps_words(int inputs, int outputs) {
    return (size_t)2 * MAX_SUPPORT * (size_t)inputs + (2 * MAX_SUPPORT + 3) * (size_t)outputs;
}

static hk_taps taps_in(int32_t *words, int outputs) {
    return (hk_taps){.starts = words, .counts = words + outputs, .weights = words + 2 * outputs};
}

static size_t result_bytes(const husk_preprocess *preprocess) {
    return (size_t)preprocess->channels * (size_t)preprocess->height * (size_t)preprocess->width;
}

husk_status hk_fitter_init(hk_fitter *fitter, const husk_preprocess *preprocess, int max_height,
                           int max_width) {
    *fitter = (hk_fitter){.preprocess = hk_preprocess_filled(*preprocess)};
    size_t rows = taps_words(max_height, preprocess->height),
           columns = taps_words(max_width, preprocess->width);
    size_t count = result_bytes(preprocess),
           narrow = (size_t)preprocess->channels * (size_t)preprocess->width;
    int32_t *words = hk_resize(
        NULL, (rows + columns + count) * sizeof *words + count + narrow + (size_t)4 * (size_t)max_width, 1);
    if (!words) return HUSK_ERR_MEMORY;
    fitter->memory = words;
    fitter->rows = taps_in(words, preprocess->height);
    fitter->columns = taps_in(words + rows, preprocess->width);
    fitter->sums = words + rows + columns;
    fitter->result = (uint8_t *)(fitter->sums + count);
    fitter->narrow_row = fitter->result + count;
    fitter->grey_row = fitter->narrow_row + narrow;
    fitter->blended_row = fitter->grey_row + max_width;
    return HUSK_OK;
}

void hk_fitter_free(hk_fitter *fitter) {
    free(fitter->memory);
    *fitter = (hk_fitter){0};
}

/* --- Geometry and weights ---------------------------------------------------------------------------- */

static double filter_at(husk_image_filter filter, double x) {
    const double a = -0.5;
    x = fabs(x);
    if (filter == HUSK_IMAGE_BILINEAR) return x < 1 ? 1 - x : 0;
    if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

/* The axis is scaled from `inputs` to `resized`, and centred on `outputs`. Halves round to even. */
static void make_taps(hk_taps *taps, husk_image_filter filter, int inputs, int64_t resized, int outputs) {
    int64_t cut = resized > outputs ? (int64_t)rint((double)(resized - outputs) / 2) : 0;
    taps->length = (int)hk_min(resized, outputs);
    taps->offset = (int)rint((outputs - taps->length) / 2.0);

    double scale = (double)inputs / (double)resized, spread = fmax(scale, 1), inverse = 1 / spread;
    double support = (filter == HUSK_IMAGE_BICUBIC ? MAX_SUPPORT : 1) * spread;
    taps->stride = (int)(2 * support) + 1;
    for (int i = 0; i < taps->length; i++) {
        double centre = ((double)(cut + i) + 0.5) * scale, total = 0;
        int start = (int)fmax(centre - support + 0.5, 0);
        int count = (int)hk_min((int)fmin(centre + support + 0.5, inputs) - start, taps->stride);
        for (int k = 0; k < count; k++) total += filter_at(filter, (start + k - centre + 0.5) * inverse);
        for (int k = 0; k < count; k++) {
            double weight = filter_at(filter, (start + k - centre + 0.5) * inverse) / total;
            taps->weights[i * taps->stride + k] = (int32_t)lround(weight * (1 << WEIGHT_BITS));
        }
        taps->starts[i] = start;
        taps->counts[i] = count;
    }
}

static void plan_fit(hk_fitter *fitter, int height, int width) {
    const husk_preprocess *to = &fitter->preprocess;
    int64_t rows = to->height, columns = to->width;
    if (to->fit == HUSK_IMAGE_CROP) {
        const double slack = 1e-3; /* a fraction such as 0.8 is not exact as a float */
        rows = (int64_t)((double)rows / to->crop_fraction + slack);
        columns = (int64_t)((double)columns / to->crop_fraction + slack);
    }
    bool wider = width * rows >= height * columns;
    if (to->fit == HUSK_IMAGE_CROP && wider)
        columns = rows * width / hk_max(height, 1);
    else if (to->fit == HUSK_IMAGE_CROP)
        rows = columns * height / hk_max(width, 1);
    else if (to->fit == HUSK_IMAGE_LETTERBOX && wider)
        rows = hk_max((int64_t)rint((double)height / width * (double)columns), 1);
    else if (to->fit == HUSK_IMAGE_LETTERBOX)
        columns = hk_max((int64_t)rint((double)width / height * (double)rows), 1);
    make_taps(&fitter->rows, to->filter, height, rows, to->height);
    make_taps(&fitter->columns, to->filter, width, columns, to->width);
    fitter->source_height = height;
    fitter->source_width = width;
}

/* --- Filtering --------------------------------------------------------------------------------------- */

static uint8_t to_byte(int32_t sum) {
    return sum < 0 ? 0 : (uint8_t)hk_min(sum >> WEIGHT_BITS, UINT8_MAX);
}

static void narrow_grey(const hk_taps *taps, const uint8_t *row, ptrdiff_t step, uint8_t *narrow) {
    for (int x = 0; x < taps->length; x++) {
        const int32_t *weights = taps->weights + x * taps->stride;
        const uint8_t *pixel = row + taps->starts[x] * step;
        int32_t sum = HALF;
        for (int k = 0; k < taps->counts[x]; k++) sum += pixel[k * step] * weights[k];
        narrow[x] = to_byte(sum);
    }
}

static void narrow_colour(const hk_taps *taps, const hk_pixels *pixels, const uint8_t *row, uint8_t *narrow) {
    ptrdiff_t step = pixels->pixel_step, next = pixels->channel_step;
    for (int x = 0; x < taps->length; x++) {
        const int32_t *weights = taps->weights + x * taps->stride;
        const uint8_t *pixel = row + taps->starts[x] * step;
        int32_t red = HALF, green = HALF, blue = HALF;
        for (int k = 0; k < taps->counts[x]; k++) {
            red += pixel[k * step] * weights[k];
            green += pixel[k * step + next] * weights[k];
            blue += pixel[k * step + 2 * next] * weights[k];
        }
        narrow[x] = to_byte(red);
        narrow[x + taps->length] = to_byte(green);
        narrow[x + 2 * taps->length] = to_byte(blue);
    }
}

/* Filters row `y` along x into fitter->narrow_row, a plane after the other. */
static void narrow_row(const hk_fitter *fitter, const hk_pixels *pixels, int y, int planes) {
    const uint8_t *row = pixels->first + y * pixels->row_step;
    if (planes == 3) {
        narrow_colour(&fitter->columns, pixels, row, fitter->narrow_row);
    } else if (pixels->channels == 1) {
        narrow_grey(&fitter->columns, row, pixels->pixel_step, fitter->narrow_row);
    } else {
        for (int x = 0; x < pixels->width; x++)
            fitter->grey_row[x] = hk_luma(row + x * pixels->pixel_step, pixels->channel_step);
        narrow_grey(&fitter->columns, fitter->grey_row, 1, fitter->narrow_row);
    }
}

static void narrow_blended_row(const hk_fitter *fitter, const hk_pixels *pixels, int y, int planes,
                               uint8_t ground) {
    hk_pixels_blend_row(pixels, y, ground, fitter->blended_row);
    hk_pixels row = {.first = fitter->blended_row,
                     .channels = pixels->channels,
                     .height = 1,
                     .width = pixels->width,
                     .pixel_step = pixels->channels,
                     .channel_step = 1};
    narrow_row(fitter, &row, 0, planes);
}

static void add_weighted(int32_t *restrict sums, const uint8_t *restrict row, int length, int32_t weight) {
    for (int i = 0; i < length; i++) sums[i] += row[i] * weight;
}

static void place_result(const hk_fitter *fitter, int planes) {
    const husk_preprocess *to = &fitter->preprocess;
    const hk_taps *rows = &fitter->rows, *columns = &fitter->columns;
    memset(fitter->result, 0, result_bytes(to));
    for (int c = 0; c < to->channels; c++) {
        for (int y = 0; y < rows->length; y++) {
            const int32_t *sums = fitter->sums + (y * planes + (planes == 1 ? 0 : c)) * columns->length;
            uint8_t *row = fitter->result + (c * to->height + rows->offset + y) * to->width + columns->offset;
            for (int x = 0; x < columns->length; x++) row[x] = to_byte(sums[x] + HALF);
        }
    }
}

/* Each source row is narrowed once and added to the output rows that it reaches, so the memory needed does
 * not grow with the picture's area. */
void hk_fitter_run(hk_fitter *fitter, const hk_pixels *pixels) {
    if (fitter->source_height != pixels->height || fitter->source_width != pixels->width)
        plan_fit(fitter, pixels->height, pixels->width);
    const hk_taps *rows = &fitter->rows;
    int planes = (int)hk_min(pixels->channels, fitter->preprocess.channels);
    int length = planes * fitter->columns.length, last = rows->length - 1;
    memset(fitter->sums, 0, (size_t)length * (size_t)rows->length * sizeof *fitter->sums);
    bool blends = pixels->alpha && fitter->preprocess.alpha != HUSK_ALPHA_IGNORE;
    uint8_t ground = blends ? hk_pixels_ground(pixels) : 0;

    for (int y = rows->starts[0], open = 0; y < rows->starts[last] + rows->counts[last]; y++) {
        if (blends)
            narrow_blended_row(fitter, pixels, y, planes, ground);
        else
            narrow_row(fitter, pixels, y, planes);
        while (rows->starts[open] + rows->counts[open] <= y) open++;
        for (int i = open; i <= last && rows->starts[i] <= y; i++)
            add_weighted(fitter->sums + i * length, fitter->narrow_row, length,
                         rows->weights[i * rows->stride + y - rows->starts[i]]);
    }
    place_result(fitter, planes);
}

void hk_fitter_values(const hk_fitter *fitter, bool channels_last, float *values) {
    const husk_preprocess *to = &fitter->preprocess;
    int area = to->height * to->width;
    for (int c = 0; c < to->channels; c++) {
        for (int i = 0; i < area; i++)
            values[channels_last ? i * to->channels + c : c * area + i] =
                ((float)fitter->result[c * area + i] * to->scale - to->mean[c]) / to->std[c];
    }
}

husk_status hk_fit_pixels(const hk_pixels *pixels, const husk_preprocess *preprocess, uint8_t *result) {
    hk_fitter fitter;
    HK_TRY(hk_fitter_init(&fitter, preprocess, pixels->height, pixels->width));
    hk_fitter_run(&fitter, pixels);
    memcpy(result, fitter.result, result_bytes(preprocess));
    hk_fitter_free(&fitter);
    return HUSK_OK;
}

husk_status husk_image_preprocess_sized(const husk_image *image, const husk_preprocess *preprocess,
                                        size_t size, float *values, size_t bytes) {
    hk_pixels pixels;
    husk_preprocess given;
    HK_TRY(hk_pixels_of(image, &pixels));
    HK_TRY(hk_read_opts(&given, sizeof given, preprocess, size));
    HK_TRY(hk_preprocess_check(&given));
    if (result_bytes(&given) == 0)
        return hk_fail(HUSK_ERR_ARGUMENT, "the preprocessing needs its channels, height and width");
    if (!values || bytes != result_bytes(&given) * sizeof *values)
        return hk_fail(HUSK_ERR_SHAPE, "%d x %d x %d floats need %zu bytes, not %zu", given.channels,
                       given.height, given.width, result_bytes(&given) * sizeof *values, values ? bytes : 0);
    hk_fitter fitter;
    HK_TRY(hk_fitter_init(&fitter, &given, pixels.height, pixels.width));
    hk_fitter_run(&fitter, &pixels);
    hk_fitter_values(&fitter, false, values);
    hk_fitter_free(&fitter);
    return HUSK_OK;
}
