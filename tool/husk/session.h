/* What the commands share: the device, the model and the data that the arguments name.
 * A function that returns false or NULL has reported why. */
#ifndef HUSK_TOOL_SESSION_H
#define HUSK_TOOL_SESSION_H

#include <math.h>

#include "core/base/memory.h"
#include "tool/husk/arguments.h"
#include "tool/husk/job.h"
#include "tool/husk/output.h"

/* main() frees all that is here. */
typedef struct session {
    arguments args;
    husk_mpi *job; /* may be NULL */
    husk_device *device;
    husk_graph *model;
    husk_graph *weights, *resumed; /* the files of --weights and --resume, for their schemas; may be NULL */
    husk_dataset *data[3];         /* by husk_data_split */
    husk_evaluation *evaluation;
    bool has_trained_backbone; /* under a new head; see head.h */
} session;

bool run_devices(session *s);
bool run_train(session *s);
bool run_eval(session *s);
bool run_run(session *s);
bool run_convert(session *s);
bool run_inspect(session *s);
bool run_bench(session *s);
bool run_tune(session *s);
bool run_prepare(session *s);

/* Builds the kernels that `bench` or `run` record around the model. */
bool rehearse_bench(session *s, bool trains);
bool rehearse_run(const session *s, int64_t batch);

/* Opens --device for computing: says if it is slow, and puts its name in the result. */
bool open_device(session *s);
/* For commands that compute nothing: the reference device, unless --device is given. */
bool open_any_device(session *s);

bool is_network(const char *model);
/* Loads the model, or builds the network in the size that it was designed for and the options change. */
bool open_model(session *s);
/* The steps of that, for a built-in network that is sized to data. The last applies --weights, the schema of
 * a run to resume, and the options that change the schema. */
bool load_companions(session *s);
bool build_network(session *s, husk_shape input, int64_t classes);
bool apply_model_options(session *s, bool replace_head);
/* Makes the logits the model's output, or their sigmoids if --loss asks for those. */
void add_scores(const session *s, husk_tensor *logits);
/* Gives a graph the names of --class-names. */
bool apply_class_names(const session *s, husk_graph *graph);
/* The outputs of the network whose weights --weights holds; 0 if that does not show. */
int64_t stored_outputs(const session *s);
husk_shape with_picture_options(husk_shape shape, const arguments *args);

/* The options for reading data that the arguments give. */
husk_dataset_opts data_options(const session *s, husk_data_split split);
/* Opens the model and one split of the data. */
bool open_model_and_data(session *s, husk_data_split split);
/* After the training split: the test split and any validation split, read by its schema. */
bool open_other_splits(session *s);

/* Replaces the model by one that averages the views of --tta, if that names some. */
bool apply_views(session *s);
bool has_views(const arguments *args);

/* Says so if the model is a built-in network with random weights. */
void warn_if_untrained(const session *s);
/* The first output; a file of weights alone has none. */
husk_tensor *model_output(const session *s);
/* The shape of an input for `batch` samples and --size. Other dimensions may stay open. */
husk_shape input_shape(const session *s, const husk_tensor *input, int64_t batch);

/* Evaluates the model on the test split, shows the result, and writes --report. `logger` may be NULL. */
bool evaluate(session *s, const husk_logger *logger);

/* The parts of `run` and `inspect` that apply and show a model's schema. */
bool predict(session *s);
husk_dataset *open_array(const session *s, const husk_array *array, const char *path);
bool has_places(const husk_graph *model); /* it segments or detects */
bool segment_or_detect(const session *s);
/* The operands, with the pictures or sounds in those that are folders. free() the list. */
bool list_files(const session *s, hk_pool *pool, const char ***paths, int *count);
bool is_same_file(const char *a, const char *b);
bool is_table(const char *path);
/* A model without one takes arrays as they are. */
bool has_schema(const husk_graph *model);
void show_schema(const husk_graph *model);

/* Found out now, not after the work. */
bool can_write(const char *path);
bool has_extension(const char *path, const char *extension);

static inline double given_or(double value, double otherwise) {
    return isnan(value) ? otherwise : value;
}

#endif
