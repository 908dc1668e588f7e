/* Saving and loading models: Husk's checkpoints, ONNX, GGUF and safetensors. docs/models.md has the formats.
 */
#ifndef HUSK_MODEL_H
#define HUSK_MODEL_H

#include "graph.h"

typedef struct husk_load_opts {
    uint64_t seed; /* of the new graph; 0 keeps the seed that the file has, if any */
    husk_precision precision;
    bool no_fusion;
} husk_load_opts;

/* A new graph from a file, whose format is recognised by its content. A checkpoint, an ONNX model or Husk's
 * own GGUF file gives inputs, outputs and parameters, ready to run or to train. A safetensors file or another
 * GGUF file gives only its tensors, under their names: f32 ones as parameters and the others as variables.
 * Returns NULL on failure. */
HUSK_API husk_graph *husk_load_sized(husk_device *device, const char *path, const husk_load_opts *opts,
                                     size_t size);
static inline husk_graph *husk_load(husk_device *device, const char *path, const husk_load_opts *opts) {
    return husk_load_sized(device, path, opts, sizeof *opts);
}

/* The same from the bytes of such a file, at any address. It is done with them when it returns. */
HUSK_API husk_graph *husk_load_memory_sized(husk_device *device, const void *data, size_t bytes,
                                            const husk_load_opts *opts, size_t size);
static inline husk_graph *husk_load_memory(husk_device *device, const void *data, size_t bytes,
                                           const husk_load_opts *opts) {
    return husk_load_memory_sized(device, data, bytes, opts, sizeof *opts);
}

typedef struct husk_save_opts {
    husk_dtype weights; /* safetensors only: HUSK_F16 or HUSK_BF16 stores f32 tensors in that type */
    bool outputs_only;  /* leaves out the inputs and weights that no output needs, such as a teacher's */
    bool bare;          /* ONNX only: the network alone, without the scaling of its input and output */
    bool for_sharing;   /* leaves out the hashes that tell which samples it was trained and tested on */
} husk_save_opts;

/* Writes the format that the extension of `path` names:
 *   .husk         the outputs and all that they need, every variable, class names and preprocessing
 *   .gguf         the same, in a file that other programs can take the tensors from
 *   .onnx         the outputs as they are computed in evaluation mode, from unscaled samples
 *   .safetensors  the parameters and variables alone
 * A failure, or the death of the process, leaves an earlier file at `path` whole. Weights that are not
 * finite never replace a file. */
HUSK_API husk_status husk_save_sized(husk_graph *graph, const char *path, const husk_save_opts *opts,
                                     size_t size);
static inline husk_status husk_save(husk_graph *graph, const char *path, const husk_save_opts *opts) {
    return husk_save_sized(graph, path, opts, sizeof *opts);
}

/* The same into memory, in the format of an `extension` such as ".husk". Release `*data` with
 * husk_memory_free(). */
HUSK_API husk_status husk_save_memory_sized(husk_graph *graph, const char *extension, void **data,
                                            size_t *bytes, const husk_save_opts *opts, size_t size);
static inline husk_status husk_save_memory(husk_graph *graph, const char *extension, void **data,
                                           size_t *bytes, const husk_save_opts *opts) {
    return husk_save_memory_sized(graph, extension, data, bytes, opts, sizeof *opts);
}

typedef struct husk_weights_opts {
    /* Leaves the head (the last layer with parameters before each output) as it is, if the file lacks it or
     * has it in another shape. A notice says so. */
    bool replace_head;
    bool allow_missing; /* tensors that the file lacks keep their values */
    bool allow_unused;  /* the file may hold tensors that the graph lacks */

    /* Gets one line for each tensor that is missing, unused or of another shape or type, allowed or not. */
    husk_notice_fn on_mismatch;
    void *user;
} husk_weights_opts;

/* Sets the graph's parameters and variables from the tensors of the same name and shape in any file that
 * husk_load() reads. f32, f16 and bf16 convert to each other, and PyTorch's "num_batches_tracked" counters
 * are ignored. With a notice, a prefix such as "module." is put right, and the first convolution is converted
 * between grey and RGB. Mismatches that the options do not allow are listed in one HUSK_ERR_SHAPE, and then
 * nothing has changed. The graph also takes the preprocessing that the file has, where it has none of its
 * own, and without `replace_head` its class names. */
HUSK_API husk_status husk_load_weights_sized(husk_graph *graph, const char *path,
                                             const husk_weights_opts *opts, size_t size);
static inline husk_status husk_load_weights(husk_graph *graph, const char *path,
                                            const husk_weights_opts *opts) {
    return husk_load_weights_sized(graph, path, opts, sizeof *opts);
}

#endif
