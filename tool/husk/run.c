/* husk run */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "io/image/fit.h"
#include "tool/husk/internals.h"
#include "tool/husk/session.h"

/* --- Inputs -------------------------------------------------------------------------------------------- */

/* The array as samples, of which a lone one may lack the dimension of the batch. */
static husk_dataset_source source_of(const husk_graph *model, const husk_array *array) {
    husk_shape shape = array->shape, sample = hk_model_sample_shape(model);
    bool is_lone = shape.rank < 2 ||
                   (shape.dims[0] > 1 && husk_shape_count(shape) == husk_shape_count(sample)) ||
                   (sample.rank == 3 && shape.rank == 3 && hk_is_channels_last(shape));
    if (is_lone && shape.rank == 1 && husk_shape_count(sample) == 1) is_lone = false;
    return (husk_dataset_source){.count = is_lone ? 1 : shape.dims[0],
                                 .shape = is_lone ? shape : husk_shape_of(shape.rank - 1, shape.dims + 1),
                                 .dtype = array->dtype,
                                 .samples = array->data};
}

husk_dataset *open_array(const session *s, const husk_array *array, const char *path) {
    bool are_bytes = array->dtype == HUSK_U8 && has_schema(s->model);
    husk_array *converted = husk_array_convert(array, are_bytes ? HUSK_U8 : HUSK_F32);
    husk_dataset_source source = converted ? source_of(s->model, converted) : (husk_dataset_source){0};
    husk_dataset *data = converted ? husk_dataset_new(&source, NULL) : NULL;
    husk_array_free(converted);
    data =
        hk_dataset_match(hk_dataset_shape_pictures(data, &(husk_dataset_opts){.model = s->model}), s->model);
    if (!data) report_failure(1, "%s: %s", path, husk_last_error());
    return data;
}

/* Writes all samples to the input, as the model's schema says. */
static husk_status write_preprocessed(husk_tensor *input, const husk_dataset *data) {
    husk_shape shape = {.rank = data->info.shape.rank + 1, .dims = {data->info.count}};
    for (int i = 1; i < shape.rank; i++) shape.dims[i] = data->info.shape.dims[i - 1];
    size_t bytes = (size_t)data->info.count * data->sample_bytes;
    void *samples = hk_alloc(bytes, 1);
    husk_graph *graph = husk_graph_new(input->graph->device, NULL);
    husk_tensor *raw = husk_input(graph, "raw", data->info.dtype, shape);
    hk_raw_values values;
    bool ok = samples && hk_dataset_raw_values(data, &values) == HUSK_OK &&
              husk_dataset_read(data, 0, data->info.count, samples, NULL) == HUSK_OK &&
              husk_write(raw, samples, bytes) == HUSK_OK;
    husk_array *array =
        ok ? husk_array_read(hk_record_preprocessing(husk_cast(raw, HUSK_F32), values, input)) : NULL;
    husk_status status =
        array ? husk_write_shaped(input, array->shape, array->data, array->bytes) : hk_failure();
    husk_array_free(array);
    husk_graph_free(graph);
    free(samples);
    return status;
}

/* A model's schema is that of its first input. */
static bool write_array(const session *s, husk_tensor *input, const char *path) {
    husk_array *loaded = husk_array_load(path);
    if (!is_made(loaded)) return false;
    bool ok;
    if (has_schema(s->model) && input == husk_graph_tensor(s->model, HUSK_INPUTS, 0) &&
        hk_is_float(input->dtype)) {
        husk_dataset *data = open_array(s, loaded, path);
        ok = data && (write_preprocessed(input, data) == HUSK_OK || fail("%s: %s", path, husk_last_error()));
        husk_dataset_free(data);
    } else {
        husk_array *array = husk_array_convert(loaded, husk_tensor_dtype(input));
        ok = (array && husk_write_shaped(input, array->shape, array->data, array->bytes) == HUSK_OK) ||
             fail("%s: %s", path, husk_last_error());
        husk_array_free(array);
    }
    husk_array_free(loaded);
    return ok;
}

/* Where the model leaves the size open, the picture keeps its own. */
static bool write_picture(husk_tensor *input, const char *path) {
    husk_preprocess p;
    if (!is_ok(husk_get_preprocess(input->graph, &p))) return false;
    husk_image *image = husk_image_load(path);
    if (!is_made(image)) return false;
    if (!p.channels) p.channels = image->format == HUSK_PIXELS_GREY ? 1 : 3;
    if (!p.height) p.height = image->height;
    if (!p.width) p.width = image->width;
    hk_pixels pixels;
    uint8_t *bytes = hk_alloc((size_t)p.channels * (size_t)p.height, (size_t)p.width);
    bool ok = bytes && hk_preprocess_check(&p) == HUSK_OK && hk_pixels_of(image, &pixels) == HUSK_OK &&
              hk_fit_pixels(&pixels, &p, bytes) == HUSK_OK;
    husk_dataset_source source = {
        .count = 1, .shape = HUSK_SHAPE(p.channels, p.height, p.width), .dtype = HUSK_U8, .samples = bytes};
    husk_dataset *data = ok ? husk_dataset_new(&source, NULL) : NULL;
    ok = (data && write_preprocessed(input, data) == HUSK_OK) || fail("%s: %s", path, husk_last_error());
    husk_dataset_free(data);
    free(bytes);
    husk_image_free(image);
    return ok;
}

bool rehearse_run(const session *s, int64_t batch) {
    husk_tensor *input = husk_graph_tensor(s->model, HUSK_INPUTS, 0);
    husk_shape shape = input ? input_shape(s, input, batch) : HUSK_SCALAR;
    if (shape.rank < 2 || husk_shape_count(shape) <= 0 || !hk_is_float(input->dtype)) return true;
    void *zeros = hk_alloc((size_t)husk_shape_count(shape), sizeof(float));
    husk_dataset_source source = {
        .count = shape.dims[0], .shape = husk_shape_of(shape.rank - 1, shape.dims + 1), .samples = zeros};
    const husk_dtype dtypes[] = {HUSK_F32, HUSK_U8};
    bool ok = is_made(zeros);
    for (int i = 0; ok && i < COUNT_OF(dtypes); i++) {
        source.dtype = dtypes[i];
        husk_dataset *data = husk_dataset_new(&source, NULL);
        /* A model that takes only one of the two kinds refuses the other. */
        ok = is_made(data) && (write_preprocessed(input, data) != HUSK_ERR_DEVICE || is_made(NULL));
        husk_dataset_free(data);
    }
    free(zeros);
    return ok;
}

/* --- The outputs of any model, from one file for each input -------------------------------------------- */

static json_t *values_json(const husk_array *array) {
    bool is_float = array->dtype == HUSK_F32 || array->dtype == HUSK_F16 || array->dtype == HUSK_BF16;
    husk_array *wide = husk_array_convert(array, is_float ? HUSK_F32 : HUSK_I64);
    if (!is_made(wide)) return NULL;
    json_t *values = json_array();
    for (int64_t i = 0, count = husk_shape_count(wide->shape); i < count; i++)
        json_array_append_new(values, is_float ? real_json(((float *)wide->data)[i])
                                               : json_integer(((int64_t *)wide->data)[i]));
    husk_array_free(wide);
    return values;
}

static bool save_output(const char *folder, int index, const husk_array *array, json_t *entry) {
    char path[4096];
    if (snprintf(path, sizeof path, "%s/%d.npy", folder, index) >= (int)sizeof path)
        return fail("--out: %s", strerror(ENAMETOOLONG));
    if (!is_ok(husk_array_save(array, path))) return false;
    show("wrote %s\n", path);
    json_object_set_new(entry, "file", text_json(path));
    return true;
}

static bool report_output(const session *s, int index, json_t *list) {
    husk_tensor *output = husk_graph_tensor(s->model, HUSK_OUTPUTS, index);
    const hk_scaling *units = hk_target_scaling(s->model);
    if (index == 0 && units->count > 0) output = husk_name(hk_record_own_units(output, units), "prediction");
    if (!s->args.out && !s->args.json) return is_ok(husk_print(output, stdout));
    husk_array *array = husk_array_read(output);
    if (!is_made(array)) return false;
    json_t *entry =
        json_pack("{so ss so}", "name", text_json(husk_graph_tensor_name(s->model, HUSK_OUTPUTS, index)),
                  "dtype", husk_dtype_name(array->dtype), "shape", shape_json(array->shape));
    bool ok = s->args.out ? save_output(s->args.out, index, array, entry)
                          : json_object_set_new(entry, "values", values_json(array)) == 0;
    json_array_append_new(list, entry);
    husk_array_free(array);
    return ok;
}

static bool compute_outputs(const session *s) {
    const arguments *args = &s->args;
    int inputs = husk_graph_count(s->model, HUSK_INPUTS);
    if (args->operand_count != inputs)
        return fail("%s needs one file for each of its inputs: %d, not %d", args->model, inputs,
                    args->operand_count);
    for (int i = 0; i < inputs; i++) {
        husk_tensor *input = husk_graph_tensor(s->model, HUSK_INPUTS, i);
        const char *path = args->operands[i];
        if (!(has_extension(path, ".npy") ? write_array(s, input, path) : write_picture(input, path)))
            return false;
    }
    if (args->out && !is_ok(hk_make_folders(args->out))) return false;
    json_t *list = json_array();
    bool ok = true;
    for (int i = 0; ok && i < husk_graph_count(s->model, HUSK_OUTPUTS); i++) ok = report_output(s, i, list);
    put("outputs", list);
    return ok;
}

/* Arrays give the outputs themselves, and so does anything with --out DIR. */
static bool wants_outputs(const arguments *args) {
    if (args->out) return !has_extension(args->out, ".csv");
    bool has_arrays = args->operand_count == 0;
    for (int i = 0; i < args->operand_count; i++) has_arrays |= has_extension(args->operands[i], ".npy");
    return has_arrays;
}

bool run_run(session *s) {
    const arguments *args = &s->args;
    if (!open_device(s) || !open_model(s) || !model_output(s) || !apply_views(s)) return false;
    warn_if_untrained(s);
    if (!isnan(args->min_score) && husk_model_task(s->model) != HUSK_TASK_DETECT)
        return wrong_usage("--min-score is for a model that detects");
    if (has_places(s->model) && !(args->operand_count == 1 && has_extension(args->operands[0], ".npy")))
        return segment_or_detect(s);
    if (!wants_outputs(args)) return predict(s);
    for (int i = 0; i < args->operand_count; i++) {
        if (is_table(args->operands[i]) || hk_is_sound_name(args->operands[i]) ||
            hk_is_folder(args->operands[i]))
            return wrong_usage("the predictions for %s go to --out FILE.csv", args->operands[i]);
    }
    return compute_outputs(s);
}
