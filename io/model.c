/* Choosing a model's format: by content for loading, by extension for saving. */
#include "husk/model.h"

#include "io/checkpoint/checkpoint.h"
#include "io/checkpoint/stored.h"
#include "io/gguf/gguf.h"
#include "io/model_info.h"
#include "io/onnx/onnx.h"
#include "io/safetensors/safetensors.h"

#include <unistd.h>

#define HEAD_BYTES 48

typedef struct format {
    const char *extension;
    bool (*recognises)(const uint8_t *head, size_t size);
    husk_status (*load)(husk_graph *graph, const char *path);
    husk_status (*save)(husk_graph *graph, const char *path, const husk_save_opts *opts);
    bool converts_weights;
} format;

static husk_status save_checkpoint(husk_graph *graph, const char *path, const husk_save_opts *opts) {
    (void)opts;
    return hk_checkpoint_save(graph, path, NULL);
}

static husk_status save_safetensors(husk_graph *graph, const char *path, const husk_save_opts *opts) {
    HK_TRY(hk_check_saved_weights(graph, path, opts->weights));
    return hk_safetensors_save(graph, path, opts->weights);
}

static husk_status save_onnx(husk_graph *graph, const char *path, const husk_save_opts *opts) {
    HK_TRY(hk_check_saved_weights(graph, path, opts->weights));
    return hk_onnx_save(graph, path);
}

static husk_status save_gguf(husk_graph *graph, const char *path, const husk_save_opts *opts) {
    HK_TRY(hk_check_saved_weights(graph, path, opts->weights));
    return hk_gguf_save_model(graph, path);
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

static husk_status recognise(const char *path, const format **found) {
    int descriptor;
    uint64_t file_size;
    HK_TRY(hk_file_open(path, &descriptor, &file_size));
    uint8_t head[HEAD_BYTES];
    size_t size = file_size < sizeof head ? (size_t)file_size : sizeof head;
    husk_status status = hk_file_read_at(descriptor, path, 0, head, size);
    close(descriptor);
    HK_TRY(status);
    for (int i = 0; i < HK_COUNT(formats); i++) {
        *found = &formats[i];
        if (formats[i].recognises(head, size)) return HUSK_OK;
    }
    return hk_fail(HUSK_ERR_FORMAT, "%s: %s", path, what_it_is_instead(head, size));
}

static husk_status check_path(const char *path) {
    return path && path[0] ? HUSK_OK : hk_fail(HUSK_ERR_ARGUMENT, "the model's path is empty");
}

/* A file that says nothing of its pictures was made to see their colours alone. */
static husk_status settle_alpha(husk_graph *graph) {
    if (graph->model_info || hk_picture_shape(hk_model_sample_shape(graph)).rank != 3) return HUSK_OK;
    return husk_set_preprocess(graph, &(husk_preprocess){.alpha = HUSK_ALPHA_IGNORE});
}

husk_graph *husk_load_sized(husk_device *device, const char *path, const husk_load_opts *given, size_t size) {
    if (!device) {
        hk_null_handle("device");
        return NULL;
    }
    husk_load_opts opts;
    const format *found;
    if (hk_read_opts(&opts, sizeof opts, given, size) != HUSK_OK || check_path(path) != HUSK_OK ||
        recognise(path, &found) != HUSK_OK)
        return NULL;
    husk_graph *graph =
        husk_graph_new(device, &(husk_graph_opts){.precision = opts.precision, .no_fusion = opts.no_fusion});
    if (!graph) return NULL;
    if (found->load(graph, path) != HUSK_OK || settle_alpha(graph) != HUSK_OK) {
        husk_graph_free(graph);
        return NULL;
    }
    if (opts.seed != 0) graph->opts.seed = opts.seed;
    return graph;
}

husk_status husk_save_sized(husk_graph *graph, const char *path, const husk_save_opts *given, size_t size) {
    if (!graph) return hk_null_handle("graph");
    husk_save_opts opts;
    HK_TRY(hk_read_opts(&opts, sizeof opts, given, size));
    HK_TRY(check_path(path));
    HK_TRY(husk_graph_status(graph));
    for (int i = 0; i < HK_COUNT(formats); i++) {
        if (!hk_ends_with_ignoring_case(path, formats[i].extension)) continue;
        if (opts.weights != HUSK_F32 && !(formats[i].converts_weights && hk_is_float(opts.weights)))
            return hk_fail(HUSK_ERR_ARGUMENT, "%s: a %s file cannot store weights as %s", path,
                           formats[i].extension, husk_dtype_name(opts.weights));
        HK_TRY(husk_graph_wait(graph));
        return formats[i].save(graph, path, &opts);
    }
    return hk_fail(HUSK_ERR_ARGUMENT, "%s: the name must end in .husk, .onnx, .gguf or .safetensors", path);
}
