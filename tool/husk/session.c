#include "tool/husk/session.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "core/ops/elementwise.h"
#include "io/data/csv/text.h"
#include "io/table/cell.h"
#include "layers/detection.h"
#include "tool/husk/head.h"
#include "tool/husk/internals.h"

bool has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && hk_equal_ignoring_case(dot, extension);
}

bool can_write(const char *path) {
    if (!path) return true;
    if (hk_is_folder(path)) return fail("%s: %s", path, strerror(EISDIR));
    hk_pool pool = {0};
    const char *folder = hk_folder_of(&pool, path);
    bool ok = (folder && hk_can_write_in(folder)) || fail("cannot write %s: %s", path, strerror(errno));
    hk_pool_free(&pool);
    return ok;
}

/* --- The device -------------------------------------------------------------------------------------- */

bool open_device(session *s) {
    const char *selector = s->args.device ? s->args.device : getenv("HUSK_DEVICE");
    s->device = husk_mpi_open_device(s->job, selector);
    husk_device_info info;
    if (!is_made(s->device) || !is_ok(husk_device_get_info(s->device, &info))) return false;
    put("device", text_json(info.name));

    bool stores_half = s->args.precision == HUSK_PRECISION_FP16 && strcmp(info.kernels, "gpu") == 0;
    if (s->args.precision > HUSK_PRECISION_FP32 && !info.tensor_cores && !stores_half)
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
    bool was_meant_as_network = !strpbrk(args->model, "./\\") && !hk_exists(args->model);
    if (was_meant_as_network) return is_ok(husk_network_describe(args->model, &info));
    if (args->classes || args->hidden.count)
        return wrong_usage("--%s is for built-in networks, and %s is a file",
                           args->classes ? "classes" : "hidden", args->model);
    s->model = husk_load(s->device, args->model,
                         &(husk_load_opts){.seed = args->seed,
                                           .precision = (husk_precision)args->precision,
                                           .no_fusion = args->no_fusion});
    return is_made(s->model);
}

bool load_companions(session *s) {
    const arguments *args = &s->args;
    if (args->weights && !is_made(s->weights = husk_load(s->device, args->weights, NULL))) return false;
    if (!args->resume) return true;
    hk_pool pool = {0};
    const char *path = hk_path_to_resume(args->out, &pool);
    bool ok = is_made(path) && (!hk_exists(path) || is_made(s->resumed = husk_load(s->device, path, NULL)));
    hk_pool_free(&pool);
    return ok;
}

/* The units of a dense layer in a file; 0 if it has no such layer. */
static int64_t stored_units(const husk_graph *file, const char *layer) {
    char name[32];
    snprintf(name, sizeof name, "%s.weight", layer);
    const husk_tensor *weight = file ? hk_lookup(file, name) : NULL;
    return weight && weight->shape.rank == 2 ? weight->shape.dims[0] : 0;
}

static bool is_detector(const arguments *args) {
    return strcmp(args->model, "detector") == 0 || strcmp(args->model, "detector18") == 0;
}

/* Whether a detector gets the weights of a resnet18, or of a detector on one. */
static bool has_resnet18_backbone(const session *s) {
    return is_detector(&s->args) && s->weights && !hk_lookup(s->weights, "stem.0.conv.weight");
}

int64_t stored_outputs(const session *s) {
    const husk_tensor *filters = s->weights ? hk_lookup(s->weights, "fc.weight") : NULL;
    if (!filters || filters->shape.rank != 4) return stored_units(s->weights, "fc");
    return hk_max(filters->shape.dims[0] - (is_detector(&s->args) ? HK_BOX_SIDES : 0), 0);
}

/* An mlp with the sizes of --hidden, or else with those of the file whose weights it gets. */
static husk_tensor *sized_mlp(const session *s, husk_tensor *x, int64_t classes) {
    const number_list *hidden = &s->args.hidden;
    x = husk_flatten(x);
    for (int i = 0;; i++) {
        char name[16];
        snprintf(name, sizeof name, "fc%d", i + 1);
        int64_t units = hidden->count == 0  ? stored_units(s->resumed ? s->resumed : s->weights, name)
                        : i < hidden->count ? (int64_t)hidden->values[i]
                                            : 0;
        if (units == 0)
            return husk_dense(husk_name(x, "features"), &(husk_dense_opts){.name = "fc", .units = classes});
        x = husk_relu(husk_dense(x, &(husk_dense_opts){.name = name, .units = units}));
    }
}

static bool check_hidden(const arguments *args) {
    if (args->hidden.count && strcmp(args->model, "mlp") != 0)
        return wrong_usage("--hidden is for mlp, not %s", args->model);
    for (int i = 0; i < args->hidden.count; i++) {
        float units = args->hidden.values[i];
        if (units < 1 || units > (float)(1 << 24) || units != floorf(units))
            return wrong_usage("--hidden takes whole numbers from 1 to 16777216");
    }
    return true;
}

void add_scores(const session *s, husk_tensor *logits) {
    const arguments *args = &s->args;
    const husk_tensor *stored =
        s->weights && !s->data[HUSK_TRAIN] ? husk_graph_tensor(s->weights, HUSK_OUTPUTS, 0) : NULL;
    if ((args->loss && hk_equal_ignoring_case(args->loss, "bce")) || (stored && stored->op == &hk_op_sigmoid))
        husk_output(husk_sigmoid(logits), "probabilities");
    else
        husk_output(logits, is_detector(args) ? "boxes" : "logits");
}

bool build_network(session *s, husk_shape input, int64_t classes) {
    const arguments *args = &s->args;
    if (!check_hidden(args)) return false;
    s->model = husk_graph_new(s->device, &(husk_graph_opts){.seed = args->seed,
                                                            .precision = (husk_precision)args->precision,
                                                            .no_fusion = args->no_fusion});
    if (!is_made(s->model)) return false;
    for (int i = 2; input.rank == 4 && i < input.rank; i++) {
        if (input.dims[i] < 0) input.dims[i] = husk_symbol(s->model, i == 2 ? "height" : "width");
    }
    husk_tensor *x =
        husk_input(s->model, strcmp(args->model, "keywords") == 0 ? "sound" : "image", HUSK_F32, input);
    const char *network = has_resnet18_backbone(s) ? "detector18" : args->model;
    bool is_sized = args->hidden.count || (strcmp(args->model, "mlp") == 0 &&
                                           stored_units(s->resumed ? s->resumed : s->weights, "fc1"));
    husk_tensor *y = is_sized ? sized_mlp(s, x, classes) : husk_network(x, network, classes);
    add_scores(s, y);
    return is_ok(husk_graph_status(s->model));
}

husk_shape with_picture_options(husk_shape shape, const arguments *args) {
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

/* A row of numbers takes a mean and a deviation for each, in the place of those that it has. */
static bool apply_feature_scaling(session *s, int64_t width) {
    const arguments *args = &s->args;
    const hk_scaling *stored = &hk_info_of(s->model)->features;
    float values[2][MOST_LISTED];
    for (int i = 0; i < 2; i++) {
        const number_list *list = i ? &args->std : &args->mean;
        if (list->count > 1 && list->count != width)
            return fail("--%s has %d numbers, but the model takes rows of %lld", i ? "std" : "mean",
                        list->count, (long long)width);
    }
    for (int i = 0; i < 2; i++) {
        const number_list *list = i ? &args->std : &args->mean;
        for (int k = 0; k < width; k++)
            values[i][k] = list->count              ? list->values[list->count > 1 ? k : 0]
                           : stored->count == width ? (i ? stored->std : stored->mean)[k]
                                                    : (float)i;
    }
    return is_ok(husk_set_feature_scaling(s->model, (int)width, values[0], values[1]));
}

static bool apply_preprocessing(session *s) {
    const arguments *args = &s->args;
    if (!args->size[0] && !args->channels && !args->fit && !args->filter && isnan(args->crop_fraction) &&
        !args->mean.count && !args->std.count)
        return true;
    husk_preprocess p;
    if (!is_ok(husk_get_preprocess(s->model, &p))) return false;
    husk_shape sample = hk_model_sample_shape(s->model);
    int most = args->mean.count > args->std.count ? args->mean.count : args->std.count;
    bool is_by_column =
        most > 1 ? most != p.channels && sample.dims[0] > 0
                 : most == 1 && hk_info_of(s->model)->features.count > 0 && sample.dims[0] <= MOST_LISTED;
    if (sample.rank == 1 && is_by_column) return apply_feature_scaling(s, sample.dims[0]);
    if (args->size[0]) {
        p.height = args->size[0];
        p.width = args->size[1];
    }
    if (args->channels) p.channels = args->channels;
    if (args->fit) p.fit = (husk_image_fit)(args->fit - 1);
    if (args->filter) p.filter = (husk_image_filter)(args->filter - 1);
    p.crop_fraction = (float)given_or(args->crop_fraction, p.crop_fraction);
    if (!isnan(args->crop_fraction) && p.fit != HUSK_IMAGE_CROP)
        return wrong_usage("--crop-fraction needs --fit crop");
    for (int i = 0; i < 2; i++) {
        const number_list *list = i ? &args->std : &args->mean;
        if (list->count > HUSK_MAX_CHANNELS || (list->count > 1 && p.channels && list->count != p.channels))
            return fail("--%s has %d numbers, but the model's pictures have %d channels", i ? "std" : "mean",
                        list->count, p.channels);
        set_per_channel(i ? p.std : p.mean, list);
    }
    return is_ok(husk_set_preprocess(s->model, &p));
}

/* The lines of a text file that are not empty, in any encoding that a CSV file may have. */
static husk_status read_lines(const char *path, hk_pool *pool, const char ***lines, int *count) {
    hk_input input = {0};
    hk_text line = {0};
    int capacity = 0;
    husk_status status = hk_csv_open_text(&input, path, UINT64_MAX);
    char *text = status == HUSK_OK ? hk_pool_alloc(pool, input.size + 1, 1) : NULL;
    status = text ? hk_input_read(&input, 0, text, input.size) : hk_failure();
    if (status == HUSK_OK && strncmp(text, "\xEF\xBB\xBF", 3) == 0) text += 3;
    for (size_t length; status == HUSK_OK && *text; text += length + (text[length] != '\0')) {
        length = strcspn(text, "\r\n");
        line.length = 0;
        status = hk_cell_append(&line, text, length);
        if (status != HUSK_OK || line.length == 0) continue;
        if (!hk_reserve(lines, &capacity, *count + 1LL, sizeof **lines) ||
            !((*lines)[(*count)++] = hk_pool_strdup(pool, line.chars)))
            status = HUSK_ERR_MEMORY;
    }
    hk_text_free(&line);
    hk_input_close(&input);
    return status;
}

bool apply_class_names(const session *s, husk_graph *graph) {
    hk_pool pool = {0};
    const char **names = NULL;
    int count = 0;
    bool ok = is_ok(read_lines(s->args.class_names, &pool, &names, &count));
    const husk_tensor *scores = husk_graph_tensor(graph, HUSK_OUTPUTS, 0);
    int64_t classes = scores && scores->shape.rank > 1 ? scores->shape.dims[1] : 0;
    if (classes > 0)
        classes = husk_model_task(graph) == HUSK_TASK_DETECT ? classes - HK_BOX_SIDES : hk_max(classes, 2);
    if (ok && (count == 0 || (classes > 0 && count != classes)))
        ok = fail("%s has %d names, but the model has %lld classes", s->args.class_names, count,
                  (long long)classes);
    ok = ok && is_ok(husk_set_class_names(graph, count, names));
    free(names);
    hk_pool_free(&pool);
    return ok;
}

static void count_backbone_mismatch(const char *line, void *count) {
    *(int *)count += strncmp(line, "neck.", strlen("neck.")) != 0 &&
                     strncmp(line, "fc.", strlen("fc.")) != 0 && strstr(line, "is missing");
}

bool apply_model_options(session *s, bool replace_head) {
    const arguments *args = &s->args;
    bool lacks_neck =
        replace_head && has_resnet18_backbone(s) && !hk_lookup(s->weights, "neck.2.conv.weight");
    int lacking = 0;
    husk_weights_opts how = {.replace_head = replace_head,
                             .allow_missing = lacks_neck,
                             .on_mismatch = count_backbone_mismatch,
                             .user = &lacking};
    if (args->weights && !is_ok(husk_load_weights(s->model, args->weights, &how))) return false;
    if (lacks_neck && lacking > 0)
        return fail("%s: lacks %d tensors of a resnet18, which is the detector's backbone", args->weights,
                    lacking);
    if (s->resumed && !is_ok(hk_model_info_follow(s->model, s->resumed, true))) return false;
    return apply_preprocessing(s) && (!args->class_names || apply_class_names(s, s->model));
}

bool open_model(session *s) {
    const arguments *args = &s->args;
    if (!is_network(args->model))
        return load_file(s) && load_companions(s) && restore_head(s) && apply_model_options(s, false);
    husk_network_info info;
    if (!is_ok(husk_network_describe(args->model, &info)) || !load_companions(s)) return false;
    if (hk_info_of(s->weights)->is_learned && husk_graph_count(s->weights, HUSK_INPUTS) == 1) {
        info.input = husk_tensor_shape(husk_graph_tensor(s->weights, HUSK_INPUTS, 0));
        for (int i = 0; i < info.input.rank; i++) {
            if (i == 0 || info.input.dims[i] < 0) info.input.dims[i] = HUSK_ANY;
        }
        if (stored_outputs(s)) info.classes = stored_outputs(s);
    }
    return build_network(s, with_picture_options(info.input, args),
                         args->classes ? args->classes : info.classes) &&
           apply_model_options(s, false);
}

bool has_views(const arguments *args) {
    return args->tta && !hk_equal_ignoring_case(args->tta, "none");
}

bool apply_views(session *s) {
    if (!has_views(&s->args)) return true;
    husk_graph *averaging = husk_average_views(s->model, s->args.tta);
    if (!is_made(averaging)) return false;
    husk_graph_free(s->model);
    s->model = averaging;
    return true;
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
