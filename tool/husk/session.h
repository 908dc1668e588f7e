/* What the commands share: the device, the model and the data that the arguments name.
 * A function that returns false or NULL has reported why. */
#ifndef HUSK_TOOL_SESSION_H
#define HUSK_TOOL_SESSION_H

#include <math.h>

#include "tool/husk/arguments.h"
#include "tool/husk/job.h"
#include "tool/husk/output.h"

/* main() frees all that is here. */
typedef struct session {
    arguments args;
    husk_mpi *job; /* may be NULL */
    husk_device *device;
    husk_graph *model;
    husk_dataset *data[3]; /* by husk_data_split */
    husk_evaluation *evaluation;
} session;

bool run_devices(session *s);
bool run_train(session *s);
bool run_eval(session *s);
bool run_run(session *s);
bool run_convert(session *s);
bool run_inspect(session *s);
bool run_bench(session *s);
bool run_tune(session *s);

/* Opens --device for computing: says if it is slow, and puts its name in the result. */
bool open_device(session *s);
/* For commands that compute nothing: the reference device, unless --device is given. */
bool open_any_device(session *s);

bool is_network(const char *model);
/* Loads the model, or builds the network in the size that it was designed for and the options change. */
bool open_model(session *s);
/* Opens the model and one split of the data, each fitted to the other. */
bool open_model_and_data(session *s, husk_data_split split);
bool open_data(session *s, husk_data_split split);
/* Says so if the model is a built-in network with random weights. */
void warn_if_untrained(const session *s);
/* The first output; a file of weights alone has none. */
husk_tensor *model_output(const session *s);
/* The shape of an input for `batch` samples and --size. Other dimensions may stay open. */
husk_shape input_shape(const session *s, const husk_tensor *input, int64_t batch);

/* Evaluates the model on the test split, shows the result, and writes --report. `logger` may be NULL. */
bool evaluate(session *s, const husk_logger *logger);

bool has_extension(const char *path, const char *extension);

static inline double given_or(double value, double otherwise) {
    return isnan(value) ? otherwise : value;
}

#endif
