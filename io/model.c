/* Choosing a model's format: by content for loading, by extension for saving. */
#include "husk/model.h"

#include "core/ops/copy.h"
#include "io/checkpoint/checkpoint.h"
#include "io/checkpoint/stored.h"
#include "io/export.h"
#include "io/gguf/gguf.h"
#include "io/onnx/onnx.h"
#include "io/preprocess.h"
#include "io/safetensors/safetensors.h"

#define HEAD_BYTES 48
#define IN_MEMORY "the model in memory" /* stands for a path in messages */

typedef struct format {
    const char *extension;
    bool (*recognises)(const uint8_t *head, size_t size);
    husk_status (*load)(husk_graph *graph, const char *path, hk_bytes file); /* frees `file` */
    husk_status (*save)(husk_graph *graph, hk_destination to, const husk_save_opts *opts);
    bool converts_weights;
} format;

static husk_status save_checkpoint(husk_graph *graph, hk_destination to, const husk_save_opts *opts) {
    (void)opts;
    return hk_checkpoint_write(graph, to, NULL);
}

static husk_status save_safetensors(husk_graph *graph, hk_destination to, const husk_save_opts *opts) {
    HK_TRY(hk_check_saved_weights(graph, to.path, opts->weights));
    return hk_safetensors_save(graph, to, opts->weights);
}

static husk_status save_onnx(husk_graph *graph, hk_destination to, const husk_save_opts *opts) {
    HK_TRY(hk_check_saved_weights(graph, to.path, opts->weights));
    if (opts->bare && hk_info_of(graph)->scales_in_graph)
        return hk_fail(HUSK_ERR_ARGUMENT, "%s: the scaling is part of this graph; export from the .husk file",
                       to.path);
    if (opts->bare || !hk_model_needs_scaling(graph)) return hk_onnx_save(graph, to);
    husk_graph *whole = hk_graph_with_scaling(graph);
    husk_status status = whole ? hk_onnx_save(whole, to) : hk_in_file(to.path, hk_failure());
    husk_graph_free(whole);
    return status;
}

static husk_status save_gguf(husk_graph *graph, hk_destination to, const husk_save_opts *opts) {
    HK_TRY(hk_check_saved_weights(graph, to.path, opts->weights));
    return hk_gguf_save_model(graph, to);
}

static const format formats[] = {
    {".husk", hk_is_checkpoint, hk_checkpoint_load, save_checkpoint, false},
    {".gguf", hk_is_gguf, hk_gguf_load_model, save_gguf, false},
    {".safetensors", hk_is_safetensors, hk_safetensors_load, save_safetensors, true},
    {".onnx", hk_is_onnx, hk_onnx_load, save_onnx, false},
};

static bool starts_with(const uint8_t *head, size_t size, const char *start) {
    return size >= strlen(start) && memcmp(head, start, strlen(start)) == 0;
}

static const char *what_it_is_instead(const uint8_t *head, size_t size) {
    if (size == 0) return "the file is empty";
    if (starts_with(head, size, "PK\3\4"))
        return "a zip archive, as PyTorch's .pt files are; export the model as ONNX or safetensors";
    if (starts_with(head, size, "version https://git-lfs"))
        return "a Git LFS pointer; fetch the model itself with 'git lfs pull'";
    return "not a Husk checkpoint, an ONNX model, a GGUF file or a safetensors file";
}

/* Frees `file`. */
static husk_status load_any_format(husk_graph *graph, const char *path, hk_bytes file) {
    size_t size = file.size < HEAD_BYTES ? file.size : HEAD_BYTES;
    for (int i = 0; i < HK_COUNT(formats); i++)
        if (formats[i].recognises(file.data, size)) return formats[i].load(graph, path, file);
    hk_set_error(HUSK_ERR_FORMAT, "%s: %s", path, what_it_is_instead(file.data, size));
    hk_bytes_free(&file);
    return HUSK_ERR_FORMAT;
}

static husk_status check_path(const char *path) {
    return path && path[0] ? HUSK_OK : hk_fail(HUSK_ERR_ARGUMENT, "the model's path is empty");
}

/* A file that says nothing of its pictures was made to see their colours alone. */
static husk_status settle_alpha(husk_graph *graph) {
    if (graph->model_info || hk_picture_shape(hk_model_sample_shape(graph)).rank != 3) return HUSK_OK;
    return husk_set_preprocess(graph, &(husk_preprocess){.alpha = HUSK_ALPHA_IGNORE});
}

/* From `memory`, or without that from the file at `path`. */
static husk_graph *load(husk_device *device, const char *path, const hk_bytes *memory,
                        const husk_load_opts *given, size_t size) {
    if (!device) {
        hk_null_handle("device");
        return NULL;
    }
    husk_load_opts opts;
    if (hk_read_opts(&opts, sizeof opts, given, size) != HUSK_OK || check_path(path) != HUSK_OK) return NULL;
    husk_graph *graph =
        husk_graph_new(device, &(husk_graph_opts){.precision = opts.precision, .no_fusion = opts.no_fusion});
    if (!graph) return NULL;
    hk_bytes file = memory ? *memory : (hk_bytes){0};
    if ((!memory && hk_file_map(path, &file) != HUSK_OK) || load_any_format(graph, path, file) != HUSK_OK ||
        settle_alpha(graph) != HUSK_OK) {
        husk_graph_free(graph);
        return NULL;
    }
    if (opts.seed != 0) graph->opts.seed = opts.seed;
    return graph;
}

husk_graph *husk_load_sized(husk_device *device, const char *path, const husk_load_opts *opts, size_t size) {
    return load(device, path, NULL, opts, size);
}

husk_graph *husk_load_memory_sized(husk_device *device, const void *data, size_t bytes,
                                   const husk_load_opts *opts, size_t size) {
    hk_bytes memory = {.data = data ? data : "", .size = data ? bytes : 0, .borrowed = true};
    return load(device, IN_MEMORY, &memory, opts, size);
}

static husk_status save_whole(const format *how, husk_graph *graph, hk_destination to,
                              const husk_save_opts *opts) {
    if (!opts->for_sharing || !graph->model_info) return how->save(graph, to, opts);
    hk_model_info *own = graph->model_info, *shared = hk_model_info_clone(own);
    if (!shared) return hk_failure();
    hk_model_info_drop_history(shared);
    graph->model_info = shared;
    husk_status status = how->save(graph, to, opts);
    hk_model_info_replace(graph, own);
    return status;
}

static husk_status save(const format *how, husk_graph *graph, hk_destination to, const husk_save_opts *given,
                        size_t size) {
    husk_save_opts opts;
    HK_TRY(hk_read_opts(&opts, sizeof opts, given, size));
    if (opts.weights != HUSK_F32 && !(how->converts_weights && hk_is_float(opts.weights)))
        return hk_fail(HUSK_ERR_ARGUMENT, "%s: a %s file cannot store weights as %s", to.path, how->extension,
                       husk_dtype_name(opts.weights));
    if (opts.bare && how->save != save_onnx)
        return hk_fail(HUSK_ERR_ARGUMENT, "%s: only an ONNX file can be bare", to.path);
    HK_TRY(husk_graph_wait(graph));
    if (!opts.outputs_only) return save_whole(how, graph, to, &opts);
    husk_graph *outputs = hk_graph_of_outputs(graph);
    husk_status status = outputs ? save_whole(how, outputs, to, &opts) : hk_in_file(to.path, hk_failure());
    husk_graph_free(outputs);
    return status;
}

husk_status husk_save_sized(husk_graph *graph, const char *path, const husk_save_opts *opts, size_t size) {
    if (!graph) return hk_null_handle("graph");
    HK_TRY(check_path(path));
    HK_TRY(husk_graph_status(graph));
    for (int i = 0; i < HK_COUNT(formats); i++) {
        if (hk_ends_with_ignoring_case(path, formats[i].extension))
            return save(&formats[i], graph, (hk_destination){.path = path}, opts, size);
    }
    return hk_fail(HUSK_ERR_ARGUMENT, "%s: the name must end in .husk, .onnx, .gguf or .safetensors", path);
}

static const format *format_named(const char *name) {
    for (int i = 0; name && i < HK_COUNT(formats); i++)
        if (hk_equal_ignoring_case(name + (*name == '.'), formats[i].extension + 1)) return &formats[i];
    return NULL;
}

husk_status husk_save_memory_sized(husk_graph *graph, const char *extension, void **data, size_t *bytes,
                                   const husk_save_opts *opts, size_t size) {
    if (!data || !bytes) return hk_fail(HUSK_ERR_ARGUMENT, "there is nowhere to put the model");
    *data = NULL;
    *bytes = 0;
    HK_TRY(husk_graph_status(graph));
    const format *how = format_named(extension);
    if (!how) return hk_fail(HUSK_ERR_ARGUMENT, "the format must be .husk, .onnx, .gguf or .safetensors");
    hk_text memory = {0};
    husk_status status = save(how, graph, (hk_destination){IN_MEMORY, &memory}, opts, size);
    if (status != HUSK_OK) hk_text_free(&memory);
    *data = memory.chars;
    *bytes = memory.length;
    return status;
}
