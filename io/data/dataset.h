/* What a trainer sees of a dataset. Read samples through `samples` where it is set, and otherwise with
 * husk_dataset_gather(), which works on every dataset and from any thread. */
#ifndef HK_DATASET_H
#define HK_DATASET_H

#include "core/base/memory.h"
#include "husk/data.h"

#include <stdatomic.h>

struct husk_dataset {
    atomic_int references;
    husk_dataset_info info;
    size_t sample_bytes; /* of one sample, row-major in info.shape */
    size_t target_bytes; /* of one int32_t label (info.class_count > 0) or float target; 0 with neither */

    /* Everything, dense and in order. `samples` is NULL if info.streamed; `targets` only for a callback, or
     * if target_bytes is 0. Labels are in range, floats are finite, and info.count is at least 1. */
    void *samples;
    void *targets;

    const char **class_names; /* info.class_count of them */
    bool named_classes;       /* false if the names are only the labels' numbers */

    int column_count; /* of a table whose header names its values; otherwise 0 */
    const char **column_names;

    husk_preprocess fitted; /* the size, fit and filter of pictures; all zero for other samples */
    float val_split;        /* as in husk_dataset_opts */
    uint64_t split_seed;

    /* Private to io/. */
    hk_pool pool;
    const char **sample_names;
    struct hk_source *source; /* what fetches the samples, or lends them */
};

/* Another hold on the dataset, which husk_dataset_free() gives up. */
husk_dataset *hk_dataset_retain(husk_dataset *dataset);

/* The same samples with labels and columns that follow the graph's stored names, and in the shape of its
 * first input if the two differ only by flattening or by dimensions of 1. That is `dataset` with another hold
 * if nothing changes. NULL, naming the class, if the graph lacks one. */
husk_dataset *hk_dataset_for_model(husk_dataset *dataset, const husk_graph *model);

#endif
