/* Datasets: samples of one shape, each with a class label, a float target or neither.
 * A dataset never changes once it is open, and any number of threads may read it. */
#ifndef HUSK_DATA_H
#define HUSK_DATA_H

#include "image.h"

typedef struct husk_dataset husk_dataset;

/* Where the data has no split of the kind asked for, HUSK_TEST and HUSK_VALIDATION stand in for each other.
 * Where it has neither, both give all of it, and husk_dataset_info.is_training_data says whether a figure on
 * it flatters the model. */
typedef enum husk_data_split {
    HUSK_TRAIN = 0,     /* without what `val_split` holds out */
    HUSK_TEST = 1,      /* `test` or `t10k` files, or a subfolder `test` */
    HUSK_VALIDATION = 2 /* a subfolder `val`, or what `val_split` holds out */
} husk_data_split;

/* What a model learns to give. Training stores it with the model. */
typedef enum husk_task {
    HUSK_TASK_DEFAULT = 0,  /* what the data shows */
    HUSK_TASK_CLASSIFY = 1, /* a class for each sample */
    HUSK_TASK_REGRESS = 2,  /* numbers for each sample */
    HUSK_TASK_SEGMENT = 3,  /* a class for each pixel */
    HUSK_TASK_DETECT = 4    /* a box and a class for each object */
} husk_task;

/* "classify", "regress", "segment" or "detect"; NULL for any other value. */
HUSK_API const char *husk_task_name(husk_task task);
/* The task that a model was trained for; HUSK_TASK_DEFAULT if it does not say. */
HUSK_API husk_task husk_model_task(const husk_graph *model);

/* What a date such as 01/02/2024 means. */
typedef enum husk_date_order {
    HUSK_DATES_AS_SHOWN = 0, /* what the file's other dates show, or else those of the training data */
    HUSK_DAY_FIRST = 1,
    HUSK_MONTH_FIRST = 2
} husk_date_order;

/* Whether the first training on a dataset standardizes its rows of floats and its numbers to predict. */
typedef enum husk_standardizing {
    HUSK_STANDARDIZE_TABLES = 0, /* only those of a CSV file */
    HUSK_STANDARDIZE_ALWAYS = 1,
    HUSK_STANDARDIZE_NEVER = 2
} husk_standardizing;

typedef struct husk_dataset_opts {
    husk_data_split split;
    /* The seeded, stratified part of the training data to hold out, below 1. Negative: none. Default: a
     * tenth of class folders that have no other split, and none of other data. */
    float val_split;
    uint64_t split_seed;

    /* The model that will see the data. Labels, columns and pictures follow its stored schema, and a class or
     * a column that does not fit is an error. If the model was trained on this data, the samples that were
     * held out then are held out now. Data that is new to a trained model is all test data. */
    const husk_graph *model;

    /* Pictures in class folders, and byte pictures in other formats, are fitted to this size. Default: their
     * own; 64 x 64 for class folders whose pictures differ in size or pass 256 x 256. */
    int channels, height, width;
    husk_image_fit fit;
    husk_image_filter filter;
    float crop_fraction;
    bool skip_broken; /* name a broken picture in a notice and go on, instead of failing */

    bool regression;    /* the same as a `task` of HUSK_TASK_REGRESS */
    bool no_bytes;      /* CSV: rows that look like pictures of bytes are floats all the same */
    bool coarse_labels; /* CIFAR-100: its 20 superclasses */
    char decimal_mark;  /* CSV: '.' or ','; default: what the file's numbers show */
    /* CSV: its name, its number from 1, or "last". Default: the model's; else the one named `label`, `class`
     * or `target`; else the only likely one. */
    const char *label_column;

    uint64_t memory_limit; /* bytes of samples beyond which they are streamed; default: a quarter of RAM */

    const char *ignore_columns; /* CSV: names or numbers, with commas between them */
    husk_task task;             /* CSV and .npy; default: the model's, or what the labels show */
    husk_date_order date_order;
    husk_standardizing standardize;
    bool unlabelled;     /* CSV: rows to predict, which need no labels */
    bool nested_classes; /* top folders are classes, even if all hold subfolders of the same names */

    /* Masks: the value whose pixels have no class, such as "255" or "#e0e0c0"; or "none". Default: the
     * model's, or 255 where the other values are indices. */
    const char *ignore_value;
    /* Sounds are fitted to this rate and these seconds. Default: the model's; or else their own rate up to 16
     * kHz, and a duration that nearly all fit into. */
    int sample_rate;
    float duration;
} husk_dataset_opts;

/* Opens one split of the data at `path`, which is recognised by its content: a folder of IDX files, of CIFAR
 * batches, of class folders with JPEG and PNG pictures, or with x.npy and y.npy; or a CSV file. Subfolders
 * `train`, `val` and `test` are splits. Class folders may hold sounds instead. Pictures with masks have u8
 * targets [height, width], in which 255 is no class, and those with boxes the targets that
 * husk_detection_loss() takes. Returns NULL on failure. */
HUSK_API husk_dataset *husk_dataset_open_sized(const char *path, const husk_dataset_opts *opts, size_t size);
static inline husk_dataset *husk_dataset_open(const char *path, const husk_dataset_opts *opts) {
    return husk_dataset_open_sized(path, opts, sizeof *opts);
}

/* Writes sample `index` and its target: an int32_t label, the floats of `target_shape`, or nothing. Called by
 * one thread at a time, not always the program's own. Any status but HUSK_OK fails the read. */
typedef husk_status (*husk_sample_fn)(void *user, int64_t index, void *sample, void *target);

/* A further part of each sample. It feeds the model's input of that name, and a loss function finds it with
 * husk_find() in the graph of its arguments. */
typedef struct husk_named_array {
    const char *name;
    husk_dtype dtype;   /* HUSK_F32 or HUSK_I32 */
    husk_shape shape;   /* for one sample */
    const void *values; /* for all samples, in their order */
    uint64_t reserved[4];
} husk_named_array;

/* The program's own data: either `samples` with `labels`, `targets` or neither, or `read`. */
typedef struct husk_dataset_source {
    int64_t count;
    husk_shape shape; /* of one sample; a picture is [channels, height, width] */
    husk_dtype dtype; /* HUSK_F32, or HUSK_U8, which training scales to 0..1 */

    int class_count;                /* default: the largest of `labels` plus 1; `read` gives labels if set */
    const char *const *class_names; /* default: "0", "1", ... */
    husk_shape target_shape;        /* of one float target; `read` gives those if its rank is above 0 */

    const void *samples;
    const int32_t *labels;
    const float *targets;

    husk_sample_fn read;
    void *user;

    const husk_named_array *arrays; /* copied, with `read` too */
    int array_count;
} husk_dataset_source;

/* A dataset of copies of the arrays, or one that calls `read` whenever a sample is needed. Of `opts`, the
 * split, `val_split`, `split_seed`, `model` and `standardize` apply. Returns NULL on failure. */
HUSK_API husk_dataset *husk_dataset_new_sized(const husk_dataset_source *source, size_t source_size,
                                              const husk_dataset_opts *opts, size_t size);
static inline husk_dataset *husk_dataset_new(const husk_dataset_source *source,
                                             const husk_dataset_opts *opts) {
    return husk_dataset_new_sized(source, sizeof *source, opts, sizeof *opts);
}

/* Gives up the caller's hold; a trainer that uses the dataset keeps it alive. NULL is ignored. */
HUSK_API void husk_dataset_free(husk_dataset *dataset);

typedef struct husk_dataset_info {
    int64_t count;
    husk_shape shape;        /* of one sample */
    husk_dtype dtype;        /* HUSK_U8 or HUSK_F32 */
    int class_count;         /* 0 without labels */
    husk_shape target_shape; /* of one float target; rank 0 without */
    int64_t skipped;         /* broken pictures that were left out */
    bool is_training_data;   /* not the split asked for, but samples that the model trains on */
    bool streamed;           /* samples are fetched when they are read, not held in memory */
    uint8_t reserved[6];
    husk_task task;
} husk_dataset_info;

/* Describes a dataset. */
HUSK_API husk_status husk_dataset_get_info_sized(const husk_dataset *dataset, husk_dataset_info *info,
                                                 size_t size);
static inline husk_status husk_dataset_get_info(const husk_dataset *dataset, husk_dataset_info *info) {
    return husk_dataset_get_info_sized(dataset, info, sizeof *info);
}

/* The numbers of samples and of classes; 0 for NULL. */
HUSK_API int64_t husk_dataset_count(const husk_dataset *dataset);
HUSK_API int husk_dataset_class_count(const husk_dataset *dataset);
/* The name of a class, and the file of a sample from class folders. NULL where there is none. */
HUSK_API const char *husk_dataset_class_name(const husk_dataset *dataset, int label);
HUSK_API const char *husk_dataset_sample_name(const husk_dataset *dataset, int64_t index);

/* Copies `count` samples as they are stored, unscaled (for a table: its features), and their int32_t labels
 * or float targets. Either destination may be NULL. The first form reads from sample `first` on, the second
 * the samples listed. */
HUSK_API husk_status husk_dataset_read(const husk_dataset *dataset, int64_t first, int64_t count,
                                       void *samples, void *targets);
HUSK_API husk_status husk_dataset_gather(const husk_dataset *dataset, const int64_t *indices, int64_t count,
                                         void *samples, void *targets);

#endif
