/* A model's schema: what it says about its data. The first training learns it from the training split, files
 * store it, and all that runs the model applies it. It hangs on husk_graph.model_info, which is NULL until
 * something is set. husk/image.h has the public getters and setters. */
#ifndef HK_MODEL_INFO_H
#define HK_MODEL_INFO_H

#include "core/graph/graph.h"
#include "io/history.h"
#include "io/image/mask.h"
#include "io/table/table.h"

#define HK_MAX_CLASSES (1 << 20)
#define HK_MAX_FITTED_SIDE 8192
#define HK_MIN_FLAT_SIDE 8

/* Standardizes each of `count` values as (value - mean) / std. With a count of 0 they stay as they are. */
typedef struct hk_scaling {
    int count;
    float *mean, *std; /* one block, which starts at `mean` */
} hk_scaling;

/* Copies the values, which must be finite, with every deviation above 0. */
husk_status hk_scaling_set(hk_scaling *scaling, int64_t count, const float *mean, const float *std);

/* What training took as samples. Stored in files. */
typedef enum hk_sample_kind {
    HK_SAMPLES_UNKNOWN = 0,
    HK_SAMPLES_BYTES = 1,
    HK_SAMPLES_FLOATS = 2
} hk_sample_kind;

typedef struct hk_model_info {
    bool is_learned;  /* training has completed the schema, so later training only applies it */
    bool head_is_new; /* but all that concerns the output is to be learned again */
    husk_task task;
    hk_sample_kind sample_kind;
    hk_scaling features, targets;
    /* The graph's own ops scale and normalize, as in an exported file. The figures here then serve only a
     * network that borrows its weights. */
    bool scales_in_graph;

    int class_count;
    char **class_names;            /* set with husk_set_class_names() */
    hk_table *table;               /* if it was trained on one */
    char *label_column;            /* of that table: a name, or a number from 1 */
    husk_preprocess preprocess;    /* as given to husk_set_preprocess(): zero means the default */
    hk_legend legend;              /* of the masks that it was trained on */
    int sample_rate, sound_length; /* of its sounds; 0 for other samples */

    hk_history history;
    float val_split; /* as in husk_dataset_opts */
    uint64_t split_seed;
    bool splits_by_position; /* a file of format 1, whose held-out samples follow from those two alone */
    uint64_t trained_on;     /* for such a file, the fingerprint of its training data; 0 if it has none */
} hk_model_info;

/* The graph's record, made on first use. NULL on failure. */
hk_model_info *hk_model_info_of(husk_graph *graph);

/* The same for reading: an empty record if the graph has none, or is NULL. */
const hk_model_info *hk_info_of(const husk_graph *graph);

/* A copy, to be freed or given to a graph. NULL on failure. */
hk_model_info *hk_model_info_clone(const hk_model_info *info);
void hk_model_info_free(hk_model_info *info);
/* Makes `info`, which may be NULL, the graph's own, and frees the one that it had. */
void hk_model_info_replace(husk_graph *graph, hk_model_info *info);

/* Gives `to` a copy of all that `from` has. */
husk_status hk_model_info_copy(husk_graph *to, const husk_graph *from);

/* Gives a graph the schema of the one whose weights it takes. What the graph has set itself stays, and so
 * does all that concerns the output unless it takes the head too. */
husk_status hk_model_info_follow(husk_graph *to, const husk_graph *from, bool with_head);

/* Leaves a schema that says nothing of the model's output. */
void hk_model_info_drop_head(hk_model_info *info);
/* Leaves one that says nothing of which samples were trained on and held out. */
void hk_model_info_drop_history(hk_model_info *info);

/* Takes another hold on `table`, and a copy of `label_column`. Both may be NULL. */
husk_status hk_model_info_set_table(hk_model_info *info, hk_table *table, const char *label_column);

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
/* Whether a mean or a deviation is set. */
bool hk_preprocess_normalizes(const husk_preprocess *preprocess);
/* Fills in the default crop fraction, scale and std. */
husk_preprocess hk_preprocess_filled(husk_preprocess preprocess);

#endif
