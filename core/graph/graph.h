/* Graphs and their nodes. Planning lowers a user's graph into a private one of the same type, so the public
 * op functions serve gradient rules and rewrites too. */
#ifndef HK_GRAPH_H
#define HK_GRAPH_H

#include "core/base/index.h"
#include "core/base/memory.h"
#include "core/graph/op.h"
#include "core/graph/open_dims.h"
#include "core/graph/variable.h"
#include "husk/graph.h"

#define HK_MAX_NODES (1 << 22)
#define HK_ROLE_COUNT (HUSK_NAMED + 1)

struct husk_tensor {
    husk_graph *graph;
    const hk_op *op;
    int id; /* its place in graph->nodes; inputs come earlier */
    int input_count;
    husk_tensor **inputs;
    const void *attrs;
    husk_dtype dtype;
    husk_shape shape;
    husk_shape given_shape;   /* for op->given_type, as the maker gave it */
    const hk_size *open_dims; /* one for each dimension; NULL if none is open, and outside planning */
    uint32_t stream;          /* for op->random */
    hk_variable *variable;    /* for a leaf; the node holds a reference */
    const char *name;         /* its first name, or NULL */
    const char *layer;        /* the layer that made it, or NULL */
    const hk_op *gradient_of; /* in a plan's backward pass: the op whose gradient rule made it */
    bool has_owner;           /* it belongs to an hk_own_nodes */
};

typedef struct hk_named {
    const char *name;
    husk_tensor *tensor;
} hk_named;

typedef struct hk_named_list {
    hk_named *items;
    int count, capacity;
} hk_named_list;

/* Symbol i is the dimension HUSK_ANY - i. */
typedef struct hk_symbol {
    const char *name;
    int64_t size;       /* as last written or set; HUSK_UNKNOWN before */
    int64_t nominal[2]; /* the largest that kernels were chosen for: in other runs, and in training steps */
} hk_symbol;

struct husk_graph {
    int references;
    husk_device *device;
    husk_graph_opts opts;
    hk_pool pool;

    husk_tensor **nodes;
    int node_count, node_capacity;
    const char *layer; /* these two label the nodes being made */
    const hk_op *gradient_of;

    struct hk_mark *marks; /* oldest first */
    int mark_count, mark_capacity;

    hk_named_list roles[HK_ROLE_COUNT];
    hk_index name_index; /* into roles[HUSK_NAMED] */
    hk_symbol *symbols;
    int symbol_count, symbol_capacity;
    hk_open_symbols open_symbols; /* of a private graph */

    uint32_t next_stream;
    uint64_t random_counter;

    uint64_t reported_faults; /* a trainer that sees this rise takes back the steps that were lost */

    husk_status status; /* the first failure in building */
    char message[HK_MESSAGE_BYTES];

    /* What the model says about its data (class names, preprocessing); io/ owns the type. */
    struct hk_model_info *model_info;
    void (*free_model_info)(struct hk_model_info *info);

    /* Plans and their memory, from the first run on; core/runtime/ owns the type. */
    struct hk_runtime *runtime;
    void (*free_runtime)(struct hk_runtime *runtime);

    struct hk_lowering_context
        *lowering; /* set while planning fills this graph, which is then a private one */
};

/* Another hold on the graph, which husk_graph_free() gives up. */
husk_graph *hk_graph_retain(husk_graph *graph);

/* The place of a symbol in graph->symbols, or -1 for another dimension. */
int hk_symbol_index(const husk_graph *graph, int64_t dim);

/* --- Making nodes. Each returns NULL, keeping the first cause, if an input is NULL. -------------------- */

typedef struct hk_node_spec {
    const hk_op *op;
    husk_graph *graph; /* needed only without inputs */
    int input_count;
    husk_tensor *const *inputs;
    const void *attrs; /* op->attr_bytes of them, copied; NULL is all zero */
    husk_dtype dtype;  /* these two for op->given_type */
    husk_shape shape;
    const hk_size *open_dims; /* optional: marks for the dimensions, beyond what follows from the inputs */
    uint32_t stream;          /* for op->random: hk_new_stream(), or the stream of the node being lowered */
    hk_variable *variable;    /* for a leaf */
} hk_node_spec;

husk_tensor *hk_node_new(const hk_node_spec *spec);

/* hk_node(&hk_op_matmul, NULL, a, b) */
#define hk_node(op_, attrs_, ...)                                                                            \
    hk_node_new(&(hk_node_spec){.op = (op_),                                                                 \
                                .attrs = (attrs_),                                                           \
                                .input_count = HK_COUNT(((husk_tensor *[]){__VA_ARGS__})),                   \
                                .inputs = (husk_tensor *[]){__VA_ARGS__}})

/* A further result of `kernel`. `spec` gives its op, an HK_EXTRA_OUTPUT, and any attributes and type. Its
 * inputs become those of the kernel and then the kernel itself, so that a reference kernel can compute it
 * alone. A device computes all the results that a program uses in the kernel's launch. */
husk_tensor *hk_extra_output(husk_tensor *kernel, hk_node_spec spec);

/* The kernel that an HK_EXTRA_OUTPUT comes from. */
static inline husk_tensor *hk_kernel_of(const husk_tensor *extra_output) {
    return extra_output->inputs[extra_output->input_count - 1];
}

/* The spec that would make `node` again; change its graph, inputs or attributes to make a variant. */
hk_node_spec hk_spec_of(const husk_tensor *node);

/* Checks `spec` and fills in `node`, which is in no graph yet. Returns `node`, or NULL. */
husk_tensor *hk_node_prepare(const hk_node_spec *spec, husk_tensor *node);

/* Adds a checked node to its graph as it is. */
husk_tensor *hk_node_append(const husk_tensor *node);

uint32_t hk_new_stream(husk_graph *graph);

/* Makes the thread's cause the graph's first failure, with the current layer's name. Returns NULL. */
husk_tensor *hk_graph_failed(husk_graph *graph);
#define hk_graph_fail(graph, status, ...) (hk_set_error((status), __VA_ARGS__), hk_graph_failed(graph))

/* Labels the nodes made from now on with a copy of `name`. Returns the label to put back in graph->layer. */
const char *hk_enter_layer(husk_graph *graph, const char *name);

/* Gives `tensor` a name that is new to its graph, and a role with it. Returns `tensor`. */
husk_tensor *hk_add_name(husk_tensor *tensor, const char *name, husk_role role);

/* Keeps the first `counts` names of each role. */
void hk_drop_names(husk_graph *graph, const int counts[HK_ROLE_COUNT]);

/* husk_find() without setting a cause. */
husk_tensor *hk_lookup(const husk_graph *graph, const char *name);

/* Marks in `needed` (graph->node_count flags) all that the marked nodes are computed from. */
void hk_mark_ancestors(const husk_graph *graph, bool *needed);

static inline size_t hk_tensor_bytes(const husk_tensor *tensor) {
    return husk_bytes_of(tensor->dtype, tensor->shape);
}

static inline int64_t hk_units(const husk_tensor *tensor) {
    return hk_unit_count(tensor->dtype, tensor->shape);
}

static inline int64_t hk_count(const husk_tensor *tensor) {
    return husk_shape_count(tensor->shape);
}

#endif
