/* Masks as people save them: indices, 0 and 255, palettes or colours. A legend turns their pixels into
 * labels, and labels back into a file of the same kind. */
#ifndef HK_MASK_H
#define HK_MASK_H

#include "core/base/text.h"
#include "io/image/codec.h"

#define HK_IGNORED_LABEL 255
#define HK_MAX_MASK_CLASSES 255

/* A pixel's value is a grey of up to 16 bits, or this flag with 0xRRGGBB. Stored in files. */
#define HK_MASK_COLOUR 0x1000000

typedef struct hk_mask_value {
    int32_t value;
    int32_t index; /* in the file's palette; -1 without one */
} hk_mask_value;

/* A zeroed struct has no classes. */
typedef struct hk_legend {
    int count;
    bool ignores;    /* one more value follows those of the classes, and its pixels have no class */
    bool thresholds; /* the masks are black and white, with soft edges or JPEG's noise */
    hk_mask_value values[HK_MAX_MASK_CLASSES + 1];
} hk_legend;

husk_status hk_legend_check(const hk_legend *legend);

/* "255" for a grey or a palette's index, and "#ff8000" for a colour. */
hk_number_chars hk_mask_value_name(hk_mask_value value);

/* Free `mask->image` afterwards, on failure too. */
husk_status hk_mask_load(const char *path, hk_decoded *mask);

/* The values seen so far. A zeroed struct is empty. */
typedef struct hk_mask_survey {
    int count;
    hk_mask_value values[2 * HK_PALETTE_COLOURS];
    int64_t pixels, extreme_pixels; /* all, and those that are nearly black or nearly white */
} hk_mask_survey;

husk_status hk_mask_survey_add(hk_mask_survey *survey, const hk_decoded *mask);
/* `ignored` is a value's name, "none", or NULL for 255 where the other values are indices. */
husk_status hk_legend_learn(hk_legend *legend, const hk_mask_survey *survey, const char *ignored);

/* Writes a label for each pixel. Fails, naming the value, if the legend lacks one. */
husk_status hk_mask_labels(const hk_decoded *mask, const hk_legend *legend, uint8_t *labels);
/* Appends a PNG file with the legend's values for the labels. */
husk_status hk_mask_encode(const uint8_t *labels, int width, int height, const hk_legend *legend,
                           hk_text *file);

#endif
