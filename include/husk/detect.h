/* Finding objects in pictures. docs/detection.md is the tutorial. One thread at a time may use a detector. */
#ifndef HUSK_DETECT_H
#define HUSK_DETECT_H

#include "image.h"

typedef struct husk_detector husk_detector;

typedef struct husk_detector_opts {
    husk_device *device;      /* to load on; default: husk_device_open(NULL) */
    husk_precision precision; /* of a loaded model */
    float min_score;          /* lower boxes are left out; 0.4 by default, and a negative one keeps all */
    float overlap;            /* of two boxes of a class whose IoU is above it, the better stays; 0.5 */
} husk_detector_opts;

/* Loads a model from any file that husk_load() reads. It must have one input, of pictures, and end as
 * husk_detection_head() does. Returns NULL on failure. */
HUSK_API husk_detector *husk_detector_load_sized(const char *path, const husk_detector_opts *opts,
                                                 size_t size);
static inline husk_detector *husk_detector_load(const char *path, const husk_detector_opts *opts) {
    return husk_detector_load_sized(path, opts, sizeof *opts);
}

/* The same for a graph, whose variables the detector shares. Detecting counts as using the graph. */
HUSK_API husk_detector *husk_detector_new_sized(husk_graph *model, const husk_detector_opts *opts,
                                                size_t size);
static inline husk_detector *husk_detector_new(husk_graph *model, const husk_detector_opts *opts) {
    return husk_detector_new_sized(model, opts, sizeof *opts);
}

/* NULL is ignored. */
HUSK_API void husk_detector_free(husk_detector *detector);

/* This struct will not grow. */
typedef struct husk_box {
    const char *name; /* of its class */
    int label;
    float score;
    float x, y, width, height; /* in the picture's own pixels, from its top left */
} husk_box;

/* Made by the library only, so later releases may append fields. */
typedef struct husk_detections {
    int count;             /* at most 100 */
    const husk_box *boxes; /* the best first */

    int class_count;
    const char *const *names; /* by class */
} husk_detections;

/* Finds the objects in an image of any size. The result is valid until the detector's next call; NULL on
 * failure. */
HUSK_API const husk_detections *husk_detect(husk_detector *detector, const husk_image *image);

/* Writes the image as a PNG file, with the boxes and their names drawn on it. */
HUSK_API husk_status husk_detections_draw(const husk_detections *result, const husk_image *image,
                                          const char *path);

/* --- For a network or a loop of your own --------------------------------------------------------------- */

/* Ends a detector whose pictures are height x width. Features [n, c, rows, columns] give
 * [n, 4 + classes, rows, columns]: for each cell the left, top, right and bottom of a box, in those pictures'
 * pixels, and a logit for each class. Its layer is called "fc". */
HUSK_API husk_tensor *husk_detection_head(husk_tensor *features, int64_t classes, int64_t height,
                                          int64_t width);

/* The loss of such an output against f32 boxes [n, count, 6]: left, top, right, bottom, class, and 1 for a
 * crowd or else 0. Empty boxes are padding. The cells near a box's centre learn it by its generalized IoU,
 * and all cells learn their scores by a focal loss. */
HUSK_API husk_tensor *husk_detection_loss(husk_tensor *output, husk_tensor *boxes, int64_t height,
                                          int64_t width);

#endif
