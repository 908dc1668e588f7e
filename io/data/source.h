/* Building datasets. A reader gives a streamed dataset, views wrap it, and hk_dataset_load() ends the chain
 * in memory where that fits. Functions that return a dataset return NULL on failure. */
#ifndef HK_SOURCE_H
#define HK_SOURCE_H

#include "io/data/dataset.h"
#include "io/model_info.h"

#define HK_MAX_SAMPLES INT32_MAX

/* The head of a reader's or view's own state, which is one block of memory. */
typedef struct hk_source {
    /* Fills what is not NULL: only `samples`, if the dataset holds its targets. Safe from several threads. */
    husk_status (*read)(const husk_dataset *dataset, int64_t first, int64_t count, void *samples,
                        void *targets);
    void (*close)(struct hk_source *source); /* may be NULL */
    bool decodes;                            /* each sample is slow to get and may be broken on its own */
    bool uncached;                           /* a callback, whose answers may change */
    /* For a table, whose features are known only once the split is. `held_out` is by sample. May be NULL. */
    husk_status (*learn)(husk_dataset *dataset, const bool *held_out);
} hk_source;

/* An empty dataset, with a zeroed source of `source_bytes` unless that is 0. */
husk_dataset *hk_dataset_new(size_t source_bytes);
/* `dataset` if `status` is HUSK_OK; otherwise frees it. */
husk_dataset *hk_dataset_or_null(husk_dataset *dataset, husk_status status);

husk_status hk_dataset_set_samples(husk_dataset *dataset, int64_t count, husk_shape shape, husk_dtype dtype);
/* Copies the names; NULL numbers the classes. */
husk_status hk_dataset_set_classes(husk_dataset *dataset, int count, const char *const *names);
/* Takes another hold on the table, and copies the texts of `origin`. */
husk_status hk_dataset_set_table(husk_dataset *dataset, hk_table *table, hk_table_origin origin);
/* Describes float targets, which make the task a regression. A reader for another task sets info.task and
 * target_dtype afterwards. */
husk_status hk_dataset_set_target_shape(husk_dataset *dataset, husk_shape shape);
/* Adds a named array, and returns its zeroed values for the caller to fill. NULL on failure. */
void *hk_dataset_add_array(husk_dataset *dataset, const char *name, husk_dtype dtype, husk_shape shape);
/* Checks the labels in `targets` and numbers the classes. A `class_count` of 0 follows the labels. */
husk_status hk_dataset_number_classes(husk_dataset *dataset, int class_count);

/* Check `count` rows, of which the first has the number `first`. */
husk_status hk_check_labels(const int32_t *labels, int64_t first, int64_t count, int class_count);
husk_status hk_check_finite(const float *values, int64_t first, int64_t count, size_t row_bytes);

/* Row `index` of an array, or NULL if that is NULL. */
static inline void *hk_row(void *rows, int64_t index, size_t row_bytes) {
    return rows ? (char *)rows + (size_t)index * row_bytes : NULL;
}

/* Read a valid range, or list of rows, on this thread. Either destination may be NULL. */
husk_status hk_dataset_fetch(const husk_dataset *dataset, int64_t first, int64_t count, void *samples,
                             void *targets);
husk_status hk_dataset_fetch_rows(const husk_dataset *dataset, const int64_t *rows, int64_t count,
                                  void *samples, void *targets);
/* Reads samples that decode, on all cores, and notes each one's status. `indices` and `samples` may be NULL:
 * from `first` on, and only to try them. */
void hk_dataset_decode(const husk_dataset *dataset, const int64_t *indices, int64_t first, int64_t count,
                       void *samples, uint8_t *statuses);

/* --- Steps of the chain. Each takes over the hold on `dataset`, and passes a NULL on. ------------------ */

husk_dataset *hk_dataset_select(husk_dataset *dataset, const int64_t *rows, int64_t count);
/* The samples whose flag is `wanted`, of which there must be some. */
husk_dataset *hk_dataset_select_flagged(husk_dataset *dataset, const bool *flags, bool wanted);
/* Makes one class of those whose names differ only in letter case or Unicode normalization. */
husk_dataset *hk_dataset_merge_classes(husk_dataset *dataset);
/* Gives samples the shape that the options ask for: pictures get channels first, and their size. */
husk_dataset *hk_dataset_shape_pictures(husk_dataset *dataset, const husk_dataset_opts *opts);
/* Makes the labels count the given classes, which are found by name. */
husk_dataset *hk_dataset_match_classes(husk_dataset *dataset, int class_count, const char *const *names);
/* hk_dataset_for_model() as a step. `model` may be NULL. */
husk_dataset *hk_dataset_match(husk_dataset *dataset, const husk_graph *model);
/* Reads all samples of a dataset that nobody else holds, if they fit, and deals with broken ones. */
husk_dataset *hk_dataset_load(husk_dataset *dataset, uint64_t memory_limit, bool skip_broken);

/* The head of a view's state. */
typedef struct hk_view {
    hk_source source;
    husk_dataset *parent;
} hk_view;

/* A streamed dataset like `parent`, or like its `rows` if those are given, without a `read` yet. Takes over
 * the hold on `parent`. */
husk_dataset *hk_view_new(husk_dataset *parent, size_t view_bytes, const int64_t *rows, int64_t count);

/* Reads and checks a caller's options, and fills in the memory limit. */
husk_status hk_dataset_read_opts(husk_dataset_opts *opts, const husk_dataset_opts *given, size_t size);
/* The picture options, completed from the model's. */
husk_preprocess hk_dataset_wanted_fit(const husk_dataset_opts *opts);
/* The picture that a row of `length` values makes; rank 0 if none. */
husk_shape hk_flat_picture_shape(int64_t length, const husk_dataset_opts *opts);

/* Whether the labels are numbers to predict: as the options say, or the model, or else as `they_look_so`. */
bool hk_wants_regression(const husk_dataset_opts *opts, const hk_model_info *schema, bool they_look_so);

/* Where the split asked for comes from. */
typedef struct hk_split_choice {
    husk_data_split stored; /* the split of the data to read */
    unsigned available;     /* has bit 1 << split for each split that the data has */
    float usual_share;      /* what is held out of data without other splits, unless the options say */
} hk_split_choice;

hk_split_choice hk_choose_split(const husk_dataset_opts *opts, unsigned available);
/* The step that gives a reader's samples their ids, completes a table, and keeps the split asked for. */
husk_dataset *hk_dataset_split(husk_dataset *dataset, const husk_dataset_opts *opts, hk_split_choice choice);
/* For the program's own data, all the steps: split, match and load. */
husk_dataset *hk_dataset_finish(husk_dataset *dataset, const husk_dataset_opts *opts, hk_split_choice choice);

/* Sets dataset->ids, unless its reader has, from the samples' files or else from their bytes. */
husk_status hk_dataset_identify(husk_dataset *dataset);

#endif
