/* What a model says about its data. It hangs on husk_graph.model_info, which is NULL until something is set.
 * husk/image.h has the public getters and setters. */
#ifndef HK_MODEL_INFO_H
#define HK_MODEL_INFO_H

#include "core/graph/graph.h"
#include "husk/data.h"

#define HK_MAX_CLASSES (1 << 20)
#define HK_MAX_NAMED_COLUMNS (1 << 16) /* a wider table goes by position */
#define HK_MAX_FITTED_SIDE 8192
#define HK_MIN_FLAT_SIDE 8

typedef struct hk_model_info {
    int class_count;
    char **class_names; /* set with husk_set_class_names() */
    int column_count;   /* of the table that it was trained on, if that had a header */
    char **column_names;
    husk_preprocess preprocess; /* as given to husk_set_preprocess(): zero means the default */
    float val_split;            /* as in husk_dataset_opts, so that evaluation holds out the same samples */
    uint64_t split_seed;
} hk_model_info;

/* The graph's record, made on first use. NULL on failure. */
hk_model_info *hk_model_info_of(husk_graph *graph);

/* Gives `to` a copy of all that `from` has. */
husk_status hk_model_info_copy(husk_graph *to, const husk_graph *from);

/* Records what training on `dataset` implies: its class and column names, split, and the size and fit of its
 * pictures. Scale, mean and std stay as they are. */
husk_status hk_model_info_adopt(husk_graph *graph, const husk_dataset *dataset);

husk_status hk_set_column_names(husk_graph *graph, int count, const char *const *names);

husk_status hk_class_names_check(int count, const char *const *names);

/* The shape of the graph's first input without its batch dimension; rank 0 if there is none. */
husk_shape hk_model_sample_shape(const husk_graph *graph);

/* Whether a sample can only be meant as [height, width, channels]. */
bool hk_is_channels_last(husk_shape shape);
/* A sample as [channels, height, width], with 1 or 3 channels; rank 0 if it is no picture. A flat sample
 * counts if it makes a square of at least HK_MIN_FLAT_SIDE. */
husk_shape hk_picture_shape(husk_shape sample);

/* Checks the ranges of all fields. */
husk_status hk_preprocess_check(const husk_preprocess *preprocess);
/* Fills in the default crop fraction, scale and std. */
husk_preprocess hk_preprocess_filled(husk_preprocess preprocess);

#endif
