/* What a model says about its data. It hangs on husk_graph.model_info, which is NULL until something is set.
 * husk/image.h has the public getters and setters. */
#ifndef HK_MODEL_INFO_H
#define HK_MODEL_INFO_H

#include "core/graph.h"
#include "husk/data.h"

#define HK_MAX_CLASSES (1 << 20)

typedef struct hk_model_info {
    int class_count;
    char **class_names;         /* set with husk_set_class_names() */
    husk_preprocess preprocess; /* as given to husk_set_preprocess(): zero means the default */
    float val_split;            /* as in husk_dataset_opts, so that evaluation holds out the same samples */
    uint64_t split_seed;
} hk_model_info;

/* The graph's record, made on first use. NULL on failure. */
hk_model_info *hk_model_info_of(husk_graph *graph);

/* Gives `to` a copy of all that `from` has. */
husk_status hk_model_info_copy(husk_graph *to, const husk_graph *from);

/* Records what training on `dataset` implies: its class names, split, and the size and fit of its pictures.
 * Scale, mean and std stay as they are. */
husk_status hk_model_info_adopt(husk_graph *graph, const husk_dataset *dataset);

/* Checks the ranges of all fields. */
husk_status hk_preprocess_check(const husk_preprocess *preprocess);
/* Fills in the default crop fraction, scale and std. */
husk_preprocess hk_preprocess_filled(husk_preprocess preprocess);

#endif
