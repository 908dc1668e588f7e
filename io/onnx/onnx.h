/* ONNX files, and the parts of their schema that import and export share. */
#ifndef HK_ONNX_H
#define HK_ONNX_H

#include "io/checkpoint/stored.h"
#include "io/onnx/onnx.pb-c.h"

bool hk_is_onnx(const uint8_t *data, size_t size);
/* Builds the model in the empty `graph`. */
husk_status hk_onnx_load(husk_graph *graph, const char *path);
husk_status hk_onnx_save(husk_graph *graph, const char *path);

/* Attribute.type */
typedef enum hk_onnx_attribute_type {
    HK_ONNX_FLOAT = 1,
    HK_ONNX_INT = 2,
    HK_ONNX_STRING = 3,
    HK_ONNX_TENSOR = 4,
    HK_ONNX_FLOATS = 6,
    HK_ONNX_INTS = 7
} hk_onnx_attribute_type;

/* The key of Model.metadata_props under which class names and preprocessing lie. */
#define HK_ONNX_INFO_KEY "husk.model_info"

/* Between ONNX's element types and Husk's. False for one that Husk lacks. */
bool hk_onnx_dtype(int64_t type, husk_dtype *dtype);
int32_t hk_onnx_type(husk_dtype dtype);
const char *hk_onnx_type_name(int64_t type);

/* The words of string attributes, by Husk's enums. Each list ends with NULL; "" is an enum that ONNX lacks.
 */
extern const char *const hk_onnx_borders[],
    *const hk_onnx_resize_methods[], *const hk_onnx_resize_coordinates[], *const hk_onnx_resize_roundings[],
                                                                              *const hk_onnx_resize_aspects[];

/* Where tensors are read from. Those in other files must lie in or below the folder of `path`. */
typedef struct hk_onnx_source {
    const char *path;
    hk_pool *pool;
    uint64_t external_bytes; /* read so far from the files in `external_names` */
    uint64_t external_size;  /* of all of those files */
    const char **external_names;
    int external_count, external_capacity;
} hk_onnx_source;

/* The tensor's type and shape, without its values. */
husk_status hk_onnx_tensor_describe(const Hk__Onnx__Tensor *message, hk_stored *tensor);
/* The same with its values, which point into the message or the source's pool. */
husk_status hk_onnx_tensor_read(hk_onnx_source *source, const Hk__Onnx__Tensor *message, hk_stored *tensor);
void hk_onnx_source_free(hk_onnx_source *source);

#endif
