/* ONNX files, and the parts of their schema that import and export share. */
#ifndef HK_ONNX_H
#define HK_ONNX_H

#include "io/checkpoint/stored.h"
#include "io/onnx/onnx.pb-c.h"
#include "io/onnx/types.h"

bool hk_is_onnx(const uint8_t *data, size_t size);
/* Builds the model in the empty `graph`. */
husk_status hk_onnx_load(husk_graph *graph, const char *path, hk_bytes bytes);
husk_status hk_onnx_save(husk_graph *graph, hk_destination to);

/* Attribute.type */
typedef enum hk_onnx_attribute_type {
    HK_ONNX_FLOAT = 1,
    HK_ONNX_INT = 2,
    HK_ONNX_STRING = 3,
    HK_ONNX_TENSOR = 4,
    HK_ONNX_GRAPH = 5,
    HK_ONNX_FLOATS = 6,
    HK_ONNX_INTS = 7,
    HK_ONNX_STRINGS = 8
} hk_onnx_attribute_type;

/* The key of Model.metadata_props under which class names and preprocessing lie. */
#define HK_ONNX_INFO_KEY "husk.model_info"

/* The key of ValueInfo.metadata_props under which Husk's exports say that an initializer does not train. */
#define HK_ONNX_VARIABLE_KEY "husk.variable"

/* The words of string attributes, by Husk's enums. Each ends with NULL; "" is an enum that ONNX lacks. */
extern const char *const hk_onnx_borders[];
extern const char *const hk_onnx_resize_methods[];
extern const char *const hk_onnx_resize_coordinates[];
extern const char *const hk_onnx_resize_roundings[];
extern const char *const hk_onnx_resize_aspects[];
extern const char *const hk_onnx_scatter_reductions[];

/* By hk_cell: for each gate in ONNX's order, its place in Husk's. */
extern const int hk_onnx_gates[][4];

/* Where tensors are read from. Those in other files must lie in or below the folder of `path`. */
typedef struct hk_onnx_source {
    const char *path;
    bool in_memory; /* so no file lies beside it */
    hk_pool *pool;
    uint64_t external_bytes; /* read so far from the files in `external_names` */
    uint64_t external_size;  /* of all of those files */
    const char **external_names;
    int external_count, external_capacity;
} hk_onnx_source;

/* The values point into the message or the source's pool. A type that Husk lacks arrives in its carrier. */
husk_status hk_onnx_tensor_read(hk_onnx_source *source, const Hk__Onnx__Tensor *message, hk_stored *tensor);
void hk_onnx_source_free(hk_onnx_source *source);

#endif
