/* What the core knows about an op. docs/adding-an-op.md says how to add one. */
#ifndef HK_OP_H
#define HK_OP_H

#include "core/base/dtype.h"
#include "core/base/shape.h"

/* How planning treats a node. */
typedef enum hk_op_class {
    HK_COMPOSITE,   /* never reaches a device: `lower` or `decompose` replaces it */
    HK_LEAF,        /* lies in memory already: an input, a variable or a constant */
    HK_SOURCE,      /* no inputs; each element follows from its index, and is computed where it is used */
    HK_VIEW,        /* its input's memory under other strides */
    HK_MAP,         /* elementwise, with broadcasting; fused into its neighbours */
    HK_REDUCE,      /* hk_op_reduce */
    HK_KERNEL,      /* has a kernel of its own, which may take elementwise ops as an epilogue */
    HK_EXTRA_OUTPUT /* a further result of a kernel; see hk_extra_output() */
} hk_op_class;

#define HK_ANY_INPUTS (-1)
#define HK_MAX_OUTPUTS 8

typedef struct hk_op {
    const char *name; /* stored in files: never changes */
    hk_op_class op_class;
    int input_count; /* or HK_ANY_INPUTS, which `infer` then checks */

    /* For an HK_EXTRA_OUTPUT: which of its kernel's results it is, from 1. The kernel's own node is result 0.
     */
    int output_index;

    /* Attributes are a struct of int64_t and double fields only, so that files store them as words and equal
     * nodes compare equal as bytes. Fields are only ever appended, and zero keeps the old meaning. */
    size_t attr_bytes;

    bool given_type; /* the maker supplies hk_node_spec.dtype and .shape; planning fills the symbols in */
    bool random;     /* draws from hk_node_spec.stream */
    bool blocks;     /* may take or give a block type, which any other op refuses */
    bool offered;    /* a composite that a device sees whole, and may replace, before `decompose` does */
    bool cheap;      /* a map that costs less to compute twice than to store */
    bool activation; /* one for which that holds only where arithmetic is plentiful, as on a GPU */
    bool shrinks;    /* a map to a smaller type, which stays beside its producer so that less is stored */
    bool packs; /* a kernel that only rearranges weights, so its result is kept while they are unchanged */

    /* Sets node->dtype and node->shape, which start as the given type, or else as input 0's. Runs when the op
     * is recorded, where dimensions may be open, and again when planning. It checks every attribute, since
     * they may come from a file. Its message gets the layer, the op and the input shapes put before it. */
    husk_status (*infer)(husk_tensor *node);

    /* The rest run only when planning, on concrete shapes. They emit ordinary ops, of which equal ones are
     * merged, and return NULL on failure. */

    /* Before differentiation: the node's replacement, or `node` to keep it. Expands composites, resolves the
     * mode and simplifies. `node` is not in the graph yet, so it must not become another node's input. */
    husk_tensor *(*lower)(husk_tensor *node);

    /* The gradient for input `index`, of that input's shape and type, given `dy` for the node. It is asked
     * only for floating-point inputs and nodes. Without a rule, differentiating through the op is an error.
     */
    husk_tensor *(*gradient)(husk_tensor *node, husk_tensor *dy, int index);

    /* Takes the place of `gradient` for a kernel whose extra outputs have gradients too. `dy` has the
     * gradient of each result by its output_index, and NULL where that is zero. */
    husk_tensor *(*joint_gradient)(husk_tensor *node, husk_tensor *const dy[HK_MAX_OUTPUTS], int index);

    /* After differentiation: like `lower`, for a composite that has a gradient rule of its own. */
    husk_tensor *(*decompose)(husk_tensor *node);

    /* A view's layout, given its input's. False if it needs a row-major input. */
    bool (*view)(const husk_tensor *node, const hk_layout *input, hk_layout *result);

    /* Floating-point operations of a concrete node, for reports. Optional. */
    double (*flops)(const husk_tensor *node);

    /* For an op that a program defined: its definition. Devices send all such ops to their kernel for
     * hk_op_custom. */
    const struct hk_custom *custom;
} hk_op;

extern const hk_op hk_op_custom;

/* The ops of one source file that files may name, ended by NULL. */
typedef const hk_op *const hk_op_list[];

#endif
