/* What the model formats share: tensors as they lie in a file, and a graph as a message. */
#ifndef HK_STORED_H
#define HK_STORED_H

#include "core/ops/leaf.h"
#include "io/checkpoint/checkpoint.pb-c.h"
#include "io/file.h"
#include "io/table/table.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "tensors are read and written as they lie in memory");

/* Row-major elements, which need no alignment. */
typedef struct hk_stored {
    husk_dtype dtype;
    husk_shape shape;
    const void *data;
    size_t bytes;
} hk_stored;

/* Checks the rank, that all dimensions are sizes and the element count, and sets all but `data`. */
husk_status hk_stored_describe(hk_stored *tensor, husk_dtype dtype, size_t rank, const int64_t *dims);

/* A parameter or a variable, under a name that must be new, with the stored value. */
husk_tensor *hk_stored_variable(husk_graph *graph, const char *name, bool is_parameter,
                                const hk_stored *value);

/* The variable's value as `dtype`, which is its own or, like its own, a floating-point type. free() it. */
void *hk_variable_export(hk_variable *variable, husk_dtype dtype);

/* Whether a leaf was made under `name`, and did not get it as a further one. */
static inline bool hk_is_own_name(const husk_tensor *tensor, const char *name) {
    return tensor->op->op_class == HK_LEAF && tensor->op != &hk_op_constant && tensor->name &&
           strcmp(tensor->name, name) == 0;
}

/* A graph's parameters and variables, in the order of their names: for (int i = 0; hk_next_weight(...);). */
bool hk_next_weight(const husk_graph *graph, int *position, hk_named *weight);

/* Flags, in `pool`, for the nodes of the model: the outputs, all that they need, and the inputs made before
 * them. Later inputs are a trainer's. */
bool *hk_model_nodes(const husk_graph *graph, hk_pool *pool);

/* Fails, naming the format, if one of the nodes flagged in `needed`, or with NULL a weight, has a block type.
 */
husk_status hk_refuse_blocks(const husk_graph *graph, const bool *needed, const char *format);

/* Fails if there is a file at `path`, and a weight is not finite once its f32 values are stored as
 * `float_type`. Without such a file, a notice names the weight. */
husk_status hk_check_saved_weights(const husk_graph *graph, const char *path, husk_dtype float_type);

/* Puts the path before the cause if `status` is a failure, and returns it. */
static inline husk_status hk_in_file(const char *path, husk_status status) {
    if (status != HUSK_OK) hk_add_context("%s", path);
    return status;
}

/* Commits the file if `status`, that of producing its content, is success; otherwise abandons it. */
static inline husk_status hk_writer_finish(hk_writer *writer, husk_status status) {
    if (status == HUSK_OK) return hk_writer_commit(writer);
    hk_writer_abandon(writer);
    return status;
}

/* --- Graphs as messages ------------------------------------------------------------------------------ */

/* Lives in `pool` and points into the graph. */
typedef struct hk_encoded_graph {
    Hk__Graph *message;
    hk_variable **tensors; /* what Node.tensor counts */
    int tensor_count;
} hk_encoded_graph;

husk_status hk_graph_encode(const husk_graph *graph, hk_pool *pool, hk_encoded_graph *encoded);

/* Gives the value that Node.tensor refers to. */
typedef husk_status (*hk_tensor_source)(const void *container, uint32_t index, hk_stored *tensor);

/* Builds the message's graph in the empty `graph`, checking all of it. */
husk_status hk_graph_decode(const Hk__Graph *message, hk_tensor_source source, const void *container,
                            husk_graph *graph);

/* `*message` is NULL for a graph without model info, and decoding NULL does nothing. */
husk_status hk_model_info_encode(const husk_graph *graph, hk_pool *pool, Hk__ModelInfo **message);
husk_status hk_model_info_decode(const Hk__ModelInfo *message, husk_graph *graph);

husk_status hk_table_to_message(const hk_table *table, hk_pool *pool, Hk__ModelInfo *info);
husk_status hk_table_from_message(const Hk__ModelInfo *message, struct hk_model_info *info);

/* The oldest version of the .husk and GGUF formats whose reader gets the same answers from this schema. */
#define HK_NEWEST_FORMAT 2
uint32_t hk_format_for(const Hk__ModelInfo *message);

/* The same message in hexadecimal, for formats whose metadata are strings. `*text` lies in `pool`. */
husk_status hk_model_info_to_text(const husk_graph *graph, hk_pool *pool, char **text);
husk_status hk_model_info_from_text(const char *text, husk_graph *graph);

#endif
