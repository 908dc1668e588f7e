/* husk convert */

#include "tool/husk/internals.h"
#include "tool/husk/session.h"

static void show_weight(const husk_quantized_weight *weight, void *list) {
    const char *dtype = husk_dtype_name(weight->dtype);
    if (json_array_size(list) == 0)
        show("%-4s %10s %10s %8s  %s\n", "type", "before", "after", "error", "weight");
    show("%-4s %10s %10s %7.3f%%  %s%s\n", dtype, bytes_label((double)weight->float_bytes).text,
         bytes_label((double)weight->bytes).text, 100 * weight->relative_error, weight->name,
         weight->folded ? ", with its batch norm" : "");
    json_array_append_new(list, json_pack("{so ss so sb sI sI so so}", "name", text_json(weight->name),
                                          "dtype", dtype, "shape", shape_json(weight->shape), "folded",
                                          weight->folded, "float_bytes", (json_int_t)weight->float_bytes,
                                          "bytes", (json_int_t)weight->bytes, "relative_error",
                                          real_json(weight->relative_error), "largest_error",
                                          real_json(weight->largest_error)));
}

static bool quantize(session *s) {
    const char *out = s->args.operands[0];
    if (has_extension(out, ".onnx") || has_extension(out, ".safetensors"))
        return wrong_usage("--quantize needs a .husk or .gguf file, not %s", out);
    json_t *list = json_array();
    husk_graph *quantized =
        husk_quantize_model(s->model, s->args.quantize == 1 ? HUSK_Q8_0 : HUSK_Q4_0,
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
    if (!open_any_device(s) || !open_model(s) || !apply_views(s)) return false;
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
