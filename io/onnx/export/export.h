/* What the writers of ops work with. Values are known by their names. A failure sticks to the exporter and
 * later calls do nothing, so writers never check. */
#ifndef HK_ONNX_EXPORT_H
#define HK_ONNX_EXPORT_H

#include "io/onnx/onnx.h"

typedef struct hk_onnx_exporter {
    const husk_graph *graph;
    hk_pool pool;
    bool failed;
    const char **names; /* by node */

    Hk__Onnx__Node **nodes;
    int node_count, node_capacity;
    int next_name;

    const husk_tensor *recurrent_layer; /* the last that was written, and the outputs of its node */
    const char *recurrent_results[3];
} hk_onnx_exporter;

typedef struct hk_onnx_writer {
    const hk_op *op;
    /* Emits the node, whose inputs are called `in`, and returns the name of its value. */
    const char *(*write)(hk_onnx_exporter *e, const husk_tensor *node, const char *const *in);
    const char *same_as; /* without `write`: an operator that takes the same inputs, and no attributes */
    bool widens;         /* it computes in f32 or i32 where Husk's operands are narrower, as runtimes need */
} hk_onnx_writer;

/* Each ends with an entry without an op. */
extern const hk_onnx_writer hk_onnx_math_writers[], hk_onnx_shape_writers[], hk_onnx_layer_writers[],
    hk_onnx_sequence_writers[], hk_onnx_quantized_writers[];

/* Fails the export: ONNX has no way to say `what`. Returns a name, for a writer to return. */
const char *hk_onnx_inexpressible(hk_onnx_exporter *e, const char *what);
void *hk_onnx_export_alloc(hk_onnx_exporter *e, size_t count, size_t item_size);

/* Adds a node with one output. "" is an input that is left out. */
const char *hk_onnx_emit_list(hk_onnx_exporter *e, const char *op_type, int count, const char *const *inputs);
#define hk_emit(e, op_type, ...)                                                                             \
    hk_onnx_emit_list((e), (op_type), HK_COUNT(((const char *[]){__VA_ARGS__})),                             \
                      (const char *[]){__VA_ARGS__})

/* These add to the newest node, and return the name of its first output. */
const char *hk_with_int(hk_onnx_exporter *e, const char *name, int64_t value);
const char *hk_with_ints(hk_onnx_exporter *e, const char *name, int count, const int64_t *values);
const char *hk_with_float(hk_onnx_exporter *e, const char *name, double value);
const char *hk_with_string(hk_onnx_exporter *e, const char *name, const char *value);
const char *hk_with_strings(hk_onnx_exporter *e, const char *name, const char *only_value);
/* The window and the groups of a node with hk_conv_attrs. */
const char *hk_with_conv(hk_onnx_exporter *e, const husk_tensor *conv);
/* Gives the newest node one more output, and returns its name. */
const char *hk_with_output(hk_onnx_exporter *e);

/* A tensor message that points to `value->data`; NULL on failure. */
Hk__Onnx__Tensor *hk_onnx_tensor_message(hk_onnx_exporter *e, const char *name, const hk_stored *value);

/* Constants. The first keeps pointing to `value->data`. */
const char *hk_emit_constant(hk_onnx_exporter *e, const hk_stored *value);
const char *hk_emit_scalars(hk_onnx_exporter *e, husk_dtype dtype, husk_shape shape,
                            const hk_scalar *scalars);
const char *hk_emit_scalar(hk_onnx_exporter *e, husk_dtype dtype, double value);
const char *hk_emit_ints(hk_onnx_exporter *e, int count, const int64_t *values);
#define hk_emit_list(e, ...) hk_emit_ints((e), HK_COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})
/* The axes whose bits are set. */
const char *hk_emit_axes(hk_onnx_exporter *e, int64_t mask);

const char *hk_emit_cast(hk_onnx_exporter *e, const char *value, husk_dtype from, husk_dtype to);
/* The type that a writer which `widens` gets in place of `dtype`. */
husk_dtype hk_onnx_wide_type(husk_dtype dtype);

/* An i64 vector with the dimensions of `shape`; symbols are read off the inputs, and HUSK_UNKNOWN is -1. */
const char *hk_emit_shape(hk_onnx_exporter *e, husk_shape shape);
/* The size of one axis of a value, as an i64 vector of one element. */
const char *hk_emit_size(hk_onnx_exporter *e, const char *value, int64_t axis);
/* 0, 1, ... up to such a size. */
const char *hk_emit_counting(hk_onnx_exporter *e, const char *size);
const char *hk_emit_slice(hk_onnx_exporter *e, const char *value, int64_t axis, int64_t start, int64_t stop,
                          int64_t step);

#endif
