#include "io/image/mask.h"

#include "io/image/decode.h"
#include "io/image/encode.h"

#include <stdlib.h>
#include <string.h>

#define NO_INDEX (-1)
#define NOISE 32          /* how far a pixel of a soft mask lies from black or from white */
#define MIN_SOFT_GREYS 17 /* fewer values are classes */
#define MIN_EXTREME_SHARE 0.8

/* --- Values ------------------------------------------------------------------------------------------ */

static int32_t value_of_colour(const uint8_t *rgb) {
    return rgb[0] == rgb[1] && rgb[0] == rgb[2] ? rgb[0] : HK_MASK_COLOUR | (int32_t)hk_load_big(rgb, 3);
}

static void colour_of_value(int32_t value, uint8_t *rgb) {
    for (int c = 0; c < 3; c++) rgb[c] = (uint8_t)(value & HK_MASK_COLOUR ? value >> (16 - 8 * c) : value);
}

static hk_mask_value value_at(const hk_decoded *mask, int64_t place) {
    const uint8_t *pixel = (const uint8_t *)mask->image->pixels + place * mask->channels;
    if (mask->palette.count > 0)
        return (hk_mask_value){value_of_colour(mask->palette.colours[*pixel]), *pixel};
    if (mask->is_wide) return (hk_mask_value){(int32_t)hk_load_big(pixel, 2), NO_INDEX};
    return (hk_mask_value){mask->channels < 3 ? *pixel : value_of_colour(pixel), NO_INDEX};
}

static bool is_same(hk_mask_value a, hk_mask_value b) {
    return a.value == b.value && a.index == b.index;
}

/* The number by which people know a value. */
static int32_t number_of(hk_mask_value value) {
    return value.index == NO_INDEX ? value.value : value.index;
}

hk_number_chars hk_mask_value_name(hk_mask_value value) {
    hk_number_chars name;
    int32_t number = number_of(value);
    snprintf(name.chars, sizeof name.chars, number & HK_MASK_COLOUR ? "#%06x" : "%u",
             (unsigned)(number & ~HK_MASK_COLOUR));
    return name;
}

static int64_t area_of(const hk_decoded *mask) {
    return (int64_t)mask->image->width * mask->image->height;
}

/* A transparent pixel is black, whatever colour it hides. Black paint must then be told from it, as white. */
static void resolve_alpha(const hk_decoded *mask) {
    int colours = mask->channels - 1;
    uint8_t *first = hk_image_row(mask->image, 0), *end = first + area_of(mask) * mask->channels;
    bool is_transparent = false;
    for (const uint8_t *pixel = first; pixel < end; pixel += mask->channels)
        is_transparent |= pixel[colours] == 0;
    for (uint8_t *pixel = first; is_transparent && pixel < end; pixel += mask->channels) {
        if (pixel[colours] == 0 || hk_load_big(pixel, colours) == 0)
            memset(pixel, pixel[colours] ? UINT8_MAX : 0, (size_t)colours);
    }
}

husk_status hk_mask_load(const char *path, hk_decoded *mask) {
    *mask = (hk_decoded){.keeps_values = true};
    hk_bytes file;
    HK_TRY(hk_file_map(path, &file));
    husk_status status = hk_decode_upright(file.data, file.size, mask);
    hk_bytes_free(&file);
    if (status != HUSK_OK) hk_add_context("%s", path);
    if (status == HUSK_OK && mask->channels % 2 == 0 && !mask->is_wide) resolve_alpha(mask);
    return status;
}

/* --- Learning a legend ------------------------------------------------------------------------------- */

static husk_status too_many_values(void) {
    return hk_fail(HUSK_ERR_FORMAT,
                   "the masks hold more than %d values; save them as PNG, without smoothed edges",
                   HK_MAX_MASK_CLASSES);
}

static int place_of(const hk_mask_value *values, int count, hk_mask_value value) {
    int place = 0;
    while (place < count && !is_same(values[place], value)) place++;
    return place;
}

husk_status hk_mask_survey_add(hk_mask_survey *survey, const hk_decoded *mask) {
    hk_mask_value last = {-1, NO_INDEX};
    for (int64_t i = 0, area = area_of(mask); i < area; i++) {
        hk_mask_value value = value_at(mask, i);
        survey->extreme_pixels +=
            value.value < NOISE || (value.value > UINT8_MAX - NOISE && value.value <= UINT8_MAX);
        if (is_same(value, last)) continue;
        last = value;
        if (place_of(survey->values, survey->count, value) < survey->count) continue;
        if (survey->count == HK_COUNT(survey->values)) return too_many_values();
        survey->values[survey->count++] = value;
    }
    survey->pixels += area_of(mask);
    return HUSK_OK;
}

/* Indices run up from 0, so they lack the greys just below white. */
static bool is_soft(const hk_mask_survey *survey) {
    int nearly_white = 0;
    for (int i = 0; i < survey->count; i++) {
        if (survey->values[i].value > UINT8_MAX) return false;
        nearly_white += survey->values[i].value > UINT8_MAX - NOISE;
    }
    return survey->count >= MIN_SOFT_GREYS && nearly_white > 2 &&
           (double)survey->extreme_pixels >= MIN_EXTREME_SHARE * (double)survey->pixels;
}

/* Tools that optimize PNG files give each its own palette, and then only the colours mean something. */
static bool share_a_palette(const hk_mask_survey *survey) {
    bool is_used[HK_PALETTE_COLOURS] = {false};
    for (int i = 0; i < survey->count; i++) {
        int index = survey->values[i].index;
        if (index == NO_INDEX || is_used[index]) return false;
        is_used[index] = true;
    }
    return true;
}

static int compare_values(const void *a, const void *b) {
    return number_of(*(const hk_mask_value *)a) - number_of(*(const hk_mask_value *)b);
}

/* 255 above 0, 1 and 2 marks unlabelled pixels. Above 0 alone, or above 0 and 128, it is a class. */
static bool ends_in_void(const hk_mask_value *sorted, int count) {
    const int gaps = 40;
    return count > 2 && number_of(sorted[count - 1]) == UINT8_MAX &&
           number_of(sorted[count - 2]) < count + gaps;
}

static husk_status set_ignored_apart(hk_legend *legend, const char *ignored) {
    if (!ignored && ends_in_void(legend->values, legend->count)) ignored = "255";
    if (!ignored || hk_equal_ignoring_case(ignored, "none")) return HUSK_OK;
    int place = 0;
    while (place < legend->count &&
           !hk_equal_ignoring_case(hk_mask_value_name(legend->values[place]).chars, ignored))
        place++;
    if (place == legend->count)
        return hk_fail(HUSK_ERR_ARGUMENT,
                       "no mask holds the value %.40s that is to be ignored; they hold %s to %s", ignored,
                       hk_mask_value_name(legend->values[0]).chars,
                       hk_mask_value_name(legend->values[legend->count - 1]).chars);
    hk_mask_value value = legend->values[place];
    legend->count--;
    memmove(legend->values + place, legend->values + place + 1,
            (size_t)(legend->count - place) * sizeof value);
    legend->values[legend->count] = value;
    legend->ignores = true;
    return HUSK_OK;
}

husk_status hk_legend_learn(hk_legend *legend, const hk_mask_survey *survey, const char *ignored) {
    *legend = (hk_legend){.count = 2, .thresholds = true, .values = {{0, NO_INDEX}, {UINT8_MAX, NO_INDEX}}};
    if (is_soft(survey) && !ignored) return HUSK_OK;
    *legend = (hk_legend){0};
    bool keeps_indices = share_a_palette(survey);
    for (int i = 0; i < survey->count; i++) {
        hk_mask_value value = {survey->values[i].value, keeps_indices ? survey->values[i].index : NO_INDEX};
        if (place_of(legend->values, legend->count, value) < legend->count) continue;
        if (legend->count == HK_COUNT(legend->values)) return too_many_values();
        legend->values[legend->count++] = value;
    }
    qsort(legend->values, (size_t)legend->count, sizeof *legend->values, compare_values);
    HK_TRY(set_ignored_apart(legend, ignored));
    if (legend->count > HK_MAX_MASK_CLASSES) return too_many_values();
    if (legend->count >= 2) return HUSK_OK;
    return hk_fail(HUSK_ERR_FORMAT, "all masks hold only the value %s, so there is nothing to tell apart",
                   hk_mask_value_name(legend->values[0]).chars);
}

husk_status hk_legend_check(const hk_legend *legend) {
    bool is_sound = legend->count >= 0 && legend->count <= HK_MAX_MASK_CLASSES &&
                    (!legend->thresholds || legend->count == 2);
    for (int i = 0; is_sound && i < legend->count + legend->ignores; i++) {
        hk_mask_value value = legend->values[i];
        is_sound = value.value >= 0 && value.value < 2 * HK_MASK_COLOUR && value.index >= NO_INDEX &&
                   value.index < HK_PALETTE_COLOURS &&
                   (value.index == NO_INDEX) == (legend->values[0].index == NO_INDEX);
    }
    return is_sound ? HUSK_OK : hk_fail(HUSK_ERR_FORMAT, "the values of the masks are out of range");
}

/* --- Applying it ------------------------------------------------------------------------------------- */

/* A mask may have been saved with another palette than the legend's, or with its bare indices. */
static int find_value(const hk_legend *legend, hk_mask_value value) {
    if (legend->thresholds && value.value <= UINT8_MAX) return value.value > UINT8_MAX / 2;
    int count = legend->count + legend->ignores, place = place_of(legend->values, count, value);
    for (int i = 0; place == count && i < count; i++) {
        if (legend->values[i].value == value.value) place = i;
    }
    for (int i = 0; place == count && i < count; i++) {
        if (value.index == NO_INDEX && legend->values[i].index == value.value) place = i;
    }
    return place < count ? place : -1;
}

husk_status hk_mask_labels(const hk_decoded *mask, const hk_legend *legend, uint8_t *labels) {
    hk_mask_value last = {-1, NO_INDEX};
    int place = 0;
    for (int64_t i = 0, area = area_of(mask); i < area; i++) {
        hk_mask_value value = value_at(mask, i);
        if (!is_same(value, last)) place = find_value(legend, last = value);
        if (place < 0)
            return hk_fail(HUSK_ERR_FORMAT,
                           "has the value %s at x = %d, y = %d, which the training masks lack",
                           hk_mask_value_name(value).chars, (int)(i % mask->image->width),
                           (int)(i / mask->image->width));
        labels[i] = (uint8_t)(place < legend->count ? place : HK_IGNORED_LABEL);
    }
    return HUSK_OK;
}

husk_status hk_mask_encode(const uint8_t *labels, int width, int height, const hk_legend *legend,
                           hk_text *file) {
    hk_palette palette = {0};
    int32_t largest = 0;
    for (int i = 0; i < legend->count; i++) {
        hk_mask_value value = legend->values[i];
        largest = (int32_t)hk_max(largest, number_of(value));
        if (value.index == NO_INDEX) continue;
        colour_of_value(value.value, palette.colours[value.index]);
        palette.count = HK_PALETTE_COLOURS;
    }
    int channels = largest & HK_MASK_COLOUR ? 3 : largest > UINT8_MAX ? 2 : 1;
    husk_image *image = hk_image_new(width, height, channels);
    if (!image) return HUSK_ERR_MEMORY;
    uint8_t *pixels = hk_image_row(image, 0);
    for (int64_t i = 0; i < (int64_t)width * height; i++) {
        int32_t number = number_of(legend->values[labels[i]]);
        if (channels == 3) colour_of_value(number, pixels + 3 * i);
        if (channels == 2) ((uint16_t *)pixels)[i] = (uint16_t)number;
        if (channels == 1) pixels[i] = (uint8_t)number;
    }
    husk_status status = channels == 2 ? hk_png_encode_wide((uint16_t *)pixels, width, height, file)
                                       : hk_png_encode(image, palette.count ? &palette : NULL, file);
    husk_image_free(image);
    return status;
}
