/* husk convert */
#include <stdlib.h>

#include "tool/husk/internals.h"
#include "tool/husk/session.h"

enum { Q8_0 = 1, Q4_0, INT8 };

static void show_weight(const husk_quantized_weight *weight, void *list) {
    const char *dtype = husk_dtype_name(weight->dtype);
    if (json_array_size(list) == 0)
        show("%-4s %10s %10s %8s  %s\n", "type", "before", "after", "error", "weight");
    show("%-4s %10s %10s %7.3f%%  %s%s", dtype, bytes_label((double)weight->float_bytes).text,
         bytes_label((double)weight->bytes).text, 100 * weight->relative_error, weight->name,
         weight->folded ? ", with its batch norm" : "");
    if (weight->output_error > 0)
        show("; in int8 it changes the outputs by %.1f%%", 100 * weight->output_error);
    show("\n");
    json_array_append_new(
        list, json_pack("{so ss so sb sI sI so so so}", "name", text_json(weight->name), "dtype", dtype,
                        "shape", shape_json(weight->shape), "folded", weight->folded, "float_bytes",
                        (json_int_t)weight->float_bytes, "bytes", (json_int_t)weight->bytes, "relative_error",
                        real_json(weight->relative_error), "largest_error", real_json(weight->largest_error),
                        "output_error", real_json(weight->output_error)));
}

static bool check_quantizing(const arguments *args) {
    const char *out = args->operands[0];
    if (args->quantize != INT8 && (args->data || args->samples || !isnan(args->tolerance) || args->simulate))
        return wrong_usage("--data, --samples, --tolerance and --simulate are for --quantize int8");
    bool takes_onnx = args->quantize == INT8 && !args->simulate;
    if (args->quantize &&
        (has_extension(out, ".safetensors") || (has_extension(out, ".onnx") && !takes_onnx)))
        return wrong_usage("--quantize needs a .husk%s file, not %s",
                           takes_onnx ? ", .onnx or .gguf" : " or .gguf", out);
    return !args->data || can_write(out);
}

/* The samples to calibrate on, and the list of files that they may point into. */
typedef struct calibration {
    husk_dataset *data;
    hk_pool pool;
    const char **paths;
} calibration;

/* All pictures or sounds under the folder, whatever its subfolders mean. */
static husk_dataset *open_files(const session *s, calibration *c) {
    int count = 0, capacity = 0;
    bool found = hk_find_samples(s->args.data, s->model, &c->pool, &c->paths, &count, &capacity) == HUSK_OK;
    husk_dataset *files = found ? hk_dataset_of_files(c->paths, count, s->model) : NULL;
    if (files)
        say("note: %s is not training data for this model, so int8 is calibrated on its %d files",
            s->args.data, count);
    return files;
}

/* The training split where there is one. Calibrating needs no labels, so other samples will do too. */
static bool open_calibration(const session *s, calibration *c) {
    husk_dataset_opts opts = data_options(s, HUSK_TRAIN);
    opts.model = s->model;
    if ((c->data = husk_dataset_open(s->args.data, &opts))) return true;
    hk_saved_error cause;
    hk_save_error(&cause);
    opts.unlabelled = true;
    c->data = hk_is_folder(s->args.data) ? open_files(s, c) : husk_dataset_open(s->args.data, &opts);
    hk_restore_error(&cause);
    return c->data != NULL;
}

static husk_graph *to_int8(const session *s, json_t *list) {
    double error = NAN;
    husk_int8_opts opts = {.samples = s->args.samples,
                           .tolerance = (float)given_or(s->args.tolerance, 0),
                           .simulate = s->args.simulate,
                           .on_weight = show_weight,
                           .user = list,
                           .output_error = &error};
    calibration c = {0};
    husk_graph *quantized =
        !s->args.data || open_calibration(s, &c) ? husk_quantize_int8(s->model, c.data, &opts) : NULL;
    husk_dataset_free(c.data);
    hk_pool_free(&c.pool);
    free(c.paths);
    if (quantized && !isnan(error)) show("int8 changes the outputs by %.1f%% of their spread\n", 100 * error);
    put("output_error", real_json(error));
    return quantized;
}

static bool quantize(session *s) {
    json_t *list = json_array();
    husk_graph *quantized =
        s->args.quantize == INT8
            ? to_int8(s, list)
            : husk_quantize_model(s->model, s->args.quantize == Q8_0 ? HUSK_Q8_0 : HUSK_Q4_0,
                                  &(husk_quantize_opts){.on_weight = show_weight, .user = list});
    if (json_array_size(list) == 0 && quantized) say("the model has no weights that can be quantized");
    put("weights", list);
    if (!is_made(quantized)) return false;
    husk_graph_free(s->model);
    s->model = quantized;
    return true;
}

bool run_convert(session *s) {
    static const husk_dtype stored_types[] = {HUSK_F32, HUSK_F32, HUSK_F16, HUSK_BF16};
    const char *out = s->args.operands[0];
    if (!check_quantizing(&s->args)) return false;
    if (!(s->args.data ? open_device(s) : open_any_device(s)) || !open_model(s) || !apply_views(s))
        return false;
    if (s->args.quantize && !quantize(s)) return false;
    if (!is_ok(husk_save(s->model, out,
                         &(husk_save_opts){.weights = stored_types[s->args.store],
                                           .bare = s->args.bare,
                                           .for_sharing = !s->args.keep_held_out})))
        return false;
    warn_if_untrained(s);
    const hk_model_info *info = hk_info_of(s->model);
    bool needs_schema =
        info->features.count || info->targets.count || hk_preprocess_normalizes(&info->preprocess);
    if (needs_schema && has_extension(out, ".safetensors"))
        say("note: %s holds only weights, which need the preprocessing that 'husk inspect %s' shows", out,
            s->args.model);

    hk_file_facts file = {0};
    hk_facts_of(out, &file);
    show("wrote %s, %s\n", out, bytes_label((double)file.bytes).text);
    put("out", text_json(out));
    put("bytes", json_integer((json_int_t)file.bytes));
    return true;
}
