/* Classifying pictures and sounds in memory with a trained model. One thread at a time may use a classifier.
 */
#ifndef HUSK_CLASSIFIER_H
#define HUSK_CLASSIFIER_H

#include "image.h"
#include "sound.h"

typedef struct husk_classifier husk_classifier;

typedef struct husk_classifier_opts {
    husk_device *device;      /* to load on; default: husk_device_open(NULL) */
    husk_precision precision; /* of a loaded model */
    const char *output;       /* the name of the tensor of scores; default: the first output */
} husk_classifier_opts;

/* Loads a model from any file that husk_load() reads. It must have one input, of pictures or of sound, and
 * give a score for each class. Returns NULL on failure. */
HUSK_API husk_classifier *husk_classifier_load_sized(const char *path, const husk_classifier_opts *opts,
                                                     size_t size);
static inline husk_classifier *husk_classifier_load(const char *path, const husk_classifier_opts *opts) {
    return husk_classifier_load_sized(path, opts, sizeof *opts);
}

/* The same for a graph, with the class names and preprocessing that it has now. The classifier keeps the
 * graph alive, and classifying counts as using it. */
HUSK_API husk_classifier *husk_classifier_new_sized(husk_graph *model, const husk_classifier_opts *opts,
                                                    size_t size);
static inline husk_classifier *husk_classifier_new(husk_graph *model, const husk_classifier_opts *opts) {
    return husk_classifier_new_sized(model, opts, sizeof *opts);
}

/* NULL is ignored. */
HUSK_API void husk_classifier_free(husk_classifier *classifier);

/* Made by the library only, so later releases may append fields. */
typedef struct husk_classification {
    int label; /* the likeliest class, with its name and probability */
    const char *name;
    float probability;

    int class_count;
    const float *probabilities; /* by class: the model's own, or else the softmax of its scores */
    const char *const *names;   /* by class: "0", "1", ... if the model stores none */
    const int *ranking;         /* the classes from the likeliest down */
} husk_classification;

/* Applies the model's preprocessing to an image of any size, and runs the model. The result is valid until
 * the classifier's next call; NULL on failure. Only the first call allocates memory. */
HUSK_API const husk_classification *husk_classify(husk_classifier *classifier, const husk_image *image);
/* The same for a model that was trained on sound, which is fitted as by husk_sound_fit(). That allocates. */
HUSK_API const husk_classification *husk_classify_sound(husk_classifier *classifier, const husk_sound *sound);

#endif
