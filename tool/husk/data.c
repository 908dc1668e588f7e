/* Opening --data, and the model that goes with it. */
#include <string.h>

#include "tool/husk/head.h"
#include "tool/husk/internals.h"
#include "tool/husk/session.h"

husk_dataset_opts data_options(const session *s, husk_data_split split) {
    const arguments *args = &s->args;
    return (husk_dataset_opts){.split = split,
                               .val_split = args->val_split == 0 ? -1 : (float)given_or(args->val_split, 0),
                               .split_seed = args->split_seed,
                               .model = s->model,
                               .channels = args->channels,
                               .height = args->size[0],
                               .width = args->size[1],
                               .fit = (husk_image_fit)(args->fit ? args->fit - 1 : 0),
                               .filter = (husk_image_filter)(args->filter ? args->filter - 1 : 0),
                               .crop_fraction = (float)given_or(args->crop_fraction, 0),
                               .skip_broken = args->skip_broken,
                               .regression = args->regression,
                               .no_bytes = args->no_bytes,
                               .decimal_mark = "\0.,"[args->decimal_mark],
                               .coarse_labels = args->coarse_labels,
                               .label_column = args->label_column,
                               .memory_limit = (uint64_t)args->memory_limit << 20,
                               .ignore_columns = args->ignore_columns,
                               .task = (husk_task)args->task,
                               .date_order = (husk_date_order)args->date_order,
                               .standardize =
                                   args->no_standardize ? HUSK_STANDARDIZE_NEVER : HUSK_STANDARDIZE_ALWAYS,
                               .nested_classes = args->nested_classes,
                               .ignore_value = args->ignore_value,
                               .sample_rate = args->sample_rate,
                               .duration = (float)given_or(args->duration, 0)};
}

static bool open_split(session *s, husk_data_split split, const husk_graph *model) {
    husk_dataset_opts opts = data_options(s, split);
    opts.model = model;
    const husk_dataset *training = s->data[HUSK_TRAIN];
    if (training && training->held_count > 0) opts.val_split = training->val_split;
    const husk_dataset *data = s->data[split] = husk_dataset_open(s->args.data, &opts);
    if (!is_made(data)) return false;
    bool fits_pictures = s->args.fit || s->args.filter || s->args.skip_broken;
    return !fits_pictures || data->info.shape.rank > 1 || !data->table || data->info.dtype == HUSK_U8 ||
           wrong_usage("--fit, --filter and --skip-broken have no effect on a table");
}

/* Whatever `eval` gets counts as trained, so that nothing is learned from the test data, and none is held
 * out. */
static bool mark_as_trained(husk_graph *graph) {
    hk_model_info *info = hk_model_info_of(graph);
    if (info) info->is_learned = true;
    return is_made(info);
}

/* A new training sees ink on a transparent ground, whatever the model saw before. */
static void blend_alpha(const session *s, husk_graph *graph) {
    if (graph->model_info && !s->resumed) graph->model_info->preprocess.alpha = HUSK_ALPHA_BLEND;
}

/* --- Built-in networks, which are sized to the data -------------------------------------------------- */

/* Rows of pixels, as in a CSV file, are square grey pictures unless the options say otherwise. */
static husk_shape network_input(const arguments *args, const husk_dataset *data) {
    husk_shape sample = data->info.shape;
    if (data->sample_rate > 0) return HUSK_SHAPE(HUSK_ANY, sample.dims[0]);
    if (data->info.task == HUSK_TASK_SEGMENT && data->fitted.height == 0)
        return HUSK_SHAPE(HUSK_ANY, sample.dims[0], HUSK_UNKNOWN, HUSK_UNKNOWN);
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

/* Grey pictures are then read as RGB, so that a mean for each channel applies too. */
static bool has_rgb_filters(const husk_graph *weights) {
    static const char *const stems[] = {"conv1.weight", "stem.conv.weight", "prep.conv.weight"};
    for (int i = 0; weights && i < COUNT_OF(stems); i++) {
        const husk_tensor *filters = hk_lookup(weights, stems[i]);
        if (filters) return filters->shape.rank == 4 && filters->shape.dims[1] == 3;
    }
    return false;
}

/* Gives an empty graph the schema by which to read the data. A new training learns the classes anew. */
static bool fill_guide(const session *s, husk_graph *guide, husk_data_split split) {
    const arguments *args = &s->args;
    const husk_graph *file = s->resumed ? s->resumed : s->weights;
    if (file && !is_ok(hk_model_info_copy(guide, file))) return false;
    hk_model_info *info = hk_model_info_of(guide);
    if (!is_made(info)) return false;
    husk_shape sample = hk_model_sample_shape(file);
    if (info->is_learned && info->sample_kind != HK_SAMPLES_FLOATS && sample.rank == 3 &&
        !info->preprocess.channels) {
        husk_preprocess sized;
        if (!is_ok(husk_get_preprocess(file, &sized))) return false;
        info->preprocess.channels = sized.channels;
        info->preprocess.height = sized.height;
        info->preprocess.width = sized.width;
    }
    if (args->fit) info->preprocess.fit = (husk_image_fit)(args->fit - 1);
    if (args->filter) info->preprocess.filter = (husk_image_filter)(args->filter - 1);
    if (split == HUSK_TRAIN && !s->resumed) info->class_count = info->legend.count = 0;
    if (split == HUSK_TRAIN && !s->resumed && (!info->table || args->label_column))
        info->task = HUSK_TASK_DEFAULT;
    if (split == HUSK_TRAIN) blend_alpha(s, guide);
    if (!info->preprocess.channels && has_rgb_filters(s->weights)) info->preprocess.channels = 3;
    if (split != HUSK_TRAIN && file) info->is_learned = true;
    return !args->class_names || apply_class_names(s, guide);
}

/* A head that fits, and is for the same classes or the same column, keeps its meaning. */
static bool keep_head(session *s, const husk_dataset *data, int64_t outputs) {
    const hk_model_info *stored = hk_info_of(s->weights);
    hk_model_info *own = s->model->model_info;
    if (s->resumed || !own || stored->task != data->info.task || stored_outputs(s) != outputs) return true;
    husk_dataset *matched = stored->class_count == data->info.class_count
                                ? hk_dataset_for_model(s->data[HUSK_TRAIN], s->weights)
                                : NULL;
    bool fits = matched != NULL;
    husk_dataset_free(matched);
    if (!fits) return true;
    own->head_is_new = false;
    if (stored->label_column && data->origin.label_column &&
        !hk_equal_ignoring_case(stored->label_column, data->origin.label_column))
        own->head_is_new = true;
    return own->head_is_new || (is_ok(hk_scaling_set(&own->targets, stored->targets.count,
                                                     stored->targets.mean, stored->targets.std)) &&
                                is_ok(husk_set_class_names(s->model, stored->class_count,
                                                           (const char *const *)stored->class_names)));
}

/* The networks for sound, masks and boxes suit nothing else, and no other suits those. An array may hold
 * waveforms. */
static bool check_network(const arguments *args, const husk_dataset *data) {
    static const char *const networks[] = {"keywords", "unet", "detector"}, *const kinds[] = {
                                                                                "sounds",
                                                                                "pictures with masks",
                                                                                "pictures with boxes"};
    const bool is_kind[] = {data->sample_rate > 0, data->info.task == HUSK_TASK_SEGMENT,
                            data->info.task == HUSK_TASK_DETECT};
    bool is_waveform = data->info.shape.rank == 1 && data->info.dtype == HUSK_F32;
    for (int i = 0; i < COUNT_OF(networks); i++) {
        if (is_kind[i] && strncmp(args->model, networks[i], strlen(networks[i])) != 0)
            return fail("%s holds %s, which the network %s is for, and %s is not", args->data, kinds[i],
                        networks[i], args->model);
    }
    for (int i = is_waveform; i < COUNT_OF(networks); i++) {
        if (!is_kind[i] && strncmp(args->model, networks[i], strlen(networks[i])) == 0)
            return fail("%s is for %s, and none were found in %s", args->model, kinds[i], args->data);
    }
    return true;
}

static bool open_network_and_data(session *s, husk_data_split split) {
    husk_graph *guide = husk_graph_new(s->device, NULL);
    bool ok =
        is_made(guide) && load_companions(s) && fill_guide(s, guide, split) && open_split(s, split, guide);
    husk_graph_free(guide);
    if (!ok || !check_network(&s->args, s->data[split])) return false;
    const husk_dataset *data = s->data[split];
    if (!data->target_bytes) return fail("%s has no labels", s->args.data);
    if (split == HUSK_TRAIN && data->info.class_count == 1 && hk_has_labels(data))
        return fail("%s has only the class \"%s\"; training needs two or more", s->args.data,
                    data->class_names[0]);
    int64_t outputs =
        data->info.class_count ? data->info.class_count : husk_shape_count(data->info.target_shape);
    if (split != HUSK_TRAIN && stored_outputs(s)) outputs = stored_outputs(s);
    return build_network(s, network_input(&s->args, data), outputs) &&
           apply_model_options(s, split == HUSK_TRAIN) &&
           (split != HUSK_TRAIN || keep_head(s, data, outputs));
}

bool open_model_and_data(session *s, husk_data_split split) {
    if (is_network(s->args.model)) return open_network_and_data(s, split);
    if (!open_model(s) || !model_output(s)) return false;
    if (split != HUSK_TRAIN) return mark_as_trained(s->model) && open_split(s, split, s->model);
    blend_alpha(s, s->model);
    return open_split(s, split, s->model) && fit_head_to_data(s);
}

/* --- The splits beside the training data ------------------------------------------------------------- */

bool open_other_splits(session *s) {
    husk_dataset *training = s->data[HUSK_TRAIN];
    if (training->is_whole) {
        training->info.is_training_data = true;
        s->data[HUSK_TEST] = hk_dataset_retain(training);
        return true;
    }
    husk_graph *guide = husk_graph_new(s->device, NULL);
    const husk_graph *model = is_network(s->args.model) || husk_class_count(s->model) == 0 ? guide : s->model;
    bool ok = is_made(guide) && is_ok(hk_model_info_copy(guide, s->model)) &&
              is_ok(hk_model_info_adopt(guide, training)) && open_split(s, HUSK_VALIDATION, model);
    husk_dataset *validation = s->data[HUSK_VALIDATION];
    if (ok && validation->role == HK_DATA_HELD_OUT && training->held_count == 0)
        validation->info.is_training_data = true;
    if (ok && validation->role == HK_DATA_VALIDATION)
        ok = open_split(s, HUSK_TEST, model);
    else if (ok)
        s->data[HUSK_TEST] = hk_dataset_retain(validation);
    husk_graph_free(guide);
    return ok && is_ok(hk_note_stored_test(s->model, s->data[HUSK_TEST]));
}
