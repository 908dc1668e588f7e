/* Pictures, and what a model says about its data: class names and preprocessing. */
#ifndef HUSK_IMAGE_H
#define HUSK_IMAGE_H

#include "graph.h"

/* One byte for each channel, interleaved. The fourth channel is ignored. */
typedef enum husk_pixel_format {
    HUSK_PIXELS_RGB = 0,
    HUSK_PIXELS_GREY = 1,
    HUSK_PIXELS_BGR = 2,
    HUSK_PIXELS_RGBA = 3,
    HUSK_PIXELS_BGRA = 4
} husk_pixel_format;

/* A view of pixels in memory. This struct will not grow. */
typedef struct husk_image {
    const void *pixels; /* the top row */
    int width, height;
    ptrdiff_t stride; /* bytes from a row to the one below it, may be negative; 0: no padding */
    husk_pixel_format format;
} husk_image;

/* How a picture gets a model's size. */
typedef enum husk_image_fit {
    HUSK_IMAGE_STRETCH = 0,  /* all of it, distorted */
    HUSK_IMAGE_CROP = 1,     /* its centre, undistorted */
    HUSK_IMAGE_LETTERBOX = 2 /* all of it, undistorted, between black bars */
} husk_image_fit;

/* Both are antialiased, and compute as Pillow does. */
typedef enum husk_image_filter { HUSK_IMAGE_BILINEAR = 0, HUSK_IMAGE_BICUBIC = 1 } husk_image_filter;

/* What becomes of the transparent parts of a picture from husk_image_load() or husk_image_decode(). */
typedef enum husk_image_alpha {
    HUSK_ALPHA_DEFAULT = 0, /* blend; but a model from a file keeps the setting that it has */
    HUSK_ALPHA_BLEND = 1,   /* it is laid on white, or on black if nothing would show on white */
    HUSK_ALPHA_IGNORE = 2   /* every pixel counts as opaque; for model files that do not say otherwise */
} husk_image_alpha;

#define HUSK_MAX_CHANNELS 4

/* How data becomes a model's input. A picture is fitted to channels x height x width. Then a byte becomes
 * (byte * scale - mean[channel]) / std[channel], and a float (value - mean[channel]) / std[channel]. */
typedef struct husk_preprocess {
    int channels, height, width; /* default: those of the model's input; channels are 1 (grey) or 3 (RGB) */
    husk_image_fit fit;
    husk_image_filter filter;
    float crop_fraction; /* the part of the shorter side that HUSK_IMAGE_CROP keeps; default 1 */
    float scale;         /* default 1 / 255 */
    float mean[HUSK_MAX_CHANNELS];
    float std[HUSK_MAX_CHANNELS]; /* default 1 */
    husk_image_alpha alpha;
} husk_preprocess;

/* Decodes a JPEG, PNG, BMP, TIFF, WebP or PPM file, whatever its name, to grey or RGB, turned upright as its
 * EXIF data says. The second form takes the file's bytes. The transparency stays with the returned pointer,
 * for the preprocessing: a copy of the struct is opaque. NULL on failure. Release the result with
 * husk_image_free(), which ignores NULL. */
HUSK_API husk_image *husk_image_load(const char *path);
HUSK_API husk_image *husk_image_decode(const void *data, size_t size);
HUSK_API void husk_image_free(husk_image *image);

/* Applies `preprocess`, whose channels, height and width must be set, and writes exactly `bytes` of
 * floats in the order [channels, height, width]. */
HUSK_API husk_status husk_image_preprocess_sized(const husk_image *image, const husk_preprocess *preprocess,
                                                 size_t size, float *values, size_t bytes);
static inline husk_status husk_image_preprocess(const husk_image *image, const husk_preprocess *preprocess,
                                                float *values, size_t bytes) {
    return husk_image_preprocess_sized(image, preprocess, sizeof *preprocess, values, bytes);
}

/* --- Stored with a model. Training on a dataset sets both, and saving keeps them. --------------------- */

/* Replaces the graph's preprocessing. NULL restores the defaults. */
HUSK_API husk_status husk_set_preprocess_sized(husk_graph *graph, const husk_preprocess *preprocess,
                                               size_t size);
static inline husk_status husk_set_preprocess(husk_graph *graph, const husk_preprocess *preprocess) {
    return husk_set_preprocess_sized(graph, preprocess, sizeof *preprocess);
}

/* The graph's preprocessing with the defaults filled in. Sizes that nothing decides stay 0. */
HUSK_API husk_status husk_get_preprocess_sized(const husk_graph *graph, husk_preprocess *preprocess,
                                               size_t size);
static inline husk_status husk_get_preprocess(const husk_graph *graph, husk_preprocess *preprocess) {
    return husk_get_preprocess_sized(graph, preprocess, sizeof *preprocess);
}

/* Gives each of the `count` values of a flat sample its own mean and deviation, which apply after the above.
 * The first training on a table learns them, unless the graph has some. A count of 0 removes them. */
HUSK_API husk_status husk_set_feature_scaling(husk_graph *graph, int count, const float *mean,
                                              const float *std);

/* Replaces the names of the graph's classes with copies of `names`. A count of 0 removes them. */
HUSK_API husk_status husk_set_class_names(husk_graph *graph, int count, const char *const *names);
/* The number of stored names, and one of them, valid until they are replaced; NULL out of range. */
HUSK_API int husk_class_count(const husk_graph *graph);
HUSK_API const char *husk_class_name(const husk_graph *graph, int index);

#endif
