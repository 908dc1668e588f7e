/* Inference on weights of the block types HUSK_Q8_0 and HUSK_Q4_0, whose bytes are ggml's.
 *
 * Blocks run along a row, the last dimension. A row that is not whole blocks is stored with zeros after it.
 * Activations and sums stay f32, and gradients reach the activations but not the blocks. */
#ifndef HUSK_QUANTIZE_H
#define HUSK_QUANTIZE_H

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
    husk_dtype dtype; /* HUSK_F32 if its rows are shorter than a block */
    bool folded;      /* it has taken in a batch norm */
    size_t float_bytes, bytes;
    double relative_error; /* the norm of the rounding errors over that of the weights */
    double largest_error;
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

#endif
