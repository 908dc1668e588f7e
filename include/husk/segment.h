/* Giving each pixel of a picture a class. docs/segmentation.md is the tutorial. One thread at a time may use
 * a segmenter. */
#ifndef HUSK_SEGMENT_H
#define HUSK_SEGMENT_H

#include "image.h"

typedef struct husk_segmenter husk_segmenter;

typedef struct husk_segmenter_opts {
    husk_device *device;      /* to load on; default: husk_device_open(NULL) */
    husk_precision precision; /* of a loaded model */
    int tile;                 /* the longest side that the model gets at once, from 256 on; 1024 */
} husk_segmenter_opts;

/* Loads a model from any file that husk_load() reads. It must have one input, of pictures, and give
 * [n, classes, height, width]. Returns NULL on failure. */
HUSK_API husk_segmenter *husk_segmenter_load_sized(const char *path, const husk_segmenter_opts *opts,
                                                   size_t size);
static inline husk_segmenter *husk_segmenter_load(const char *path, const husk_segmenter_opts *opts) {
    return husk_segmenter_load_sized(path, opts, sizeof *opts);
}

/* The same for a graph, whose variables the segmenter shares. Segmenting counts as using the graph. */
HUSK_API husk_segmenter *husk_segmenter_new_sized(husk_graph *model, const husk_segmenter_opts *opts,
                                                  size_t size);
static inline husk_segmenter *husk_segmenter_new(husk_graph *model, const husk_segmenter_opts *opts) {
    return husk_segmenter_new_sized(model, opts, sizeof *opts);
}

/* NULL is ignored. */
HUSK_API void husk_segmenter_free(husk_segmenter *segmenter);

/* Made by the library only, so later releases may append fields. */
typedef struct husk_segmentation {
    int width, height;     /* the picture's own */
    const uint8_t *labels; /* [height, width] */

    int class_count;
    const char *const *names;    /* by class */
    const int64_t *pixel_counts; /* by class */
} husk_segmentation;

/* Segments an image of any size. The result is valid until the segmenter's next call; NULL on failure. */
HUSK_API const husk_segmentation *husk_segment(husk_segmenter *segmenter, const husk_image *image);

/* Writes a result as a PNG file, with the values, palette or colours of the training masks. */
HUSK_API husk_status husk_segmentation_save(const husk_segmentation *result, const char *path);

#endif
