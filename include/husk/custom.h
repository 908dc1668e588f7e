/* Ops that a program defines. They are differentiated, checked, trained, saved and loaded like the others;
 * a program registers them before it loads a file that uses them.
 *
 * There are three forms, which docs/custom-ops.md compares. A map is an elementwise function that fuses with
 * its neighbours. A husk_op_def is one function for each item of an f32 result, over contiguous, row-major
 * operands. kernel_op.h takes whole kernels. In all of them f16 and bf16 inputs arrive as f32. */
#ifndef HUSK_CUSTOM_H
#define HUSK_CUSTOM_H

#include "graph.h"

#define HUSK_OP_MAX_INPUTS 8
#define HUSK_OP_MAX_ATTR_BYTES 1024

/* One use of an op, as its callbacks see it. They may be called from any thread that runs a graph.
 * Made by the library only, so later releases may append fields. */
typedef struct husk_op_call {
    husk_tensor *const *inputs; /* for their shapes and types, and as operands in a gradient rule */
    husk_shape shape;           /* of the result; in the shape rule, that of input 0 */
    const void *attrs;          /* aligned to 8 bytes; from a file they may hold anything */
    void *user;
    bool training;                     /* for a kernel op that `depends_on_mode` */
    const struct husk_op_draws *draws; /* for husk_op_random_bits() and its like */
} husk_op_call;

typedef struct husk_op_def {
    const char *name;  /* stored in files; letters, digits, '_', '-' and '.' */
    int input_count;   /* at least 1 */
    size_t attr_bytes; /* plain data without pointers, stored in files as it is */

    /* Checks the operands and the attributes, and sets the result's shape. Returns NULL, or what is wrong. It
     * runs when the op is recorded, where a dimension may be negative (not known yet), and again on the real
     * sizes. Without it, all inputs and the result have one shape. */
    const char *(*shape)(const husk_op_call *call, husk_shape *result);

    /* Builds the gradient for input `index`, in that input's shape, from any ops. `y` is the result and `dy`
     * its gradient. These tensors belong to a plan, and must not be kept. Optional. */
    husk_tensor *(*gradient)(const husk_op_call *call, husk_tensor *y, husk_tensor *dy, int index);

    /* For the reference device: fills in the result, which arrives zeroed. */
    void (*reference)(const husk_op_call *call, const double *const *inputs, double *result);

    /* For OpenCL devices: OpenCL C 1.2 that defines, with a pointer of its type for each input,
     *
     *     void compute(long item, __global float *y, __global const float *x0, ...)
     *
     * It is a plain function, not a __kernel, and runs for all items at once. y arrives zeroed. It may use
     * RANK(operand), DIM(operand, axis) and COUNT(operand), where the result comes after the inputs, and
     * ATTRS(type), a __constant pointer to the attributes. */
    const char *opencl;
    const char *file; /* with `line`, where that text starts, for build errors; its own lines by default */
    int line;
    int64_t (*items)(const husk_op_call *call); /* one for each element of the result by default */

    void *user;
} husk_op_def;

/* Adds an op, which needs `reference`, `opencl` or both, for the rest of the process. The definition and its
 * text are copied. Fails if an op of that name was registered before. */
HUSK_API husk_status husk_op_register_sized(const husk_op_def *def, size_t size);
static inline husk_status husk_op_register(const husk_op_def *def) {
    return husk_op_register_sized(def, sizeof *def);
}

/* An elementwise function of f32 inputs, which broadcast; other types are converted. It is computed inside
 * the kernel before or after it, such as a convolution, and so costs no launch and no pass over memory. It
 * has no attributes: give it constants as husk_scalar() inputs. */
typedef struct husk_map_def {
    const char *name; /* as in husk_op_def */
    int input_count;

    /* As in husk_op_def, but the gradient may have the result's shape. Husk sums it down to the input's. */
    husk_tensor *(*gradient)(const husk_op_call *call, husk_tensor *y, husk_tensor *dy, int index);

    /* For the reference device: the result for one element of each input. */
    double (*reference)(const double *x, void *user);

    /* For OpenCL devices: OpenCL C 1.2 that is this one function, with a parameter for each input:
     *
     *     T compute(T x, ...)
     *
     * T is float or a vector of floats, so write constants as 0.5f, and choose with ?: instead of `if`. */
    const char *opencl;
    const char *file; /* with `line`, as in husk_op_def */
    int line;

    void *user;
} husk_map_def;

/* Like husk_op_register(). */
HUSK_API husk_status husk_map_register_sized(const husk_map_def *def, size_t size);
static inline husk_status husk_map_register(const husk_map_def *def) {
    return husk_map_register_sized(def, sizeof *def);
}

/* Records a registered op of any form. The counts must be those of its definition; the attributes are copied.
 */
HUSK_API husk_tensor *husk_op_apply(const char *name, int input_count, husk_tensor *const *inputs,
                                    const void *attrs, size_t attr_bytes);

#endif
