/* Inference in int8, and on weights of the block types HUSK_Q8_0 and HUSK_Q4_0, whose bytes are ggml's.
 *
 * Blocks run along a row, the last dimension. A row that is not whole blocks is stored with zeros after it.
 * With blocks, activations and sums stay f32, and gradients reach the activations but not the blocks. */
#ifndef HUSK_QUANTIZE_H
#define HUSK_QUANTIZE_H

#include "data.h"
#include "nn.h"

/* Floats [..., n] as blocks of `dtype`, with n rounded up to a multiple of 32. n must be a size. */
HUSK_API husk_tensor *husk_quantize(husk_tensor *x, husk_dtype dtype);

/* The f32 values that blocks stand for. */
HUSK_API husk_tensor *husk_dequantize(husk_tensor *blocks);
/* The same in the shape that they had before they were flattened into rows and padded: `shape` starts with
 * the dimensions of `blocks` but the last, and its further ones make up a row. */
HUSK_API husk_tensor *husk_dequantize_as(husk_tensor *blocks, husk_shape shape);

/* x [..., in] times the transpose of quantized weights [out, in rounded up to a multiple of 32]. */
HUSK_API husk_tensor *husk_quantized_linear(husk_tensor *x, husk_tensor *weight);

/* husk_conv() with a weight of `shape` [filters, c / groups, r, s], quantized with one row for a filter. */
HUSK_API husk_tensor *husk_quantized_conv_sized(husk_tensor *x, husk_tensor *weight, husk_shape shape,
                                                const husk_conv_opts *opts, size_t size);
static inline husk_tensor *husk_quantized_conv(husk_tensor *x, husk_tensor *weight, husk_shape shape,
                                               const husk_conv_opts *opts) {
    return husk_quantized_conv_sized(x, weight, shape, opts, sizeof *opts);
}

/* husk_gather_rows() from a quantized matrix, as f32. Only the chosen rows are read. */
HUSK_API husk_tensor *husk_quantized_gather_rows(husk_tensor *table, husk_tensor *indices);

/* --- Whole models ------------------------------------------------------------------------------------ */

/* What became of one weight. Valid during the callback; later releases may append fields. */
typedef struct husk_quantized_weight {
    const char *name;
    husk_shape shape; /* in the original model */
    husk_dtype dtype; /* HUSK_F32 if it stays in floats, as rows that are shorter than a block do */
    bool folded;      /* it has taken in a batch norm */
    size_t float_bytes, bytes;
    double relative_error; /* the norm of the rounding errors over that of the weights */
    double largest_error;
    /* For a layer that stays in floats because int8 loses too much: the outputs' error from it alone. Or 0.
     */
    double output_error;
} husk_quantized_weight;

typedef struct husk_quantize_opts {
    void (*on_weight)(const husk_quantized_weight *weight, void *user);
    void *user;
} husk_quantize_opts;

/* A new graph on the same device that computes the model's outputs in evaluation mode from weights of
 * `dtype`: those of convolutions and experts, the matrices on the right of products, and lookup tables. Batch
 * norms are folded into the weights before them. Names, class names and preprocessing carry over, and the
 * graphs share nothing. Returns NULL on failure. */
HUSK_API husk_graph *husk_quantize_model_sized(husk_graph *model, husk_dtype dtype,
                                               const husk_quantize_opts *opts, size_t size);
static inline husk_graph *husk_quantize_model(husk_graph *model, husk_dtype dtype,
                                              const husk_quantize_opts *opts) {
    return husk_quantize_model_sized(model, dtype, opts, sizeof *opts);
}

/* The error of an output is the root mean square of its changes, over its own standard deviation. */
typedef struct husk_int8_opts {
    int samples;     /* to calibrate on, spread over the dataset; 256 */
    float tolerance; /* a layer that alone gives an output a larger error stays in floats; 0.05 */
    /* Give a model in floats that rounds as the int8 one would, and that can be trained. Quantizing that one
     * keeps its ranges, and needs no data. */
    bool simulate;
    void (*on_weight)(const husk_quantized_weight *weight, void *user);
    void *user;
    double *output_error; /* if set, gets the largest error of an output; NaN for a simulated model */
} husk_int8_opts;

/* A new graph like husk_quantize_model()'s, whose convolutions and dense layers compute with exact integer
 * sums. Each filter gets a scale of its own, and each activation the range that it has on `data`, which
 * needs no labels. The model must have one input, and runs on its device meanwhile. Returns NULL on
 * failure. */
HUSK_API husk_graph *husk_quantize_int8_sized(husk_graph *model, husk_dataset *data,
                                              const husk_int8_opts *opts, size_t size);
static inline husk_graph *husk_quantize_int8(husk_graph *model, husk_dataset *data,
                                             const husk_int8_opts *opts) {
    return husk_quantize_int8_sized(model, data, opts, sizeof *opts);
}

#endif
