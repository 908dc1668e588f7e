/* Ops that a program defines with whole OpenCL kernels: any launch sizes, local memory and barriers, several
 * launches and results, and values that are saved for the backward pass. husk_op_apply() records them.
 * docs/custom-ops.md has the helpers that kernels can call, and examples/rms_norm.h is a whole layer.
 *
 * Operands are contiguous and row-major, and start on a boundary of 256 bytes. f16 and bf16 inputs arrive as
 * f32. An op whose first result is empty does not run, and its other results are zero. */
#ifndef HUSK_KERNEL_OP_H
#define HUSK_KERNEL_OP_H

#include "custom.h"

#define HUSK_OP_MAX_RESULTS 8 /* with the saved values */
#define HUSK_LAUNCH_MAX_ARGS 24

/* --- Launches. They are described once for each plan, and then replayed. ------------------------------- */

/* Valid during an op's `launch`. Made by the library only, so later releases may append fields. A call on it
 * that fails makes the plan fail, so none needs checking. */
typedef struct husk_launcher {
    bool cpu;         /* work-groups of one work-item with wide vectors are fastest here */
    int vector_width; /* the floats that one work-item should take at a time: 4, 8 or 16 */
    int compute_units, max_group_size;
    int64_t local_bytes; /* the most for one work-group */
} husk_launcher;

typedef enum husk_arg_kind {
    HUSK_ARG_NONE = 0,
    HUSK_ARG_INPUT = 1,
    HUSK_ARG_RESULT = 2,
    HUSK_ARG_SCRATCH = 3,
    HUSK_ARG_LOCAL = 4,
    HUSK_ARG_INT = 5,
    HUSK_ARG_FLOAT = 6,
    HUSK_ARG_RANDOM = 7
} husk_arg_kind;

/* What one parameter of a kernel gets. The functions below make these. This struct will not grow. */
typedef struct husk_arg {
    husk_arg_kind kind;
    float real;
    int64_t integer;
} husk_arg;

static inline husk_arg husk_arg_of(husk_arg_kind kind, float real, int64_t integer) {
    husk_arg arg = {kind, real, integer};
    return arg;
}

/* For a __global pointer: an input, which the kernel must not change, or a result or saved value. Those start
 * undefined, so write every element or use husk_launch_zero(). */
static inline husk_arg husk_input_arg(int index) {
    return husk_arg_of(HUSK_ARG_INPUT, 0, index);
}

static inline husk_arg husk_result_arg(int index) {
    return husk_arg_of(HUSK_ARG_RESULT, 0, index);
}

/* For a __global pointer: new memory of undefined content, which lasts over the op's launches. */
HUSK_API husk_arg husk_scratch_arg(husk_launcher *launcher, husk_dtype dtype, int64_t count);

/* For a __local pointer. A kernel may also declare local arrays itself. */
static inline husk_arg husk_local_arg(int64_t bytes) {
    return husk_arg_of(HUSK_ARG_LOCAL, 0, bytes);
}

/* For a number, which is converted to the parameter's type. Another value builds no other program. */
static inline husk_arg husk_int_arg(int64_t value) {
    return husk_arg_of(HUSK_ARG_INT, 0, value);
}

static inline husk_arg husk_float_arg(float value) {
    return husk_arg_of(HUSK_ARG_FLOAT, value, 0);
}

/* For a parameter of the type husk_random, in an op that is `random`. */
static inline husk_arg husk_random_arg(void) {
    return husk_arg_of(HUSK_ARG_RANDOM, 0, 0);
}

typedef struct husk_launch_opts {
    const char *kernel; /* the name of a __kernel in the op's source */
    int64_t groups[3];  /* work-groups in each dimension; 0 means 1 */
    int group_size[3];  /* 0 means 1; the kernel sees their product as the macro GROUP_SIZE */
    husk_arg args[HUSK_LAUNCH_MAX_ARGS]; /* one for each parameter, in order */
} husk_launch_opts;

/* Adds a launch, which starts when the one before it has ended. */
HUSK_API void husk_launch_sized(husk_launcher *launcher, const husk_launch_opts *opts, size_t size);
static inline void husk_launch(husk_launcher *launcher, const husk_launch_opts *opts) {
    husk_launch_sized(launcher, opts, sizeof *opts);
}

/* Adds a launch that fills a result or scratch memory with zeros. */
HUSK_API void husk_launch_zero(husk_launcher *launcher, husk_arg memory);

/* Defines a macro for the launches that follow. Each distinct value builds programs of its own. */
HUSK_API void husk_define(husk_launcher *launcher, const char *name, int64_t value);

/* --- Definitions --------------------------------------------------------------------------------------- */

/* This struct will not grow. */
typedef struct husk_op_type {
    husk_dtype dtype;
    husk_shape shape;
} husk_op_type;

/* Wherever results are listed, the saved values follow them. */
typedef struct husk_kernel_op_def {
    const char *name; /* these three as in husk_op_def */
    int input_count;
    size_t attr_bytes;

    int result_count;     /* 1 by default */
    int saved_count;      /* further results, which only `gradients` sees */
    bool random;          /* it draws random numbers, which are new in each training step */
    bool depends_on_mode; /* it looks at husk_op_call.training */

    /* Checks the operands and sets the types of the results, which start as f32 in the shape of input 0.
     * Otherwise it is like husk_op_def's `shape`, and as optional. */
    const char *(*types)(const husk_op_call *call, husk_op_type *results);

    /* Sets dx[i] to the gradient for each f32 input i, built from any ops. `y` has the results, and `dy`
     * their gradients, which are zeros for a result that is not used and NULL for an integer. Optional. */
    void (*gradients)(const husk_op_call *call, husk_tensor *const *y, husk_tensor *const *dy,
                      husk_tensor **dx);

    /* For the reference device: fills in the results, which arrive zeroed. */
    void (*reference)(const husk_op_call *call, const double *const *inputs, double *const *results);

    /* For OpenCL devices: describes the launches of the kernels in `opencl`, which is OpenCL C 1.2. */
    void (*launch)(const husk_op_call *call, husk_launcher *launcher);
    const char *opencl;
    const char *file; /* with `line`, where that text starts, for build errors */
    int line;

    void *user;
} husk_kernel_op_def;

/* Like husk_op_register(). */
HUSK_API husk_status husk_kernel_op_register_sized(const husk_kernel_op_def *def, size_t size);
static inline husk_status husk_kernel_op_register(const husk_kernel_op_def *def) {
    return husk_kernel_op_register_sized(def, sizeof *def);
}

/* Result `index` of an op, given its result 0, which husk_op_apply() returned. */
HUSK_API husk_tensor *husk_op_result(husk_tensor *first, int index);

/* For the `reference` of a random op: what the kernel helpers husk_random_bits(), husk_random_uniform() and
 * husk_random_normal() give for the same index. NaN or 0 anywhere else. */
HUSK_API uint32_t husk_op_random_bits(const husk_op_call *call, int64_t index);
HUSK_API double husk_op_random_uniform(const husk_op_call *call, int64_t index);
HUSK_API double husk_op_random_normal(const husk_op_call *call, int64_t index);

#endif
