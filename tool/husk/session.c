#include "tool/husk/session.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

bool has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

/* --- The device -------------------------------------------------------------------------------------- */

bool open_device(session *s) {
    const char *selector = s->args.device ? s->args.device : getenv("HUSK_DEVICE");
    s->device = husk_mpi_open_device(s->job, selector);
    husk_device_info info;
    if (!is_made(s->device) || !is_ok(husk_device_get_info(s->device, &info))) return false;
    put("device", text_json(info.name));

    if (s->args.precision > HUSK_PRECISION_FP32 && !info.tensor_cores)
        say("note: %s has no tensor cores, so %s gains nothing there", info.name,
            husk_precision_name((husk_precision)s->args.precision));
    if (selector && *selector) return true;
    const char *advice = husk_device_advice();
    if (info.kind == HUSK_DEVICE_REFERENCE && !(advice && strstr(advice, "slow")))
        say("note: there is no usable OpenCL device, and the reference device is slow");
    if (advice) say("note: %s", advice);
    return true;
}

bool open_any_device(session *s) {
    s->device = husk_device_open(s->args.device ? s->args.device : "reference");
    return is_made(s->device);
}

/* --- The model --------------------------------------------------------------------------------------- */

bool is_network(const char *model) {
    for (int i = 0; husk_network_name(i); i++)
        if (strcmp(husk_network_name(i), model) == 0) return true;
    return false;
}

static bool load_file(session *s) {
    const arguments *args = &s->args;
    husk_network_info info;
    bool was_meant_as_network = !strpbrk(args->model, "./") && access(args->model, F_OK) != 0;
    if (was_meant_as_network) return is_ok(husk_network_describe(args->model, &info));
    if (args->classes)
        return wrong_usage("--classes is for built-in networks, and %s is a file", args->model);
    s->model = husk_load(s->device, args->model,
                         &(husk_load_opts){.seed = args->seed,
                                           .precision = (husk_precision)args->precision,
                                           .no_fusion = args->no_fusion});
    return is_made(s->model);
}

static bool build_network(session *s, husk_shape input, int64_t classes) {
    const arguments *args = &s->args;
    s->model = husk_graph_new(s->device, &(husk_graph_opts){.seed = args->seed,
                                                            .precision = (husk_precision)args->precision,
                                                            .no_fusion = args->no_fusion});
    if (!is_made(s->model)) return false;
    husk_output(husk_network(husk_input(s->model, "image", HUSK_F32, input), args->model, classes), "logits");
    return is_ok(husk_graph_status(s->model));
}

static husk_shape with_picture_options(husk_shape shape, const arguments *args) {
    if (shape.rank != 4) return shape;
    if (args->channels) shape.dims[1] = args->channels;
    if (args->size[0]) shape = HUSK_SHAPE(shape.dims[0], shape.dims[1], args->size[0], args->size[1]);
    return shape;
}

husk_shape input_shape(const session *s, const husk_tensor *input, int64_t batch) {
    husk_shape shape = with_picture_options(husk_tensor_shape(input), &s->args);
    if (shape.rank > 0 && shape.dims[0] < 0) shape.dims[0] = batch;
    return shape;
}

/* One number stands for every channel. */
static void set_per_channel(float *values, const number_list *list) {
    for (int i = 0; i < (list->count == 1 ? HUSK_MAX_CHANNELS : list->count); i++)
        values[i] = list->values[list->count == 1 ? 0 : i];
}

static bool apply_preprocessing(session *s) {
    const arguments *args = &s->args;
    if (!args->size[0] && !args->channels && !args->fit && !args->filter && isnan(args->crop_fraction) &&
        !args->mean.count && !args->std.count)
        return true;
    husk_preprocess p;
    if (!is_ok(husk_get_preprocess(s->model, &p))) return false;
    if (args->size[0]) {
        p.height = args->size[0];
        p.width = args->size[1];
    }
    if (args->channels) p.channels = args->channels;
    if (args->fit) p.fit = (husk_image_fit)(args->fit - 1);
    if (args->filter) p.filter = (husk_image_filter)(args->filter - 1);
    p.crop_fraction = (float)given_or(args->crop_fraction, p.crop_fraction);
    for (int i = 0; i < 2; i++) {
        const number_list *list = i ? &args->std : &args->mean;
        if (list->count > 1 && p.channels && list->count != p.channels)
            return fail("--%s has %d numbers, but the model's pictures have %d channels", i ? "std" : "mean",
                        list->count, p.channels);
        set_per_channel(i ? p.std : p.mean, list);
    }
    return is_ok(husk_set_preprocess(s->model, &p));
}

static bool apply_class_names(session *s) {
    FILE *file = fopen(s->args.class_names, "r");
    if (!file) return fail("%s: %s", s->args.class_names, strerror(errno));
    json_t *lines = json_array();
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0) {
        const char *name = line + (strncmp(line, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0);
        size_t length = strlen(name);
        while (length > 0 && strchr(" \t\r\n", name[length - 1])) length--;
        if (length > 0) json_array_append_new(lines, json_stringn_nocheck(name, length));
    }
    free(line);
    fclose(file);

    int count = (int)json_array_size(lines);
    husk_shape scores = husk_tensor_shape(husk_graph_tensor(s->model, HUSK_OUTPUTS, 0));
    const char **names = calloc((size_t)count + 1, sizeof *names);
    bool ok = names || fail("out of memory");
    if (ok && (count == 0 || (scores.rank > 1 && scores.dims[1] > 0 && scores.dims[1] != count)))
        ok = fail("%s has %d names, but the model has %lld classes", s->args.class_names, count,
                  (long long)scores.dims[1]);
    for (int i = 0; ok && i < count; i++) names[i] = json_string_value(json_array_get(lines, (size_t)i));
    ok = ok && is_ok(husk_set_class_names(s->model, count, names));
    free(names);
    json_decref(lines);
    return ok;
}

static bool apply_model_options(session *s, bool replace_head) {
    const arguments *args = &s->args;
    if (args->weights && !is_ok(husk_load_weights(s->model, args->weights,
                                                  &(husk_weights_opts){.replace_head = replace_head})))
        return false;
    return apply_preprocessing(s) && (!args->class_names || apply_class_names(s));
}

bool open_model(session *s) {
    const arguments *args = &s->args;
    if (!is_network(args->model)) return load_file(s) && apply_model_options(s, false);
    husk_network_info info;
    return is_ok(husk_network_describe(args->model, &info)) &&
           build_network(s, with_picture_options(info.input, args),
                         args->classes ? args->classes : info.classes) &&
           apply_model_options(s, false);
}

void warn_if_untrained(const session *s) {
    if (is_network(s->args.model) && !s->args.weights)
        say("note: %s has random weights; give a trained file, or --weights", s->args.model);
}

husk_tensor *model_output(const session *s) {
    husk_tensor *output = husk_graph_tensor(s->model, HUSK_OUTPUTS, 0);
    if (!output)
        report_failure(1, "%s holds weights but no network; name one, and give the file with --weights",
                       s->args.model);
    return output;
}

/* --- The data ---------------------------------------------------------------------------------------- */

bool open_data(session *s, husk_data_split split) {
    const arguments *args = &s->args;
    husk_dataset_opts opts = {.split = split,
                              .val_split = args->val_split == 0 ? -1 : (float)given_or(args->val_split, 0),
                              .model = s->model,
                              .channels = args->channels,
                              .height = args->size[0],
                              .width = args->size[1],
                              .fit = (husk_image_fit)(args->fit ? args->fit - 1 : 0),
                              .filter = (husk_image_filter)(args->filter ? args->filter - 1 : 0),
                              .crop_fraction = (float)given_or(args->crop_fraction, 0),
                              .skip_broken = args->skip_broken,
                              .regression = args->regression,
                              .memory_limit = (uint64_t)args->memory_limit << 20,
                              .no_bytes = args->no_bytes,
                              .decimal_mark = "\0.,"[args->decimal_mark],
                              .coarse_labels = args->coarse_labels,
                              .label_column = args->label_column};
    s->data[split] = husk_dataset_open(args->data, &opts);
    return is_made(s->data[split]);
}

/* Rows of pixels, as in a CSV file, are square grey pictures unless the options say otherwise. */
static husk_shape network_input(const arguments *args, husk_shape sample) {
    if (sample.rank == 1 && strcmp(args->model, "mlp") != 0) {
        int64_t channels = args->channels ? args->channels : 1, pixels = sample.dims[0] / channels;
        int64_t side = llround(sqrt((double)pixels));
        husk_shape input = with_picture_options(HUSK_SHAPE(1, channels, side, side), args);
        if (husk_shape_count(input) == sample.dims[0])
            sample = HUSK_SHAPE(input.dims[1], input.dims[2], input.dims[3]);
    }
    husk_shape input = {.rank = sample.rank + 1, .dims = {HUSK_ANY}};
    for (int i = 0; i < sample.rank && i + 1 < HUSK_MAX_RANK; i++) input.dims[i + 1] = sample.dims[i];
    return input;
}

bool open_model_and_data(session *s, husk_data_split split) {
    if (!is_network(s->args.model)) return open_model(s) && model_output(s) && open_data(s, split);
    husk_dataset_info data;
    if (!open_data(s, split) || !is_ok(husk_dataset_get_info(s->data[split], &data))) return false;
    if (!data.class_count && !data.target_shape.rank) return fail("%s has no labels", s->args.data);
    int64_t outputs = data.class_count ? data.class_count : husk_shape_count(data.target_shape);
    return build_network(s, network_input(&s->args, data.shape), outputs) &&
           apply_model_options(s, split == HUSK_TRAIN);
}
