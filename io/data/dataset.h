/* What a trainer sees of a dataset. Read samples through `samples` where it is set, and otherwise with
 * husk_dataset_gather(), which works on every dataset and from any thread. */
#ifndef HK_DATASET_H
#define HK_DATASET_H

#include "core/base/memory.h"
#include "io/image/mask.h"
#include "io/table/table.h"

#include <stdatomic.h>

#define HK_MAX_ARRAYS 16
/* The named array of the width and height that each picture takes up of its sample, where they may differ. */
#define HK_EXTENT_ARRAY "picture extent"

/* A further part of each sample, such as a second input or a picture's boxes. It always lies in memory. */
typedef struct hk_named_array {
    const char *name;
    husk_dtype dtype; /* HUSK_F32 or HUSK_I32 */
    husk_shape shape; /* for one sample */
    size_t row_bytes;
    void *values;
} hk_named_array;

/* How a CSV file was read, so that its rows can be read again by a model's table. */
typedef struct hk_table_origin {
    const char *path, *label_column, *ignore_columns;
    bool label_was_asked; /* by an option */
    char decimal_mark;
    husk_date_order date_order;
    int64_t row_count;
    int64_t *rows; /* by sample: its row in the file; NULL for all in their order */
} hk_table_origin;

/* What a figure on a dataset is worth. */
typedef enum hk_data_role {
    HK_DATA_TRAINING = 0, /* or the program's own, whatever it uses it for */
    HK_DATA_VALIDATION,   /* there is test data besides */
    HK_DATA_STORED_TEST,  /* has files of its own, and gives the test figure */
    HK_DATA_HELD_OUT      /* gives the test figure, and lies among the training data, or may */
} hk_data_role;

/* A sample is its row of `samples`, of `targets` and of each named array. */
struct husk_dataset {
    atomic_int references;
    husk_dataset_info info;
    size_t sample_bytes;     /* of one sample, row-major in info.shape */
    size_t target_bytes;     /* of one target, row-major in info.target_shape; 0 without targets */
    husk_dtype target_dtype; /* HUSK_I32 for labels, HUSK_F32 for numbers */

    /* Everything, dense and in order. `samples` is NULL if info.streamed; `targets` only for a callback, or
     * if target_bytes is 0. Labels are in range, floats are finite, and info.count is at least 1. */
    void *samples;
    void *targets;

    hk_named_array arrays[HK_MAX_ARRAYS];
    int array_count;

    const char **class_names; /* info.class_count of them */
    bool named_classes;       /* false if the names are only the labels' numbers */

    hk_table *table; /* what made the samples from the rows of a CSV file; otherwise NULL */
    hk_table_origin origin;
    bool standardizes; /* a model that learns its schema here standardizes flat floats and float targets */

    husk_preprocess fitted; /* the size, fit and filter of pictures; all zero for other samples */
    hk_legend legend;       /* of masks */
    int sample_rate;        /* of sounds; otherwise 0 */
    float val_split;        /* as in husk_dataset_opts */
    uint64_t split_seed;
    hk_data_role role;
    bool is_whole;      /* a training split beside which the data has no other */
    uint64_t *ids;      /* by sample, as in io/history.h; NULL for a callback */
    uint64_t *held_out; /* the ids of the test samples that were taken out of this training split */
    int64_t held_count;
    uint64_t stored_hash; /* of the ids of a split with files of its own; 0 if the model may have seen some */

    /* Private to io/. */
    hk_pool pool;
    const char **sample_names;
    struct hk_source *source; /* what fetches the samples, or lends them */
};

/* Whether each sample's target is one class. */
static inline bool hk_has_labels(const husk_dataset *dataset) {
    return dataset->info.class_count > 0 && dataset->info.target_shape.rank == 0;
}

/* The named array of that name, or NULL. */
const hk_named_array *hk_dataset_array(const husk_dataset *dataset, const char *name);

/* Another hold on the dataset, which husk_dataset_free() gives up. */
husk_dataset *hk_dataset_retain(husk_dataset *dataset);

/* The same samples with labels and columns that follow the graph's stored names, and in the shape of its
 * first input if the two differ only by flattening or by dimensions of 1. That is `dataset` with another hold
 * if nothing changes. NULL, naming the class, if the graph lacks one. */
husk_dataset *hk_dataset_for_model(husk_dataset *dataset, const husk_graph *model);

/* The samples of test data that the model was not trained on: `dataset` with another hold if that is all of
 * them. If it is none of them, that is the same, and `flatters` is set. */
husk_dataset *hk_dataset_unseen_by(husk_dataset *dataset, const husk_graph *model, bool *flatters);

/* Notes in the model's history that this is its test split, if the dataset is one with files of its own. */
husk_status hk_note_stored_test(husk_graph *model, const husk_dataset *dataset);

/* A hash of the data: of all that is in memory if `thorough`, and otherwise quick, of a selection. */
husk_status hk_dataset_fingerprint(const husk_dataset *data, bool thorough, uint64_t *hash);

/* Parts training data in two, by the ids of its samples. Both parts are NULL after a failure. */
husk_status hk_dataset_divide(husk_dataset *dataset, float fraction, husk_dataset **rest,
                              husk_dataset **part);

/* Records what the dataset says about the samples of a model that trains on it: its task, classes, table and
 * split, and the size and fit of its pictures. */
husk_status hk_model_info_adopt(husk_graph *graph, const husk_dataset *dataset);

#endif
